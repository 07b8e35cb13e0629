"""A plot in the terminal."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from rich.text import Text
from uniplot import plot_to_string

from lsqfit.render.numbers import printable
from lsqfit.results.picture import Picture

_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_MARKS, _LETTERS, _STAND_INS = "ox+*#@", "zABCDE", "zZyYwW"  # the stand-ins, and z, are shown as dots


class _Axis(NamedTuple):
    """uniplot labels an axis well only if its numbers are of everyday size."""

    offset: float
    unit: float
    low: float
    high: float

    @staticmethod
    def around(series: Sequence[Any]) -> "_Axis":
        low, high = min(each.min() for each in series), max(each.max() for each in series)
        span = float(high - low) or abs(float(high)) or 1.0
        order = math.floor(math.log10(span))
        offset = round(float(low), -order) if abs(low) > 1000 * span else 0.0
        unit = 1.0 if 0 <= order <= 5 else 10.0 ** (3 * (order // 3))
        return _Axis(offset, unit, (low - offset - span / 30) / unit, (high - offset + span / 30) / unit)

    def placed(self, values: Any) -> Any:
        return np.clip((values - self.offset) / self.unit, 2 * self.low - self.high, 2 * self.high - self.low)

    def title(self, name: str) -> str:
        shifted = f"({name} {'-+'[self.offset < 0]} {abs(self.offset):.15g})" if self.offset else name
        return shifted if self.unit == 1 else f"{shifted} (in units of {self.unit:g})"


def sketch(picture: Picture, width: int, *, is_ascii: bool) -> Iterator[Text]:
    dots, curves = picture.dots[: len(_COLOURS)], picture.lines[: len(_COLOURS)]
    # Each series has a mark of its own, which tells them apart without colour and finds their colour again.
    is_comparison = len(curves) > len(dots)
    marks = _MARKS[: len(dots)]
    strokes = (_LETTERS if is_comparison else _STAND_INS)[: len(curves)]
    styles = dict(zip(strokes, _COLOURS, strict=False)) | (dict(zip(marks, _COLOURS, strict=False)) if dots[1:] else {})
    shown = dict.fromkeys(strokes[:1] if is_comparison else strokes, "." if is_ascii else "·")
    shown |= dict(zip("┌┐└┘─│▁▔", "++++-|--" if is_ascii else "┌┐└┘─│──", strict=True))
    across, clock = _Axis.around([each.x for each in dots]), picture.clock
    x_title = across.title(f"{clock.unit}s since {clock.origin}" if clock else picture.x_label)

    def panel(title: str, series: list[tuple[str, Any, Any]], height: int) -> Iterator[Text]:
        up = _Axis.around([y for _, _, y in series[-len(dots) :]])
        drawing = plot_to_string(
            xs=[across.placed(x) for _, x, _ in series],
            ys=[up.placed(y) for _, _, y in series],
            color=False,
            character_set="ascii",
            force_ascii_characters=[mark for mark, _, _ in series],
            x_min=across.low,
            x_max=across.high,
            y_min=up.low,
            y_max=up.high,
            x_gridlines=[],
            y_gridlines=[0] if title == "residual" else [],
            width=max(20, min(width - 14, 100)),
            height=height,
        )
        yield Text.assemble((printable(f"{up.title(title)} against {x_title}"), "bold"))
        for row in drawing.splitlines():
            inside, border, label = row.rpartition("│")
            plotted = [(shown.get(sign, sign), styles.get(sign, "")) for sign in inside + border]
            yield Text.assemble(*plotted, (printable(label.translate(str.maketrans(shown)).rstrip()), ""))

    drawn = [(stroke, each.x, each.y) for stroke, each in zip(strokes, curves, strict=True)][::-1]
    yield from panel(
        picture.y_label, drawn + [(mark, each.x, each.y) for mark, each in zip(marks, dots, strict=True)], 17
    )
    yield from panel("residual", [(mark, each.x, each.residuals) for mark, each in zip(marks, dots, strict=True)], 7)
    keys = (
        zip(strokes, (each.label for each in curves), strict=True)
        if is_comparison
        else zip(marks, (each.label for each in dots), strict=True)
    )
    for mark, label in keys:
        if label:
            yield Text.assemble((printable(f"{shown.get(mark, mark)} {label}"), styles.get(mark, "")))
    if (more := max(len(picture.dots), len(picture.lines)) - len(_COLOURS)) > 0:
        yield Text.assemble((f"({more:,} more not drawn)", "dim"))
