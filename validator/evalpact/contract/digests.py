"""Digests: SHA-256 over the RFC 8785 form of what can change a score."""

import hashlib
import ipaddress
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

import orjson
import rfc8785

from evalpact.contract.observed import observed
from evalpact.contract.schema.nodes import SchemaNode, contract_schema
from evalpact.contract.types import Contract
from evalpact.diagnostics import Key, dotted
from evalpact.resources import Json

COMPONENTS = ("spec", "model", "route", "scaffold", "environment", "budget", "grader")
NOT_OBSERVED: Json = {"observed": False}
"""What a digest covers in place of the model and of the route behind a service."""
NOT_USED: Json = {"used": False}
"""The same for replies that exist already. They are the whole system, so nothing is unknown."""


def canonical(value: Any) -> bytes:
    # The two agree but for floats and the order of non-ASCII keys, and orjson is far quicker.
    return (
        orjson.dumps(value, option=orjson.OPT_SORT_KEYS) if _plain(value) else rfc8785.dumps(value)
    )


def _plain(value: Any) -> bool:
    if type(value) is dict:
        if not "".join(value).isascii():
            return False
        value = value.values()
    elif type(value) is not list:
        return type(value) is not float
    for inner in value:  # noqa: SIM110
        if type(inner) is not str and not _plain(inner):
            return False
    return True


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


def comparable(resolved: Json) -> Json:
    """The seven tables of a resolved contract, without what no digest covers.

    The keys that say where tasks come from go too: digests cover the tasks that were read.
    """
    shapes = contract_schema().properties
    absent = NOT_OBSERVED if observed(resolved).live else NOT_USED
    if installed := resolved.get("installed"):
        resolved = resolved | {
            name: _without_places(resolved[name], (name,), installed)
            for name in COMPONENTS
            if name in resolved and name != "spec"
        }
    tables = {
        name: _covered(resolved[name], shapes[name]) if name in resolved else absent
        for name in COMPONENTS
        if name != "spec"
    }
    sources = ("tasks", "fields", "subset")
    return {"spec": {k: v for k, v in resolved["spec"].items() if k not in sources}, **tables}


def _without_places(value: Any, key: Key, installed: Json) -> Any:
    """With what each installed program or data set is, in place of its path."""
    if isinstance(value, dict):
        return {name: _without_places(v, (*key, name), installed) for name, v in value.items()}
    if isinstance(value, list):
        return [_without_places(item, (*key, n), installed) for n, item in enumerate(value)]
    record = installed.get(dotted(key))
    return value if record is None else canonical(record.get("found", record)).decode()


def _covered(value: Any, shape: SchemaNode) -> Any:
    shape = shape.of(value)
    if isinstance(value, list):
        return [_covered(item, shape.items) for item in value]
    if isinstance(value, dict):
        # In a map, such as of headers to variables, the names still count.
        return {
            name: _covered(inner, shape.child(name)) if _counts(shape.child(name)) else None
            for name, inner in value.items()
            if _counts(shape.child(name)) or name not in shape.properties
        }
    return _portless(value) if isinstance(value, str) and shape.notes.get("x-url") else value


def _counts(shape: SchemaNode) -> bool:
    return shape.notes.get("x-digest") is not False


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _portless(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.port is None or not is_loopback(parts.hostname or ""):
            return url
    except ValueError:
        return url
    return url.replace(parts.netloc, parts.netloc.rpartition(":")[0], 1)


def component_digests(tables: Json, tasks: str, gold: str) -> dict[str, str]:
    """`tables` is what `comparable` gives, with each path replaced by its content."""
    sets = {"spec": tasks, "grader": gold}
    return {
        name: with_tasks(name, tables[name], sets[name]) if name in sets else digest(tables[name])
        for name in COMPONENTS
    }


def with_tasks(component: str, keys: Json, tasks: str) -> str:
    """The digest of the spec or the grader, from its keys and the digest of its set of tasks."""
    return digest(keys | {"tasks" if component == "spec" else "gold": tasks})


def task_digests(contract: Contract) -> Iterator[tuple[str, str]]:
    """Each task's id, with the digest of what is visible of it."""
    return zip(contract.gold, map(bytes.hex, contract.task_digests), strict=True)


def stated(table: Json) -> Json:
    """A task or its gold without the keys that say nothing: no tags is the same as `[]`."""
    return {k: v for k, v in table.items() if v or (v is not None and k in ("answer", "setup"))}


def record_digest(record: Json) -> bytes:
    return hashlib.sha256(canonical(record)).digest()


def digest_of_set(digests: Iterable[bytes]) -> str:
    """Over the digests in sorted order. They are sorted by first byte first, to save memory."""
    groups, whole = [bytearray() for _ in range(256)], hashlib.sha256()
    for each in digests:
        groups[each[0]] += each
    for group in map(bytes, groups):
        whole.update(b"".join(sorted([group[n : n + 32] for n in range(0, len(group), 32)])))
    return whole.hexdigest()
