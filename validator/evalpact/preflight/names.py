"""Whether the name under which a route answers is the model that was asked for."""

import re

_DATE = re.compile(r"(?<![0-9])(?:20\d\d-?[01]\d-?[0-3]\d|[01]\d-[0-3]\d|\d{3,4})(?![0-9a-z.])")
_PACKAGING = re.compile(
    r"\.(?:gguf|bin|safetensors)$|(?<![a-z0-9])(?:i?q\d(?:_[a-z0-9]+)*|b?fp?(?:8|16|32)|int[48]"
    r"|awq|gptq|gguf|mlx|hf|latest|preview|free|v\d:\d)(?![a-z0-9])"
)


def same_model(asked: str, answered: str) -> bool:
    """True if the names differ only by an owner, a folder, a date or the weights' packaging."""
    (ours, our_dates), (theirs, their_dates) = _parts(asked), _parts(answered)
    return ours == theirs and not (our_dates and their_dates and our_dates != their_dates)


def _parts(name: str) -> tuple[str, str]:
    bare = _PACKAGING.sub("", re.split(r"[/\\]", name.lower().rstrip("/"))[-1])
    dates = "".join(_DATE.findall(bare)).replace("-", "")
    return re.sub(r"[\W_]", "", _DATE.sub("", bare)), dates
