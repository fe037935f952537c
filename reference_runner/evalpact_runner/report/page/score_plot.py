"""Scores with their intervals, as an SVG that stands alone or goes into a page.

Places are percentages, so a page can stretch it and keep its text. Colours are attributes, which a
page's style overrides by class.
"""

from collections.abc import Sequence
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement, tostring

from attrs import frozen

from evalpact_runner.report.printable import printable
from evalpact_runner.report.text import with_interval

_TOP, _BOTTOM, _HEIGHT = 12, 182, 210
_LEFT, _RIGHT = 9, 98
_TICKS = 3
_ACCENT, _BAND, _RULE, _SOFT = "#24569b", "#a9c2e6", "#deded8", "#5d636c"


@frozen
class Point:
    name: str
    tick: str
    """What the axis may say under it."""
    score: float
    interval: Sequence[float]
    link: str = ""
    hollow: bool = False
    """It is not like the others, and no line goes through it."""


def score_plot(
    points: Sequence[Point], title: str, *, joined: bool = False, per_cent: bool = False
) -> str:
    """The points evenly from left to right, on a scale from 0 to 1, or to 100%."""
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "class": "scores"})
    svg.attrib |= {"width": "720", "height": str(_HEIGHT), "aria-label": printable(title)}
    svg.attrib |= {"font-family": "sans-serif", "font-size": "12"}
    for at in (0, 0.25, 0.5, 0.75, 1):
        _add(svg, "line", "rule", x1=f"{_LEFT}%", x2="100%", y1=_y(at), y2=_y(at), stroke=_RULE)
        label = f"{at:.0%}" if per_cent else f"{at:g}"
        _text(svg, label, x=f"{_LEFT}%", y=_y(at), dx=-5, dy=4, text_anchor="end")
    step = (_RIGHT - _LEFT) / max(len(points), 1)
    placed = [(f"{_LEFT + (n + 0.5) * step:.2f}%", point) for n, point in enumerate(points)]
    size = 4.5 if len(points) <= 30 else 2.5 if len(points) <= 120 else 1.5
    for x, point in placed:
        low, high = map(_y, point.interval)
        _add(svg, "line", "interval", x1=x, x2=x, y1=low, y2=high, stroke=_BAND, stroke_width=size)
    solid = [(x, _y(point.score)) for x, point in placed if joined and not point.hollow]
    for (x1, y1), (x2, y2) in pairwise(solid):
        _add(svg, "line", "trend", x1=x1, y1=y1, x2=x2, y2=y2, stroke=_ACCENT)
    for x, point in placed:
        _dot(svg, x, point, size)
    _ticks(svg, placed)
    return tostring(svg, encoding="unicode")


def _dot(svg: Element, x: str, point: Point, size: float) -> None:
    parent = SubElement(svg, "a", href=point.link, tabindex="-1") if point.link else svg
    kind, fill = ("dot hollow", "#fff") if point.hollow else ("dot", _ACCENT)
    dot = _add(parent, "circle", kind, cx=x, cy=_y(point.score), r=size, fill=fill, stroke=_ACCENT)
    said = f"{point.name}: {with_interval(point.score, point.interval)}"
    SubElement(dot, "title").text = printable(said)


def _ticks(svg: Element, placed: Sequence[tuple[str, Point]]) -> None:
    """The first, the middle and the last, which fit at any width."""
    last = len(placed) - 1
    for n in sorted({part * last // (_TICKS - 1) for part in range(_TICKS)} if placed else ()):
        x, point = placed[n]
        anchor = {0: "start", last: "end"}.get(n, "middle") if last > 3 else "middle"
        _text(svg, point.tick, x=x, y=_HEIGHT - 8, text_anchor=anchor)


def _y(score: float) -> float:
    return round(_BOTTOM - score * (_BOTTOM - _TOP), 1)


def _text(svg: Element, text: str, **attributes: object) -> None:
    _add(svg, "text", "label", fill=_SOFT, **attributes).text = printable(text)


def _add(parent: Element, tag: str, kind: str, **attributes: object) -> Element:
    named = {key.replace("_", "-"): str(value) for key, value in attributes.items()}
    return SubElement(parent, tag, named | {"class": kind})
