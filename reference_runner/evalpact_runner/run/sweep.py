"""A grid of overrides: its arms, how each one ended, and what the whole shows."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import frozen

from evalpact.contract.digests import COMPONENTS
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.run.options import Ended
from evalpact_runner.run.systems import read_system
from evalpact_runner.stats.cautions import unlike_measures
from evalpact_runner.stats.clues import clues
from evalpact_runner.stats.effects import Factor, Point, effects, grid
from evalpact_runner.stats.summary import gates_missed

MOST_ARMS = 256
# A quote opens a string only where TOML could start one, so an apostrophe in bare text is text.
_TOKEN = re.compile(r"""(?:^|(?<=[,=\[{]))\s*(?:"(?:\\.|[^"\\])*"|'[^']*')|.""", re.DOTALL)
_FORM = 'write --vary KEY=A,B, and quote a value that holds a comma: --vary \'KEY="A, B","C"\''


@frozen
class Arm:
    name: str
    point: Point
    settings: dict[str, str]

    @property
    def overrides(self) -> list[str]:
        return [f"{key}={value}" for key, value in self.settings.items()]


def factors_in(texts: Sequence[str]) -> list[Factor]:
    """Read each `KEY=A,B`. A key that is named again gains more values."""
    values: dict[str, list[str]] = {}
    for text in texts:
        key, equals, listed = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"--vary {text} has no values", _FORM)
        if key.partition(".")[0] not in COMPONENTS:
            fix = f"start it with one of: {', '.join(COMPONENTS)}"
            raise InputError(f"--vary {key} is not a key of a component", fix)
        values.setdefault(key, []).extend(_values(key, listed))
    for key, found in values.items():
        if len(found) < 2 or len(set(found)) < len(found):
            raise InputError(f"--vary {key} needs two or more values, each given once", _FORM)
        if outer := next((k for k in values if key.startswith((f"{k}.", f"{k}["))), None):
            raise InputError(f"--vary {key} lies inside --vary {outer}", "vary only one of them")
    if (count := math.prod(map(len, values.values()))) > MOST_ARMS:
        raise InputError(f"the grid has {count:,} arms, of at most {MOST_ARMS}", "vary less")
    return [Factor(key, tuple(found)) for key, found in values.items()]


def _values(key: str, listed: str) -> list[str]:
    found = [value.strip() for value in _split(key, listed)]
    if "" in found:
        raise InputError(f"--vary {key} has an empty value", 'write "" for empty text')
    # "Be brief, please" is as likely one sentence as two values.
    if ", " in listed and any(" " in value and value[0] not in "\"'[{" for value in found):
        raise InputError(f"in --vary {key}, a comma may part values or belong to the text", _FORM)
    return found


def _split(key: str, listed: str) -> Iterator[str]:
    depth = start = 0
    for token in _TOKEN.finditer(listed):
        if token[0] in "\"'" and not listed[start : token.start()].strip():
            raise InputError(f"a quote in --vary {key} is not closed", _FORM)
        depth += (token[0] in "[{") - (token[0] in "]}")
        if token[0] == "," and not depth:
            yield listed[start : token.start()]
            start = token.end()
    if depth:
        raise InputError(f"the brackets in --vary {key} do not match", _FORM)
    yield listed[start:]


def arms_of(factors: Sequence[Factor]) -> list[Arm]:
    points = grid(factors)
    return [
        Arm(
            f"arm-{number:0{len(str(len(points)))}}",
            point,
            {factor.key: factor.values[n] for factor, n in zip(factors, point, strict=True)},
        )
        for number, point in enumerate(points, 1)
    ]


def without_bundle(arm: Arm, status: str, reason: str | None) -> Json:
    return {
        "name": arm.name,
        "settings": arm.settings,
        "status": status,
        "reason": reason,
        **dict.fromkeys(("bundle", "score", "interval")),
        "gates_missed": False,
    }


def ended(arm: Arm, result: Ended) -> Json:
    summary = result.summary
    if summary is None:
        findings = [each for each in result.preflight.findings if each.required]
        against = [each for each in findings if each.verdict == "unsupported"]
        against += [each for each in findings if each.verdict == "inconclusive"]
        reasons = (f"{each.component} {each.capability}: {each.evidence}" for each in against)
        return without_bundle(arm, "refused", next(reasons, "no task can run"))
    if summary["score"] is None:
        reason = result.halted or f"{summary['counts']['unscored']:,} trials are unscored"
        return without_bundle(arm, "incomplete", str(reason)) | {"bundle": str(result.folder)}
    return without_bundle(arm, "complete", None) | {
        "bundle": str(result.folder),
        "score": summary["score"],
        "interval": summary["interval"],
        "gates_missed": gates_missed(summary),
    }


def sweep_result(factors: Sequence[Factor], rows: Sequence[Json]) -> Json:
    """`rows` says how each arm ended, in the grid's order."""
    systems = {
        point: read_system(Path(row["bundle"]))
        for point, row in zip(grid(factors), rows, strict=True)
        if row["status"] == "complete"
    }
    complete = list(systems.values())
    scores = {point: system.tasks for point, system in systems.items()}
    notes = {"warnings": unlike_measures(complete), "clues": clues(complete)}
    return {**notes, "arms": list(rows), **effects(factors, scores)}
