"""The plots of one column of a table, each an SVG that stands alone."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from evalpact.resources import Json
from evalpact_runner.report.page.score_plot import Point, score_plot
from evalpact_runner.report.table_text import cost_label, money, one_line, shown
from evalpact_runner.report.text import shortened
from evalpact_runner.stats.table_entry import natural

_WIDTH, _LEFT, _RIGHT = 420, 36, 404
_TOP, _BOTTOM = 28, 232
_ROW = 34
_ACCENT, _BAND, _RULE, _INK = "#24569b", "#a9c2e6", "#deded8", "#1c1f24"
_TICKS = (0, 0.25, 0.5, 0.75, 1)


def plots_of(column: Json, currency: str | None) -> Iterator[tuple[str, str]]:
    """Each plot that the column has the figures for, after its title."""
    cells = [cell for cell in column["cells"] if cell["score"] is not None]
    name = one_line(column["name"])
    if cells:
        yield "Scores", _intervals(cells, name)
    if priced := [cell for cell in cells if cell["cost_per_trial"] is not None]:
        yield "Score against cost", _against_cost(priced, name, cost_label(currency))
    for series in _checkpoints(cells):
        points = [
            Point(c["system"], _short(c, 20), c["score"], c["interval"], hollow=not c["ranked"])
            for c in series
        ]
        yield "Over checkpoints", score_plot(points, name, joined=True, per_cent=True)


def _checkpoints(cells: Sequence[Json]) -> list[list[Json]]:
    """The runs of systems whose names differ only in their numbers."""
    series = defaultdict(list)
    for cell in cells:
        series[tuple(words for words, _ in natural(cell["system"]))].append(cell)
    return [each for each in series.values() if len(each) > 1]


def _intervals(cells: Sequence[Json], name: str) -> str:
    bottom = _ROW * len(cells) + 6
    svg = _canvas(name, bottom + 38)

    def across(share: float) -> float:
        return round(12 + share * (_RIGHT - 12), 1)

    for at in _TICKS:
        _line(svg, "rule", (across(at), 0), (across(at), bottom))
        _text(svg, f"{100 * at:g}", across(at), bottom + 14, "middle")
    for n, cell in enumerate(cells):
        y, (low, high) = _ROW * n + 26, cell["interval"]
        figures = shown(cell)
        _text(svg, _short(cell, 36), 16, y - 9)
        _text(svg, f"{figures.figure} {figures.interval} {figures.letters}", 400, y - 9, "end")
        _line(svg, "interval", (across(low), y), (across(high), y))
        _dot(svg, cell, across(cell["score"]), y)
    _text(svg, f"{shortened(name, 45)}, per cent", _WIDTH / 2, bottom + 32, "middle")
    return tostring(svg, encoding="unicode")


def _against_cost(cells: Sequence[Json], name: str, unit: str) -> str:
    """Points are numbered and named below, since names beside them would run into each other."""
    svg = _canvas(name, _BOTTOM + 46 + 16 * math.ceil(len(cells) / 2))
    dearest = 1000 * max(cell["cost_per_trial"] for cell in cells) or 1
    power = 10 ** math.floor(math.log10(dearest))
    end = next(step * power for step in (2, 4, 8, 12) if step * power > dearest)

    def up(share: float) -> float:
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    for at in _TICKS:
        _line(svg, "rule", (_LEFT, up(at)), (_RIGHT, up(at)))
        _text(svg, f"{100 * at:g}", _LEFT - 8, up(at) + 4, "end")
        _text(svg, f"{end * at:g}", _LEFT + at * (_RIGHT - _LEFT), _BOTTOM + 16, "middle")
    for n, cell in enumerate(cells):
        cost = 1000 * cell["cost_per_trial"]
        x, y = round(_LEFT + cost / end * (_RIGHT - _LEFT), 1), up(cell["score"])
        _line(svg, "interval", (x, up(cell["interval"][0])), (x, up(cell["interval"][1])))
        _dot(svg, cell, x, y, f", at {money(cost)}")
        _text(svg, str(n + 1), x + 7, y + 4)
        row, side = divmod(n, 2)
        _text(svg, f"{n + 1}: {_short(cell, 24)}", _LEFT + 190 * side, _BOTTOM + 55 + 16 * row)
    _text(svg, unit, _WIDTH / 2, _BOTTOM + 33, "middle")
    _text(svg, f"{shortened(name, 45)}, per cent", 0, 12)
    return tostring(svg, encoding="unicode")


def _short(cell: Json, length: int) -> str:
    """A long name keeps its end, where checkpoints differ."""
    name = one_line(cell["system"])
    return name if len(name) <= length else f"…{name[1 - length :]}"


def _canvas(name: str, height: int) -> Element:
    size = {"width": str(_WIDTH), "height": str(height), "viewBox": f"0 0 {_WIDTH} {height}"}
    font = {"font-family": "sans-serif", "font-size": "12"}
    names = {"xmlns": "http://www.w3.org/2000/svg", "class": "scaled", "aria-label": name}
    return Element("svg", names | size | font)


def _line(svg: Element, kind: str, start: tuple[float, float], end: tuple[float, float]) -> None:
    ends = dict(zip(("x1", "y1", "x2", "y2"), map(str, (*start, *end)), strict=True))
    colour, width = (_RULE, "1") if kind == "rule" else (_BAND, "4")
    SubElement(svg, "line", ends | {"class": kind, "stroke": colour, "stroke-width": width})


def _dot(svg: Element, cell: Json, x: float, y: float, more: str = "") -> None:
    kind, fill = ("dot", _ACCENT) if cell["ranked"] else ("dot hollow", "#fff")
    look = {"class": kind, "fill": fill, "stroke": _ACCENT}
    dot = SubElement(svg, "circle", look, cx=str(x), cy=str(y), r="4.5")
    SubElement(dot, "title").text = f"{one_line(cell['system'])}: {shown(cell).figure}{more}"


def _text(svg: Element, words: str, x: float, y: float, anchor: str = "start") -> None:
    look = {"class": "label", "fill": _INK, "text-anchor": anchor}
    SubElement(svg, "text", look, x=str(x), y=str(y)).text = words
