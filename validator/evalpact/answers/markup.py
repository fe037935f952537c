"""Markdown and LaTeX around an answer, which make no difference to it."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_BOX = re.compile(r"\\(?:boxed|fbox|framebox)\s*\{")
_BRACE = re.compile(r"\\.|[{}]")
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e«»", '"')
    | dict.fromkeys("\u00a0\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u200b\u2060\ufeff\r", "")
)
_WIDE = str.maketrans({chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)})
_STYLE = re.compile(
    r"\\(?:text(?:bf|it|rm|tt|sf|normal)?|math(?:rm|bf|it|sf|tt)|mbox|operatorname|boldsymbol"
    r"|boxed|fbox|framebox|underline|emph|bm)\s*\{((?:[^{}]|\{[^{}]*\})*)\}"
)
_FRACTION = re.compile(
    r"(\d ?)?\\[dtc]?frac\s*(?:\{((?:[^{}]|\{[^{}]*\})*)\}|(\d))"
    r"\s*(?:\{((?:[^{}]|\{[^{}]*\})*)\}|(\d))"
)
_COMMANDS = {
    "times": "×",
    "cdot": "×",
    "div": "÷",
    "approx": "≈",
    "sim": "~",
    "pm": "±",
    "neq": "≠",
    "ne": "≠",
    "le": "≤",
    "leq": "≤",
    "ge": "≥",
    "geq": "≥",
    "sqrt": "√",
    "pi": "π",
    "circ": "°",
    "degree": "°",
    "quad": " ",
    "qquad": " ",
    "euro": "€",
    "pounds": "£",
    **dict.fromkeys(("left", "right", "displaystyle", "rm", "bf", "!", "(", ")", "[", "]"), ""),
    **dict.fromkeys(",;: \\", " "),
    **{symbol: symbol for symbol in "$%&#_"},
}
_COMMAND = re.compile(r"\\([A-Za-z]+|.)")
# A dollar before a digit is money, unless a second one closes it.
_DOLLARS = re.compile(r"\$\$|(?<!\\)\$(?=\S)([^$\n]{0,400}?[^\s\\$])\$(?!\d)")
_EMPHASIS = re.compile(
    r"(?<![A-Za-z\d*])(\*{1,3}|_{1,2}(?<!\w_))(?=[^\s*])([^\n]{0,400}?[^\s*])\1(?![A-Za-z\d])"
)
_STRAY = re.compile(r"`+|(?<![\w)])\*\*+|\*\*+(?![\w(-])|</?(?:b|i|u|em|strong|code|p)>")
_CITATION = re.compile(
    r"(?<=\S)(?:\[\^?\d\d?\^?\])+|(?:(?<=[a-z]{3})|(?<=\b[12]\d{3}))[¹²³⁰⁴-⁹]+"
    r"|(?:(?<=[a-z]{3})|(?<=\d, [12]\d{3}))\d{1,4}(?=[.,](?!\w))"
)
_BOLD = re.compile(r"\*\*(?=\S)([^*\n]{1,200})\*\*|\\(?:textbf|mathbf)\{([^{}]{1,200})\}")
_ENDING = re.compile(r"(?:です|である|입니다| [\u2705\u2714\ufe0f\U0001f1e6-\U0001faff]+)\Z")
"""A polite copula, or an emoji."""
_WRAPPERS = (
    *(("```", "```"), ("**", "**"), ("__", "__"), ("$$", "$$"), ("\\(", "\\)"), ("\\[", "\\]")),
    *(("「", "」"), ("『", "』"), *((each, each) for each in "*_`$\"'")),
)


def straight(text: str) -> str:
    """With plain quotes and spaces in place of typographic ones."""
    return text.replace("\r", "") if text.isascii() else text.translate(_TYPOGRAPHY)


def unstruck(text: str) -> str:
    """Without what is struck through."""
    return re.sub(r"(?<!~)~~(?=[^\s~])[^~\n]{1,400}(?<=\S)~~(?!~)", "", text)


def uncited(text: str) -> str:
    """Without the marks that cite a source, as in "1984[1]" and "in Paris12."."""
    return _CITATION.sub("", text)


def narrow(text: str) -> str:
    """With ASCII in place of full-width forms."""
    return text if text.isascii() else text.translate(_WIDE)


def plain(text: str) -> str:
    """The text as it reads once Markdown and LaTeX are rendered."""
    if "$" in text:
        text = _DOLLARS.sub(r"\1", text)
    if "\\" in text or "{" in text:
        text = _STYLE.sub(r"\1", _STYLE.sub(r"\1", text))
        text = re.sub(r"\{([,.])\}", r"\1", text)
        text = _FRACTION.sub(_fraction, _FRACTION.sub(_fraction, text))
        text = _COMMAND.sub(lambda found: _COMMANDS.get(found[1], found[0]), text)
        text = re.sub(r"\^\{?°\}?", "°", re.sub(r"(?<=\S)~", " ", text))
    if "*" in text or "_" in text:
        text = _EMPHASIS.sub(r"\2", text)
    return re.sub(" {2,}", " ", _STRAY.sub("", text)).strip()


def _fraction(found: re.Match[str]) -> str:
    parts = ((found[2] or found[3] or "").strip(), (found[4] or found[5] or "").strip())
    bar = "/".join(each if re.fullmatch(r"-?[\w.,]+", each) else f"({each})" for each in parts)
    return f"{found[1].strip()} {bar}" if found[1] else bar


def layers(text: str) -> list[str]:
    """The text, and then what is left as each wrapper or closing full stop is taken off."""
    found = [text.strip()]
    while len(found) < 12 and (inner := _peeled(found[-1]).strip()) and inner != found[-1]:
        found.append(inner)
    return found


def _peeled(text: str) -> str:
    if text.startswith(("```", "~~~")):
        blocks = fences(text)
        if blocks and blocks[0].start == 0 and blocks[0].end == len(text):
            return blocks[0].code
    for left, right in _WRAPPERS:
        inner = text[len(left) : -len(right)]
        if inner and text.startswith(left) and text.endswith(right) and right not in inner:
            return inner
    if styled := _STYLE.fullmatch(text):
        return styled[1]
    if ending := _ENDING.search(text, max(len(text) - 12, 1)):
        return text[: ending.start()]
    if text.endswith((".", "。", "।")) or re.search(r"\D!\Z", text[-2:]):
        return text[:-1]
    if text.count("**") == 1:
        # The other half is before a marker, as in **Answer: 64**.
        return text.removeprefix("**").removesuffix("**")
    return text if "\n" in text else re.sub(r"^(?:#{1,6}|>|[-*•]) +(?=.*\w)", "", text)


def bold(text: str) -> list[str]:
    return [found[1] or found[2] for found in _BOLD.finditer(text)]


class Fence(NamedTuple):
    start: int
    end: int
    language: str
    code: str


def fences(text: str) -> list[Fence]:
    """Each fenced block that is not empty, as CommonMark reads them."""
    if "```" not in text and "~~~" not in text:
        return []
    lines = [0, *(each.end() for each in re.finditer(r"\r\n?|\n", text)), len(text)]
    found = []
    for token in _markdown().parse(text):
        if token.type == "fence" and token.map and token.content.strip():
            language = "".join(token.info.lower().split()[:1])
            first, last = token.map
            code, end = token.content, lines[last]
            # Models also close a fence on its last line of code, which CommonMark leaves open.
            closing = re.search(f"(?m){token.markup}$", code)
            if closing and len(code.splitlines()) == last - first - 1:
                code = code[: closing.start()]
                end = lines[first + code.count("\n") + 2]
            found.append(Fence(lines[first], end, language, code))
    return found


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # It is slow to import, and most replies have no fence.

    return MarkdownIt("zero").enable(["fence", "list", "blockquote"]).disable("inline")


def boxes(text: str) -> Iterator[tuple[int, int, str]]:
    r"""The start, the end and the content of each `\boxed{}`."""
    end = 0
    while opened := _BOX.search(text, end):
        depth = 1
        for brace in _BRACE.finditer(text, opened.end()):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if depth == 0:
                end = brace.end()
                yield opened.start(), end, text[opened.end() : brace.start()].strip()
                break
        else:
            return


def last_boxed(text: str) -> str | None:
    found = [content for _, _, content in boxes(text)]
    return found[-1] if found else None
