"""Telling two servers apart by the log-probabilities of first tokens (arXiv 2512.03816)."""

from collections.abc import Mapping, Sequence
from itertools import product
from statistics import fmean

from evalpact.contract.digests import digest

PROMPTS = (
    "Name a colour.",
    "Name any animal.",
    "Say a random word.",
    "Pick a number.",
    "Start a poem.",
    "Invent a name.",
)
"""Short, with many likely openings. Stored fingerprints rely on these staying as they are."""
TOP = 5
"""The most that every provider allows."""
LEAST_DISTANCE = 0.25
"""Batching and kernels alone move one file's log-probabilities by up to half of this."""
_SAME_READING = 0.05
"""Far below the least distance, since one prompt may move less than the mean over all does."""
_LOWEST = -20.0

Reading = Mapping[str, float]
Fingerprint = tuple[tuple[Reading, Reading], ...]
"""Two readings of each prompt. How far they are apart shows the route's own noise."""


def fingerprint_of(readings: Sequence[Reading]) -> Fingerprint:
    kept = list(map(_as_kept, readings))
    return tuple(zip(kept[: len(PROMPTS)], kept[len(PROMPTS) :], strict=True))


def _as_kept(reading: Reading) -> Reading:
    """Tokens are kept as digests, so that a public export can hold it."""
    return {
        digest(token)[:8]: round(min(max(odds, _LOWEST), 0), 4) for token, odds in reading.items()
    }


def is_reading_of(reading: Reading, fingerprint: Fingerprint) -> bool:
    """Whether a new reading of the first prompt is as near to the old as they are to each other."""
    if not reading:
        return False
    new, (first, second) = _as_kept(reading), fingerprint[0]
    nearest = min(_apart(new, first), _apart(new, second))
    return nearest <= max(_SAME_READING, 2 * _apart(first, second))


def distance(a: Fingerprint, b: Fingerprint) -> float:
    return fmean(_apart(*pair) for x, y in zip(a, b, strict=True) for pair in product(x, y))


def allowance(a: Fingerprint, b: Fingerprint) -> float:
    """The distance that noise could explain."""
    return max(LEAST_DISTANCE, *(2 * fmean(_apart(*pair) for pair in each) for each in (a, b)))


def told_apart(a: Fingerprint | None, b: Fingerprint | None) -> bool:
    return bool(a and b and distance(a, b) > allowance(a, b))


def _apart(x: Reading, y: Reading) -> float:
    """A token that one list lacks is at most as likely as its last, so the least gap is taken."""
    gaps = [abs(x[token] - y[token]) for token in x if token in y]
    for one, other in ((x, y), (y, x)):
        gaps += [max(one[token] - min(other.values()), 0) for token in one if token not in other]
    return fmean(gaps)
