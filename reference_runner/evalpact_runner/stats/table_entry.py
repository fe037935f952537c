"""One bundle, reduced to what a table needs, and the row that it belongs in."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from attrs import field, frozen

from evalpact.resources import Json

_NUMBER = re.compile(r"(\d{1,30}(?:\.\d{1,30})?)([kmbt](?![a-z]))?", re.IGNORECASE)
_SIZES = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}


class Yardstick(NamedTuple):
    """What must be equal for two scores to be ranked."""

    tool: str
    spec: str
    grader: str
    tasks: frozenset[str]


@frozen(kw_only=True, eq=False)
class Entry:
    path: Path
    benchmark: str | None = None
    """None if the bundle is too damaged to say."""
    model: str | None = None
    run_id: str | None = None
    is_imported: bool = False
    is_subset: bool = False
    aggregates: Mapping[str, Mapping[str, float]] = field(factory=dict)
    fault: str | None = None
    """Why it has no score: damaged, incomplete or rerun."""
    why: str = ""
    figures: Json = field(factory=dict)
    """Those of its cell."""
    left_out: int = 0
    """Trials that were unscored or unsupported."""
    route_failed: int = 0
    """Trials that count as failed because the route failed them."""
    yardstick: Yardstick | None = None
    scores: Mapping[str, float] = field(factory=dict)
    trials: Mapping[str, int] = field(factory=dict)
    clusters: Mapping[str, str] = field(factory=dict)
    """These three are by task."""
    digests: Mapping[str, str] = field(factory=dict)
    settings: Mapping[str, Mapping[str, str]] = field(factory=dict)
    """Each known component's values, by key. A public export has none."""


def natural(name: str) -> list[tuple[str, float]]:
    """A key by which step-500 comes before step-1k, and 0.5b before 7b."""
    pieces = _NUMBER.split(name.casefold())
    numbered = zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False)
    found = [(text, float(digits) * _SIZES[size or ""]) for text, digits, size in numbered]
    return [*found, (pieces[-1], -1.0)]


def systems_under(folder: Path, entries: Sequence[Entry]) -> Iterator[tuple[Path | None, Entry]]:
    """Each bundle with the folder of its system, or None if it lies loose among several systems.

    A folder is one system, unless it holds several models, or one benchmark in two sub-folders.
    """
    loose: list[Entry] = []
    inner: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        steps = entry.path.relative_to(folder).parts
        (inner[steps[0]] if len(steps) > 1 else loose).append(entry)
    # Another tool spells a model's name its own way.
    own = {entry.model for entry in entries if entry.model and not entry.is_imported}
    models = own or {entry.model for entry in entries if entry.model}
    held = [name for each in inner.values() for name in {e.benchmark for e in each} if name]
    if len(models) <= 1 and len(held) == len(set(held)) and entries[0].path != folder:
        yield from ((folder, entry) for entry in entries)
        return
    yield from ((None, entry) for entry in loose)
    for name, each in inner.items():
        yield from systems_under(folder / name, each)
