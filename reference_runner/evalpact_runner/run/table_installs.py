"""Matching a bundle whose digests hold the paths of programs with one that counts what they are."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from attrs import evolve

from evalpact.errors import InputError
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.glance import glance_at
from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.run.contents import have_other
from evalpact_runner.run.systems import INSTALLING, by_path
from evalpact_runner.stats.table_entry import Entry


def renewed_entries(entries: Sequence[Entry]) -> dict[Entry, Entry]:
    """Each entry with no `installed`, as it would be with that of another run of its contract."""
    columns = defaultdict(list)
    for entry in entries:
        if entry.digests and entry.yardstick:
            columns[entry.benchmark].append(entry)
    found: dict[Entry, Entry] = {}
    for column in columns.values():
        if have_other([entry.digests for entry in column], *INSTALLING):
            with suppress(InputError):  # Then the digests differ, and the table says so.
                found |= _renewed_column(column)
    return found


def _renewed_column(column: Sequence[Entry]) -> dict[Entry, Entry]:
    recording = [entry for entry in column if _has_installed(entry)]
    earlier = [entry for entry in column if entry not in recording]
    twins: dict[str, Entry] = {}
    for entry in recording if earlier else ():
        with open_bundle(entry.path) as bundle:
            pairs = by_path(bundle).items()
        twins |= {old: entry for old, new in pairs if old != new}
    return {entry: _renewed(entry, twins) for entry in earlier}


def _has_installed(entry: Entry) -> bool:
    if not entry.settings:
        return False
    with glance_at(entry.path) as glance:
        return "installed" in glance.document(layout.CONTRACT)


def _renewed(entry: Entry, twins: Mapping[str, Entry]) -> Entry:
    assert entry.yardstick
    same = {name: twins[old] for name in INSTALLING if (old := entry.digests[name]) in twins}
    digests = {**entry.digests, **{name: twin.digests[name] for name, twin in same.items()}}
    settings = {name: same.get(name, entry).settings[name] for name in entry.settings}
    grader = entry.yardstick.grader.replace(entry.digests["grader"], digests["grader"])
    yardstick = entry.yardstick._replace(grader=grader)
    return evolve(entry, digests=digests, settings=settings, yardstick=yardstick)
