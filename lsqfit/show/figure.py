"""Figures for a paper: the data and its curves above their residuals, or a panel for each group."""

import contextlib
import io
import math
import os
import re
import sys
import warnings
from collections.abc import Iterator
from typing import IO, Any, TypeAlias

import numpy as np

from lsqfit.errors import UsageError
from lsqfit.results.picture import MOST_IN_A_FAMILY, Axis, Dots, Picture, Trace
from lsqfit.show.layout import escape_for_terminal, percent
from lsqfit.show.scales import Scale, x_scale, y_scale

# A notebook names its backend for the programs that it starts, and matplotlib refuses to load where that one is not
# installed. We use no backend; the host's choice is put back for its own plots.
if "matplotlib" not in sys.modules and (_backend := os.environ.pop("MPLBACKEND", None)):
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = _backend
    with contextlib.suppress(ValueError):
        matplotlib.rcParams["backend"] = _backend

import matplotlib.figure
import matplotlib.font_manager
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.spines import Spine
from matplotlib.text import Text

from lsqfit.show.panel import COLOURS, DENSE, INK, Panel, set_axis

_SHAPES = "os^Dv<>pPXh"  # one for each colour, to serve in black and white
_MEANS = "mean ± SD"

_FONTS = ("Arial", "Liberation Sans", "DejaVu Sans")
_CJK_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Droid Sans Fallback")
_SETTINGS = {  # whatever the user's own are
    "text.parse_math": False,  # a $ in a name is a dollar
    "svg.fonttype": "none",  # these two keep text as text, to be edited
    "pdf.fonttype": 42,
    "savefig.dpi": 300,
    "font.size": 11,
    "axes.labelsize": 12,
    "axes.titlesize": 11,
    "axes.linewidth": 1.1,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 7),
    "xtick.major.width": 1.1,
    "ytick.major.width": 1.1,
    "xtick.major.size": 5,
    "ytick.major.size": 5,
    "legend.frameon": False,
    "legend.fontsize": 10,
    "legend.handlelength": 1.6,
}

_MOST_OVERLAID, _MOST_PANELS = 6, 120  # groups; beyond that, unless they are wells, they share one panel again
_MOST_OVERLAP = 0.2  # the share of the bands' area that two of them may cover, before they turn to mud
_LONGEST_EQUATION = 100  # at the usual width

# In inches.
_WIDTH, _HEIGHT, _HEIGHT_OF_RESIDUALS = 6.6, 4.2, 1.0
_PANEL, _SMALL_PANEL, _SMALLEST_PANEL, _MARGIN = (1.9, 1.6), (1.15, 1.05), 0.35, 0.8
_NARROW = 5  # below this width a legend does not stand at the side
_LEAST_ZOOM = 0.72  # which leaves the numbers on the axes 8 points high

_Key: TypeAlias = tuple[Any, str]  # something drawn, and its name in the legend


@contextlib.contextmanager
def _house_style() -> Iterator[None]:
    installed = set(matplotlib.font_manager.get_font_names())
    fonts = {"font.family": [name for name in (*_FONTS, *_CJK_FONTS) if name in installed]}
    # matplotlib warns of such things as a sign that no font has.
    with matplotlib.style.context(["default", _SETTINGS | fonts]), warnings.catch_warnings(action="ignore"):
        yield


class Figure(matplotlib.figure.Figure):
    """It is made without pyplot, which leaves the host's windows alone, so it must show itself in a notebook."""

    def draw(self, renderer: "matplotlib.backend_bases.RendererBase") -> None:
        with _house_style():
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def draw(picture: Picture, equation: str | None, stream: IO[bytes], file_format: str) -> None:
    with _house_style():
        figure_of(picture, equation).savefig(stream, format=file_format)


@np.errstate(all="ignore")
def figure_of(picture: Picture, equation: str | None = None) -> Figure:
    """The equation stands above a single curve, unless there is a title."""
    with _house_style():
        figure = Figure(layout="constrained")
        count, wells = len(picture.dots), _plate_places([each.label for each in picture.dots])
        if picture.lines and count > _most_overlaid(picture) and (wells or count <= _MOST_PANELS):
            _draw_panels(figure, picture, wells or _grid_places(count, picture.spec.size))
        else:
            _draw_together(figure, picture, equation)
        return figure


def _most_overlaid(picture: Picture) -> int:
    return MOST_IN_A_FAMILY if picture.is_family else _MOST_OVERLAID


def _draw_together(figure: Figure, picture: Picture, equation: str | None) -> None:
    has_residuals = "residuals" not in picture.spec.hide
    width, height = picture.spec.size or (_WIDTH, _HEIGHT + _HEIGHT_OF_RESIDUALS * has_residuals)
    figure.set_size_inches(width, height)
    zoom = _zoom(math.sqrt(width / _WIDTH * height / _HEIGHT))
    axes = figure.subplots(2, sharex=True, height_ratios=[3.6, 1]) if has_residuals else [figure.subplots()]
    across = x_scale(picture.x, picture.data, picture.lines)
    main = Panel(axes[0], across, y_scale(picture.y, picture.data, picture.lines))
    for each in axes:
        set_axis(each, "x", across, most_ticks=8 if width >= _NARROW else 6)
    set_axis(main.axes, "y", main.y, most_ticks=7)
    main.axes.set_ylabel(escape_for_terminal(picture.y.label))
    axes[-1].set_xlabel(escape_for_terminal(picture.x.label))
    if has_residuals:
        _draw_residuals(axes[1], across, picture)
        figure.align_ylabels()

    points = _draw_dots(main, picture.data, has_caps=picture.has_means)
    if len(picture.dots) > 1:
        keys = _draw_groups(main, picture, [each[0] for each in points])
    else:
        keys = list(zip(points[0], (_MEANS if picture.has_means else "data", "outlier"), strict=False))
        if picture.lines:
            keys += _draw_candidates(main, picture) if picture.is_comparison else _draw_one_fit(main, picture)
    if not picture.lines:
        ends = np.array([max(across.low, across.floor), across.high])
        keys.append((main.axes.plot(ends, ends, color=INK, linewidth=1)[0], "observed = fitted"))
    _add_title(
        main.axes, picture, equation, room=int(_LONGEST_EQUATION * (width - _MARGIN) / (_WIDTH - _MARGIN) / zoom)
    )
    _shrink(figure, zoom)
    if "legend" not in picture.spec.hide:
        _add_legend(figure, picture, keys, zoom)


def _zoom(share: float) -> float:
    return min(max(round(share, 2), _LEAST_ZOOM), 1)


def _shrink(figure: Figure, zoom: float) -> None:
    """A small figure, such as one for a journal's column, gets smaller letters and signs."""
    for each in figure.findobj() if zoom < 1 else ():
        if isinstance(each, Text):
            each.set_fontsize(zoom * float(each.get_fontsize()))
        elif isinstance(each, Line2D):
            each.set(markersize=zoom * each.get_markersize(), linewidth=zoom * each.get_linewidth())
            each.set_markeredgewidth(zoom * each.get_markeredgewidth())
        elif isinstance(each, Spine):
            each.set_linewidth(zoom * each.get_linewidth())


def _draw_residuals(axes: Axes, across: Scale, picture: Picture) -> None:
    """Of every row, also under --means."""
    dots = [each._replace(y=each.residuals, sigma=np.nan * each.y, sigma_x=np.nan * each.y) for each in picture.dots]
    both_ways = [side * each.y for each in dots for side in (-1.1, 1.1)]
    panel = Panel(axes, across, Scale.around(Axis(picture.residual_label), both_ways))
    set_axis(axes, "y", panel.y, most_ticks=4)
    axes.set_ylabel(picture.residual_label.replace("weighted ", "weighted\n"), fontsize=10)
    axes.axhline(0, color=INK, linewidth=0.8)
    _draw_dots(panel, dots)


def _draw_dots(panel: Panel, dots: list[Dots], *, has_caps: bool = False) -> list[list[Any]]:
    is_dense = sum(len(each.x) for each in dots) > DENSE and not has_caps
    if len(dots) == 1:
        return [panel.draw_dots(dots[0], "#A0A0A0" if is_dense else INK, "o", is_dense=is_dense, has_caps=has_caps)]
    # Past the number of colours, the groups that share one are drawn in one go.
    shares = [dots[first :: len(COLOURS)] for first in range(min(len(dots), len(COLOURS)))]
    joined = [Dots("", *map(np.concatenate, zip(*(each[1:] for each in share), strict=True))) for share in shares]
    styled = zip(joined, COLOURS, _SHAPES, strict=False)
    return [panel.draw_dots(*each, is_dense=is_dense, has_caps=has_caps) for each in styled]


def _draw_one_fit(panel: Panel, picture: Picture) -> list[_Key]:
    (line,), level, hidden = picture.lines, percent(picture.spec.level), picture.spec.hide
    panel.draw_peaks(line, None)
    keys = [(panel.draw_curve(line, COLOURS[0]), "fit")]
    if "band" not in hidden:
        keys.append((panel.draw_band(line, line.confidence, COLOURS[0], 0.25), f"{level} confidence"))
    if not ("band" in hidden or "prediction" in hidden or line.parts):
        keys.append((panel.draw_band(line, line.prediction, COLOURS[0], 0.1), f"{level} prediction"))
    for marks in line.marks:
        keys.append(
            (panel.draw_marks(marks, COLOURS[1], is_named=True), "read off" if marks.is_reading else "predicted")
        )
    return [(handle, label) for handle, label in keys if handle]


def _draw_candidates(panel: Panel, picture: Picture) -> list[_Key]:
    """The best comes first, and is drawn last and bold."""
    numbered = reversed(list(enumerate(picture.lines)))
    keys = [
        (panel.draw_curve(line, COLOURS[number % len(COLOURS)], 1 if number else 2.4), line.label)
        for number, line in numbered
    ]
    return keys[::-1]


def _draw_groups(panel: Panel, picture: Picture, points: list[Any]) -> list[_Key]:
    """They are named as long as each has a colour of its own."""
    curves, is_few, spec = [], len(picture.lines) <= _most_overlaid(picture), picture.spec
    has_bands = is_few and "band" not in spec.hide and (spec.bands or _overlap(panel, picture.lines) <= _MOST_OVERLAP)
    for number, line in enumerate(picture.lines):
        colour = COLOURS[number % len(COLOURS)]
        curves.append(panel.draw_curve(line, colour, 1.8 if is_few else 0.6))
        if has_bands:
            panel.draw_band(line, line.confidence, colour, 0.15)
        if is_few:
            panel.draw_peaks(line, colour)
            for marks in line.marks:
                panel.draw_marks(marks, colour, is_named=False)
    if len(picture.dots) > len(COLOURS):
        return []
    signs = [
        (curve, dot) if len(curve.get_xdata()) else dot for curve, dot in zip(curves, points, strict=False)
    ] or points
    return list(zip(signs, (each.label for each in picture.dots), strict=True))


def _overlap(panel: Panel, lines: list[Trace]) -> float:
    """The share of the confidence bands' area that two or more of them cover, counted on a grid over the plot."""
    across, up = (
        (np.geomspace if scale.axis.is_log else np.linspace)(max(scale.low, scale.floor), scale.high, count)
        for scale, count in ((panel.x, 100), (panel.y, 1000))
    )
    layers = np.zeros((len(up), len(across)), int)
    for line in (line for line in lines if len(line.x)):
        low, high = (np.interp(across, line.x, end, np.nan, np.nan) for end in line.confidence)
        layers += (up[:, None] >= low) & (up[:, None] <= high)
    return float((layers > 1).sum() / ((layers > 0).sum() or 1))


def _draw_panels(figure: Figure, picture: Picture, places: list[tuple[int, int]]) -> None:
    """All on the same scales, so that they can be compared."""
    spec, labels = picture.spec, [each.label for each in picture.dots]
    rows, columns = (max(each) + 1 for each in zip(*places, strict=True))
    each_width, each_height = _PANEL if columns <= _MOST_OVERLAID else _SMALL_PANEL
    width, height = spec.size or (_MARGIN + each_width * columns, _MARGIN + each_height * rows)
    each_width, each_height = (width - _MARGIN) / columns, (height - _MARGIN) / rows
    if min(each_width, each_height) < _SMALLEST_PANEL:
        raise UsageError(f"--size leaves no room for {len(labels)} panels. Make it larger, or draw fewer with --where.")
    figure.set_size_inches(width, height)
    across, up = x_scale(picture.x, picture.data, picture.lines), y_scale(picture.y, picture.data, picture.lines)
    are_names = all(label[:1].isalpha() and len(label) > 1 for label in labels)
    grid = figure.add_gridspec(rows, columns)
    for (row, column), dots, line in zip(places, picture.data, picture.lines, strict=True):
        panel = Panel(figure.add_subplot(grid[row, column]), across, up)
        set_axis(panel.axes, "x", across, most_ticks=4 if each_width > 1 else 3)
        set_axis(panel.axes, "y", up, most_ticks=4 if each_height > 0.8 else 3)
        is_first = all((row, other) not in places for other in range(column))
        is_last = all((other, column) not in places for other in range(row + 1, rows))
        panel.axes.tick_params(labelsize=10, labelleft=is_first, labelbottom=is_last)
        for axis, is_labelled in ((panel.axes.xaxis, is_last), (panel.axes.yaxis, is_first)):
            axis.get_offset_text().set(fontsize=10, visible=is_labelled)
        title = dots.label if are_names else f"{picture.told_apart_by} {dots.label}"
        panel.axes.set_title(escape_for_terminal(title), size=11, pad=3, y=1)
        is_dense = len(dots.x) > DENSE / 4 and not spec.means
        panel.draw_dots(dots, INK, "o", is_dense=is_dense, has_caps=spec.means)
        panel.draw_curve(line, COLOURS[0], 1.5, has_edge=False)
        if "band" not in spec.hide:
            panel.draw_band(line, line.confidence, COLOURS[0], 0.2)
        panel.draw_peaks(line, None)
        for marks in line.marks:
            panel.draw_marks(marks, COLOURS[1], is_named=True)
    _shrink(figure, _zoom(each_width / _PANEL[0]))
    size, notes = 12 * _zoom(width / _WIDTH), () if "legend" in spec.hide else _notes(picture)
    figure.supxlabel("\n".join(map(escape_for_terminal, [picture.x.label, *notes])), fontsize=size)
    figure.supylabel(escape_for_terminal(picture.y.label), fontsize=size)
    if spec.title:
        figure.suptitle(escape_for_terminal(spec.title), fontsize=size + 1, fontweight="bold")


def _plate_places(labels: list[str]) -> list[tuple[int, int]] | None:
    """Wells, such as B7, lie as on their plate, if they fill most of some rows and columns of it."""
    wells = [
        (well[1], int(well[2]))
        for label in labels
        if (well := re.fullmatch(r"([A-P])([01]?\d|2[0-4])( \(no fit\))?", label))
    ]
    rows, columns = (sorted({well[side] for well in wells}) for side in (0, 1))
    if len(set(wells)) < len(labels) or min(len(rows), len(columns)) < 2 or len(rows) * len(columns) > 1.5 * len(wells):
        return None
    return [(rows.index(row), columns.index(column)) for row, column in wells]


def _grid_places(count: int, size: tuple[float, float] | None) -> list[tuple[int, int]]:
    """Row by row, in a grid of the figure's shape."""
    stretch = size[0] / size[1] * _PANEL[1] / _PANEL[0] if size else 1
    rows = math.ceil(count / math.ceil(math.sqrt(count * stretch)))
    return [divmod(number, math.ceil(count / rows)) for number in range(count)]


def _notes(picture: Picture) -> list[str]:
    """The legend of several groups has their names, and no place for what a bar is."""
    about_bars = [f"Points are {_MEANS}."] if picture.has_means and len(picture.dots) > 1 else []
    return [*about_bars, *picture.notes]


def _add_legend(figure: Figure, picture: Picture, keys: list[_Key], zoom: float) -> None:
    """Names of groups and models stand at the side, if there is room; what signs mean, and any notes, below."""
    handles, notes = [handle for handle, _ in keys], list(map(escape_for_terminal, _notes(picture)))
    # matplotlib would skip a label that starts with an underscore.
    labels = [escape_for_terminal(f" {label}" if label.startswith("_") else label) for _, label in keys]
    title = escape_for_terminal(picture.told_apart_by) if len(keys) >= len(picture.dots) > 1 else ""
    if (title or picture.is_comparison) and figure.get_figwidth() >= _NARROW:
        if not picture.spec.size:
            figure.set_figwidth(figure.get_figwidth() + min(0.7 + 0.08 * max(map(len, labels)), 4))
        side: dict[str, Any] = {"fontsize": 10 * zoom, "title_fontsize": 11 * zoom, "alignment": "left"}
        figure.axes[0].legend(handles, labels, title=title, loc="upper left", bbox_to_anchor=(1.01, 1), **side)
        handles, labels, title = [], [], ""
    if handles or notes:
        size = 9 * zoom
        # An entry's sign and gaps take 3.3 times the size of its letters, and a letter about half.
        widths = [(3.3 + 0.55 * len(label)) * size / 72 for label in labels]
        room = figure.get_figwidth()
        columns = len(labels) if sum(widths) <= room else int(room / max(widths))
        style: dict[str, Any] = {"fontsize": size, "title_fontsize": size, "columnspacing": 1.2, "handletextpad": 0.5}
        above = "\n".join([*notes, *filter(None, [title])])
        legend = figure.legend(handles, labels, title=above, loc="outside lower center", ncols=max(columns, 1), **style)
        legend.get_title().set_multialignment("center")


def _add_title(axes: Axes, picture: Picture, equation: str | None, room: int) -> None:
    """`room` is in letters."""
    if picture.spec.title:
        axes.set_title(escape_for_terminal(picture.spec.title), fontsize=13, fontweight="bold")
    elif (
        equation
        and len(picture.y.label + equation) <= room
        and not (picture.x.clock or "equation" in picture.spec.hide)
    ):
        text = escape_for_terminal(f"{picture.y.label} = {equation.replace('`', '')}")
        axes.set_title(text, fontsize=9, loc="right", color="#555555")
