"""One trial of a bundle, told from start to end."""

from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from textwrap import indent

from attrs import frozen

from evalpact.causes import causes
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.api.arguments import BundleSource, FilePath, path_of
from evalpact_runner.api.printing import Printed
from evalpact_runner.api.wording import public, typed
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.bundle.submitted_files import write_submitted
from evalpact_runner.bundle.writer import require_free
from evalpact_runner.report.story import Later, story
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Event

_MARKS = {"passed": "✓", "failed": "✗", "skipped": "-"}
_OTHERS_SHOWN = 20


@frozen(kw_only=True, repr=False)
class Transcript(Printed):
    """A trial's record, with the events of its trace."""

    trial: Trial
    events: list[Event]
    others: tuple[Trial, ...]
    """The task's other trials."""
    later: tuple[str, ...]
    """What a second pass or a reviewer said of it."""
    files_written: int
    can_rerun: bool

    def to_json(self) -> Json:
        return {**self.trial.to_json(), "events": self.events}

    def parts(self) -> list[tuple[str | None, str]]:
        """The text in pieces. One that is a title has the kind of what it stands over."""
        parts: list[tuple[str | None, str]] = [(None, line) for line in _heading(self.trial)]
        parts += [(None, f"  {line}") for line in self.later]
        for entry in story(self.trial, self.events):
            parts.append((entry.kind, f"\n{entry.title}"))
            parts.append((None, indent(entry.text or "(nothing)", "  ")))
        if self.others:
            others = (f"#{each.trial} {each.outcome}" for each in self.others[:_OTHERS_SHOWN])
            parts.append((None, f"\nother trials (--trial N): {', '.join(others)}"))
        return parts

    def text(self) -> str:
        return "\n".join(text for _, text in self.parts())


@public
def show(
    bundle: BundleSource, task: str, *, trial: int | None = None, files: FilePath | None = None
) -> Transcript:
    """Read one trial of a task: by default the first that did not pass.

    With `files`, what the agent handed in is also written to that new folder.
    """
    if files:
        require_free(Path(files))
    with open_bundle(path_of(bundle)) as opened:
        opened.require_intact(allow_unsealed=True)
        trials = _trials_of(opened, task)
        wanted = [each for each in trials if trial in (None, each.trial)]
        if not wanted:
            numbers = ", ".join(str(each.trial) for each in trials)
            raise InputError(f"{task} has no record of trial {trial}", f"choose from: {numbers}")
        chosen = min(wanted, key=lambda each: (each.outcome == "passed", each.trial))
        events = dict(opened.traces({(task, chosen.trial)})).get((task, chosen.trial), [])
        return Transcript(
            trial=chosen,
            events=events,
            others=tuple(each for each in trials if each is not chosen),
            later=tuple(Later(opened).about(chosen)),
            files_written=len(write_submitted(opened, events, Path(files))) if files else 0,
            can_rerun=chosen.outcome == "failed" and opened.has_traces,
        )


def _trials_of(bundle: StoredBundle, task: str) -> list[Trial]:
    if task not in bundle.places:
        known = list(islice(bundle.places, 10_000))
        near = get_close_matches(str(task), known, n=3) or known[:3]
        raise InputError(f"{bundle.name} has no task {task!r}", f"try: {', '.join(near)}")
    trials = [trial for trial in bundle.trials() if trial.task == task]
    if not trials:
        raise InputError(f"{task} is still pending", typed("resume", bundle.path))
    return sorted(trials, key=lambda trial: trial.trial)


def _heading(trial: Trial) -> list[str]:
    lines = [f"{trial.task} #{trial.trial}: {trial.outcome}"]
    if trial.cause:
        lines.append(f"  {trial.component}  {trial.cause}  {trial.detail}")
        if trial.cause in causes():
            lines.append(f"  {causes()[trial.cause].meaning}")
    if trial.stages:
        stages = (
            f"{_MARKS[s.status]} {name} {s.seconds:.2f} s" for name, s in trial.stages.items()
        )
        lines.append(f"  {'   '.join(stages)}")
    found = trial.diagnosis
    if found and found.signature:
        step = f", from step {found.first_bad_step}" if found.first_bad_step else ""
        lines.append(f"  signature: {found.signature}{step}")
    return lines
