"""Whether the name under which a route answers is the model that was asked for."""

import re

_RELEASE = re.compile(
    r"(?<![a-z0-9.])(?:20\d\d-?[01]\d-?[0-3]\d|20\d\d-?[01]\d|[01]\d-20\d\d|[01]\d-[0-3]\d|\d{3,4}"
    r"|v\d+(?:[.:]\d+)*)(?![a-z0-9])"
)
_PRECISION = re.compile(
    r"(?<![a-z0-9])(?:i?q\d(?:_[a-z0-9]{1,3})*|b?fp?(?:8|16|32)|int[48]|[48]bit|awq|gptq)"
    r"(?![a-z0-9])"
)
_FILE = re.compile(r"\.(?:gguf|bin|safetensors)$|^/|^[a-z]:\\")
_PACKAGING = re.compile(r"(?<![a-z0-9])(?:gguf|bin|safetensors|mlx|hf|latest|preview|free)\b")


def same_model(asked: str, answered: str) -> bool:
    """True if one name only adds an owner, a folder, a release or a precision to the other."""
    (ours, our_marks), (theirs, their_marks) = _parts(asked), _parts(answered)
    return ours == theirs and all(
        a <= b or b <= a for a, b in zip(our_marks, their_marks, strict=True)
    )


def is_file(name: str) -> bool:
    """A file may be called anything, so its name cannot show that the model is another."""
    return bool(_FILE.search(name.lower()))


def precision_in(name: str) -> str | None:
    found = _PRECISION.search(name.lower())
    return found[0] if found else None


def _parts(name: str) -> tuple[str, tuple[set[str], set[str]]]:
    bare = re.split(r"[/\\]", name.lower().rstrip("/"))[-1]
    releases = {each.replace("-", "") for each in _RELEASE.findall(bare)}
    marks = (releases, set(_PRECISION.findall(bare)))
    for pattern in (_PRECISION, _RELEASE, _PACKAGING):
        bare = pattern.sub("", bare)
    return re.sub(r"[\W_]", "", bare), marks
