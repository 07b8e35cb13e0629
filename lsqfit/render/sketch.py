"""A plot in the terminal."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console, ConsoleOptions
from rich.text import Text
from uniplot import plot_to_string

from lsqfit.render.numbers import encodable, printable
from lsqfit.results.picture import Picture

_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_MARKS = "ox+*#@"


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


class Sketch:
    def __init__(self, picture: Picture) -> None:
        self._picture = picture

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        picture = self._picture
        dots, lines = picture.dots[: len(_COLOURS)], picture.lines[: len(_COLOURS)][::-1]
        across = _Axis.around([each.x for each in dots])
        clock = picture.clock
        x_title = across.title(f"{clock.unit}s since {clock.origin}" if clock else picture.x_label)
        # Without colour, compared curves are told apart by letter.
        is_comparison = len(lines) > len(dots)
        strokes = [
            "-abcde"[number] if is_comparison and number else "." if options.ascii_only else "·"
            for number in range(len(lines))
        ]
        marks = list(_MARKS[: len(dots)])
        dot_colours = list(_COLOURS[: len(dots)]) if len(dots) > 1 else ["white"]

        def panel(title: str, xs: list[Any], ys: list[Any], curves: int, height: int) -> Iterator[Text]:
            up = _Axis.around(ys[curves:])
            drawing = plot_to_string(
                xs=list(map(across.placed, xs)),
                ys=list(map(up.placed, ys)),
                color=[*_COLOURS[:curves][::-1], *dot_colours],
                character_set="ascii",
                force_ascii_characters=strokes[:curves][::-1] + marks,
                x_min=across.low,
                x_max=across.high,
                y_min=up.low,
                y_max=up.high,
                x_gridlines=[],
                y_gridlines=[0] if title == "residual" else [],
                width=max(20, min(options.max_width - 14, 100)),
                height=height,
            )
            frame = str.maketrans("┌┐└┘─│▁▔", "++++-|--" if options.ascii_only else "┌┐└┘─│──")
            yield Text(
                encodable(printable(f"{up.title(title)} against {x_title}"), options.encoding),
                "bold",
            )
            # The data takes the terminal's own colour, whatever its background.
            text = encodable(drawing.translate(frame), options.encoding).replace("\x1b[37m", "")
            yield Text.from_ansi(text, no_wrap=True, overflow="ignore")

        xs = [each.x for each in dots]
        yield from panel(
            picture.y_label,
            [each.x for each in lines] + xs,
            [each.y for each in lines] + [each.y for each in dots],
            len(lines),
            17,
        )
        yield from panel("residual", xs, [each.residuals for each in dots], 0, 7)
        labels = (
            [f"{mark} {each.label}" for mark, each in zip(marks, dots, strict=True)]
            if len(dots) > 1
            else [f"{stroke}: {each.label}" for stroke, each in zip(strokes, lines[::-1], strict=True) if each.label]
        )
        if any(labels):
            more = max(len(picture.dots), len(picture.lines)) - len(labels)
            names = [
                Text(encodable(printable(label), options.encoding), colour)
                for label, colour in zip(labels, _COLOURS, strict=False)
            ]
            yield Text("   ").join([*names, *([Text(f"({more:,} more not drawn)")] if more else [])])
