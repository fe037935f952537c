"""The parts of a summary that explain a score: causes, stages, checks, calls and usage."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from operator import attrgetter

from evalpact.resources import Json
from evalpact_runner.results import STAGES, RoleUsage, Trial
from evalpact_runner.stats.effort import UNKNOWN, cost_of
from evalpact_runner.stats.fixed_point import ONE, Totals, ratio, tidy, units

EXAMPLE_LENGTH = 300
NAMES_SHOWN = 20


class Failures:
    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str, str]] = Counter()
        self._examples: dict[tuple[str, str, str], tuple[str, int, str]] = {}
        self._names: defaultdict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)

    def add(self, trial: Trial) -> None:
        if trial.cause is None:
            return
        key = trial.cause, trial.component or "unknown", trial.outcome
        self._counts[key] += 1
        if trial.failure:
            self._names[key][trial.failure] += 1
        example = trial.task, trial.trial, trial.detail[:EXAMPLE_LENGTH]
        self._examples[key] = min(example, self._examples.get(key, example))

    def to_json(self) -> Json:
        causes: Counter[str] = Counter()
        components: Counter[str] = Counter()
        failures = []
        for key, count in sorted(self._counts.items(), key=lambda row: (-row[1], row[0])):
            cause, component, outcome = key
            causes[cause] += count
            if outcome == "failed":
                components[component] += count
            task, trial, detail = self._examples[key]
            failures.append(
                {"cause": cause, "component": component, "outcome": outcome, "count": count}
                | {"example": {"task": task, "trial": trial, "detail": detail}}
            )
            if key in self._names:
                failures[-1]["names"] = dict(list(_ranked(self._names[key]).items())[:NAMES_SHOWN])
        return {"causes": _ranked(causes), "components": _ranked(components), "failures": failures}


class Funnel:
    def __init__(self) -> None:
        self._paths: defaultdict[tuple[tuple[str, str], ...], int] = defaultdict(int)

    def add(self, trial: Trial) -> None:
        self._paths[tuple([(name, stage.status) for name, stage in trial.stages.items()])] += 1

    def to_json(self) -> Json:
        counts: Counter[tuple[str, str]] = Counter()
        for path, count in self._paths.items():
            counts.update(dict.fromkeys(path, count))
        stages = [
            {"stage": name, "passed": counts[name, "passed"], "failed": counts[name, "failed"]}
            for name in STAGES
        ]
        return {"stages": stages if counts else None}


Verdicts = Counter[tuple[bool, str | None, str | None]]
"""How many verdicts there were with each `passed`, `label` and `predicted`."""


class Checks:
    def __init__(self) -> None:
        self._verdicts: defaultdict[str, Verdicts] = defaultdict(Counter)
        self._given: Counter[tuple[str, str]] = Counter()
        self._sums: Counter[tuple[str, str]] = Counter()

    def add(self, trial: Trial) -> None:
        if trial.score is None:
            return
        for check in trial.checks:
            self._verdicts[check.name][check.passed, check.label, check.predicted] += 1
            if check.share is not None:
                self._count((check.name, "share"), check.share)
            if check.reward is not None:
                self._count((check.name, "reward"), check.reward)

    def _count(self, key: tuple[str, str], value: float) -> None:
        self._given[key] += 1
        self._sums[key] += units(value)

    def to_json(self) -> Json:
        checks = {
            name: {
                "graded": verdicts.total(),
                "pass_rate": sum(n for (held, *_), n in verdicts.items() if held)
                / verdicts.total(),
                "mean_share": ratio(self._sums[name, "share"], self._given[name, "share"] * ONE),
                "mean_reward": ratio(self._sums[name, "reward"], self._given[name, "reward"] * ONE),
                **_over_classes(verdicts),
            }
            for name, verdicts in sorted(self._verdicts.items())
        }
        return {"checks": checks}


def _over_classes(verdicts: Verdicts) -> Json:
    actual, passed, chosen, right = (Counter[str]() for _ in range(4))
    for (held, label, predicted), count in verdicts.items():
        if label is None:
            continue
        actual[label] += count
        passed[label] += count * held
        right[label] += count * (predicted == label)
        if predicted is not None:
            chosen[predicted] += count
    f1 = [2 * right[name] / both for name, both in (actual + chosen).items()]
    rates = [passed[name] / count for name, count in actual.items()]
    return {
        "macro_pass_rate": tidy(math.fsum(rates) / len(rates)) if rates else None,
        "macro_f1": tidy(math.fsum(f1) / len(f1)) if chosen else None,
    }


class Wording:
    """The trials whose text the rules did not pass, and what became of them."""

    def __init__(self) -> None:
        self._counts = {"failed": 0, "judged": 0, "judge_passed": 0}

    def add(self, trial: Trial) -> None:
        if judged := [check.passed for check in trial.checks if check.decided_by == "judge"]:
            self._counts["judged"] += 1
            self._counts["judge_passed"] += all(judged)
        if trial.outcome == "failed":
            failed = [check for check in trial.checks if not check.passed]
            is_graded = any(check.cause == trial.cause for check in failed)
            if is_graded and all(check.decided_by == "wording" for check in failed):
                self._counts["failed"] += 1

    def to_json(self) -> Json:
        return {"wording": dict(self._counts)} if any(self._counts.values()) else {}


class Overridden:
    """How many trials asked for each setting that the contract decided instead."""

    SHOWN = 20

    def __init__(self) -> None:
        self._trials: Counter[str] = Counter()

    def add(self, trial: Trial) -> None:
        if trial.overridden:
            self._trials.update(trial.overridden)

    def to_json(self) -> Json:
        commonest = list(_ranked(self._trials).items())[: self.SHOWN]
        return {"overridden": dict(commonest)} if commonest else {}


class Calls:
    def __init__(self) -> None:
        self._calls: Counter[str] = Counter()
        self._signatures: Counter[str] = Counter()
        self._trials = self._failures = self._ended_cleanly = 0

    def add(self, trial: Trial) -> None:
        diagnosis = trial.diagnosis
        if diagnosis is None or trial.score is None:
            return
        self._trials += 1
        for verdict, count in diagnosis.calls.items():
            self._calls[verdict] += count
        if trial.outcome == "failed":
            self._failures += 1
            self._ended_cleanly += diagnosis.ended_cleanly
            if diagnosis.signature:
                self._signatures[diagnosis.signature] += 1

    def to_json(self) -> Json:
        diagnosis = {
            "calls": _ranked(self._calls),
            "failures": self._failures,
            "ended_cleanly": self._ended_cleanly,
            "signatures": _ranked(self._signatures),
        }
        return {"diagnosis": diagnosis if self._trials else None}


_ATTEMPTS = ("requests", "retries", "errors")
_TOKENS = ("input", "output", "cached", "cache_write", "reasoning")
_SPENT = (*_ATTEMPTS, *(f"{kind}_tokens" for kind in _TOKENS))
_spent = attrgetter(*_SPENT)


class Usage:
    """What each role used, over all records: an unscored trial was paid for too."""

    def __init__(self) -> None:
        self._roles: defaultdict[str, Totals] = defaultdict(lambda: Totals(len(_SPENT) + 2))

    def add(self, trial: Trial) -> None:
        if trial.usage or trial.score is not None:
            self._add("model", trial.usage or UNKNOWN)
        for role, spend in trial.side_usage.items():
            self._add(role, spend)

    def _add(self, role: str, spend: RoleUsage) -> None:
        self._roles[role].add((*_spent(spend), cost_of(spend), spend.cost is not None))

    def to_json(self) -> Json:
        usage = {}
        for role, totals in sorted(self._roles.items()):
            *counts, cost, priced = totals.sums()
            usage[role] = dict(zip(_SPENT, counts, strict=True))
            usage[role]["cost"] = ratio(cost, ONE) if priced else None
            if role == "model" and not usage[role]["requests"]:
                usage[role] |= dict.fromkeys(_ATTEMPTS)
        return {"usage": usage}


def _ranked(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda row: (-row[1], row[0])))
