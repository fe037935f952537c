"""`evalpact init`."""

import os
import shlex
import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
from attrs import frozen

from evalpact import Contract, ContractError, load
from evalpact.contract.starter import Guess, Means, guess
from evalpact.contract.starter.agent import agent_tables, harness_contract, require_program
from evalpact.contract.starter.contract_text import SAMPLE_GUESS, SAMPLE_TASKS, contract_text
from evalpact.contract.starter.served import (
    UNNAMED_MODEL,
    agent_route_tables,
    embedded_tables,
    judge_tables,
    served_tables,
)
from evalpact.contract.starter.service import is_url
from evalpact.contract.tasks.choices import READINGS
from evalpact.contract.tasks.datasets import form_of
from evalpact.contract.tasks.parquet import image_name, parquet_bytes
from evalpact.diagnostics import quoted, suggestion
from evalpact.errors import InputError
from evalpact.resources import EXAMPLES, Json
from evalpact_runner.cli import init_agent, output
from evalpact_runner.cli.options import flag, option, repeatable, route_contract, route_options
from evalpact_runner.cli.right_replies import try_right_replies

_EXAMPLES = sorted({contract.parent.name for contract in EXAMPLES.glob("*/*.toml")})
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_RESULTS = click.Choice(["lm-eval", "inspect", "csv"])
_ANSWER_AS = click.Choice([*READINGS, "boolean"])
_LISTS = click.Choice(["any", "whole"])
_ROUTE_KEYS = ("base_url", "api", "api_key_env")
_SERVICE_KEYS = ("agent_body", "agent_answer", "agent_key_env")
_OF_SYSTEM = ("model", "agent", "judge_model", "no_judge", *_ROUTE_KEYS, *_SERVICE_KEYS)


@frozen
class _System:
    """What the options say of the system under test, and of its judge."""

    model: str | None
    route: Json
    agent: str | None
    judge: str | None
    declines_judge: bool
    service: str | None = None
    """The tables of an agent behind a URL."""

    def contract(self, name: str, tasks: str, guessed: Guess, agent: str | None) -> str:
        if self.service:
            model, agent = "", self.service
        elif self.agent is not None:
            model = agent_route_tables(self.model, self.route)
        else:
            model = served_tables(self.model, self.route) if self.model else embedded_tables()
        judge = judge_tables(self.judge, self.route) if self.judge else None
        return contract_text(name, tasks, guessed, model, agent, judge)


@click.command("init", epilog=f"The examples: {', '.join(_EXAMPLES)}.")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@option("--example", "NAME", "Copy one of the example contracts.")
@option("--tasks", "FILE", "Your questions, as JSONL, JSON, CSV, TSV, XLSX or Parquet.", type=_FILE)
@option("--agent", "COMMAND", "Your own program, as you would start it from here, or its URL.")
@option("--agent-body", "JSON", "The request to that URL, with {{prompt}} for the task.")
@option("--agent-answer", "PATH", "Where the answer is in its reply.")
@option("--agent-key-env", "NAME", "The variable that holds its key.")
@option("--replies", "COLUMN", "Grade the replies in this column, with no model under test.")
@option("--harness", "COMMAND", "A benchmark's own harness, which writes its results to {{out}}.")
@option("--results", None, "What the harness writes.", type=_RESULTS)
@route_options
@option("--judge-model", "ID", "The judge of text, on the same server.  [default: --model]")
@flag("--no-judge", help="Grade text by the rules alone.")
@option("--sheet", "NAME", "The worksheet that holds the tasks.")
@repeatable("--question", "COLUMN", "A column to show the model, in this order.")
@option("--answer", "COLUMN", "The column of right answers. A dot reaches into JSON.")
@option("--classes", "NAMES", "The classes that the answers number, in order, with commas.")
@option("--answer-as", None, "How an answer names the right option.", type=_ANSWER_AS)
@option("--answer-list", None, "Whether a list holds alternatives, or is one answer.", type=_LISTS)
@option("--shots-from", "FILE", "Worked examples, laid out as the tasks are.", type=_FILE)
@option("--shots", "N", "How many examples.  [default: 5]", type=click.IntRange(1, 1000))
@output.json_option
def command(
    folder: Path,
    example: str | None,
    tasks: Path | None,
    harness: str | None,
    results: str | None,
    as_json: bool,
    **settled: Any,
) -> None:
    """Write a contract into DIR, for your --tasks, your --agent or a --harness.

    It says what it guessed, and overwrites no file. It may start an agent once, to learn how it
    talks. With no --agent, --model or --base-url, the contract names a tiny local model.
    """
    own = {"tasks": tasks, "agent": settled["agent"], "model": settled["model"]}
    own["judge-model"] = settled["judge_model"]
    if example is not None and (other := next((k for k in own if own[k] is not None), None)):
        raise click.UsageError(f"--example and --{other} cannot be used together")
    named = {key: settled.pop(key) for key in _OF_SYSTEM}
    given = _given(settled, tasks)
    if named["agent"] is not None and not is_url(named["agent"]):
        require_program(named["agent"], "--agent", folder)
    notes: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        if harness is not None or results:
            files = _for_harness(
                folder, harness, results, named | {"tasks": tasks, "example": example}
            )
        elif example is not None:
            _system(named, given, Path(scratch), notes)
            files = _example(example)
        else:
            system = _system(named, given, Path(scratch), notes)
            files = _new(folder, tasks, given, system, Path(scratch), notes)
        _write(folder, files)
    written = [str(folder / name) for name in files]
    if as_json:
        output.say_json({"files": written, "notes": notes})
        return
    shown = [str(folder / name) for name in files if example or "/" not in name]
    output.say("\n".join([*(f"wrote {path}" for path in shown), *notes]))
    _say_next(folder, [name for name in files if name.endswith(".toml") and "/" not in name])


def _for_harness(
    folder: Path, harness: str | None, results: str | None, options: Json
) -> dict[str, Path | str]:
    if harness is None or results is None or not options["base_url"]:
        raise click.UsageError("give all of --harness, --results and --base-url")
    if other := next((k for k in options if options[k] and k not in ("model", *_ROUTE_KEYS)), None):
        raise click.UsageError(f"--harness and --{other.replace('_', '-')} cannot be used together")
    if "{{out}}" not in harness:
        raise InputError(
            "the harness is not told where to write its results",
            "put {{out}} in its command, as that folder",
        )
    route = {key: options[key] for key in _ROUTE_KEYS if options[key] is not None}
    _check_route(options["model"] or "any", route)
    require_program(harness, "--harness", folder)
    tables = agent_route_tables(options["model"], route)
    return {"contract.toml": harness_contract(harness, results, folder, tables)}


def _system(options: Json, given: Json, scratch: Path, notes: list[str]) -> _System:
    """Check the options that name the system under test and the judge, and try any agent."""
    route = {key: options[key] for key in _ROUTE_KEYS if options[key] is not None}
    model, agent, judge = options["model"], options["agent"], options["judge_model"]
    is_service = agent is not None and is_url(agent)
    _refuse_conflicts(options, given, is_service=is_service)
    first, names_none = None, False
    if is_service or "replies" in given:
        model = judge or model
    elif agent is not None and not (model and route.keys() >= {"api", "base_url"}):
        route, heard = init_agent.own_route(agent, model, route, scratch, notes)
        first = heard.model if heard and heard.is_turn else None
        names_none = bool(heard and not heard.model)
    is_whole = route.get("base_url") and (model or (agent is not None and not is_service))
    if (model is not None or judge is not None or route) and not is_whole:
        raise click.UsageError("give both --model and --base-url")
    if route:
        _check_route(model or "any", route)
    judge = None if options["no_judge"] else judge or model or first
    if is_service:
        service = init_agent.service(agent, options, notes)
        return _System(model, route, None, judge, options["no_judge"], service)
    model = model or (UNNAMED_MODEL if names_none else None)
    return _System(model, route, agent, judge, options["no_judge"])


def _refuse_conflicts(options: Json, given: Json, *, is_service: bool) -> None:
    if options["judge_model"] is not None and options["no_judge"]:
        raise click.UsageError("--judge-model and --no-judge cannot be used together")
    if "replies" in given and (options["agent"] is not None or "shots_from" in given):
        other = "--shots-from" if options["agent"] is None else "--agent"
        raise click.UsageError(f"--replies and {other} cannot be used together")
    if not is_service and (key := next((k for k in _SERVICE_KEYS if options[k]), None)):
        raise click.UsageError(f"--{key.replace('_', '-')} needs --agent with a URL")


def _given(options: Json, tasks: Path | None) -> Json:
    """The options that say how to read the tasks."""
    given = {key: value for key, value in options.items() if value not in (None, ())}
    if given and not tasks:
        raise click.UsageError(f"--{next(iter(given)).replace('_', '-')} needs --tasks")
    if "shots" in given and "shots_from" not in given:
        raise click.UsageError("--shots needs --shots-from, a file of examples that are no tasks")
    if "classes" in given:
        names = given["classes"] = [name.strip() for name in given["classes"].split(",")]
        if not all(names) or len(set(names)) < max(2, len(names)):
            raise click.UsageError("--classes takes two or more names, as in negative,positive")
    return given


def _write(folder: Path, files: dict[str, Path | str]) -> None:
    if taken := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} already exists", "name another folder")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (folder / name).write_text(content, encoding="utf-8")
        else:
            shutil.copyfile(content, folder / name)


def _check_route(model: str, route: Json) -> None:
    """Before anything is written, since the mistake may be a key given in place of its name."""
    try:
        route_contract(model, route)
    except ContractError as error:
        first = error.diagnostics[0]
        raise InputError(first.message, first.help) from None


def _example(name: str) -> dict[str, Path | str]:
    if name not in _EXAMPLES:
        raise InputError(f"there is no example {name!r}", suggestion(name, _EXAMPLES))
    return {
        path.relative_to(EXAMPLES / name).as_posix(): path
        for path in sorted((EXAMPLES / name).rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }


def _new(
    folder: Path, tasks: Path | None, given: Json, system: _System, scratch: Path, notes: list[str]
) -> dict[str, Path | str]:
    """The files of a new contract, which has first been loaded and tried in `scratch`."""
    source, guessed = SAMPLE_TASKS, SAMPLE_GUESS
    agent = None if system.agent is None else agent_tables(system.agent, folder)
    images: dict[str, Path] = {}
    if tasks:
        means = Means(system.judge is not None, system.declines_judge, system.agent is not None)
        source, guessed = tasks, guess(tasks, given, means)
        notes += _guesses(guessed, given)
        images = _unpacked_images(tasks, scratch) if "images" in guessed.fields else {}
        tried = Path(shutil.copy(tasks, scratch)) if images else tasks
        notes += _try(tried, guessed, system, scratch)
    if guessed.uses_judge and system.judge:
        notes.append(f"the judge is {quoted(system.judge)}; --judge-model names another")
    if images:
        notes.append(f"images saved in {folder / 'images'}: {len(images):,}")
    name = source.name
    # A task's paths start from its file, so a file that names others stays where it is.
    if guessed.names_files and not images:
        name = Path(os.path.relpath(source.parent.resolve() / name, folder.resolve())).as_posix()
        notes.append(f"the tasks stay in {source}, beside the files that they name")
    text = system.contract(folder.resolve().name, name, guessed, agent)
    in_place = source.resolve() == (folder / name).resolve()
    return {"contract.toml": text, **({} if in_place else {name: source}), **images}


def _guesses(guessed: Guess, given: Json) -> list[str]:
    notes = [f"guessed {k} = {quoted(v)}" for k, v in guessed.fields.items() if given.get(k) != v]
    notes += [f"guessed the check {quoted(check['kind'])}" for check in guessed.checks]
    notes += guessed.notes
    if guessed.unused:
        notes.append(f"columns not used: {', '.join(map(quoted, guessed.unused))}")
    return notes


def _unpacked_images(tasks: Path, scratch: Path) -> dict[str, Path]:
    """Save the images that are inside a Parquet file, under the paths that its rows give."""
    found = {}
    for _, data in parquet_bytes(tasks) if form_of(tasks) == ".parquet" else ():
        if name := image_name(data):
            found[name] = scratch / name
            found[name].parent.mkdir(exist_ok=True)
            found[name].write_bytes(data)
    return found


def _try(tasks: Path, guessed: Guess, system: _System, scratch: Path) -> list[str]:
    """Stop unless the contract is valid, and right replies pass it."""
    # The user's agent has no part in this, so any program stands for it.
    agent = None if system.agent is None else agent_tables(shlex.quote(sys.executable), scratch)
    path = scratch / "contract.toml"
    text = system.contract("tried", tasks.absolute().as_posix(), guessed, agent)
    path.write_text(text, encoding="utf-8")
    try:
        contract = load(path)
    except ContractError as error:
        errors = "\n\n".join(str(each) for each in error.diagnostics if each.severity == "error")
        fix = "mend the file, or name its columns with --question and --answer"
        raise InputError(
            f"the tasks have mistakes, so nothing was written\n\n{errors}", fix
        ) from None
    if (
        system.agent
        and "{{messages}}" not in system.agent
        and any(t.images for t in contract.tasks)
    ):
        message = "the tasks have images, which the agent's command gives it no way to see"
        raise InputError(message, "put {{messages}} in --agent")
    return try_right_replies(contract)


def _say_next(folder: Path, contracts: list[str]) -> None:
    path = folder / ("contract.toml" if "contract.toml" in contracts else contracts[0])
    typed = shlex.quote(str(folder if path.name == "contract.toml" else path))
    try:
        contract = load(path)
    except ContractError as error:
        output.say(f"\n{error.message}\n\nnext: mend that, then evalpact validate {typed}")
    else:
        output.say(f"next: {_still_needed(contract, path)}evalpact run {typed}")


def _still_needed(contract: Contract, path: Path) -> str:
    name_it = f"name your model and its server in {path}"
    is_tiny = contract.route.api == "embedded"
    if contract.model.id == UNNAMED_MODEL:
        return f"name a model in {path}, since your agent asks for none, then "
    if is_tiny and any(task.tools for task in contract.tasks):
        return f"{name_it}, since the tiny model takes no tools, then "
    if is_tiny and any(task.images for task in contract.tasks):
        return f"{name_it}, since the tiny model takes no images, then "
    if is_tiny and not find_spec("mistralrs"):
        return f"{name_it}, or install evalpact's local extra for the tiny model, then "
    return ""
