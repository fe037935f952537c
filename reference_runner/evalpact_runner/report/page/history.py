"""The runs under some folders, by contract: what each recorded, and what changed before it."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from attrs import frozen

from evalpact.contract.schema.nodes import member
from evalpact.resources import Json
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.glance import Stamp, glance_at
from evalpact_runner.bundle.layout import DamagedBundle, validated
from evalpact_runner.report.text import shortened
from evalpact_runner.shapes import RunHeader, Summary

_VALUE = 24
_KEYS = 3


@frozen
class Recorded:
    """What a bundle says of itself."""

    header: RunHeader
    started: datetime
    sealed: str
    summary: Summary | None
    """None until the bundle is sealed."""
    contract: Json | None

    @property
    def cost(self) -> float | None:
        """Over all roles. None if any that made a request has no price."""
        usage = self.summary["usage"].values() if self.summary else ()
        costs = [spent["cost"] for spent in usage if spent["requests"] != 0]
        return None if not costs or None in costs else sum(filter(None, costs))

    @property
    def is_rerun(self) -> bool:
        return bool(self.header["plan"].get("rerun"))

    @property
    def is_subset(self) -> bool:
        options = self.header["options"]
        return not self.is_rerun and bool(options.get("limit") or options.get("tasks"))

    @property
    def models(self) -> list[str]:
        return sorted(self.summary.get("models", {})) if self.summary else []


@frozen
class Listed:
    path: Path
    name: str
    stamp: Stamp
    recorded: Recorded

    @property
    def key(self) -> str:
        return key_of(self.path)


@frozen
class Step:
    """One run in the history of a contract."""

    run: Listed
    before: Listed | None
    """The latest earlier run that is not a rerun or a copy."""
    copy_of: Listed | None

    @property
    def changes(self) -> list[str] | None:
        """Since `before`. None if either records no contract."""
        if not self.before:
            return None
        old, new = self.before.recorded, self.run.recorded
        if not (old.header["digests"] and new.header["digests"]):
            return None
        return list(_changes(old, new))


def key_of(path: Path) -> str:
    """A bundle's name in an address. It stays as other runs come and go."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def recorded_in(path: Path) -> Recorded:
    with glance_at(path) as glance:
        header: RunHeader = validated(glance.document(layout.RUN), "run", layout.RUN)
        summary = contract = None
        if glance.manifest:
            summary = validated(glance.document(layout.SUMMARY), "summary", layout.SUMMARY)
        if header["kind"] == "run":
            contract = glance.document(layout.CONTRACT)
        sealed = glance.manifest["sealed"] if glance.manifest else "later"
    try:
        started = datetime.fromisoformat(header["started"]).astimezone(UTC)
    except (ValueError, OverflowError):
        raise DamagedBundle(f"{layout.RUN} has no date in `started`") from None
    return Recorded(header, started, sealed, summary, contract)


def by_contract(runs: Iterable[Listed]) -> dict[str, list[Step]]:
    """Each contract's runs, oldest first. The contract that ran last comes first."""
    own: defaultdict[str, list[Listed]] = defaultdict(list)
    for run in sorted(runs, key=_order):
        own[run.recorded.header["name"]].append(run)
    names = sorted(own, key=lambda name: _order(own[name][-1]), reverse=True)
    return {name: list(_steps(own[name])) for name in names}


def _order(run: Listed) -> tuple[datetime, bool, str, bool, Path]:
    recorded = run.recorded
    is_export = recorded.header["kind"] == "public"
    return recorded.started, is_export, recorded.sealed, run.path.suffix == ".zip", run.path


def _steps(runs: list[Listed]) -> Iterator[Step]:
    before = None
    originals: dict[str, Listed] = {}
    for run in runs:
        original = originals.setdefault(run.recorded.header["id"], run)
        if original is not run:
            yield Step(run, None, original)
            continue
        yield Step(run, before, None)
        if not run.recorded.is_rerun:
            before = run


def _changes(old: Recorded, new: Recorded) -> Iterator[str]:
    digests = old.header["digests"] or {}
    for component, digest in (new.header["digests"] or {}).items():
        if digests[component] != digest:
            keys = _keys(member(old.contract, component), member(new.contract, component))
            yield f"{component}: {keys}" if keys else component
    if old.header.get("grading_rules", 1) != new.header.get("grading_rules", 1):
        yield "the grading rules"
    if old.models and new.models and old.models != new.models:
        yield f"models used: {', '.join(old.models)} → {', '.join(new.models)}"


def _keys(old: object, new: object) -> str:
    """The keys of a table that differ, with their values where those are short."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return ""
    said = []
    for key in old | new:
        if old.get(key) != new.get(key):
            values = [json.dumps(table.get(key), ensure_ascii=False) for table in (old, new)]
            is_short = max(map(len, values)) <= _VALUE and key in old and key in new
            said.append(f"{key} {' → '.join(values)}" if is_short else shortened(key, _VALUE))
    more = f" and {len(said) - _KEYS} more" if len(said) > _KEYS else ""
    return ", ".join(said[:_KEYS]) + more
