"""A plot in the terminal."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from uniplot import plot_to_string

from lsqfit.results.picture import Axis, Dots, Picture
from lsqfit.show.layout import escape_for_terminal
from lsqfit.show.scales import Scale, as_dates, x_scale, y_scale

# Each series has a sign of its own, which tells them apart without colour and finds their colour again afterwards.
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_DOT_SIGNS = "ox+*#%"
_CANDIDATE_SIGNS = "zABCDE"
_CURVE_SIGNS = "zZyYwW"  # all shown as small dots
_ASKED_SIGN = "@"
_HEIGHT = 17
_FRAME, _PLAIN_FRAME, _ASCII_FRAME = "┌┐└┘─│▁▔", "┌┐└┘─│──", "++++-|--"


class _Glyphs(NamedTuple):
    sign: str
    x: Any
    y: Any


class _Ruler(NamedTuple):
    """A scale in uniplot's terms. It labels a linear axis well only if the numbers are of everyday size."""

    scale: Scale
    offset: float = 0.0
    unit: float = 1.0

    @staticmethod
    def of(scale: Scale) -> "_Ruler":
        if scale.axis.is_log or scale.axis.clock:
            return _Ruler(scale)
        half_span = scale.high / 2 - scale.low / 2
        order = math.floor(math.log10(half_span) + math.log10(2))
        offset = round(scale.low, -order) if abs(scale.low) > 2000 * half_span else 0.0
        return _Ruler(scale, offset, 1.0 if 0 <= order <= 5 else 10.0 ** (3 * (order // 3)))

    def placed(self, values: Any) -> Any:
        return self._converted(self.scale.placed(values))

    def settings(self, side: str) -> dict[str, Any]:
        low, high = self._converted(np.array([self.scale.low, self.scale.high]))
        return {f"{side}_min": low, f"{side}_max": high, f"{side}_as_log": self.scale.axis.is_log}

    def title(self) -> str:
        name = self.scale.axis.label + (" (0 at the edge)" if self.scale.zero else "")
        shifted = f"({name} {'+' if self.offset < 0 else '-'} {abs(self.offset):.15g})" if self.offset else name
        return shifted if self.unit == 1 else f"{shifted} (in units of {self.unit:g})"

    def _converted(self, values: Any) -> Any:
        clock = self.scale.axis.clock
        return as_dates(clock, values).astype("datetime64[s]") if clock else (values - self.offset) / self.unit


def sketch(picture: Picture, width: int, *, is_ascii: bool) -> Iterator[list[tuple[str, str]]]:
    """Its lines, each as pieces of text with their styles."""
    dots, lines, spec = picture.data[: len(_COLOURS)], picture.lines[: len(_COLOURS)], picture.spec
    strokes = (_CANDIDATE_SIGNS if picture.is_comparison else _CURVE_SIGNS)[: len(lines)]
    colours = dict(zip(strokes, _COLOURS, strict=False)) | {_ASKED_SIGN: "bold red"}
    colours |= dict(zip(_DOT_SIGNS, _COLOURS, strict=True)) if len(dots) > 1 else {}
    frame, dot = (_ASCII_FRAME, ".") if is_ascii else (_PLAIN_FRAME, "·")
    shown = str.maketrans(_FRAME + _CURVE_SIGNS, frame + dot * len(_CURVE_SIGNS))
    across = _Ruler.of(x_scale(picture.x, dots, lines))

    def panel(up: _Ruler, series: Sequence[_Glyphs], **settings: Any) -> Iterator[list[tuple[str, str]]]:
        yield [(escape_for_terminal(f"{up.title()} against {across.title()}"), "bold")]
        for row in _rows(across, up, series, width=max(20, min(width - 14, 100)), **settings):
            inside, border, label = row.rpartition("│")
            signs = ((sign.translate(shown), colours.get(sign, "")) for sign in inside + border)
            yield [*signs, (label.translate(shown), "")]

    # The first curve is the best of a comparison, and so is drawn over the others.
    curves = [_Glyphs(sign, line.x, line.y) for sign, line in zip(strokes, lines, strict=True)][::-1]
    data = [_Glyphs(sign, each.x, each.y) for sign, each in zip(_DOT_SIGNS, dots, strict=False)]
    asked = [_Glyphs(_ASKED_SIGN, marks.x, marks.y) for line in lines for marks in line.marks]
    bars = [_bars(each) for each in dots if picture.has_means]
    if spec.title:
        yield [(escape_for_terminal(spec.title), "bold")]
    yield from panel(
        _Ruler.of(y_scale(picture.y, dots, lines)), curves + bars + data + asked, height=_HEIGHT, y_gridlines=[]
    )
    if "residuals" not in spec.hide:
        residuals = [
            _Glyphs(sign, each.x, each.residuals) for sign, each in zip(_DOT_SIGNS, picture.dots, strict=False)
        ]
        spread = Scale.around(Axis(picture.residual_label), [each.y for each in residuals])
        yield from panel(_Ruler.of(spread), residuals, height=7, y_gridlines=[0])
    if "legend" in spec.hide:
        return

    if picture.is_comparison:
        keys = {sign: line.label for sign, line in zip(strokes, lines, strict=True)}
    else:
        named = zip(_DOT_SIGNS, dots, strict=False) if picture.told_apart_by else ()
        keys = {sign: f"{picture.told_apart_by} = {each.label}" for sign, each in named}
    keys |= {"|": "one SD of the replicates, either side of their mean"} if bars else {}
    for sign, label in (keys | ({_ASKED_SIGN: "asked for"} if asked else {})).items():
        yield [(escape_for_terminal(f"{sign.translate(shown)} {label}"), colours.get(sign, ""))]
    more = max(len(picture.dots), len(picture.lines)) - len(_COLOURS)
    left_out = [f"{more:,} more not drawn; --plot-file has room for them."] if more > 0 else []
    for note in [*left_out, *picture.notes]:
        yield [(escape_for_terminal(note), "dim")]


def _bars(dots: Dots) -> _Glyphs:
    heights = dots.y + np.linspace(-1, 1, 2 * _HEIGHT)[:, None] * dots.sigma
    return _Glyphs("|", np.tile(dots.x, len(heights)), heights.ravel())


def _rows(across: _Ruler, up: _Ruler, series: Sequence[_Glyphs], **settings: Any) -> list[str]:
    kept = [(each, across.scale.shows(each.x) & up.scale.shows(each.y)) for each in series]
    visible = [_Glyphs(sign, across.placed(x[rows]), up.placed(y[rows])) for (sign, x, y), rows in kept if rows.any()]
    if not visible:
        return []
    signs, xs, ys = map(list, zip(*visible, strict=True))
    settings |= across.settings("x") | up.settings("y")
    drawing: str = plot_to_string(
        xs=xs, ys=ys, color=False, character_set="ascii", force_ascii_characters=signs, x_gridlines=[], **settings
    )
    return drawing.splitlines()
