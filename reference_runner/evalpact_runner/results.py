"""The record of one trial: its stages, outcome and cause. One is a line of `trials.jsonl`."""

from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal

from attrs import field, frozen

from evalpact.resources import Json
from evalpact.rig import Failure, Verdict
from evalpact.rig.work import DecidedBy, Found

Outcome = Literal["passed", "failed", "unsupported", "unscored"]
StageName = Literal["spec", "binding", "setup", "execution", "grading"]
STAGES: tuple[StageName, ...] = ("spec", "binding", "setup", "execution", "grading")
_recorded = attrgetter(
    "cause",
    "detail",
    "share",
    "reward",
    "label",
    "predicted",
    "data",
    "answer",
    "found",
    "decided_by",
    "failure",
)


@frozen(slots=False)
class Stage:
    status: Literal["passed", "failed", "skipped"]
    cause: str | None = None
    seconds: float = 0.0

    @classmethod
    def ended(cls, failure: Failure | None, seconds: float) -> "Stage":
        return _stage(failure.code if failure else None, int(max(seconds, 0) * 1e4 + 0.5))


@lru_cache(maxsize=4096)
def _stage(cause: str | None, ticks: int) -> Stage:
    return Stage("failed" if cause else "passed", cause, ticks / 1e4)


@frozen(slots=False)
class CheckResult:
    name: str
    passed: bool
    cause: str | None = None
    detail: str = ""
    share: float | None = None
    reward: float | None = None
    label: str | None = None
    predicted: str | None = None
    data: Any = None
    answer: str | None = None
    found: Found | None = None
    decided_by: DecidedBy | None = None
    failure: str | None = None
    """The check's own name for the failure."""

    @classmethod
    def of(cls, name: str, verdict: Verdict) -> "CheckResult":
        """All but the verdict's feedback, which is for the agent alone."""
        return cls(name, verdict.cause is None, *_recorded(verdict))


@frozen(slots=False)
class RoleUsage:
    """What one role used in a trial. A figure is None if any reply left it unknown."""

    requests: int = 0
    """Every attempt, retries included."""
    retries: int = 0
    errors: int = 0
    """Attempts that ended in a failure of the route."""
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cached_tokens: int | None = 0
    cache_write_tokens: int | None = 0
    reasoning_tokens: int | None = 0
    cost: float | None = None
    seconds: float = 0.0
    """Spent waiting for replies."""
    throttled: int = 0
    """Requests that were sent again because of the run's own load. They are no attempts."""
    throttled_s: float = 0.0
    """Spent on those, and held back by the run."""


@frozen(slots=False)
class ModelUsage:
    """What one of an outside agent's models used in a trial."""

    requests: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    settings: list[Json]
    """Each different set of sampling settings that was sent."""


@frozen(slots=False)
class Diagnosis:
    """Step-level scoring of a trial that had tools. It explains an outcome, and changes none."""

    calls: dict[str, int]
    """How many calls were valid, redundant, invalid, errored and recovered."""
    precision: float | None = None
    argument_accuracy: float | None = None
    first_bad_step: int | None = None
    signature: str | None = None
    ended_cleanly: bool = False
    reasons: tuple[str, ...] = ()
    """A line for each signature whose rule holds."""


@frozen(kw_only=True, slots=False)
class Trial:
    task: str
    trial: int
    """Counted from 0."""
    attempt: int = 1
    outcome: Outcome
    score: float | None
    cause: str | None = None
    component: str | None = None
    detail: str = ""
    tags: tuple[str, ...] = ()
    cluster: str | None = None
    stages: dict[StageName, Stage] = field(factory=dict)
    """Empty in an imported trial."""
    checks: tuple[CheckResult, ...] = ()
    steps: int | None = None
    truncated: bool = False
    """A reply was cut off, by the contract's cap or by the route."""
    submissions: tuple[float, ...] = ()
    """The score of each graded submission, if the contract allows more than one."""
    usage: RoleUsage | None = None
    """Of the model under test."""
    side_usage: dict[str, RoleUsage] = field(factory=dict)
    """Of the `judge` and the simulated `user`."""
    diagnosis: Diagnosis | None = None
    overridden: tuple[str, ...] = ()
    """Each setting that an outside agent asked for, and that the contract decided instead."""
    models: dict[str, ModelUsage] = field(factory=dict)
    """An outside agent's models, by the name that was sent. `usage` is their sum."""

    @property
    def failure(self) -> str | None:
        """A check's own name for what failed the trial, if it gave one."""
        first = next((check for check in self.checks if not check.passed), None)
        return first.failure if first and first.cause == self.cause else None

    def to_json(self) -> Json:
        """For reading only: the tables of its parts are not copies."""
        line = vars(self).copy()
        line["tags"], line["submissions"] = list(self.tags), list(self.submissions)
        line["stages"] = dict(zip(self.stages, map(vars, self.stages.values()), strict=True))
        line["checks"] = list(map(vars, self.checks))
        line["usage"] = self.usage and vars(self.usage)
        if self.side_usage:
            line["side_usage"] = {role: vars(spend) for role, spend in self.side_usage.items()}
        if self.diagnosis:
            line["diagnosis"] = vars(self.diagnosis) | {"reasons": list(self.diagnosis.reasons)}
        line["overridden"] = list(self.overridden)
        if not self.overridden:
            del line["overridden"]
        if self.models:
            line["models"] = {name: vars(spend) for name, spend in self.models.items()}
        else:
            del line["models"]
        if self.cluster is None:
            del line["cluster"]
        return line

    @classmethod
    def from_json(cls, line: Json) -> "Trial":
        """The line must conform to its schema. By hand, since cattrs takes three times as long."""
        usage, diagnosis = line.get("usage"), line.get("diagnosis")
        if diagnosis is not None:
            diagnosis = Diagnosis(**diagnosis | {"reasons": tuple(diagnosis.get("reasons", ()))})
        built: Json = {
            "trial": int(line["trial"]),
            "tags": tuple(line.get("tags", ())),
            "stages": {name: Stage(**each) for name, each in line.get("stages", {}).items()},
            "checks": tuple([CheckResult(**each) for each in line.get("checks", ())]),
            "submissions": tuple(line.get("submissions", ())),
            "usage": None if usage is None else RoleUsage(**usage),
            "side_usage": {role: RoleUsage(**s) for role, s in line.get("side_usage", {}).items()},
            "diagnosis": diagnosis,
            "overridden": tuple(line.get("overridden", ())),
            "models": {name: ModelUsage(**s) for name, s in line.get("models", {}).items()},
        }
        return cls(**line | built)
