"""A contract's files and overrides, merged into one document that knows where each key is from."""

import datetime
import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import tomli

from evalpact.contract import limits
from evalpact.contract.limits import too_deep
from evalpact.contract.positions import Positions
from evalpact.contract.problems import Problems
from evalpact.contract.schema.nodes import ENDPOINTS, SchemaNode, contract_schema, member, node_at
from evalpact.contract.text import Unreadable, place_in, read_text, shown
from evalpact.diagnostics import Key, Place, dotted, quoted
from evalpact.resources import Json

_STEP = r"[\w-]+|\"[^\"]*\""
_KEY = rf"(?:{_STEP})(?:\.(?:{_STEP})|\[\d+\])*"
_OVERRIDE = re.compile(rf"\s*({_KEY})\s*=(.*)", re.DOTALL)
_DEEP = f"tables and lists nest more than {limits.NESTING} deep"
_SET = "--set"
_SET_IN_PYTHON = "set="
_INDEX = re.compile(r"[0-9]{1,9}")


class Layer:
    """One source of keys. Its paths are relative to `folder`."""

    def __init__(
        self, name: str, folder: Path, data: Any, text: str = "", *, from_python: bool = False
    ) -> None:
        self.name, self.folder, self.data, self.text = name, folder, data, text
        self.from_python = from_python

    def place(self, key: Key, of_name: bool = False) -> Place:
        if not self.text:
            return Place(self.name)
        if not key:
            return Place(self.name, 1, 1)
        names, values = self._positions.names, self._positions.values
        span = names[key] if of_name else values.get(key, names[key])
        return place_in(self.name, self.text, span)

    @cached_property
    def _positions(self) -> Positions:
        return Positions(self.text)


class Layers:
    def __init__(self) -> None:
        self.document: Json = {}
        self.problems = Problems(self.place)
        self._layers: list[Layer] = []
        self._files = 0
        self.files: set[Path] = set()
        """The real path of each file that was named, bases too."""
        self.code: dict[str, str] = {}
        """The source of the functions that were given as values, by the name of its module."""

    def copy(self) -> "Layers":
        """The same keys, with no problems yet."""
        other = Layers()
        other.document, other._layers, other.code = self.document, [*self._layers], {**self.code}
        return other

    def origin(self, key: Key) -> tuple[Layer, Key]:
        """The layer that set a key or, if none did, the nearest table around it."""
        for length in range(len(key), 0, -1):
            holders = [each for each in self._layers if self._sets(each, key[:length])]
            if holders:
                # An override sets a value, not the tables on the way to it.
                whole = length == len(key) and not isinstance(member(self.document, *key), dict)
                files = [each for each in holders if whole or each.text]
                return (files or holders)[-1], key[:length]
        return ([each for each in self._layers if each.text] or self._layers[:1])[-1], ()

    def _sets(self, layer: Layer, key: Key) -> bool:
        """An override of one item does not set the list, whose other paths keep their folder."""
        given = member(layer.data, *key)
        is_of_item = isinstance(given, dict) and isinstance(member(self.document, *key), list)
        return given is not None and not is_of_item

    def place(self, key: Key, of_name: bool) -> Place:
        layer, nearest = self.origin(key)
        return layer.place(nearest, of_name)

    def add(self, layer: Layer) -> None:
        self._forget_revisions(layer.data)
        self._layers.append(layer)
        own = {name: value for name, value in layer.data.items() if name != "extends"}
        self.document = _merged(self.document, own, contract_schema())

    def add_file(
        self, path: Path, chain: tuple[Path, ...] = (), named: Place | None = None
    ) -> None:
        """Add a file's bases, and then the file. `named` is where an `extends` names it."""
        real = Path(os.path.realpath(path))
        self._files += 1
        self.files.add(real)
        if real in chain:
            cycle = " → ".join(shown(each) for each in (*chain[chain.index(real) :], real))
            self.problems.add(
                "extends-cycle", ("extends",), f"bases form a cycle: {cycle}", place=named
            )
        elif len(chain) > limits.EXTENDS_DEPTH or self._files > limits.EXTENDS_FILES:
            message = f"bases go past {limits.EXTENDS_DEPTH} deep or {limits.EXTENDS_FILES} files"
            self.problems.add("too-deep", ("extends",), message, "merge some of the bases", named)
            self.problems.stop_on_errors()
        elif layer := self._read(path, real.parent, named):
            self.add_with_bases(layer, (*chain, real))

    def add_with_bases(self, layer: Layer, chain: tuple[Path, ...] = ()) -> None:
        for key, base in self._bases(layer):
            self.add_file(layer.folder / base, chain, layer.place(key))
        self.add(layer)

    def _read(self, path: Path, folder: Path, named: Place | None) -> Layer | None:
        try:
            text = read_text(path, limits.CONTRACT_BYTES)
            if not text.strip() and named is None:
                message = f"{shown(path)} is empty"
                raise Unreadable("missing-key", message, "`evalpact init` writes a contract")
            return Layer(shown(path), folder, _parsed(text, shown(path)), text or "\n")
        except Unreadable as error:
            place = error.place or named or Place(shown(path))
            key = ("extends",) if place is named else ()
            self.problems.add(error.code, key, error.message, error.fix, place)
            return None

    def _bases(self, layer: Layer) -> list[tuple[Key, str]]:
        names = layer.data.get("extends", [])
        listed = [names] if isinstance(names, str) else names
        if isinstance(listed, list) and all(isinstance(n, str) and "\0" not in n for n in listed):
            keys: list[Key] = (
                [("extends", n) for n in range(len(listed))] if listed is names else [("extends",)]
            )
            return [(key, name.replace("\\", "/")) for key, name in zip(keys, listed, strict=True)]
        message, help = "extends must name a file or a list of files", 'write extends = "base.toml"'
        self.problems.add("wrong-type", ("extends",), message, help, layer.place(("extends",)))
        return []

    def override(self, overrides: Sequence[str]) -> None:
        for text in overrides:
            try:
                self._override(text)
            except ValueError as error:
                self.problems.add("bad-override", (), str(error), place=Place(_SET))
            except Unreadable as error:
                self.problems.add(error.code, (), error.message, error.fix, Place(_SET))

    def set(self, name: str, value_for: Callable[[Key], Any]) -> None:
        """Override a dotted key with a value from Python."""
        try:
            if not (isinstance(name, str) and re.fullmatch(_KEY, name)):
                raise ValueError(f"{name!r} is not a dotted key, such as budget.trials")
            key = self._key(re.findall(_STEP, name))
            self._put(key, value_for(key), _SET_IN_PYTHON)
        except ValueError as error:
            self.problems.add("bad-override", (), str(error), place=Place(_SET_IN_PYTHON))
        except Unreadable as error:
            self.problems.add(error.code, (), error.message, error.fix, Place(_SET_IN_PYTHON))

    def replace(self, key: Key, value: Any) -> None:
        """Write a value another way. It is still from the layer that set it."""
        self.document = _with(self.document, key, value, contract_schema())

    def _override(self, text: str) -> None:
        if not (match := _OVERRIDE.fullmatch(text)):
            raise ValueError(f"{quoted(text.partition('=')[0])} does not have the form KEY=VALUE")
        key = self._key(re.findall(_STEP, match[1]))
        self._put(key, _typed(match[2], node_at(self.document, key)), _SET)

    def _put(self, key: Key, value: Any, by: str) -> None:
        if value is None and member(self.document, *key) is None:
            raise ValueError(f"{dotted(key)} is not set, so it cannot be removed")
        data = value
        for step in reversed(key):
            data = {step: data}
        if too_deep(data):
            raise Unreadable("too-deep", _DEEP)
        self._forget_revisions(data)
        self.replace(key, value)
        name = f"{by} {dotted(key)}"
        self._layers.append(Layer(name, Path.cwd(), data, from_python=by == _SET_IN_PYTHON))

    def _forget_revisions(self, data: Json) -> None:
        """One model's revision would be a false record of the model that takes its place."""
        for holder in ENDPOINTS:
            old, new = (member(each, *holder, "model", "id") for each in (self.document, data))
            key = (*holder, "model", "revision")
            replaced = old and new and old != new and member(self.document, *key) is not None
            if replaced and not self.origin(key)[0].name.startswith((_SET, _SET_IN_PYTHON)):
                self.document = _with(self.document, key, None, contract_schema())

    def _key(self, steps: list[str]) -> Key:
        if steps[0] == "extends":
            raise ValueError("extends cannot be overridden")
        key: Key = ()
        for step in steps:
            holder = member(self.document, *key)
            if isinstance(holder, list) and _INDEX.fullmatch(step) and int(step) < len(holder):
                key = (*key, int(step))
            elif isinstance(holder, list):
                raise ValueError(
                    f"{dotted(key)} is a list of {len(holder)}, counted from 0, with no item {step}"
                )
            elif holder is None or isinstance(holder, dict):
                key = (*key, step.strip('"'))
            else:
                raise ValueError(f"{dotted(key)} is not a table, so it has no key {quoted(step)}")
        return key


def _parsed(text: str, name: str) -> Json:
    deep = Unreadable("too-deep", _DEEP)
    try:
        data = tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        source = text.split("\n")[error.lineno - 1]
        place = Place(name, error.lineno, error.colno, source)
        raise Unreadable(
            "syntax", f"this is not TOML: {error.msg}", _toml_help(source), place
        ) from None
    except RecursionError:
        raise deep from None
    except ValueError:
        raise Unreadable("not-json", "a whole number has thousands of digits") from None
    if too_deep(data):
        raise deep
    document: Json = _dates_as_text(data)
    return document


def _dates_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _dates_as_text(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_dates_as_text(inner) for inner in value]
    if isinstance(value, datetime.date | datetime.time):
        return re.sub(r"\+00:00$", "Z", value.isoformat())
    return value


def _toml_help(line: str) -> str:
    if re.search("[“”‘’]", line):  # noqa: RUF001
        return "replace the curly quotes with straight ones"
    if odd := re.search("[\xa0\u2000-\u200f\u202f\ufeff]", line):
        return f"replace the invisible character U+{ord(odd[0]):04X} with a plain space"
    if line.startswith("```"):
        return "remove the Markdown fence"
    if "\\" in line:
        return "a backslash starts an escape between double quotes: use 'single quotes'"
    if re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        return "write true and false in lower case"
    return 'write each key once, as key = value, with text in "quotes" and a point in decimals'


def _typed(text: str, shape: SchemaNode) -> Any:
    """An override's value: TOML, or else text. `null` removes the key."""
    if text == "null":
        return None
    try:
        table = _parsed(f"value = {text}", _SET)
    except Unreadable:
        if text.startswith(("[", "{")) and shape.types != {str}:
            raise  # A list or a table was meant.
        return text
    value = table["value"]
    # Where text is wanted, 1.10 and 2024-01-01 are text.
    as_text = shape.types == {str} and not isinstance(value, str)
    return text if as_text or len(table) > 1 else value


def _with(holder: Any, key: Key, value: Any, shape: SchemaNode) -> Any:
    """A copy of `holder` in which the key has this value."""
    if not key:
        return value
    step = key[0]
    inner = _with(member(holder, step), key[1:], value, shape.of(holder).child(step))
    if isinstance(step, int):
        return [*holder[:step], *([] if inner is None else [inner]), *holder[step + 1 :]]
    table = _inherited(holder or {}, {step: inner}, shape) | {step: inner}
    return {name: each for name, each in table.items() if name != step or each is not None}


def _merged(base: Any, top: Any, shape: SchemaNode) -> Any:
    if not (isinstance(base, dict) and isinstance(top, dict)):
        return top
    kept, now = _inherited(base, top, shape), shape.of(base | top)
    return kept | {name: _merged(kept.get(name), top[name], now.child(name)) for name in top}


def _inherited(base: Json, top: Json, shape: SchemaNode) -> Json:
    """A table that changes its kind leaves behind the keys that only the former kind has."""
    before, after = shape.of(base).properties, shape.of(base | top).properties
    return {name: value for name, value in base.items() if name in after or name not in before}
