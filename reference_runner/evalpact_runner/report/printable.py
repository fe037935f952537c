"""Text from a model, made fit for a file that other programs will show."""

import re

# Controls, marks that reorder the text around them, and whatever else XML 1.0 forbids.
_HIDDEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Spell out each character that would be obeyed or refused, as in `\\x1b`."""
    return _HIDDEN.sub(lambda match: ascii(match[0])[1:-1], text)
