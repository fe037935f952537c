"""One contract for each domain, from what the server describes."""

import json
from pathlib import Path

from evalpact.contract.templates import variables
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.suites import Domain

# By the word in a task's reward_basis, which becomes its tag.
CHECKS: dict[str, Json] = {
    "DB": {"kind": "state-diff", "name": "database", "exact": True, "ignore": ["assertions"]},
    "ENV_ASSERTION": {
        "kind": "python",
        "name": "environment",
        "function": "checks.py:assertions_hold",
    },
    "ACTION": {
        "kind": "tool-calls",
        "name": "actions",
        "reference": "unordered",
        "skip_without": "calls",
    },
    "COMMUNICATE": {
        "kind": "contains",
        "name": "communicate",
        "mentions": True,
        "normalize": ["case"],
        "replace": {",": ""},
        "skip_without": "answer",
    },
    "NL_ASSERTION": {"kind": "rubric", "name": "assertions", "skip_without": "rubric"},
}


def domain(name: str, found: Json, python: Path, env: dict[str, str]) -> Domain:
    if clashes := variables(found["system"]):
        raise InputError(f"the policy of {name} holds {{{{{clashes[0]}}}}}, which is a variable")
    tasks = [_task(record, found) for record in found["tasks"]]
    used = [basis for basis in CHECKS if any(basis in task["tags"] for task in tasks)]
    contract = {
        "extends": ["agent.toml", *(["judge.toml"] if "NL_ASSERTION" in used else [])],
        "spec": {
            "goal": f"Serve each user in the {name} domain of tau2-bench, within its policy.",
            "given": ["the domain's policy", "the user's messages"],
        },
        # The server checks the digest, so it holds for whichever copy is named.
        "installed": {
            key: {"version": f"tau2-bench {name} {found['digest']}"}
            for key in ("environment.command[0]", "environment.env.TAU2_DATA_DIR")
        },
        "scaffold": {"kind": "tool-loop", "system": found["system"]},
        "environment": {
            "kind": "mcp",
            "command": [str(python), "./server.py", "serve", name, found["digest"]],
            "env": env,
            "reuse": True,
            "crash_pattern": "",
            "setup": {"tool": "_setup", "with_gold": True},
            "state": {"tool": "_state"},
            "user": {
                "system": found["user_system"],
                "opens": True,
                "max_turns": 100,
                "stop_phrase": found["stop_tokens"][0],
                "stop_tokens": found["stop_tokens"],
            },
        },
        "budget": {"max_steps": 100, "retries": 3},
        "grader": {"checks": [CHECKS[basis] | {"tags": [basis]} for basis in used]},
    }
    return Domain(name, tasks, contract)


def _task(record: Json, found: Json) -> Json:
    criteria, start = record["evaluation_criteria"] or {}, record["initial_state"] or {}
    basis = criteria.get("reward_basis", ["DB"])
    if unknown := set(basis) - CHECKS.keys():
        raise InputError(f"task {record['id']} is graded on {min(unknown)}, which is not known")
    wish = record["user_scenario"]["instructions"]
    greeting = {"role": "assistant", "content": found["greeting"]}
    history = start.get("message_history") or [greeting]
    task = {
        "id": record["id"],
        "tags": [*basis, *(name for name, ids in found["splits"].items() if record["id"] in ids)],
        "prompt": wish if isinstance(wish, str) else wish["reason_for_call"],
        "history": list(map(_message, history)),
        "user": {"context": record["scenario"]},
        "setup": {"initial_state": start} if start else None,
        "unsupported": _unsupported(criteria, history),
        "gold": _gold(record, criteria, found),
    }
    return {key: value for key, value in task.items() if value}


def _unsupported(criteria: Json, history: list[Json]) -> str | None:
    sides = [action["requestor"] for action in criteria.get("actions") or ()]
    sides += [assertion["env_type"] for assertion in criteria.get("env_assertions") or ()]
    if "user" in sides:
        return "its user must call tools"
    if criteria.get("actions") is None and criteria.get("env_assertions") is None:
        basis = criteria.get("reward_basis", ())
        lists = {"COMMUNICATE": "communicate_info", "NL_ASSERTION": "nl_assertions"}
        if not any(criteria.get(key) for name, key in lists.items() if name in basis):
            return "the benchmark checks nothing in it, and passes every trial"
        if "DB" in basis:
            return "it has no actions by which to check the database"
    if history[-1]["role"] != "assistant" or history[-1].get("tool_calls"):
        return "its history does not end with a message to the user"
    return None


def _gold(record: Json, criteria: Json, found: Json) -> Json:
    """All that the task lists, whether or not its reward_basis counts it."""
    assertions = criteria.get("env_assertions")
    actions = [each for each in criteria.get("actions") or () if each["requestor"] == "assistant"]
    gold = {
        "calls": [_call(action, found["tools"]) for action in actions],
        "no_change": not record["changes"] and "DB" in criteria.get("reward_basis", ["DB"]),
        "answer": criteria.get("communicate_info"),
        "rubric": criteria.get("nl_assertions"),
        "data": assertions and {"assertions": assertions},
    }
    return {key: value for key, value in gold.items() if value}


def _call(action: Json, tools: list[Json]) -> Json:
    call = {"tool": action["name"], "arguments": action["arguments"]}
    if action["raises"]:
        call["fails"] = True
    if (compared := action["compare_args"]) is not None:
        schemas = [tool["inputSchema"] for tool in tools if tool["name"] == action["name"]]
        names = [name for schema in schemas for name in schema.get("properties", ())]
        call["ignore"] = [name for name in names if name not in compared]
    return call


def _message(message: Json) -> Json:
    chat = {"role": message["role"], "content": message.get("content") or ""}
    if message["role"] == "tool":
        chat["tool_call_id"] = message["id"]
    if calls := message.get("tool_calls"):
        chat["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": json.dumps(call["arguments"])},
            }
            for call in calls
        ]
    return chat
