"""JSON for a bundle: whatever a tool or a check returned, with no secret in it."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import orjson

from evalpact.contract.masking import MASK
from evalpact.contract.secret_shapes import SHORTEST_SECRET

_DEEPEST = 100


class Encoder:
    def __init__(
        self, key_variables: Iterable[str] = (), masked: Callable[[str], str] | None = None
    ) -> None:
        """`masked` takes out further secrets: those of the user's own agent."""
        self._masked = masked
        self._variables = {os.environ.get(name, "").strip(): name for name in key_variables}
        secrets = (value for value in self._variables if len(value) >= SHORTEST_SECRET)
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._encoded = [orjson.dumps(_as_text(each))[1:-1] for each in self._secrets]

    def line(self, value: Any) -> bytes:
        return self._dump(value, orjson.OPT_APPEND_NEWLINE)

    def unchanged_line(self, value: Any) -> bytes | None:
        """None if anything in the value must be masked, or written as text."""
        return self._unchanged(value, orjson.OPT_APPEND_NEWLINE)

    def document(self, value: Any) -> bytes:
        return self._dump(value, orjson.OPT_APPEND_NEWLINE | orjson.OPT_INDENT_2)

    def blob(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(os.fsencode(secret), MASK.encode())
        if self._masked:
            text = self._masked(data.decode(errors="surrogateescape"))
            return text.encode(errors="surrogateescape")
        return data

    def variable_in(self, data: bytes) -> str | None:
        """The name of a key variable whose value the data holds, as it is or as JSON."""
        for secret, encoded in zip(self._secrets, self._encoded, strict=True):
            if encoded in data or os.fsencode(secret) in data:
                return self._variables[secret]
        return None

    def _dump(self, value: Any, options: int) -> bytes:
        text = self._unchanged(value, options)
        return text or orjson.dumps(self._cleaned(value, 0), option=options)

    def _unchanged(self, value: Any, options: int) -> bytes | None:
        try:
            text = orjson.dumps(value, option=options)
        except orjson.JSONEncodeError:
            return None
        if self._masked and self._masked(written := text.decode()) != written:
            return None
        return None if self._encoded and any(each in text for each in self._encoded) else text

    def _cleaned(self, value: Any, depth: int) -> Any:
        """The value, with what JSON cannot hold written as text."""
        if depth > _DEEPEST:
            return "[nested too deeply]"
        if isinstance(value, dict):
            pairs = value.items()
            return {self._text(k): self._cleaned(v, depth + 1) for k, v in pairs}
        if isinstance(value, list | tuple):
            return [self._cleaned(item, depth + 1) for item in value]
        if value is None or type(value) is float or (isinstance(value, int) and abs(value) < 2**63):
            return value
        return self._text(value)

    def _text(self, value: object) -> str:
        text = str(value)
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return _as_text(self._masked(text) if self._masked else text)


def _as_text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
