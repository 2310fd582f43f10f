"""Small pictures in HTML and SVG, for the report and for notebooks. Users' words stay text.

They stretch to any width, and their labels keep the size of the text around them.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from markupsafe import Markup

COLOURS = {"yes": "#1a7f37", "no": "#cf222e", "cannot tell": "#9a6700"}
BLUE, GREY, FAINT = "#0969da", "#818b98", "#d8dee4"


class Interval(NamedTuple):
    label: str
    figures: tuple[float, float, float] | None
    """The value, and the ends of its interval."""
    answer: str = ""
    note: str = ""


class Axis(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float]) -> "Axis":
        """It always holds zero."""
        low, high = min(0, *values, 0), max(0, *values, 0)
        margin = 0.06 * (high - low) or 1
        return cls(low - margin, high + margin)

    def at(self, value: float) -> float:
        """In hundredths of its length."""
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[float]:
        rough = (self.high - self.low) / 5
        power = 10 ** math.floor(math.log10(rough))
        step = next(each * power for each in (1, 2, 5, 10) if each * power >= rough)
        return [n * step for n in range(math.ceil(self.low / step), int(self.high // step) + 1)]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def intervals(rows: Sequence[Interval], zero: str) -> Markup:
    """On one axis. `zero` names what gains nothing."""
    axis = Axis.around([each for row in rows for each in row.figures or ()])
    lines = Markup().join(
        _element(
            "line", x1=f"{axis.at(x)}%", x2=f"{axis.at(x)}%", y2="100%", stroke=FAINT if x else GREY
        )
        for x in axis.ticks
    )
    drawn = []
    for label, figures, answer, note in rows:
        marks, said, colour = Markup(), "no figure", COLOURS.get(answer, BLUE)
        if figures:
            value, low, high = (f"{axis.at(each)}%" for each in figures)
            bar = {"stroke": colour, "stroke-width": 8, "stroke-linecap": "round", "opacity": 0.35}
            marks = _element("line", x1=low, x2=high, y1=13, y2=13, **bar)
            marks += _element("circle", cx=value, cy=13, r=6, fill=colour)
            said = "{} ({} to {})".format(*map(number, figures))
        caption = Markup('<div><b>{}</b> <span style="opacity:.75">{}</span></div>')
        drawn += [
            caption.format(label, ", ".join(filter(None, (said, note)))),
            _svg(lines + marks, 26),
        ]
    labels = (_text(number(x) if x else "0", f"{axis.at(x)}%", 14) for x in axis.ticks)
    origin = axis.at(0)
    anchor = "start" if origin < 25 else "end" if origin > 75 else "middle"
    foot = Markup().join(labels) + _text(zero, f"{origin}%", 31, anchor)
    return Markup('<div class="intervals">{}{}</div>').format(Markup().join(drawn), _svg(foot, 36))


def bars(rows: Sequence[tuple[str, Sequence[float]]], colours: Sequence[str]) -> Markup:
    """Shares, with a bar of each colour for each label."""
    most, drawn = max((each for _, shares in rows for each in shares), default=0) or 1, []
    for label, shares in rows:
        marks = Markup()
        for place, (share, colour) in enumerate(zip(shares, colours, strict=True)):
            width, top = 82 * share / most, 17 * place
            marks += _element("rect", y=top + 1, width=f"{width:.2f}%", height=14, fill=colour)
            marks += _text(percent(share), f"{width + 1:.2f}%", top + 13, "start")
        drawn.append(Markup("<div>{}</div>{}").format(label, _svg(marks, 17 * len(shares) + 5)))
    return Markup('<div class="bars">{}</div>').format(Markup().join(drawn))


def curve(
    points: Sequence[tuple[float, float]], marked: tuple[float, float], words: Sequence[str]
) -> Markup:
    """`words` are for the two axes, and for the marked point."""
    across, up = (Axis.around(each) for each in zip(*points, marked, strict=True))

    def place(x: float, y: float) -> tuple[str, float]:
        return f"{12 + 0.86 * across.at(x):.2f}%", 210 - 1.85 * up.at(y)

    marks = _text(words[1], "0%", 13, "start") + _text(words[0], "55%", 248)
    for y in up.ticks:
        (left, top), (right, _) = place(across.low, y), place(across.high, y)
        marks += _element("line", x1=left, x2=right, y1=top, y2=top, stroke=FAINT if y else GREY)
        marks += _text(number(y), "11%", top + 4, "end")
    marks += Markup().join(_text(number(x), place(x, 0)[0], 228) for x in across.ticks)
    for (x1, y1), (x2, y2) in pairwise(place(*each) for each in points):
        line = {"stroke": BLUE, "stroke-width": 3, "stroke-linecap": "round"}
        marks += _element("line", x1=x1, y1=y1, x2=x2, y2=y2, **line)
    x, y = place(*marked)
    marks += _element("line", x1=x, x2=x, y1=y, y2=210, stroke=GREY, **{"stroke-dasharray": 4})
    marks += _element("circle", cx=x, cy=y, r=6, fill=BLUE)
    side = "end" if across.at(marked[0]) > 50 else "start"
    return _svg(marks + _text(f"\xa0{words[2]}\xa0", x, y + 24, side), 254)


def percent(share: float) -> str:
    return f"{share:.0%}" if not 0 < share < 0.01 else "under 1%"


def _svg(marks: Markup, height: int) -> Markup:
    style = "display:block;overflow:visible;font-size:13px"
    return Markup('<svg role="img" width="100%" height="{}" style="{}">{}</svg>').format(
        height, style, marks
    )


def _element(tag: str, **attributes: object) -> Markup:
    pairs = (Markup('{}="{}"').format(*each) for each in attributes.items())
    return Markup("<{} {}/>").format(tag, Markup(" ").join(pairs))


def _text(words: str, x: str, y: float, anchor: str = "middle") -> Markup:
    element = Markup('<text x="{}" y="{}" text-anchor="{}" fill="currentColor">{}</text>')
    return element.format(x, round(y, 1), anchor, words)
