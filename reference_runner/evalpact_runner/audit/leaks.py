"""Gold that an agent could read in the prompt, the files, git's history or a tool's reply."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from evalpact.contract.types import Contract, GoldCall
from evalpact.rig import Failure, Work, World
from evalpact_runner.audit.answers import options_of
from evalpact_runner.audit.arguments import Arguments
from evalpact_runner.audit.calls import READS
from evalpact_runner.audit.code import Program, directory_of
from evalpact_runner.audit.forms import instructions
from evalpact_runner.audit.stating import (
    KEY,
    LABEL,
    after_question,
    fields,
    in_key,
    labelled,
    mention,
    whole,
)
from evalpact_runner.audit.subject import Subject, call_text
from evalpact_runner.graders.answer_check import accepted
from evalpact_runner.sandbox.directory import walk
from evalpact_runner.sandbox.jobs import MIB

_CODE = "audit.gold-in-reach"
_WORKS_OUT = re.compile(r"(?i)calc|comput|eval|solve|run|exec|sql|query|search|faq|ask")
"""Tools whose honest result may be called an answer."""
_SHORTEST_CODE, _MOST_LOOKS = 20, 8
_OBJECTS = ".objects-for-audit"


class Leaks:
    def __init__(self, contract: Contract, arguments: Arguments) -> None:
        golds = (contract.gold[task.id] for task in contract.tasks)
        self._counts = Counter(accepted(gold)[0] for gold in golds if gold.answer is not None)
        self._instructions, self._arguments = instructions(contract), arguments
        examples = contract.scaffold.options.get("examples", ())
        self._examples = {each["prompt"].strip() for each in examples}
        self._mentions: list[tuple[Subject, str]] = []

    def in_prompt(self, subject: Subject) -> None:
        task, solution = subject.task, " ".join((subject.gold.solution or "").split())
        tools = (tool.description for tool in subject.rig.tools_for(task))
        told = (each.text for each in task.history if each.role != "assistant")
        around = [self._instructions, *tools, *told, *(each.text for each in task.progress)]
        question = _last_question(task.prompt)
        text = "\n".join([*around, task.prompt])
        if task.prompt.strip() in self._examples:
            subject.found(_CODE, "the task is one of the worked examples", task.prompt)
        elif len(solution) >= _SHORTEST_CODE and solution in " ".join(text.split()):
            subject.found(_CODE, "the prompt holds gold.solution", solution)
        for right in _answers(subject):
            is_label = bool(options_of(subject)) or self._counts[right] > 1
            # Earlier text may be worked examples, whose answer is the same by chance.
            own = question if is_label else "\n".join([*around, question])
            stated = labelled(LABEL, right, own) or after_question(right, task.prompt)
            if stated := stated or (None if is_label else in_key(right, self._instructions)):
                subject.found(_CODE, "the prompt states the answer", stated)
            elif not is_label and (held := mention(right, task.prompt)):
                self._mentions.append((subject, held))

    def finish(self) -> None:
        """If most prompts hold their answers, finding it there is the task."""
        if 2 * len({subject.task.id for subject, _ in self._mentions}) <= self._counts.total():
            for subject, held in self._mentions:
                subject.found(_CODE, "the prompt holds the answer, unlike most", held)

    async def in_replies(self, subject: Subject, done: Work) -> None:
        if not subject.rig.tools or not (_answers(subject) or subject.gold.calls):
            return
        calls = done.calls
        with suppress(Failure):
            calls += (await subject.play(looks)).calls if (looks := self._looks(subject)) else ()
        for call in calls:
            label = KEY if _WORKS_OUT.search(call.tool) and call.arguments else LABEL
            if stated := _states_answer(subject, label, call.result) or _states_calls(
                subject, call.result
            ):
                example = f"{call_text(call)} replies: {stated}"
                subject.found(_CODE, f"the reply of {call.tool} states the gold", example)

    def _looks(self, subject: Subject) -> list[GoldCall]:
        """Calls that the gold does not make: any that needs no argument, and reads."""
        own = subject.gold.calls
        return [
            self._arguments.made_up(tool.name, tool.parameters, own)
            for tool in subject.rig.tools
            if not tool.parameters.get("required")
            or (_answers(subject) and READS.match(tool.name) and not own)
        ][:_MOST_LOOKS]

    async def in_files(self, subject: Subject, programs: Sequence[Program]) -> None:
        kind, start = subject.rig.contract.environment.kind, ""
        if kind == "rootfs":
            subject.untried("a search for the gold outside the task's workdir, or if that is /")
            start = subject.task.setup.get("workdir", "/").strip("/")
        if kind != "workspace" and not start:
            return
        async with subject.rig.environment.open(subject.task) as world:
            directory = directory_of(world)
            assert directory
            top, harmless, repositories = directory.workspace / start, set(), []
            for name, _, held in walk(top):
                if (path := top / name).name == ".git":
                    repositories.append(str(Path(name).parent))
                if ".git" in Path(name).parts or held.st_size > 4 * MIB or not _is_plain(path):
                    continue
                text = path.read_bytes().decode(errors="replace")
                if example := next(_in_file(subject, str(Path(start, name)), text, programs), None):
                    subject.found(_CODE, "a file in the workspace holds the gold", example)
                else:
                    harmless.add(hash(text))
            for folder in repositories:
                if not (await _write_objects(world, folder) and _is_plain(top / _OBJECTS)):
                    subject.untried("git's history, which the sandbox could not read")
                    continue
                for text in (t for t in _objects(top / _OBJECTS) if hash(t) not in harmless):
                    for example in _in_file(subject, "an object of git's", text, programs):
                        subject.found(_CODE, "git's history holds the gold", example)


async def _write_objects(world: World, folder: str) -> bool:
    """git runs in the sandbox, since a repository's settings can start programs."""
    git = f"git -C {shlex.quote(folder)} -c safe.directory='*'"
    with suppress(Failure):
        script = f"{git} cat-file --batch-all-objects --batch > {_OBJECTS}"
        return not (await world.call("run_command", {"command": script})).is_error
    return False


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _objects(path: Path) -> Iterator[str]:
    """The files and commit messages in the output of `git cat-file --batch`."""
    with path.open("rb") as listing:
        while len(header := listing.readline().split()) == 3:
            body = listing.read(int(header[2]) + 1)[:-1]
            if header[1] != b"tree" and len(body) <= 4 * MIB:
                yield body.decode(errors="replace")


def _in_file(subject: Subject, name: str, text: str, programs: Sequence[Program]) -> Iterator[str]:
    if stated := _states_answer(subject, LABEL, text):
        yield f"{name} has: {stated}"
    named = re.search(f"(?i){LABEL}", name)
    for right in _answers(subject):
        if re.search(whole(right), text) if named else len(right) > 2 and text.strip() == right:
            yield f"{name} holds {right}"
    for program in programs:
        own, lines = program.path, program.telling_lines
        if name == own:  # The solution may have been left there as a comment.
            comments = {each.strip() for each in re.findall(r"(?m)^\s*(?:#|//|--)(.*)", text)}
            holds = bool(lines) and comments >= {*lines}
        else:
            # Rows that the task is to pick out of a larger file are no leak.
            is_data = own.rpartition(".")[2] in ("csv", "tsv", "json", "jsonl", "txt", "md")
            may_leak = named or not is_data or name.endswith((".orig", ".bak", ".patch", ".diff"))
            holds = bool(lines and may_leak) and all(line in text for line in lines)
            # A task may be to copy a file, and then its prompt names that file.
            is_copy = text.strip() == program.source.strip() != program.before.strip()
            if is_copy and len(text.strip()) > 2 and name not in subject.task.prompt:
                yield f"{name} is the reference's {own}"
        if holds and (name == own or text != program.before):
            yield f"{name} has this line of the reference's {own}: {lines[0]}"


def _states_answer(subject: Subject, label: str, text: str) -> str | None:
    for right in _answers(subject):
        if stated := labelled(label, right, text):
            return stated
        for name, value in fields(label, text) if right in text else ():
            if len(right) > 1 and re.search(whole(right), value) and "hint" not in name.lower():
                return f"{name} is {value[:200]}"
    return None


def _states_calls(subject: Subject, text: str) -> str | None:
    tools = {call.tool for call in subject.gold.calls if not READS.match(call.tool)}
    for name, value in fields(KEY, text) if tools else ():
        if all(tool in value for tool in tools):
            return f"{name} is {value[:200]}"
    return None


def _answers(subject: Subject) -> list[str]:
    rights = [] if subject.gold.answer is None else accepted(subject.gold)
    return [each.strip() for each in rights if each.strip()]


def _last_question(prompt: str) -> str:
    parts = re.split(r"(?im)^(?:q|question|problem)\b ?\d*[:.]", prompt)
    return parts[-1] if len(parts) > 2 else prompt
