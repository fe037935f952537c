"""What every reader of another tool's results hands over to be sealed as a bundle."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from evalpact.causes import causes
from evalpact.errors import InputError
from evalpact.phrases import listed, plural
from evalpact.resources import Json
from evalpact_runner.bundle.layout import MOST_JSON_BYTES, MOST_TRIALS
from evalpact_runner.interchange.transcripts import LoggedTurn
from evalpact_runner.results import CheckResult, RoleUsage, Trial
from evalpact_runner.stats.summary import Plan

_KEPT = 1000
"""Characters of an answer or a gold. The transcript has the whole reply."""
_SECRET = re.compile(r"(?i)(?:^|[_-]|api)(?:key|token|secret|password|credentials?)$|auth|headers")
_LOGIN = re.compile(r"(?<=://)[^/\s@]+(?=@)|(?<=[?&]key=)[^&\s]+")


@frozen(kw_only=True)
class Imported:
    name: str
    plan: Plan
    trials: Sequence[Trial]
    source: Json
    """Where the trials came from, and how they were read. Its `notes` are for the reader."""
    turns: Callable[[Trial], Sequence[LoggedTurn]] | None = None
    """Each trial's transcript, read when it is needed."""
    weighed: Callable[[Trial], Sequence[str]] | None = None
    """The texts whose likelihood a trial asked for, if it asked for no reply."""
    digests: Mapping[str, str] = field(factory=dict)
    """Of each task's question."""
    prompts: Mapping[tuple[str, int], str] = field(factory=dict)
    """The user's first message in each trial, where there is no transcript."""
    reply_ids: Mapping[tuple[str, int], str] = field(factory=dict)
    """Or the ids of its replies, with spaces between them."""
    scorers: Sequence[str] = ()
    figures: Sequence[float] = ()
    """What the tool itself reported for the chosen score, if it finished."""


@contextmanager
def reading(path: Path, what: str, fix: str) -> Iterator[None]:
    """Another tool's file may have any shape, so each way of missing ours is one error."""
    try:
        yield
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        why = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path} is not {what}: {why[:200]}", fix) from None


def json_file(path: Path) -> Any:
    if path.stat().st_size > MOST_JSON_BYTES:
        raise ValueError(f"it is larger than {MOST_JSON_BYTES >> 20} MiB")
    return json.loads(path.read_bytes())


def source_of(paths: Sequence[Path], tool: str, notes: Sequence[str], **how: object) -> Json:
    """`sha256` is that of the files, end to end."""
    whole = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while chunk := file.read(2**20):
                whole.update(chunk)
    found = {"tool": tool, "file": paths[0].name, "sha256": whole.hexdigest()}
    return found | how | {"notes": list(notes)}


def components_of(tasks: Json, gold: Json | None, **tables: Json) -> Json:
    """What the tool recorded of each component, without secrets. One that is absent is unknown."""

    def short(value: Json) -> str:
        return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]

    tables["spec"] = tables["spec"] | {"tasks": short(tasks)}
    tables["grader"] = tables["grader"] | ({"gold": short(gold)} if gold else {})
    return {name: _without_secrets(table) for name, table in tables.items()}


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        given = {k: v for k, v in value.items() if v not in (None, [], {})}
        return {
            k: "<secret>" if _SECRET.search(k) else _without_secrets(v) for k, v in given.items()
        }
    if isinstance(value, list):
        return [_without_secrets(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return _LOGIN.sub("<secret>", value) if isinstance(value, str) else value


def split_model(name: str) -> tuple[str | None, str]:
    provider, slash, model = name.partition("/")
    return (provider, model) if slash else (None, name)


def both_figures(tool: str, trials: Sequence[Trial]) -> Iterator[str]:
    """A mean that leaves out errors flatters a system that causes them."""
    if not (names := [f"{each.task} #{each.trial}" for each in trials if each.score is None]):
        return
    total = math.fsum(each.score or 0 for each in trials)
    note = f"{tool} leaves {plural(len(names), 'trial')} out of its mean, and so does this score: "
    yield f"{note}{listed(names)}."
    if scored := len(trials) - len(names):
        figures = f"{total / scored:.3f} without them, and {total / len(trials):.3f} with them"
        yield f"The mean over trials is {figures} counted as failures."


def plan_of(trials: Sequence[Trial], planned: int = 0, each: int = 0) -> Plan:
    each = max(each, 1 + max(trial.trial for trial in trials))
    planned = max(planned, len(trials))
    if (slots := max(planned, each * len({trial.task for trial in trials}))) > MOST_TRIALS:
        raise InputError(
            f"tasks times trials a task come to {slots:,}, and a bundle may hold {MOST_TRIALS:,}",
            "import the results in parts",
        )
    # The other tool chose what to leave unscored, so its score stands, with bounds beside it.
    return Plan(planned, each, min_coverage=0.0)


def _words(value: Any) -> str | None:
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return None if value is None else text if len(text) <= _KEPT else f"{text[:_KEPT]}…"


@frozen
class Marked:
    """What the other tool's scorer read as the answer, and what it was looking for."""

    scorer: str
    answer: str | None = field(converter=_words)
    gold: str | None = field(converter=_words)

    def check(self, trial: Trial) -> CheckResult:
        result = self.scorer, trial.outcome == "passed", trial.cause, trial.detail
        return CheckResult(*result, data={"gold": self.gold or ""}, answer=self.answer)


def imported_trial(
    task: str,
    number: int,
    reward: float | None,
    *,
    detail: str = "",
    tags: tuple[str, ...] = (),
    cluster: str | None = None,
    steps: int | None = None,
    usage: RoleUsage | None = None,
    marked: Marked | None = None,
) -> Trial:
    """Only a reward of 1 passes. A lower one stays as the score, and None is unscored."""
    cause = causes()["imported.error" if reward is None else "imported.failed"]
    passed = reward == 1
    trial = Trial(
        task=task,
        trial=number,
        outcome="passed" if passed else "unscored" if reward is None else "failed",
        score=reward,
        cause=None if passed else cause.code,
        component=None if passed else cause.component,
        detail="" if passed else detail,
        tags=tags,
        cluster=cluster,
        steps=steps,
        usage=usage,
    )
    return evolve(trial, checks=(marked.check(trial),)) if marked and reward is not None else trial


def unknown_spend(cost: float | None) -> RoleUsage:
    return RoleUsage(0, 0, 0, None, None, None, None, None, cost)
