"""Taking secrets out of text, however the text escapes them."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from html.entities import codepoint2name

from evalpact.contract.secret_shapes import ISSUED, looks_random

MASK = "[secret]"
_TELLING = 16
"""So many of a key's first characters are masked alone, since a message may cut the key short."""
_SHORT_ESCAPES = {"\n": r"\\+n", "\r": r"\\+r", "\t": r"\\+t", " ": r"\+", "'": "&apos;"}


class Masker:
    """Masks the values, and any key with an issuer's prefix, unless `is_public` says otherwise."""

    def __init__(self, values: Iterable[str], is_public: Callable[[str], bool]) -> None:
        self._is_public = is_public
        secrets = sorted((v for v in set(values) if not is_public(v)), key=lambda v: (-len(v), v))
        self._forms = [form for value in secrets for form in _forms(value)]

    def masked(self, text: str, mask: Callable[[str], str] = lambda secret: MASK) -> str:
        def replace(found: re.Match[str]) -> str:
            return found[0] if self._is_public(found[0]) else mask(found[0])

        text = ISSUED.sub(replace, text)
        lowered = text.lower()
        for clue, pattern in self._forms:
            if clue in lowered:
                text = re.sub(pattern, replace, text)
        return text


def _forms(value: str) -> Iterator[tuple[str, str]]:
    """Each pattern for the value, after a piece of text without which it cannot match."""
    yield _clue(value), f"(?i:{_escaped(value)})"
    if re.fullmatch(r"[\w-]{24,}", value) and looks_random(value[: _TELLING + 8]):
        yield _clue(value[:_TELLING]), rf"(?i:{_escaped(value[:_TELLING])})[\w-]*"
    data = value.encode(errors="replace")
    # In base64, the letters depend on where in a group of three bytes the value starts.
    for shift in range(3):
        encoded = base64.b64encode(bytes(shift) + data).decode()
        own = encoded[(0, 2, 3)[shift] : (shift + len(data)) * 4 // 3]
        for spelling in dict.fromkeys((own, own.replace("+", "-").replace("/", "_"))):
            yield _clue(spelling), _escaped(spelling)


def _clue(value: str) -> str:
    runs: list[str] = re.findall(r"[A-Za-z0-9]+", value)
    return max(runs, key=len, default="").lower()


def _escaped(value: str) -> str:
    return "".join(char if char.isascii() and char.isalnum() else _spelt(char) for char in value)


def _spelt(char: str) -> str:
    """A pattern for a character as it is, or as JSON, repr, a URL or HTML writes it, nested too."""
    code, data = ord(char), char.encode(errors="replace")
    units = re.findall("....", char.encode("utf-16-be", errors="replace").hex())
    escapes = [
        "".join(rf"\\{{1,8}}u{unit}" for unit in units),
        "".join(rf"\\{{1,8}}x{byte:02x}" for byte in data),
        "".join(f"%(?:25)?{byte:02x}" for byte in data),
        rf"\\{{1,8}}(?:x{code:02x}|U{code:08x})",
        f"&(?:amp;)?(?:#0*{code}|#x0*{code:x}|{codepoint2name.get(code, f'#{code}')});",
        _SHORT_ESCAPES.get(char),
    ]
    return rf"(?:(?i:{'|'.join(filter(None, escapes))})|\\{{0,7}}{re.escape(char)})"
