"""Finding the addresses to which a contract would send a key without encryption."""

import re
from collections.abc import Iterator

from evalpact.contract.digests import is_loopback
from evalpact.contract.problems import label
from evalpact.contract.schema.nodes import annotated
from evalpact.diagnostics import Key
from evalpact.resources import Json

_PLAIN_HOST = re.compile(r"http://(?:\[([^\]]*)\]|([^/:?#]*))", re.IGNORECASE)
_ANY_OWN_ADDRESS = ("0.0.0.0", "::")


def exposed_keys(document: Json) -> Iterator[tuple[Key, str]]:
    """The key of each such address, with a sentence on it."""
    values = [each for each in annotated(document) if each[1]]
    keyed = [key for key, _, notes in values if notes.get("x-key-variable")]
    for key, url, notes in values:
        match = _PLAIN_HOST.match(url) if notes.get("x-url") and isinstance(url, str) else None
        host = match and (match[1] or match[2] or "").lower()
        is_remote = host and not (is_loopback(host) or host in _ANY_OWN_ADDRESS)
        if is_remote and any(each[: len(key) - 1] == key[:-1] for each in keyed):
            yield key, f"{label(key)} would carry a key to {host} without encryption"
