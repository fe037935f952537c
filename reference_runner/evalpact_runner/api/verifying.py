"""Checking that a bundle is whole and unchanged."""

from collections.abc import Iterator
from pathlib import Path

from attrs import asdict, frozen

from evalpact.errors import InputError
from evalpact.phrases import plural
from evalpact.resources import Json
from evalpact_runner.api.arguments import BundleSource, path_of
from evalpact_runner.api.printing import Printed
from evalpact_runner.api.wording import public
from evalpact_runner.bundle import verify as verifier
from evalpact_runner.bundle.rules import GRADING_RULES

_SHOWN = 20


@frozen(kw_only=True, repr=False)
class Verification(Printed, verifier.Verification):
    """What `verify` found. It is true if the bundle is `verified`."""

    path: Path

    def __bool__(self) -> bool:
        return self.verified

    def to_json(self) -> Json:
        found = asdict(self)
        del found["path"]
        return {"verified": self.verified, **found}

    def text(self) -> str:
        return "\n".join(_damage(self) if self.problems else _intact(self))


@public
def verify(bundle: BundleSource, *, digest: str | None = None) -> Verification:
    """Check every file of a bundle, and recompute its summary. None of its code is run.

    `digest` is the one that the bundle must have.
    """
    if digest is not None and not digest.strip():
        raise InputError("--digest is empty", "give the digest that was quoted, or leave it out")
    path = path_of(bundle)
    return Verification(path=path, **asdict(verifier.verify(path, digest), recurse=False))


def _damage(found: Verification) -> Iterator[str]:
    yield f"{found.path} failed verification"
    yield from (f"  ✗ {problem}" for problem in found.problems[:_SHOWN])
    if len(found.problems) > _SHOWN:
        yield f"  and {len(found.problems) - _SHOWN:,} more"


def _intact(found: Verification) -> Iterator[str]:
    if found.pending:
        yield f"intact, but incomplete: no record of {plural(found.pending, 'planned trial')}"
    else:
        yield "verified: the files match the manifest, and the summary follows from the trials"
    yield f"digest {found.digest}"
    if found.grading_rules != GRADING_RULES:
        yield (
            f"judged by version {found.grading_rules} of the grading rules, and today's is "
            f"{GRADING_RULES}: evalpact replay of the run lists the verdicts that differ"
        )
    if found.withheld:
        yield f"a public export, which withholds: {', '.join(found.withheld)}"
    yield "not shown: who ran it, which model really replied, or whether other runs were dropped"
