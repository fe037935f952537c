"""A program's output as a terminal would show it, with no limit on a line's length."""

import re

_CONTROL = re.compile(
    r"\x1b\[(?P<count>[0-9;?]*)[ -/]*(?P<command>[@-~])"  # Colours, moves and erasures.
    r"|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"  # A title or a link.
    r"|\x1b[ -/]*[0-~]"
    r"|(?P<character>[\r\n\b\x07])"
)
_FARTHEST = 1000


class _Screen:
    def __init__(self) -> None:
        self.lines: list[list[str]] = [[]]
        self._row = self._column = 0

    def write(self, text: str) -> None:
        if text:
            line = self.lines[self._row]
            line += " " * (self._column - len(line))
            line[self._column : self._column + len(text)] = text
            self._column += len(text)

    def control(self, code: str, count: int) -> None:
        """Carry out a control character, or the last letter of an escape sequence."""
        steps = min(count or 1, _FARTHEST)
        match code:
            case "\n" | "E":
                self._move(self._row + 1, 0)
            case "\r" | "G":
                self._move(self._row, steps - 1)
            case "\b" | "D":
                self._move(self._row, self._column - steps)
            case "C":
                self._move(self._row, min(self._column + steps, _FARTHEST))
            case "A":
                self._move(self._row - steps, self._column)
            case "F":
                self._move(self._row - steps, 0)
            case "B":
                self._move(min(self._row + steps, len(self.lines)), self._column)
            case "K":
                del self.lines[self._row][0 if count else self._column :]
            case "J" if count:
                self.lines, self._row, self._column = [[]], 0, 0
            case "J":
                del self.lines[self._row][self._column :]
                del self.lines[self._row + 1 :]

    def _move(self, row: int, column: int) -> None:
        self._row, self._column = max(row, 0), max(column, 0)
        if self._row == len(self.lines):
            self.lines.append([])


def as_shown(output: str) -> str:
    """The text that is left once colours are dropped, and spinners have drawn over themselves."""
    if not re.search(r"[\r\b\x07\x1b]", output):
        return output
    screen, start = _Screen(), 0
    for found in _CONTROL.finditer(output):
        screen.write(output[start : found.start()])
        start, count = found.end(), found["count"] or ""
        code = found["character"] or found["command"] or ""
        screen.control(code, int(count[:6]) if count.isdigit() else 0)
    screen.write(output[start:])
    return "\n".join("".join(line).rstrip(" ") for line in screen.lines)
