"""The tables of a new contract for an agent that the user already has."""

import os
import re
import shlex
import shutil
from pathlib import Path

from evalpact.contract.templates import render
from evalpact.contract.toml_text import toml
from evalpact.diagnostics import quoted
from evalpact.errors import InputError

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_VARIABLE = re.compile(r"(--[\w-]+=)?\$\{?[A-Z_]\w*\}?(/\S*)?")
_OPERATORS = {"&&", "||", "|", ";", ">", ">>", "<", "&", "2>&1", "2>/dev/null"}
_TEMPLATE = Path(__file__).parent / "files" / "agent.template"


def agent_tables(command: str, folder: Path) -> str:
    """`command` is as the user would type it here. The contract will lie in `folder`."""
    words, variables = _split(command, "--agent")
    if not any("{{prompt}}" in word or "{{messages}}" in word for word in words):
        words.append("{{prompt}}")
    return render(
        _TEMPLATE.read_text(encoding="utf-8"), _values(words, variables, _cwd(words, folder))
    )


def harness_contract(command: str, results: str, folder: Path, model_tables: str) -> str:
    """The whole contract for a benchmark's own harness, which runs where it was typed."""
    cwd = Path(os.path.relpath(Path.cwd(), folder.resolve())).as_posix()
    values = _values(*_split(command, "--harness"), cwd)
    values |= {"name": toml(folder.resolve().name), "model": model_tables, "results": toml(results)}
    return render(_TEMPLATE.with_name("harness.template").read_text(encoding="utf-8"), values)


def require_program(command: str, flag: str, folder: Path) -> None:
    """Refuse a command whose program is not on the PATH, nor a file here or in `folder`."""
    [program, *_], variables = _split(command, flag)
    if "/" in program:
        is_found = any(os.path.isfile(start / program) for start in (Path(), folder))  # noqa: PTH113
    else:
        is_found = shutil.which(program, path=variables.get("PATH")) is not None
    if not is_found:
        message = f"{flag} starts with {quoted(program)}, and there is no such program"
        raise InputError(message, "install it or activate its environment, or give its path")


def _values(words: list[str], variables: dict[str, str], cwd: str) -> dict[str, str]:
    command = f"[{', '.join(map(toml, words))}]"
    env = "".join(f"\nenv.{name} = {toml(value)}" for name, value in variables.items())
    return {"command": command, "cwd": toml(cwd), "env": env}


def _split(command: str, flag: str) -> tuple[list[str], dict[str, str]]:
    """The command's words, and the variables that are set before them."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"{flag} cannot be read: {error}", "type it as in a shell") from None
    variables = {}
    while words and _ASSIGNMENT.match(words[0]):
        name, _, value = words.pop(0).partition("=")
        variables[name] = value
    if not words:
        raise InputError(f"{flag} names no program", f"give one, as in {flag} 'python agent.py'")
    if operator := next((word for word in words if word in _OPERATORS), None):
        message = f"{flag} holds {quoted(operator)}, and the command is not run by a shell"
        raise InputError(message, "put the commands in a script, and name the script")
    if variable := next((word for word in words if _VARIABLE.fullmatch(word)), None):
        message = f"{flag} holds {quoted(variable)}, and the command is not run by a shell"
        raise InputError(message, "write its value, or put the command in a script and name that")
    words = [str(Path.home() / word[2:]) if word.startswith("~/") else word for word in words]
    return words, variables


def _cwd(words: list[str], folder: Path) -> str:
    """Where the command was typed, unless its files are named from the contract's folder."""
    relative = [word for word in words if not Path(word).is_absolute()]
    here = any(os.path.isfile(word) for word in relative)  # noqa: PTH113
    there = any(os.path.isfile(folder / word) for word in relative)  # noqa: PTH113
    names_all = "-m" not in words and any(Path(word).is_absolute() for word in words[1:])
    if not here and (there or names_all):
        return "."
    return Path(os.path.relpath(Path.cwd(), folder.resolve())).as_posix()
