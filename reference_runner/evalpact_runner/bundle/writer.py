"""Making, extending and sealing a bundle, one writer at a time."""

import fcntl
import os
import shlex
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, cast

import cattrs

from evalpact.contract.agent_secrets import AgentSecrets
from evalpact.contract.inputs import MASKED
from evalpact.contract.types import Contract
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.bundle import layout, provenance
from evalpact_runner.bundle.encoding import Encoder
from evalpact_runner.bundle.manifest import file_digest, manifest_for
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.bundle.rules import GRADING_RULES
from evalpact_runner.bundle.trial_writer import PARTIAL, Appender, TrialWriter, write_whole
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Event, RunHeader, Summary
from evalpact_runner.stats.summary import Plan

Page = Callable[[StoredBundle, Summary], str]


class Writer:
    def __init__(self, folder: Path, encoder: Encoder, stack: ExitStack) -> None:
        self.folder = folder
        self.encoder = encoder
        self._stack = stack
        self._ledgers: list[TrialWriter] = []

    def write(self, name: str, document: Any) -> None:
        if name in (layout.CONTRACT, layout.RUN):
            self._refuse_secret(name, Encoder().line(document))
        write_whole(self.folder / name, self.encoder.document(document))

    def append(self, name: str, lines: Iterable[Any]) -> None:
        with (self.folder / name).open("ab") as file:
            file.writelines(map(self.encoder.line, lines))
            file.flush()
            os.fsync(file.fileno())

    def log(self, event: str, **details: Any) -> None:
        with closing(Appender(self.folder / layout.LOG)) as file:
            file.add(self.encoder.line({"event": event, "at": provenance.now(), **details}))

    def trial_writer(self, prefix: str = "", *, traced: bool = True) -> TrialWriter:
        trial_writer = TrialWriter(self.folder, prefix, self.encoder, traced=traced)
        self._ledgers.append(self._stack.enter_context(closing(trial_writer)))
        return trial_writer

    def keep_contract(self, contract: Contract) -> None:
        self.write(layout.CONTRACT, contract.resolved)
        if contract.left_out:
            self.log("left-out", paths=dict(contract.left_out))
        has_secrets = MASKED in contract.left_out.values()
        masked = AgentSecrets(contract).masked_files() if has_secrets else {}
        for name, digest in contract.inputs.items():
            source, copy = contract.root / name, self.folder / layout.INPUTS / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if name in masked:
                copy.write_bytes(masked[name])
                shutil.copymode(source, copy)
            elif source.exists():
                shutil.copy(source, copy)
            if not copy.exists() or file_digest(source if name in masked else copy) != digest:
                raise InputError(f"{name} changed after the contract was loaded", "run again")
            with copy.open("rb") as file:
                while lines := file.readlines(2**20):
                    self._refuse_secret(name, b"".join(lines))

    def _refuse_secret(self, place: str, data: bytes) -> None:
        """A mask would change what the digests cover, or what a reader looks for."""
        if variable := self.encoder.variable_in(data):
            raise InputError(
                f"{place} holds the value of {variable}, and the bundle would keep it",
                f"take it out, or if it is only a placeholder, set {variable} to another",
            )

    def unseal(self) -> None:
        """Open the bundle for more lines, clearing away what a crash left half written."""
        for name in (layout.MANIFEST, layout.SUMMARY, layout.PAGE):
            (self.folder / name).unlink(missing_ok=True)
        for folder in (self.folder, self.folder / layout.BLOBS):
            for partial in folder.glob(f"*{PARTIAL}"):
                partial.unlink()
        for name in (layout.LOG, layout.RULINGS, layout.REQUESTS):
            if (self.folder / name).exists():
                os.truncate(self.folder / name, sum(map(len, layout.lines_in(self.folder, name))))

    def seal(self, page: Page, summary: Summary | None = None) -> Summary:
        """Write the manifest last. A summary that is not given is derived from what is on disk."""
        for trial_writer in self._ledgers:
            trial_writer.sync()
        bundle = StoredBundle(self.folder)
        summary = summary or bundle.summary()
        self.write(layout.SUMMARY, summary)
        write_whole(self.folder / layout.PAGE, page(bundle, summary).encode())
        manifest = manifest_for(self.folder, bundle.run, provenance.now())
        write_whole(self.folder / layout.MANIFEST, manifest)
        return summary


def new_run_header(kind: str, name: str, plan: Plan, **known: Any) -> RunHeader:
    """The content of `run.json`."""
    unknown = ("digest", "digests", "model", "source", "git", "parent", "imported")
    header = {
        "format": layout.FORMAT,
        "grading_rules": GRADING_RULES,
        "kind": kind,
        "id": uuid.uuid4().hex,
        "name": name,
        **dict.fromkeys(unknown),
        "plan": cattrs.unstructure(plan),
        "options": {},
        "started": provenance.now(),
        "host": provenance.host(),
        "versions": provenance.versions(),
        "withheld": [],
        **known,
    }
    return cast(RunHeader, header)


def require_free(out: Path) -> None:
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        fix = "name a new folder"
        if (out / layout.RUN).exists():
            fix += f". If that run stopped early, go on: evalpact resume {shlex.quote(str(out))}"
        raise InputError(f"{out} already exists, and is never overwritten", fix)
    for folder in out.resolve().parents:
        if (folder / layout.RUN).exists() and (folder / layout.PLANNED).exists():
            raise InputError(
                f"{out} is inside a bundle, which would then fail evalpact verify",
                f"name a folder outside {folder}",
            )
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(
            f"{out} cannot be made: {nearest} is not a folder that you can write to",
            "name another folder",
        )


@contextmanager
def new_bundle(out: Path, encoder: Encoder, begin: Callable[[Writer], None]) -> Iterator[Writer]:
    """`begin` writes the first files. The folder appears with them all, or not at all."""
    require_free(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    # An empty folder may be a mount point or the working directory, which cannot be replaced.
    first = out if out.exists() else out.with_name(f".{out.name}.{uuid.uuid4().hex[:8]}")
    first.mkdir(exist_ok=True)
    with open_writer(first, encoder) as writer:
        require_free(first)
        try:
            begin(writer)
            if first != out:
                require_free(out)
                first.rename(out)
        except BaseException:
            shutil.rmtree(first, ignore_errors=True)
            raise
        writer.folder = out
        yield writer


@contextmanager
def open_writer(folder: Path, encoder: Encoder) -> Iterator[Writer]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder", "unpack the bundle first")
    with ExitStack() as stack:
        # The lock is on the folder itself, so it leaves no file and ends with the process.
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another evalpact is writing to {folder}", "wait for it to end, or stop it"
            ) from None
        yield Writer(folder, encoder, stack)


def import_bundle(
    out: Path,
    name: str,
    plan: Plan,
    trials: Iterable[Trial],
    source: Json,
    page: Page,
    events: Callable[[Trial], list[Event]] | None = None,
) -> Summary:
    """Seal a bundle of another tool's results, and return its summary."""

    def begin(writer: Writer) -> None:
        trial_writer = writer.trial_writer(traced=events is not None)
        tasks: dict[str, None] = {}
        for trial in trials:
            trial_writer.add(trial, events(trial) if events else [], {})
            tasks[trial.task] = None
        writer.append(layout.PLANNED, ({"task": task, "digest": None} for task in tasks))
        writer.write(layout.RUN, new_run_header("imported", name, plan, imported=source))

    with new_bundle(out, Encoder(), begin) as writer:
        return writer.seal(page)
