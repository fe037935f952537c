"""`evalpact init`."""

import shutil
from pathlib import Path

import click

from evalpact import ContractError, load
from evalpact.contract.starter import STARTER, contract_text, guess_fields
from evalpact.diagnostics import suggestion
from evalpact.errors import InputError
from evalpact.resources import EXAMPLES
from evalpact_runner.cli import output


@click.command("init")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--example", metavar="NAME", help="Copy one of the example contracts.")
@click.option(
    "--tasks",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Start from your own JSONL, JSON, CSV or TSV file.",
)
@output.json_option
def command(folder: Path, example: str | None, tasks: Path | None, as_json: bool) -> None:
    """Write a commented contract that runs as it is into FOLDER. No file is overwritten."""
    if example is not None and tasks:
        raise click.UsageError("--example and --tasks cannot be used together")
    notes: list[str] = []
    files = _example(example) if example is not None else _new(folder, tasks, notes)
    if taken := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} already exists", "name another folder")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (folder / name).write_text(content, encoding="utf-8")
        else:
            shutil.copyfile(content, folder / name)
    written = [str(folder / name) for name in files]
    if as_json:
        output.say_json({"files": written, "notes": notes})
        return
    output.say("\n".join([*(f"wrote {path}" for path in written), *notes]))
    _say_next(folder, [name for name in files if name.endswith(".toml") and "/" not in name])


def _example(name: str) -> dict[str, Path | str]:
    known = sorted({contract.parent.name for contract in EXAMPLES.glob("*/*.toml")})
    if name not in known:
        raise InputError(f"there is no example {name!r}", suggestion(name, known))
    return {
        path.relative_to(EXAMPLES / name).as_posix(): path
        for path in sorted((EXAMPLES / name).rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }


def _new(folder: Path, tasks: Path | None, notes: list[str]) -> dict[str, Path | str]:
    source = tasks or STARTER / "tasks.jsonl"
    guess = guess_fields(source)
    for field, column in (guess.fields or {}).items():
        notes.append(f"{field} is read from the column {column!r}")
    if guess.unused:
        notes.append(f"not used: {', '.join(map(repr, guess.unused))} (see [spec.fields])")
    text = contract_text(folder.resolve().name, source.name, guess)
    in_place = source.resolve() == (folder / source.name).resolve()
    return {"contract.toml": text} if in_place else {"contract.toml": text, source.name: source}


def _say_next(folder: Path, contracts: list[str]) -> None:
    path = folder / ("contract.toml" if "contract.toml" in contracts else contracts[0])
    try:
        load(path)
    except ContractError as error:
        output.say(f"\n{error.message}\n\nnext: mend that, then evalpact validate {path}")
    else:
        output.say(f"next: evalpact run {path}")
