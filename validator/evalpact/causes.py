"""The cause table of the specification: the one place that decides how a failure counts."""

from collections.abc import Mapping
from functools import cache
from typing import Literal

import tomli
from attrs import frozen

from evalpact.resources import SPEC

Component = Literal["spec", "model", "route", "scaffold", "environment", "budget", "grader"]


@frozen
class Cause:
    code: str
    component: Component | Literal["unknown"]
    outcome: Literal["failed", "unsupported", "unscored", "pending"]
    """`pending` halts the run, and the trial gets no record."""
    retried: bool
    meaning: str
    fix: str


@cache
def causes() -> Mapping[str, Cause]:
    table = tomli.loads((SPEC / "causes.toml").read_text(encoding="utf-8"))
    return {code: Cause(code, **row) for code, row in table.items()}
