"""Putting a task's text into a command, where it stays text."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from evalpact.contract.templates import render
from evalpact.errors import InputError
from evalpact.rig import Failure

_PROMPT = re.compile(r"\{\{\s*prompt\s*\}\}")
_SHELLS = re.compile(r"(ba|da|z|k|fi|a)?sh|pwsh|powershell|python[\d.]*|node|perl|ruby|php|bun")
_CODE_FLAGS = re.compile(r"-[A-Za-z]*c|-[eEpr]|--eval|--print|-Command")
_LONGEST_WORD = 128 * 1024
"""Linux takes no argument of this many bytes."""


def filled(command: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """The command's words, with their variables filled in.

    A prompt that starts with a hyphen gets a space before it, or it would be read as an option.
    """
    words: list[str] = []
    for template in command:
        word = render(template, values)
        if _PROMPT.match(template) and word.startswith("-") and "--" not in words:
            word = f" {word}"
        size = len(word.encode(errors="replace"))
        if size >= _LONGEST_WORD or "\0" in word:
            why = f"has {size:,} bytes" if size >= _LONGEST_WORD else "holds a NUL"
            raise Failure("scaffold.prompt-not-passed", f"the prompt {why}, so is no argument")
        words.append(word)
    return words


def refuse_code_from_prompt(command: Sequence[str]) -> None:
    interprets = False
    for before, word in pairwise(command):
        if _SHELLS.fullmatch(Path(before).name):
            interprets = True
        elif interprets and _CODE_FLAGS.fullmatch(before) and _PROMPT.search(word):
            raise InputError(
                f"scaffold.command has {{{{prompt}}}} after {before}, so a task's text would be "
                "run as code on this machine",
                'give it as a word of its own: ["sh", "-c", "agent \\"$1\\"", "sh", "{{prompt}}"]',
            )
        elif not before.startswith("-"):
            interprets = False
