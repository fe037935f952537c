"""The text of a new contract."""

import re
from pathlib import Path

from evalpact.contract.starter import Guess
from evalpact.contract.templates import render
from evalpact.contract.toml_text import toml
from evalpact.resources import Json

_FILES = Path(__file__).parent / "files"
SAMPLE_TASKS = _FILES / "tasks.jsonl"
SAMPLE_GUESS = Guess({}, ({"kind": "contains", "normalize": ["trim", "case"]},), uses_judge=True)

# For each check: what the model's last line should give, and what the check cannot see.
_CHECKS = {
    "contains": ("", "whether the rest of the reply is true"),
    "exact": ("the answer alone", "whether an answer in other words is right"),
    "number": ("the number alone", "whether the working is right"),
    "math": ("the final result alone", "whether the working is right"),
    "choice": ("the letter of the right option", "whether a right choice was a guess"),
    "tool-calls": ("", "whether other arguments, or a reply's words, would do as well"),
    "assertions": ("", "whether a reply that fails a literal test says the same in other words"),
    "rubric": ("", "whether the judge is right"),
}
_AS_THEY_ARE = "# The tasks are sent as they are. A system message here would go before their own."
_NO_SYSTEM = '# system = "What the model should know and do."'


def contract_text(
    name: str, tasks: str, guess: Guess, model: str, agent: str | None, judge: str | None
) -> str:
    """`model` has `[model]` and `[route]`. `agent` has the tables from there to `[budget]`."""
    values = {
        "model": model,
        "name": toml(re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip(".-")[:100] or "evaluation"),
        "tasks": toml(tasks),
        "fields": "".join(f"\n{line}" for line in _field_lines(guess)),
        "system": _system_line(guess),
        "unseen": toml(_unseen(guess, has_judge=bool(guess.uses_judge and judge))),
        "checks": "\n\n".join("\n".join(["[[grader.checks]]", *_keys(c)]) for c in guess.checks),
    }
    for example in guess.examples:
        values["system"] += "\n".join(["\n\n[[scaffold.examples]]", *_keys(example)])
    if guess.uses_judge and judge:
        values["checks"] += f"\n\n{judge.rstrip()}"
    template = (_FILES / "contract.template").read_text(encoding="utf-8")
    if guess.replies:
        tables = (_FILES / "replies.template").read_text(encoding="utf-8")
        agent = render(tables, {"column": toml(guess.replies)})
    if guess.replies or not model:
        template = template.replace("{{model}}\n", "")
    if agent:
        start, end = template.index("# 4. "), template.index("# 7. ")
        template, values["agent"] = f"{template[:start]}{{{{agent}}}}{template[end:]}", agent
    return render(template, values)


def _unseen(guess: Guess, *, has_judge: bool) -> list[str]:
    kinds = [check["kind"] for check in guess.checks]
    if has_judge:  # It reads the answers in other words.
        kinds = ["rubric" if kind == "exact" else kind for kind in kinds]
    return list(dict.fromkeys(_CHECKS[kind][1] for kind in kinds))


def _system_line(guess: Guess) -> str:
    if guess.has_instructions:
        return _AS_THEY_ARE
    # These read the whole reply, which a demand for a last line would change.
    if any(check["kind"] in ("rubric", "assertions") for check in guess.checks):
        return _NO_SYSTEM
    return f"system = {toml(_system(guess))}"


def _system(guess: Guess) -> str:
    kinds = [check["kind"] for check in guess.checks]
    if not (what := _CHECKS[kinds[0]][0]):
        return "Answer in one short sentence."
    if guess.fields.get("answer_as") == "boolean":
        what = "yes or no"
    elif "choice" in kinds[1:]:
        what += ", or the letter of the right option if there are options"
    elif guess.fields.get("answer_list") == "whole":
        what += ", with commas between the items of a list"
    if any(check.get("decimal_mark") == "," for check in guess.checks):
        what += ". Write numbers with a decimal comma"
    return f'You may reason first. End your reply with a line "Answer: ..." that gives {what}.'


def _field_lines(guess: Guess) -> list[str]:
    if not guess.fields:
        return []
    lines = ["", "# How the file's rows make up tasks.", "[spec.fields]", *_keys(guess.fields)]
    if guess.unused:
        lines.append(f"# Not used: {', '.join(map(toml, guess.unused))}")
        if "prompt" in guess.fields:
            joined = toml(f"{{{{COLUMN}}}}\n\n{{{{{guess.fields['prompt']}}}}}")
            lines.append(f"# To join columns, replace prompt with: template = {joined}")
    return lines


def _keys(table: Json) -> list[str]:
    return [f"{key} = {toml(value)}" for key, value in table.items()]
