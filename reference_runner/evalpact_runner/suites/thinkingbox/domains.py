"""One contract for each of the benchmark's domains."""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from evalpact.contract.templates import variables
from evalpact.resources import Json
from evalpact_runner.suites import Domain, Import, endpoint
from evalpact_runner.suites.thinkingbox import check
from evalpact_runner.suites.thinkingbox.checkout import (
    Definition,
    definitions,
    document,
    reading,
)

DIFFERENCES = [
    "policy search has no Typesense server and answers with an error, so scores are not "
    "comparable with the published ones",
    "the simulated user and the judge are prompted in evalpact's words, not the benchmark's",
    "the agent's instructions and the domain's are one system message",
    "the benchmark's built-in tool for reporting prompt injection is not offered",
    "arguments that miss a tool's schema are refused before they reach the server",
    "a fault of the server, the user or the judge is unscored, not a failure",
]
_UNSOUND = ("neobank", "he_017")
"""Doing nothing passes this task of this domain, so the preflight sets it aside."""
_BASES = {
    "agent.toml": "# The system under test, and the model that plays the user. Edit both.\n"
    + endpoint(extra="extra = { parallel_tool_calls = false }\n")
    + endpoint("environment.user.", "your-user-model"),
    "judge.toml": "# The model that decides the yes-or-no rubrics. Edit it.\n"
    + endpoint("grader.judge.", "your-judge-model"),
}


def read(checkout: Path, python: Path) -> Import:
    scenarios: dict[str, list[Definition]] = defaultdict(list)
    for definition in definitions(checkout):
        scenarios[str(definition.scenario)].append(definition)
    domains = []
    for name, members in scenarios.items():
        with reading(f"the scenario {name}"):
            domains.append(_domain(checkout, python, name, members))
    return Import(domains, DIFFERENCES, files=_BASES)


def _domain(checkout: Path, python: Path, name: str, members: list[Definition]) -> Domain:
    if not re.fullmatch(r"\w+", name):
        raise ValueError("its name cannot be that of a file")
    scenario = document(checkout, f"dataset/scenario/{name}.yaml")
    ((server, world),) = scenario["world_state"].items()
    tasks = [_task(member, _joined(world, member.init[server])) for member in members]
    judged = any("rubric" in task["gold"] for task in tasks)
    instructions = document(checkout, "dataset/agent/think.yaml")["system_instructions"]
    system = f"{instructions.rstrip()}\n\n{scenario['bot_instructions']}"
    if clashes := variables(system):
        raise ValueError(f"its instructions hold {{{{{clashes[0]}}}}}, which reads as a variable")
    launch = document(checkout, "servers/servers.yaml")["servers"][server]
    enders = [tool["name"] for tool in scenario["tools"] if tool.get("is_end_turn")]
    contract = {
        "extends": list(_BASES) if judged else ["agent.toml"],
        "spec": {
            "goal": f"Resolve each user's request in the {name} domain of ThinkingBox-Bench.",
            "given": ["the domain's policy", "the user's first message"],
        },
        "scaffold": {"kind": "tool-loop", "system": system}
        | ({"stop_on_tools": enders} if enders else {}),
        "environment": _environment(launch, python, [tool["name"] for tool in scenario["tools"]]),
        "budget": {"trials": 20, "max_steps": 100, "retries": 2},
        "grader": {
            "checks": [
                {"kind": "python", "name": "state", "function": f"{check.__name__}:hashes_match"},
                *([{"kind": "rubric", "sees": "answer", "tags": ["judged"]}] if judged else []),
            ],
        }
        | _coverage(name, tasks),
    }
    return Domain(name, tasks, contract)


def _coverage(name: str, tasks: list[Json]) -> Json:
    """Let a domain have a score without its unsound task, but with all others."""
    domain, unsound = _UNSOUND
    if domain not in name or all(task["id"] != unsound for task in tasks):
        return {}
    return {"min_coverage": math.floor((1 - 1 / len(tasks)) * 1e4) / 1e4}


def _environment(launch: Json, python: Path, tools: list[str]) -> Json:
    return {
        "kind": "mcp",
        "command": [str(python) if part == "{python}" else part for part in launch["command"]],
        "env": launch.get("env", {}),
        "tools": tools,
        # The servers report every failure inside a result that claims success.
        "error_pattern": r'^\{"(error"|status": "error", "message")',
        "setup": {"tool": "__reserved__init", "with_gold": True},
        "state": {"tool": "__reserved__geteffects", "keep": check.STATE_KEYS},
        "user": {"max_turns": 10, "stop_phrase": "<DONE>"},
    }


def _task(definition: Definition, config: Json) -> Json:
    golden = config["golden_test_case"] or {}
    calls = golden.get("tool_interactions", [])
    gold = {
        "calls": [{"tool": call["tool"], "arguments": _arguments(call)} for call in calls],
        "data": {"config": {"golden_test_case": golden}},
    }
    if definition.judged and config["rubrics_yesno"]:
        gold["rubric"] = [f"The answer is yes: {each}" for each in config["rubrics_yesno"]]
    # With `sources`, a server would look for Typesense.
    withheld = ("sources", "golden_test_case", "rubrics", "rubrics_yesno")
    return {
        "id": definition.name,
        "tags": ["judged"] if "rubric" in gold else [],
        "prompt": definition.query,
        "user": {"context": definition.user_context},
        "setup": {"config": {key: value for key, value in config.items() if key not in withheld}},
        "gold": gold,
    }


def _arguments(call: Json) -> Json:
    """Some golden calls quote an amount that the tool's schema has an agent send as a number."""
    return {
        name: float(value) if name.endswith("_amount") and _is_quoted_decimal(value) else value
        for name, value in call.get("parameters", {}).items()
    }


def _is_quoted_decimal(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"\d+\.\d+", value))


def _joined(base: Any, over: Any) -> Any:
    """The benchmark's rule for laying a task over its scenario: objects merge, and lists join."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _joined(base.get(key), value) for key, value in over.items()}
    return base + over if isinstance(base, list) and isinstance(over, list) else over
