"""A figure for a report. It is drawn without pyplot, so the host's backend and settings are not touched."""

import warnings
from typing import IO, Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from lsqfit.options import TIME_UNITS
from lsqfit.render.numbers import percent, printable
from lsqfit.results.picture import Dots, Picture

_COLOURS = [
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#6A3D9A",
    "#8C564B",
    "#7F7F7F",
    "#BCBD22",
    "#000000",
]
_INK = "#222222"
_DENSE = 500  # more points than this are drawn small, without error bars, and as a bitmap


def draw(picture: Picture, equation: str | None, stream: IO[bytes], file_format: str) -> None:
    figure = Figure(figsize=(7, 5.4), layout="constrained")
    main, below = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    is_dense = sum(len(each.x) for each in picture.dots) > _DENSE
    for colour, dots in _coloured_dots(picture):
        style: dict[str, Any] = {
            "color": colour,
            "linestyle": "none",
            "marker": "o",
            "markeredgewidth": 0,
            "zorder": 2 if is_dense else 4,
        }
        style |= {"markersize": 2, "alpha": 0.45, "rasterized": True} if is_dense else {"markersize": 4.5}
        label = _text(dots.label or ("data" if len(picture.dots) == 1 else ""))
        for axes, values in ((main, dots.y), (below, dots.residuals)):
            axes.errorbar(
                _along(picture, dots.x), values, None if is_dense else dots.sigma, elinewidth=0.9, label=label, **style
            )
    seen = main.get_ylim()
    _draw_lines(main, picture)
    if len(picture.lines) > 1:  # an overfitted curve may swing far beyond the data
        main.set_ylim(seen[0] - 0.05 * (seen[1] - seen[0]), seen[1] + 0.05 * (seen[1] - seen[0]))
    below.axhline(0, color=_INK, linewidth=0.8)

    main.set_ylabel(_text(picture.y_label))
    below.set(xlabel=_text(picture.x_label), ylabel="residual")
    if picture.clock:
        below.xaxis.set_major_formatter(dates.ConciseDateFormatter(below.xaxis.get_major_locator(), show_offset=False))  # type: ignore[no-untyped-call]
        below.set_xlabel(_text(f"{picture.x_label} (from {picture.clock.origin})"))
    if equation and len(equation) + len(picture.y_label) <= 95:
        clock = f"\n{picture.x_label} in {picture.clock.unit}s since {picture.clock.origin}" if picture.clock else ""
        main.set_title(
            "\n".join(map(_text, f"{picture.y_label} = {equation.replace('`', '')}{clock}".split("\n"))),
            fontsize=9,
            loc="right",
        )
    for axes in (main, below):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#E6E6E6", linewidth=0.6)
        axes.set_axisbelow(True)
    _add_legend(figure, main, picture)
    with warnings.catch_warnings(action="ignore"):  # such as a glyph that the font lacks
        figure.savefig(stream, format=file_format, dpi=180)


def _coloured_dots(picture: Picture) -> list[tuple[str, Dots]]:
    """Past the number of colours, the groups that share one are drawn together."""
    if len(picture.dots) == 1:
        return [("#555555" if len(picture.lines) > 1 else _COLOURS[0], picture.dots[0])]
    if len(picture.dots) <= len(_COLOURS):
        return list(zip(_COLOURS, picture.dots, strict=False))
    found = []
    for first, colour in enumerate(_COLOURS):
        share = picture.dots[first :: len(_COLOURS)]
        x, y, residuals = np.hstack([[each.x, each.y, each.residuals] for each in share])
        found.append((colour, Dots("", x, y, residuals, None)))
    return found


def _draw_lines(axes: Axes, picture: Picture) -> None:
    if not picture.lines:
        first = float(picture.dots[0].x[0])
        axes.axline((first, first), slope=1, color=_INK, linewidth=1, label="observed = fitted")
    elif len(picture.lines) > len(_COLOURS):
        paths = [np.column_stack([_along(picture, line.x, as_numbers=True), line.y]) for line in picture.lines]
        axes.add_collection(LineCollection(paths, colors=_COLOURS, linewidths=0.7, rasterized=len(paths) > _DENSE))
        return
    is_comparison = len(picture.lines) > len(picture.dots)
    for number, line in enumerate(picture.lines):
        x, colour = _along(picture, line.x), _COLOURS[number + (len(picture.lines) == 1)]
        label = _text(line.label) if is_comparison else "fit" if len(picture.lines) == 1 else ""
        is_minor = is_comparison and number > 0
        axes.plot(x, line.y, color=colour, linewidth=0.9 if is_minor else 1.8, label=label, zorder=3 - is_minor / 2)
        bands = [("confidence", line.confidence, 0.25), ("prediction", line.prediction, 0.09)]
        for name, ends, alpha in bands[: 0 if is_comparison else 2 if len(picture.lines) == 1 else 1]:
            if np.isfinite(ends[0]).any():
                label = f"{percent(picture.level)} {name}" if len(picture.lines) == 1 else ""
                axes.fill_between(x, *ends, color=colour, alpha=alpha, linewidth=0, label=label, zorder=2.2)


def _add_legend(figure: Figure, axes: Axes, picture: Picture) -> None:
    handles, labels = axes.get_legend_handles_labels()
    shown = sum(len(each.x) for each in picture.dots)
    title = f"{shown:,} of {picture.rows:,} points drawn, outliers included" if shown < picture.rows else None
    if handles:
        figure.legend(
            handles,
            labels,
            loc="outside lower center",
            ncols=min(len(labels), 4),
            frameon=False,
            fontsize=9,
            title=title,
            title_fontsize=8,
        )


def _along(picture: Picture, x: Any, *, as_numbers: bool = False) -> Any:
    """Days on the clock as dates again."""
    if picture.clock is None:
        return x
    microseconds = picture.clock.nanoseconds // 1000 + np.rint(x * TIME_UNITS[picture.clock.unit] * 1e6).astype(
        np.int64
    )
    moments = microseconds.astype("datetime64[us]")
    return dates.date2num(moments) if as_numbers else moments  # type: ignore[no-untyped-call]


def _text(label: str) -> str:
    """matplotlib reads $...$ as mathematics, and leaves a label that starts with _ out of the legend."""
    return " " * label.startswith("_") + printable(label).replace("$", r"\$")
