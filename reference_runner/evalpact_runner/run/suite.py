"""Which contracts some paths hold, and the name of each one's bundle."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from attrs import evolve, frozen

from evalpact.contract.layers import Layers
from evalpact.errors import InputError
from evalpact_runner.bundle.reader import is_bundle

MOST_FOLDERS = 100_000
_WIDEST_GAP = 3
_OWN_FILE = "contract.toml"
_CONTRACT_KEYS = {"format", "spec"}


@frozen
class Member:
    path: Path
    name: str
    """Its bundle's path under the suite's folder of bundles."""
    is_base: bool = False
    """Whether another member extends it."""


def is_suite(paths: Sequence[Path]) -> bool:
    """A folder with a `contract.toml` is one contract, whatever else it holds."""
    first = paths[0]
    holds_many = first.is_dir() and not is_bundle(first) and not (first / _OWN_FILE).exists()
    return len(paths) > 1 or holds_many


def members_of(paths: Sequence[Path]) -> list[Member]:
    found: dict[Path, Member] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist", "name contracts, or folders that hold them")
        held = list(_held_by(path)) if is_suite([path]) else [_named(path)]
        if not held:
            raise InputError(f"{path} holds no contract", "evalpact init and import write them")
        for member in held:
            found.setdefault(member.path.resolve(), member)
    bases = {base for path in found for base in _read(path).files if base != path}
    return _told_apart([evolve(each, is_base=path in bases) for path, each in found.items()])


def _named(path: Path) -> Member:
    if path.is_dir():
        return Member(path if is_bundle(path) else path / _OWN_FILE, path.resolve().name)
    return Member(path, path.resolve().parent.name if path.name == _OWN_FILE else path.stem)


def _held_by(top: Path) -> Iterator[Member]:
    """Search the folders below it. Those that lie under contracts may be the contracts' data.

    There a file that cannot be read is passed over, and the search ends at the third folder in a
    row that holds no contract. Each waiting folder has that count, or None if none lie above it.
    """
    waiting: list[tuple[Path, int | None]] = [(top, None)]
    seen = set[Path]()
    while waiting:
        folder, gap = waiting.pop()
        if folder.resolve() in seen or is_bundle(folder):
            continue
        seen.add(folder.resolve())
        if len(seen) > MOST_FOLDERS:
            raise InputError(
                f"{top} holds more than {MOST_FOLDERS:,} folders", "name the folder of contracts"
            )
        if (folder / _OWN_FILE).is_file():
            yield Member(folder / _OWN_FILE, folder.relative_to(top).as_posix())
            continue
        entries = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
        contracts = [each for each in entries if _is_contract(each, may_be_data=bool(gap))]
        for file in contracts:
            yield Member(file, file.relative_to(top).with_suffix("").as_posix())
        if contracts:
            gap = 0
        elif gap is not None:
            gap += 1
        if gap != _WIDEST_GAP:
            waiting += [(each, gap) for each in reversed(entries) if each.is_dir()]


def _is_contract(path: Path, *, may_be_data: bool) -> bool:
    """A TOML file that cannot be read counts, so that its mistake is shown."""
    if path.suffix.lower() != ".toml" or path.is_dir():
        return False
    layers = _read(path)
    is_broken = bool(layers.problems.errors) and not may_be_data
    return is_broken or not _CONTRACT_KEYS.isdisjoint(layers.document)


def _read(path: Path) -> Layers:
    layers = Layers()
    try:
        layers.add_file(path.absolute())
    except InputError:
        return layers  # Loading it reports the same.
    return layers


def _told_apart(members: Sequence[Member]) -> list[Member]:
    """Where two have one name, each gains its folder's name."""
    uses = Counter(each.name.casefold() for each in members)
    named: dict[str, Member] = {}
    for member in members:
        if uses[member.name.casefold()] > 1:
            folders = member.path.resolve().parents
            folder = folders[1 if member.path.name == _OWN_FILE else 0]
            member = evolve(member, name=f"{folder.name}/{member.name}")
        if (other := named.setdefault(member.name.casefold(), member)) is not member:
            raise InputError(
                f"{other.path} and {member.path} would share the bundle {member.name}",
                "rename one, or run it with another --out",
            )
    for name, member in named.items():
        if outer := next((each for each in PurePath(name).parents if str(each) in named), None):
            raise InputError(
                f"the bundle of {member.path} would lie inside that of {named[str(outer)].path}",
                "rename the file or the folder",
            )
    return list(named.values())
