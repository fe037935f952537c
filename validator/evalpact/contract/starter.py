"""The text of a new contract."""

import json
import re
from pathlib import Path

from evalpact.contract.guesses import Guess
from evalpact.contract.templates import render

_FILES = Path(__file__).parent / "starter_files"
SAMPLE_TASKS = _FILES / "tasks.jsonl"
SAMPLE_GUESS = Guess(None, "contains")

# For each check: what the model is told, the check's own keys, and what it cannot see.
_CHECKS = {
    "contains": (
        "Answer in one short sentence.",
        'normalize = ["trim", "case"]',
        "whether the rest of the reply is true",
    ),
    "exact": (
        "Reply with the answer alone, with no full stop.",
        'normalize = ["trim", "spaces", "case", "unicode"]',
        "whether an answer in other words is right",
    ),
    "number": (
        "End your reply with the answer, in digits.",
        "# The last number in the reply.\n"
        r"extract = '(?:(?<!\w)[-−][$€£¥]?)?(?:(?<![\w.])\.)?\d+(?:,\d{3})*(?:\.\d+)?'",
        "whether the working is right",
    ),
    "choice": (
        "Reply with the right option's letter or number alone.",
        "choices = {{choices}}",
        "whether a right choice was a guess",
    ),
}


def contract_text(name: str, tasks: str, guess: Guess) -> str:
    system, keys, unseen = _CHECKS[guess.check]
    values = {
        "name": _text(re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip(".-")[:100] or "evaluation"),
        "tasks": _text(tasks),
        "fields": "".join(f"\n{line}" for line in _field_lines(guess)),
        "system": _text(system),
        "unseen": _text(unseen),
        "check": _text(guess.check),
        "check_keys": render(keys, {"choices": json.dumps(guess.choices)}),
    }
    return render((_FILES / "contract.template").read_text(encoding="utf-8"), values)


def _field_lines(guess: Guess) -> list[str]:
    if guess.fields is None:
        return []
    lines = ["", "# Which of the file's columns make up a task.", "[spec.fields]"]
    lines += [f"{field} = {_text(column)}" for field, column in guess.fields.items()]
    if "answer" not in guess.fields:
        lines.append('# answer = "COLUMN"')
    if guess.unused:
        lines.append(f"# Not used: {', '.join(map(_text, guess.unused))}")
        if "prompt" in guess.fields:
            joined = _text(f"{{{{{guess.unused[0]}}}}}\n\n{{{{{guess.fields['prompt']}}}}}")
            lines.append(f"# To join columns, replace prompt with: template = {joined}")
    return lines


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
