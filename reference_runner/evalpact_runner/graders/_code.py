"""Finding the code that an answer stands by, by the rules of spec/workspaces.md."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from evalpact.answers.markup import fences

_LANGUAGES = {"py": "python", "python3": "python", "js": "javascript", "ts": "typescript"}
_LANGUAGES |= {"c++": "cpp", "bash": "sh", "shell": "sh"}
_LANGUAGES |= dict.fromkeys(("txt", "plaintext", "output", "console", "pycon"), "text")
_DEFINED = re.compile(
    r"^(?:(?:export|pub|public|async) )*(?:def|class|function|fn|func|struct) (\w+)"
    r"|^(?:const|let|var) (\w+) = (?:async )?(?:function|[\w(), ]{1,200}=>)"
    r"|^\w[\w:<>*&, \[\]]{0,200}[ *&](\w+)\([^;()\n]*\)\s?\{",
    re.MULTILINE,
)
_DRIVER = re.compile(r"(?i)(?:run_?)?test\w*|main|check|demo|example\w*")
_IMPORT = re.compile(r"(?:import|from|#include|use) ")
_REVISED = re.compile(
    r"(?i)\b(?:fix|correct(?:ed|ion)|revis|updat|instead|final (?!output|result))"
)
_SHOWN = re.compile(r"(?i)\b(?:us(?:e|age)|example|output|result|print|test|run|call|gives)s?\b")
_DISOWNED = re.compile(r"(?i)\b(?:wrong|incorrect|buggy|mistake|avoid this|do(?:n't| not) do)\b")
_MOST_BLOCKS = 100


class _Block(NamedTuple):
    lead_in: str
    """The last sentence before it."""
    language: str
    code: str
    names: frozenset[str]
    """The functions and classes that it defines."""


def code_in(answer: str) -> str:
    """The last version of the code, with the earlier blocks that it may need."""
    kept: list[_Block] = []
    for block in list(_blocks(answer))[-_MOST_BLOCKS:]:
        if not kept or not _is_aside(block, kept):
            kept = [*(each for each in kept if _outlives(each, block)), block]
    if not kept:
        return re.split(r"(?m)^ *(?:```|~~~)", answer)[0]  # Its prompt may have opened the fence.
    return "\n".join(each.code for each in kept)


def _blocks(answer: str) -> Iterator[_Block]:
    done = 0
    for start, end, language, code in fences(answer):
        lead_in = re.split(r"[.!?] |\n", answer[done:start].strip())[-1]
        names = frozenset("".join(found) for found in _DEFINED.findall(code))
        yield _Block(lead_in, _LANGUAGES.get(language, language), code, names)
        done = end


def _is_aside(block: _Block, kept: list[_Block]) -> bool:
    """Whether it only shows usage, output, a mistake, or the same in another language."""
    language, names = kept[-1].language, {name for each in kept for name in each.names}
    is_revised = bool(_REVISED.search(block.lead_in))
    if block.language == "text" or block.code.lstrip().startswith((">>>", "$ ")):
        return True
    if names and not is_revised and _DISOWNED.search(block.lead_in) and "," not in block.lead_in:
        return True
    if language and block.language not in ("", language):
        return bool(names) or not (block.names or language in ("sh", "text"))
    uses = not names.isdisjoint(re.findall(r"\w+", block.code))
    if block.names:
        return uses and not block.names & names and all(map(_DRIVER.fullmatch, block.names))
    return uses or not (is_revised or (block.language and not _SHOWN.search(block.lead_in)))


def _outlives(earlier: _Block, later: _Block) -> bool:
    if not earlier.names:
        return all(_IMPORT.match(line) for line in earlier.code.splitlines() if line.strip())
    if earlier.names & later.names:
        # In Python the later definition wins, so a fix of one function keeps the others.
        return "def " in later.code and not earlier.names <= later.names
    return bool(later.names)
