"""One domain of tau2-bench as an MCP server over stdio. It runs in the benchmark's interpreter.

`serve DOMAIN DIGEST` serves it, and `describe DOMAIN...` prints what the import needs.
"""

import gc
import hashlib
import json
import os
import sys
from importlib import import_module, util
from pathlib import Path
from typing import Any

Json = dict[str, Any]
HIDDEN = [{"name": name, "inputSchema": {"type": "object"}} for name in ("_setup", "_state")]


def digest(domain: str) -> str:
    """Of the domain's databases, and of the code that acts on them."""
    code = Path(sys.modules["tau2"].__path__[0])
    data = Path(os.environ["TAU2_DATA_DIR"], "tau2", "domains", domain)
    files = [*data.glob("*db.*"), *code.glob(f"domains/{domain}/*.py")]
    files += code.glob("environment/*.py")
    hashes = sorted(hashlib.sha256(file.read_bytes()).digest() for file in files)
    return hashlib.sha256(b"".join(hashes)).hexdigest()


def changes(before: Json, after: Json) -> Json:
    """Each record that is not as it was, before and after. One that is absent is null."""
    found: Json = {}
    for name in before | after:
        old, new = before.get(name), after.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            keys = (key for key in old | new if old.get(key) != new.get(key))
            found[name] = {key: {"$was": old.get(key), "$now": new.get(key)} for key in keys}
        elif old != new:
            found[name] = {"$was": old, "$now": new}
    return found


class Domain:
    def __init__(self, name: str) -> None:
        self.module = import_module(f"tau2.domains.{name}.environment")
        self._models = import_module("tau2.data_model.tasks")
        self.env = self.module.get_environment()
        self.tools = [self._listed(tool.openai_schema["function"]) for tool in self.env.get_tools()]
        self._first = self._databases()
        self._now: Json | None = self._first
        """None if a tool may have written since it was read."""
        self._assertions: list[Any] = []
        self._is_touched = False

    def _listed(self, tool: Json) -> Json:
        return {
            "name": tool["name"],
            "description": tool["description"],
            "inputSchema": tool["parameters"],
            "annotations": {"readOnlyHint": not self.env.tools.tool_mutates_state(tool["name"])},
        }

    def _databases(self) -> Json:
        kits = {"agent": self.env.tools, "user": self.env.user_tools}
        return {side: kit.db.model_dump() for side, kit in kits.items() if kit is not None}

    def set_up(self, initial_state: Json | None = None, assertions: Any = ()) -> None:
        if self._is_touched:
            self.env, self._now = self.module.get_environment(), self._first
        self._assertions = [self._models.EnvAssertion.model_validate(each) for each in assertions]
        self._is_touched = bool(initial_state or assertions)
        if initial_state:
            start = self._models.InitialState.model_validate(initial_state)
            history = start.message_history or []
            self.env.set_state(start.initialization_data, start.initialization_actions, history)
            self._now = None

    def state(self) -> Json:
        now = self._now = self._now or self._databases()
        found: Json = {side: changes(self._first[side], now[side]) for side in now}
        return found | {"assertions": [self._holds(each) for each in self._assertions]}

    def _holds(self, assertion: Any) -> bool:
        try:
            return bool(self.env.run_env_assertion(assertion, raise_assertion_error=False))
        except ValueError:  # As when it asks about a record that the agent never made.
            return False

    def call(self, tool: str, arguments: Json) -> tuple[str, bool]:
        """The result, and whether it is an error."""
        if self.env.tools.has_tool(tool) and self.env.tools.tool_mutates_state(tool):
            self._is_touched, self._now = True, None
        try:
            result = self.env.make_tool_call(tool, requestor="assistant", **arguments)
            self.env.sync_tools()
        except Exception as error:  # The benchmark shows every exception to the agent.
            return str(error), True
        return self.env.to_json_str(result), False

    def answer(self, method: str, params: Json) -> Json | None:
        if method == "initialize":
            about = {"name": "tau2", "version": "1"}
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": about,
            }
        if method == "tools/list":
            return {"tools": self.tools + HIDDEN}
        if method != "tools/call":
            return None
        name, arguments, failed = params["name"], params.get("arguments") or {}, False
        if name == "_setup":
            self.set_up(**arguments)
            text = "ready"
        elif name == "_state":
            text = json.dumps(self.state(), default=str)
        else:
            text, failed = self.call(name, arguments)
        return {"content": [{"type": "text", "text": text}], "isError": failed}


def serve(name: str, pinned: str) -> None:
    # The package's own __init__ takes seconds to import a client for models, which no tool uses.
    if (package := util.find_spec("tau2")) is None:
        flag = "--set 'environment.command[0]=/path/to/python'"
        sys.exit(f"tau2 is not installed in {sys.executable}: name one that has it with {flag}")
    sys.modules["tau2"] = util.module_from_spec(package)
    if digest(name) != pinned:
        sys.exit(
            f"the tools or the database of {name} are not those imported: import it again, or "
            "name a copy that is with --set environment.env.TAU2_DATA_DIR=/path/to/data"
        )
    out, sys.stdout = sys.stdout, sys.stderr
    domain = Domain(name)
    for request in map(json.loads, sys.stdin.buffer):
        if "id" in request:
            result = domain.answer(request["method"], request.get("params") or {})
            unknown = {"error": {"code": -32601, "message": "no such method"}}
            reply = unknown if result is None else {"result": result}
            print(
                json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), file=out, flush=True
            )


def _replayed(domain: Domain, task: Any) -> Json:
    """The task, with which of its actions raise and whether they change anything."""
    record: Json = task.model_dump(mode="json")
    if task.initial_state:
        # Only what was written: a message's default timestamp is the present moment.
        record["initial_state"] = task.initial_state.model_dump(mode="json", exclude_unset=True)
    domain.set_up(record["initial_state"])
    before = domain.state()
    for action in (record["evaluation_criteria"] or {}).get("actions") or ():
        if action["requestor"] == "assistant":
            _, action["raises"] = domain.call(action["name"], action["arguments"])
    return record | {"scenario": str(task.user_scenario), "changes": domain.state() != before}


def describe(name: str) -> Json:
    domain = Domain(name)
    agent = import_module("tau2.agent.llm_agent").LLMAgent([], domain.env.get_policy(), "")
    user = import_module("tau2.user.user_simulator").UserSimulator("", instructions="{{context}}")
    words = import_module("tau2.user.user_simulator_base")
    greeting = import_module("tau2.orchestrator.orchestrator").DEFAULT_FIRST_AGENT_MESSAGE
    splits = domain.module.get_tasks_split()
    return {
        "digest": digest(name),
        "tools": domain.tools,
        "system": agent.system_prompt,
        "user_system": user.system_prompt,
        "stop_tokens": [words.STOP, words.TRANSFER, words.OUT_OF_SCOPE],
        "greeting": greeting.content,
        "splits": {split: ids for split, ids in splits.items() if split != "base"},
        "tasks": [_replayed(domain, task) for task in domain.module.get_tasks("base")],
    }


if __name__ == "__main__":
    gc.set_threshold(500_000)  # Or most of each load of a database is spent in the collector.
    if sys.argv[1] == "serve":
        serve(*sys.argv[2:])
    else:
        results, sys.stdout = sys.stdout, sys.stderr
        json.dump({name: describe(name) for name in sys.argv[2:]}, results)
