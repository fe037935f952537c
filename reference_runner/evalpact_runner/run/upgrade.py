"""Bringing a bundle under today's grading rules in its own folder, so that it can be resumed."""

import shutil
import tempfile
from pathlib import Path

from evalpact.contract.types import Contract
from evalpact.errors import InputError
from evalpact_runner.bundle import layout, trust
from evalpact_runner.bundle.encoding import Encoder
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.bundle.rules import GRADING_RULES
from evalpact_runner.bundle.trial_writer import sync_file, write_whole
from evalpact_runner.bundle.writer import Writer
from evalpact_runner.report.page import run_page
from evalpact_runner.run.regrade import Regraded, regrade_into

_NEXT = ".next"
_PASSES = ("", f"{layout.SECOND_PASS}/")
_REGRADED = (
    *(prefix + name for prefix in _PASSES for name in (layout.TRIALS, layout.TRACES)),
    *(layout.PREFLIGHT, layout.CHANGES),
)


async def regrade_in_place(
    bundle: StoredBundle, contract: Contract, writer: Writer, concurrency: int
) -> Regraded:
    """The bundle keeps its verdicts until every trial has a new one."""
    torn = 0 if bundle.digest else _recover(bundle, writer)
    own, previous = trust.is_own(bundle), bundle.digest
    with tempfile.TemporaryDirectory(prefix="evalpact-") as scratch:
        new = Path(scratch, "bundle")
        done = await regrade_into(new, bundle, contract, concurrency, keep_attempts=True)
        if halt := done.result.halted:
            raise InputError(
                f"{bundle.name} must be graded again under today's rules, which stopped at {halt}",
                halt.cause.fix,
            )
        if done.result.summary is None:
            return done
        writer.unseal()
        writer.log(
            "regrade", previous=previous, torn_bytes=torn, grading_rules=bundle.grading_rules
        )
        _stage(new, bundle, writer.encoder)
    finish_swap(bundle.folder)
    if own:
        trust.remember(bundle.folder)
    writer.seal(run_page)
    return done


def _recover(bundle: StoredBundle, writer: Writer) -> int:
    writer.unseal()
    prefixes = _PASSES if bundle.second_records else _PASSES[:1]
    torn = sum(writer.trial_writer(prefix).recover() for prefix in prefixes)
    bundle.forget()
    return torn


def _stage(new: Path, bundle: StoredBundle, encoder: Encoder) -> None:
    """Put each new file beside the one that it replaces. `run.json` goes last, and commits them."""
    folder = bundle.folder
    if (new / layout.BLOBS).is_dir():
        for blob in (new / layout.BLOBS).iterdir():
            if not (kept := folder / layout.BLOBS / blob.name).exists():
                kept.parent.mkdir(exist_ok=True)
                write_whole(kept, blob.read_bytes())
    for name in _REGRADED:
        if (new / name).exists():
            sync_file(shutil.copyfile(new / name, folder / f"{name}{_NEXT}"))
    rules = {"grading_rules": GRADING_RULES, "trace_rules": bundle.trace_rules}
    for name, document in ((layout.CONTRACT, bundle.contract), (layout.RUN, bundle.run | rules)):
        write_whole(folder / f"{name}{_NEXT}", encoder.document(document))


def finish_swap(folder: Path) -> bool:
    """Put the staged files in place if they were committed, and else drop them. True if placed."""
    if (folder / layout.MANIFEST).exists():
        return False  # Nothing is staged in a sealed bundle.
    committed = (folder / f"{layout.RUN}{_NEXT}").exists()
    for name in (*_REGRADED, layout.CONTRACT, layout.RUN):
        staged = folder / f"{name}{_NEXT}"
        if committed and staged.exists():
            staged.replace(folder / name)
        staged.unlink(missing_ok=True)
    return committed
