"""The inside of a gateway. It is copied into the sandbox directory, so it imports nothing of ours.

guest.py code                        run code.py, with the tools in tools.json as functions
guest.py agent                       run agent.json, with a port that leads to the gateway
guest.py tool KEY NAME USAGE [JSON]  call one tool
"""

import http.client
import json
import os
import re
import select
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

KIT = Path(__file__).resolve().parent


class ToolError(Exception):
    pass


def connect() -> socket.socket:
    line = socket.socket(socket.AF_UNIX)
    line.connect(str(KIT / "socket"))
    return line


def send(path: str, body: bytes, key: str) -> str:
    connection = http.client.HTTPConnection("localhost")
    connection.sock = connect()
    connection.request("POST", path, body, {"Authorization": f"Bearer {key}"})
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    if response.status != 200:
        raise ToolError(text)
    return text


def post(tool: str, arguments: str, key: str = "") -> str:
    return send("/tools", json.dumps({"tool": tool, "arguments": arguments}).encode(), key)


def call(tool: str, /, *unnamed: Any, **arguments: Any) -> Any:
    if unnamed:
        raise TypeError(f"{tool}() takes keyword arguments only")
    text = post(tool, json.dumps(arguments))
    try:
        return json.loads(text)
    except ValueError:
        return text


def run_code() -> int:
    names = json.loads((KIT / "tools.json").read_bytes())
    scope: dict[str, Any] = {re.sub(r"\W", "_", name): partial(call, name) for name in names}
    scope |= {"__name__": "__main__", "ToolError": ToolError}
    try:
        exec(compile((KIT / "code.py").read_bytes(), "<code>", "exec"), scope)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"line {frame.lineno}\n" for frame in frames if frame.filename == "<code>"]
        sys.stdout.writelines(lines + traceback.format_exception_only(type(error), error))
        return 1
    return 0


def run_agent() -> int:
    agent = json.loads((KIT / "agent.json").read_bytes())
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    start(bridge, listener)
    env = os.environ | {k: value.replace("{{origin}}", origin) for k, value in agent["env"].items()}
    answer = Path(env.setdefault("EVALPACT_ANSWER", f"{tempfile.mkdtemp()}/answer.txt"))
    printed = bytearray()
    with tempfile.TemporaryFile() as given:
        given.write(agent["input"].encode())
        given.seek(0)
        try:
            child = subprocess.Popen(agent["command"], env=env, stdin=given, stdout=subprocess.PIPE)
        except OSError as error:
            sys.stdout.write(f"{agent['command'][0]} could not be started: {error.strerror}\n")
            return 127
    assert child.stdout
    # A process that the agent left running may hold the pipe open.
    while (ready := select.select([child.stdout], [], [], 0.05)[0]) or child.poll() is None:
        if ready:
            if not (data := os.read(child.stdout.fileno(), 2**16)):
                break
            printed += data
            sys.stdout.buffer.write(data)
    if (status := child.wait()) == 0:
        if answer.is_file():
            send("/answer", answer.read_bytes(), env["OPENAI_API_KEY"])
        else:
            send("/printed", bytes(printed), env["OPENAI_API_KEY"])
    return status if status >= 0 else 128 - status


def start(work: Callable[..., None], *arguments: socket.socket) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def bridge(listener: socket.socket) -> None:
    while True:
        inner, outer = listener.accept()[0], connect()
        start(pump, inner, outer)
        start(pump, outer, inner)


def pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def run_tool(key: str, tool: str, usage: str, arguments: str = "{}", *more: str) -> int:
    if more or not arguments.lstrip().startswith("{"):
        sys.stdout.write(usage + "\n")
        return 2
    try:
        sys.stdout.write(post(tool, arguments, key) + "\n")
    except ToolError as error:
        sys.stdout.write(f"{error}\n{usage}\n")
        return 1
    return 0


if __name__ == "__main__":
    modes: dict[str, Callable[..., int]] = {"code": run_code, "agent": run_agent, "tool": run_tool}
    sys.exit(modes[sys.argv[1]](*sys.argv[2:]))
