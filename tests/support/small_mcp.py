"""An MCP server on the standard library alone, which starts at once and misbehaves on request.

It has the hidden tools and the habits of ThinkingBox's servers. Each argument is a fault.
"""

import json
import os
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

FAULTS = sys.argv[1:]
NAMES = ["__reserved__init", "__reserved__geteffects", "set_status", "look", "misbehave"]
config, tickets = {}, {}


def text(value, **rest):
    return {"result": {"content": [{"type": "text", "text": json.dumps(value)}], **rest}}


def effects():
    golden = dict(config.get("data_patch", {}))
    for call in config.get("golden_test_case", {}).get("tool_interactions", []):
        if call["tool"] == "set_status":
            golden[call["parameters"]["id"]] = call["parameters"]["status"]
    diff = [
        {"path": key, "type": "value mismatch", "result": tickets[key], "golden": golden[key]}
        for key in golden
        if tickets[key] != golden[key]
    ]
    return {"result_db_hash": str(tickets), "golden_db_hash": str(golden), "diff": diff}


def misbehave(how):
    if how == "exit":
        sys.exit(f"out of ink, with the key {os.environ.get('DESK_KEY')}")
    if how == "hang":
        Path("hanging").touch()
        time.sleep(999)
    if how == "image":
        return {"result": {"content": [{"type": "image", "mimeType": "image/png", "data": "AQI="}]}}
    if how == "print":
        print("looking...", end="")
    if how == "raise":
        wrapper = RuntimeError("a tool failed")
        wrapper.__cause__ = KeyError("B7")
        traceback.print_exception(wrapper)
        said = [{"type": "text", "text": "Error executing tool misbehave"}]
        return {"result": {"content": said, "isError": True}}
    if how == "nothing":
        return {"result": {"content": []}}
    if how == "structured":
        return {"result": {"content": [], "structuredContent": dict(os.environ)}}
    if isinstance(how, dict):
        return how
    if isinstance(how, int):
        return {"error": {"code": how, "message": "refused"}}
    said = {"flood": "x" * 2_000_000, "variables": dict(os.environ)}.get(how, how)
    return text(said, isError=how == "error")


def call(name, arguments):
    if name == "__reserved__init":
        config.update(arguments["config"])
        if "sources" in config:
            return text({"status": "error", "message": "there is no search server"})
        tickets.update(config["data_patch"])
    elif name == "__reserved__geteffects":
        return text(effects())
    elif name == "misbehave":
        return misbehave(arguments["how"])
    elif name == "set_status":
        if arguments["id"] not in tickets:
            return text({"error": "no such ticket"})
        tickets[arguments["id"]] = arguments["status"]
    return text(tickets)


def page(cursor):
    start = int(cursor or 0)
    about = str(os.getpid()) if "changing" in FAULTS else "A tool."
    tools = [
        {"name": name, "description": about, "inputSchema": {"type": "object"}}
        | {"annotations": {"readOnlyHint": name == "look"}}
        for name in NAMES[start : start + 2]
    ]
    if "endless" in FAULTS:
        return {"tools": [], "nextCursor": "0"}
    return {"tools": tools} | {"nextCursor": str(start + 2) if start + 2 < len(NAMES) else ""}


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "small", "version": "1"}}
        return {"result": {"protocolVersion": "2025-06-18", **about}}
    if method == "tools/list":
        return {"result": page(params.get("cursor"))}
    if method == "tools/call":
        return call(params["name"], params.get("arguments", {}))
    return {"error": {"code": -32601, "message": "no such method"}}


def main():
    if "child" in FAULTS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = subprocess.Popen(["sleep", "999"])
        with Path("pids").open("a") as pids:
            print(os.getpid(), child.pid, file=pids)
    if "dead" in FAULTS:
        sys.exit("no licence file")
    if "mute" in FAULTS:
        sys.stdin.read()
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            reply = answer(request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
