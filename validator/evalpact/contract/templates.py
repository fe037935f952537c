"""`{{name}}` templates. Values go in once, as text: nothing in them is expanded."""

import re
from collections.abc import Mapping

_VARIABLE = re.compile(r"\{\{\s*([^\W\d][\w .-]{0,80}?)\s*\}\}")


def variables(template: str) -> list[str]:
    return _VARIABLE.findall(template)


def render(template: str, values: Mapping[str, str]) -> str:
    """Fill in `template`. An undefined variable raises KeyError."""
    return _VARIABLE.sub(lambda match: values[match[1]], template)
