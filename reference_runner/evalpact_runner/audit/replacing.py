"""Proposes a built-in check in place of one that misjudges answers."""

import re
from collections.abc import Sequence

from evalpact.contract.load import load_stored
from evalpact.contract.toml_text import inline
from evalpact.contract.types import Contract
from evalpact.resources import Json
from evalpact_runner.audit.faults import LENIENT_WITH_REPLIES
from evalpact_runner.graders.answer_check import accepted

_CODES = (*LENIENT_WITH_REPLIES, "audit.right-answer-fails")
_KEPT = ("name", "tags", "skip_without")
_NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")
_PATTERN_SIGN = re.compile(r"[\\\[\](){}*+?|^$]")


def proposal(contract: Contract, fault: Json, findings: Sequence[Json]) -> Json | None:
    """The table of a check that suits the golds. None unless one check misjudges plain answers."""
    codes = {findings[place]["code"] for place in fault["findings"]}
    if len(fault["checks"]) != 1 or not codes.issubset(_CODES):
        return None
    name, table = fault["checks"][0]["name"], fault["checks"][0]["table"]
    check = next(each for each in contract.grader.checks if each.name == name)
    kinds = set()
    for task in contract.tasks:
        gold = contract.gold[task.id]
        if not check.grades(task, gold):
            continue
        if gold.answer is None or gold.calls or gold.sql or gold.solution or gold.no_change:
            return None
        rights = accepted(gold)
        may_be_pattern = check.kind == "regex" and "pattern" not in table
        if may_be_pattern and any(map(_PATTERN_SIGN.search, rights)):
            return None
        is_number = all(map(_NUMBER.fullmatch, rights))
        kinds.add("choice" if task.choices else "number" if is_number else "exact")
    kind = kinds.pop() if len(kinds) == 1 else "exact"
    return {"kind": kind} | {key: table[key] for key in _KEPT if key in table}


def with_check(contract: Contract, name: str, table: Json) -> Contract:
    """The contract with that table in place of the named check's."""
    checks = contract.resolved["grader"]["checks"]
    changed = [table | {"name": name} if each["name"] == name else each for each in checks]
    return load_stored(contract.resolved, contract.root, [f"grader.checks={inline(changed)}"])
