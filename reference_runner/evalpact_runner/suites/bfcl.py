"""The single-turn Python categories of the Berkeley Function Calling Leaderboard."""

import json
import math
from pathlib import Path
from typing import Any

from attrs import evolve

from evalpact.contract.limits import TASK_FILE_BYTES
from evalpact.contract.tasks.accepted import ANY_OF, OPTIONAL
from evalpact.contract.text import read_text
from evalpact.errors import InputError
from evalpact.phrases import listed
from evalpact.resources import Json
from evalpact_runner.suites._suite import Domain, Import, Suite, endpoint

_CATEGORIES = (
    *("simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance", "live_simple"),
    *("live_multiple", "live_parallel", "live_parallel_multiple", "live_irrelevance"),
    "live_relevance",
)
_LIVE = ("live_simple", "live_multiple", "live_parallel", "live_parallel_multiple")
_IRRELEVANCE = ("irrelevance", "live_irrelevance")
_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
# BFCL's own handlers add these two sentences, so published scores were taken with them.
_LANGUAGE_HINT = " Note that the provided function is in Python 3 syntax."
_FLOAT_HINT = " This is a float type value."
_NO_CALL = {"kind": "tool-calls", "reference": "unordered", "extra_calls": False}
_ANY_CALL = {"kind": "tool-calls", "min_calls": 1}
_THE_CALLS = _NO_CALL | {
    "normalize": ["case"],
    "replace": dict.fromkeys(" ,./-_*^", "") | {"'": '"'},
    "strict_types": True,
}
_DIFFERENCES = (
    "BFCL's prompting mode: this is its function-calling (FC) mode, with the route's own tools",
    "BFCL's overall score, which also weighs its Java, JavaScript, multi-turn and agentic sets",
    "rows on which BFCL accepts no call: it counts them as failed, and here they are unscored",
    "where no call is right, BFCL passes a call that it cannot parse, and here that fails",
    "where no call is right, BFCL passes a reply that is cut off or refused, and here that fails",
)
_AGENT = "# The system under test. Edit it, or override its keys with --set.\n" + endpoint(
    extra="temperature = 0.001  # BFCL's default\ntemperature_optional = true\n"
)


def read(source: Path) -> Import:
    folders = (source, source / "data", source / "bfcl_eval" / "data")
    data = next((each for each in folders if any(each.glob("BFCL_v4_*.json"))), None)
    if data is None:
        fix = "name the folder bfcl_eval/data of the package bfcl-eval, or of a checkout"
        raise InputError(f"{source} holds no BFCL_v4_*.json", fix)
    present = [name for name in _CATEGORIES if (data / f"BFCL_v4_{name}.json").exists()]
    domains = [_domain(data, name) for name in present]
    aggregates = _aggregates({domain.name: len(domain.tasks) for domain in domains})
    domains = [_declaring(domain, aggregates) for domain in domains]
    notes = []
    if absent := [name for name in _CATEGORIES if name not in present]:
        notes.append(f"Not in this copy: {', '.join(absent)}.")
    if unscored := [t["id"] for each in domains for t in each.tasks if "open_questions" in t]:
        notes.append(f"BFCL accepts no call on these, so they are unscored: {listed(unscored, 20)}")
    return Import(domains, _DIFFERENCES, files={"agent.toml": _AGENT}, notes=notes)


def _aggregates(sizes: dict[str, int]) -> dict[str, dict[str, int]]:
    """The leaderboard's figures that these categories make up. Its Non-Live ones need Java too."""
    found = {"BFCL Irrelevance": {f"bfcl-{name}": 1 for name in _IRRELEVANCE}}
    if all(name in sizes for name in _LIVE):
        found["BFCL Live"] = {f"bfcl-{name}": sizes[name] for name in _LIVE}
    return found


def _declaring(domain: Domain, aggregates: dict[str, dict[str, int]]) -> Domain:
    own = {name: parts for name, parts in aggregates.items() if f"bfcl-{domain.name}" in parts}
    return evolve(domain, tables=domain.tables | {"aggregates": own}) if own else domain


def _domain(data: Path, name: str) -> Domain:
    path, tasks = data / f"BFCL_v4_{name}.json", []
    check = _NO_CALL if "irrelevance" in name else _ANY_CALL if "relevance" in name else _THE_CALLS
    rows = _rows(path)
    answers = _rows(data / "possible_answer" / path.name) if check is _THE_CALLS else {}
    for key, row in rows.items():
        try:
            task = _task(row)
            if check is _THE_CALLS:
                task |= _gold(answers[key]["ground_truth"], row["function"])
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            message = f"{path}: the row {key} or its answer is not in BFCL's form: {error!r}"
            raise InputError(message, "use an unchanged copy of BFCL v4") from None
        tasks.append(task | {"gold": {"no_change": True}} if check is _NO_CALL else task)
    scored = sum("open_questions" not in task for task in tasks) / max(len(tasks), 1)
    tables = {
        "spec": {"goal": "Make the calls that the request needs, or none if no tool fits."},
        "scaffold": {"kind": "single-turn"},
        "environment": {"kind": "none"},
        "budget": {"trials": 1, "retries": 2, "request_timeout_s": 600},
        "grader": {"checks": [check], "min_coverage": math.floor(scored * 1e4) / 1e4},
    }
    return Domain(name, tasks, tables)


def _rows(path: Path) -> dict[str, Json]:
    rows: dict[str, Json] = {}
    for number, line in enumerate(read_text(path, TASK_FILE_BYTES).split("\n"), 1):
        try:
            if line.strip() and rows.setdefault((row := json.loads(line))["id"], row) is not row:
                raise InputError(f"{path}:{number}: an earlier row has the same id")
        except (ValueError, LookupError, TypeError, RecursionError):
            raise InputError(f"{path}:{number}: the line is not a JSON object with an id") from None
    return rows


def _task(row: Json) -> Json:
    [[*history, prompt]] = row["question"]
    if prompt["role"] != "user":
        raise ValueError("the last message is not the user's")
    tools = [
        {
            "name": function["name"],
            "description": function["description"] + _LANGUAGE_HINT,
            "parameters": _schema(function["parameters"]),
        }
        for function in row["function"]
    ]
    return {"id": row["id"], "history": history, "prompt": prompt["content"], "tools": tools}


def _schema(given: Json, *, is_property: bool = False) -> Json:
    kind = given.get("type", "string")
    schema = given | {"type": _TYPES.get(kind, kind)}
    if kind == "float" and is_property:
        schema |= {"description": given.get("description", "") + _FLOAT_HINT, "format": "float"}
    if "items" in given:
        schema["items"] = _schema(given["items"])
    if "properties" in given:
        inner = given["properties"].items()
        schema["properties"] = {name: _schema(each, is_property=True) for name, each in inner}
    return schema


def _gold(truth: list[Json], functions: list[Json]) -> Json:
    calls = []
    for each in truth:
        [(tool, values)] = each.items()
        schema = {function["name"]: function["parameters"] for function in functions}[tool]
        known, required = schema["properties"], schema.get("required", ())
        arguments = {}
        for name in dict.fromkeys([*values, *required]):
            given = values.get(name, [])
            accepted = _accepted(given, known[name]) if name in known else []
            is_optional = "" in given and name not in required
            if not accepted and not is_optional:
                return {"open_questions": [f"BFCL accepts no value for {name} in {tool}"]}
            arguments[name] = _choice(accepted, is_optional)
        calls.append({"tool": tool, "arguments": arguments})
    return {"gold": {"calls": calls}}


def _accepted(values: list[Any], schema: Json) -> list[Any]:
    """BFCL lets through only the schema's type and that of the first value. "" means optional."""
    kind, stated = schema["type"], [value for value in values if value != ""]
    own = {"integer": int, "float": float, "boolean": bool, "dict": dict}.get(kind, str)
    own = list if kind in ("array", "tuple") else own
    found = [_inner(v) for v in stated if type(v) in (own, type(stated[0]))]
    if kind == "float":
        found = [_number(v) for v in stated if type(v) in (int, float, type(stated[0]))]
    elif kind == "integer":
        found += [int(v) for v in stated if type(v) is float and v.is_integer()]
    elif own is list and "" in values:
        # Beside "", its check of the items' types passes whatever they are.
        found = [_inner(v, typed=False) for v in stated if type(v) in (list, type(stated[0]))]
    # It also compares a value with the "" itself.
    return [*found, own()] if "" in values and own in (str, list) else found


def _inner(value: Any, *, typed: bool = True) -> Any:
    """A table lists the values for each key. Only a list's own items have their type checked."""
    if isinstance(value, list):
        return [_inner(v, typed=typed and not isinstance(v, list)) for v in value]
    if not isinstance(value, dict):
        return value if typed else _number(value)
    if not all(isinstance(each, list) for each in value.values()):
        return {name: _inner(each, typed=False) for name, each in value.items()}
    return {
        k: _choice([_inner(v, typed=False) for v in _empty_last(vs)], "" in vs)
        for k, vs in value.items()
    }


def _empty_last(values: list[Any]) -> list[Any]:
    return sorted(values, key=lambda value: value == "")


def _number(value: Any) -> Any:
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    other = is_whole and (float(value) if type(value) is int else int(value))
    return {ANY_OF: [value, other]} if is_whole and abs(value) < 2**53 else value


def _choice(values: list[Any], is_optional: bool) -> Any:
    if len(values) == 1 and not is_optional:
        return values[0]
    return {ANY_OF: values, OPTIONAL: True} if is_optional else {ANY_OF: values}


SUITE = Suite(
    "Write a contract for each single-turn Python category of BFCL v4.\n\n"
    "SOURCE is the folder bfcl_eval/data, from the package bfcl-eval or a checkout.",
    read,
)
