"""The fits of many groups, and their report, which has a row for each."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsqfit.errors import counted, listing
from lsqfit.results.base import Clock, Input, Key, MadeBy, Notice, Number, plain
from lsqfit.results.figures import NOTHING, ByName, GroupTable, each_group, made
from lsqfit.results.fits import Coefficient, Ratio, ShareTest
from lsqfit.show.fits import (
    NO_ACTIONS,
    Actions,
    Fit,
    FitMethods,
    about_errors,
    about_model,
    answer_sections,
    coefficient_grid,
    factor_grid,
    ratio_grid,
)
from lsqfit.show.layout import Facts, Grid, Paragraph, Section, beside_error, p_value, percent, shown, with_interval
from lsqfit.show.result import columns_of, how_read, side_by_side

if TYPE_CHECKING:
    from lsqfit.results.picture import Picture

_GROUP_FIGURES = ("n", "dropped", "rank", "dof", "sse", "residual_sd", "r2", "adjusted_r2", "equation")

_RENAMINGS = ("ec50", "area")  # the figures of shapes that may be one of their parameters
# Shapes whose parameters are what people publish. The others have derived values for that.
_PUBLISHED_AS_FITTED = ("michaelis-menten",)
_MOST_BESIDE_INTERVALS = 2  # values that fit in one table of 80 columns, if any has an interval

_MARK = "!"
_ABOUT_THE_MARK = f"{_MARK} marks a group with a warning. --json gives each group's own."


class Group(NamedTuple):
    """It has its fit's attributes too, as in `groups["web"].params`."""

    group: dict[str, str]  # its cells in the `by` columns
    fit: Fit | None
    error: str | None = None

    @property
    def name(self) -> str | Key:
        """Its cell or, with several `by` columns, a tuple of them."""
        key = tuple(self.group.values())
        return key if key[1:] else key[0]

    def __getattr__(self, name: str) -> Any:
        if self.fit is None or name.startswith("_"):
            raise AttributeError(f"The group {self.name!r} has no {name!r}. {self.error or ''}".strip())
        return getattr(self.fit, name)


@dataclass(frozen=True, repr=False, eq=False)
class Groups(FitMethods):
    """What `fit` gives for groups. They are held as columns, and a group's own Fit is made when it is asked for."""

    by: tuple[str, ...]
    _table: GroupTable
    inputs: tuple[str, ...]  # the columns that the model reads
    clock: Clock | None
    input: Input
    warnings: tuple[Notice, ...]
    made_by: MadeBy | None = None
    # With --share:
    shared: ByName[Coefficient] = NOTHING
    sse: Number | None = None
    dof: int | None = None
    deviance: float | None = None
    share_test: ShareTest | None = None
    reference: dict[str, str] | None = None  # the cells that --reference names, by column
    picture: Picture | None = None  # for the terminal plot
    _actions: Actions = NO_ACTIONS

    @cached_property
    def groups(self) -> ByName[Group]:
        found, table = [], self._table
        for place, (key, figures) in enumerate(zip(table.keys, table.each_fit(), strict=True)):
            fit = Fit.of(figures, self.inputs, self.clock, _actions=self._actions.of_group(key)) if figures else None
            found.append(Group(dict(zip(self.by, key, strict=True)), fit, table.failures.get(place)))
        return ByName(found)

    @property
    def params(self) -> dict[str | Key, dict[str, Number | None]]:
        """The estimates of each group that was fitted, by its name."""
        return {each.name: each.fit.params for each in self.groups if each.fit}

    def to_document(self) -> dict[str, Any]:
        table = self._table
        groups = (
            {"group": dict(zip(self.by, key, strict=True)), **(fit or {"error": table.failures[place]})}
            for place, (key, fit) in enumerate(zip(table.keys, table.each_fit(for_json=True), strict=True))
        )
        others = ["shared", "sse", "deviance", "dof", "share_test"] if self.shared else []
        others += ["reference", "input", "warnings", "made_by"]
        unasked = [name for name in ("deviance", "reference") if getattr(self, name) is None]
        return {"groups": groups, **{name: plain(getattr(self, name)) for name in others if name not in unasked}}

    def to_columns(self) -> dict[str, Any]:
        table = self._table
        cells = dict(zip(self.by, zip(*table.keys, strict=True), strict=True))
        names = table.coefficient_names()
        totals: dict[str, Any] = {name: table.column(name) for name in _GROUP_FIGURES}
        totals["error"] = [table.failures.get(place) for place in range(len(table.keys))]
        if table.batches and "calibration" in table.batches[0].figures:
            from lsqfit.results.calibration import LIMITS

            totals |= {name: [getattr(each, name, None) for each in table.column("calibration")] for name in LIMITS}
        codes = {
            "warnings": [" ".join(each.code for each in found) if found else "" for found in table.column("warnings")]
        }
        if not any(kind in batch.figures for batch in table.batches[:1] for kind in ("predictions", "inverse")):
            estimates = _coefficient_columns(table, names, ("estimate", "std_error"))
            intervals = _coefficient_columns(table, names, ("low", "high"))
            return side_by_side(cells, *estimates, totals, *intervals, codes, _contrast_columns(self))
        from lsqfit.show.predictions import answer_rows

        pairs = zip(table.column("predictions"), table.column("inverse"), strict=True)
        answers = [answer_rows(forward or (), inverse or (), self.clock) or [{}] for forward, inverse in pairs]
        places = [place for place, rows in enumerate(answers) for _ in rows]
        before, after = (
            {name: [values[place] for place in places] for name, values in part.items()}
            for part in (cells, totals | codes)
        )
        return side_by_side(before, columns_of([row for rows in answers for row in rows]), after)

    def to_sections(self) -> Iterator[Section]:
        table = self._table
        if not table.batches:
            yield [Paragraph(f"None of the {len(table.keys):,} groups could be fitted.")]
            return
        example = _example(self)
        yield _opening(self, example)
        yield from _shared(self, example)
        about_marks = [Paragraph(_ABOUT_THE_MARK, "dim")] if any(table.column("warnings")) else []
        renamed = _renamed(table, example)
        first, *others = _group_grids(self, example, renamed)
        yield [first, *about_marks]
        yield [*others]
        if self.reference:
            from lsqfit.show.contrasts import contrast_sections

            titles = {name: _title(name, example) for name in table.coefficient_names() if name not in renamed}
            yield from contrast_sections(table, self.by, self.reference, example.level, titles)
        if example.ratios:
            yield [_ratio_grid(self, example)]
        if example.factors:
            yield [factor_grid(self.by, _keyed(table, "factors"))]
        if example.calibration:
            from lsqfit.show.calibration import calibration_sections

            found = [(key, each) for key, each in zip(table.keys, table.column("calibration"), strict=True) if each]
            yield from calibration_sections(self.inputs[0], example.level, self.by, found)
        yield from answer_sections(example, self.by, [_keyed(table, "predictions"), _keyed(table, "inverse")])


def _example(result: Groups) -> Fit:
    """A group with the most coefficients, which stands for all in what they have in common."""
    widest = max((figures for _, figures in result._table.batches), key=lambda each: len(each["coefficients"].names))
    widest = {name: column for name, column in widest.items() if name != "f_p"}  # costly, and not shown here
    return Fit.of(next(each_group(made(widest), slice(1))), result.inputs, result.clock)


def _keyed(table: GroupTable, section: str) -> list[tuple[Key, Any]]:
    """The entries that the groups have in a section of their results, each with its group's key."""
    found = zip(table.keys, table.column(section), strict=True)
    return [(key, each) for key, entries in found for each in entries or ()]


def _coefficient_columns(table: GroupTable, names: Sequence[str], fields: Sequence[str]) -> list[dict[str, Any]]:
    return [
        {name if field == "estimate" else f"{name}_{field}": table.coefficient_column(name, field)}
        for name in names
        for field in fields
    ]


def _contrast_columns(result: Groups) -> dict[str, Any]:
    if not result.reference:
        return {}
    from lsqfit.show.contrasts import contrast_columns

    by_name = contrast_columns(result._table)
    return {f"{name}_{field}": values for name, own in by_name.items() for field, values in own.items()}


def _opening(result: Groups, example: Fit) -> Section:
    batches = [figures for _, figures in result._table.batches]
    rows = sum(int(each["n"].sum()) for each in batches)
    size = f"{counted(len(result._table.keys), 'group')}, {counted(rows, 'row')}"
    kind = None
    if example.knots and not result.shared:
        kind = "Natural cubic splines, each on its own knots"
    elif len({figures["model"][0].degree for figures in batches}) > 1:
        kind = "Polynomials, each of the degree that suits it"
    headline = Paragraph(_headline(result, example), "bold")
    return [headline, *about_model(example, size, kind, with_meanings=True), *how_read(result.input)]


def _headline(result: Groups, example: Fit) -> str:
    y, by = example.model.y, result.by
    if by[-1] == y:  # several y, which the last part of each key names
        y, by = listing(list(dict.fromkeys(key[-1] for key in result._table.keys)), most=6), by[:-1]
    return f"{y} against {listing(example.model.x)}" + (f", by {listing(by)}" if by else "")


def _shared(result: Groups, example: Fit) -> Iterator[Section]:
    if not result.shared:
        return
    f, p = result.share_test or (None, None)
    yield [coefficient_grid("shared", result.shared, example), *about_errors(example)]
    misfit = ("joint deviance", shown(result.deviance)) if example.model.family else ("joint SSE", shown(result.sse))
    joint = [misfit, ("degrees of freedom", f"{result.dof:,}")]
    yield [Facts([*joint, ("F against separate fits", shown(f, 4)), ("p of F", p_value(p))])]


def _group_grids(result: Groups, example: Fit, renamed: Collection[str]) -> list[Grid]:
    """Parameters have their errors, and derived values their intervals, in a second table unless there are few."""
    table = result._table
    derived = table.coefficient_names(["derived"])
    elsewhere = {*renamed, *derived, *(each.name for each in result.shared)}
    own = [name for name in table.coefficient_names(["coefficients"]) if name not in elsewhere]
    if example.model.kind in _PUBLISHED_AS_FITTED:
        own, derived = [], [*own, *derived]
    columns = [("n", ["failed" if rows is None else f"{rows:,}" for rows in table.column("n").tolist()])]
    if example.knots and not result.shared:  # which differ from group to group, and the coefficients with them
        columns.append(("knots", [str(len(knots)) if knots else "" for knots in table.column("knots")]))
    if not example.knots:
        columns += [column for name in own for column in _with_errors(table, name, _title(name, example))]
    intervals = [column for name in derived for column in _with_intervals(table, name, example.level)]
    if len(own) + len(derived) <= _MOST_BESIDE_INTERVALS or not own:
        columns, intervals = columns + intervals, []
    spare = [len(columns) + 1, len(columns)]  # R², and then the misfit
    if not table.failures:  # or n is where a group is said to have failed
        spare.append(0)
    for title, name, digits in (_misfit_column(example), ("R²", "r2", 4)):
        cells = enumerate(_values(table.column(name)))
        columns.append((title, ["" if place in table.failures else shown(value, digits) for place, value in cells]))
    if any(warnings := table.column("warnings")):
        columns.append(("", [_MARK if found else "" for found in warnings]))
    first = _grid(result, columns, spare)
    return [first, _grid(result, intervals)] if intervals else [first]


def _misfit_column(example: Fit) -> tuple[str, str, int]:
    """Its title, its name in the result, and its digits."""
    if example.model.family:
        return "deviance", "deviance", 4
    if example.chi2 is not None:
        return "χ²/dof", "reduced_chi2", 3
    return "weighted SD" if example.model.weighting else "resid SD", "residual_sd", 3


def _with_errors(table: GroupTable, name: str, title: str) -> list[tuple[str, list[str]]]:
    figures = (_values(table.coefficient_column(name, each)) for each in ("estimate", "std_error"))
    pairs = list(zip(*figures, strict=True))
    return [
        (title, ["" if value is None else beside_error(value, error, 5) for value, error in pairs]),
        ("±", ["" if value is None else shown(error, 2) for value, error in pairs]),
    ]


def _with_intervals(table: GroupTable, name: str, level: float) -> list[tuple[str, list[str]]]:
    figures = (_values(table.coefficient_column(name, each)) for each in ("estimate", "low", "high", "std_error"))
    cells = [
        ("", "") if value is None else with_interval(value, low, high, error is not None)
        for value, low, high, error in zip(*figures, strict=True)
    ]
    values, intervals = zip(*cells, strict=True)
    return [(name, list(values)), (f"{percent(level)} interval", list(intervals))]


def _grid(result: Groups, columns: Sequence[tuple[str, list[str]]], spare: Sequence[int] = ()) -> Grid:
    """After the groups' keys. `spare` counts among the columns that are given."""
    titles, cells = zip(*columns, strict=True)
    keys = len(result.by)
    rows = [[*key, *row] for key, row in zip(result._table.keys, zip(*cells, strict=True), strict=True)]
    bound = [place for place, title in enumerate(titles, keys) if title == "±" or title.endswith("% interval")]
    return Grid([*result.by, *titles], rows, keys=keys, bound=bound, spare=[keys + place for place in spare])


def _renamed(table: GroupTable, example: Fit) -> list[str]:
    """The parameters that a shape's figure only renames, as ec50 does c. The report shows the figure."""

    def estimates(name: str) -> Sequence[Any]:
        return _values(table.coefficient_column(name, "estimate"))

    figures = {each.name: estimates(each.name) for each in example.derived if each.name.startswith(_RENAMINGS)}
    return [name for name in example.model.meanings if name not in figures and estimates(name) in figures.values()]


def _ratio_grid(result: Groups, example: Fit) -> Grid:
    """That of a shared coefficient is given once."""
    table = result._table
    shared = {each.name for each in result.shared}
    all_groups = ("all",) * len(result.by)
    rows: list[tuple[Key, Ratio]] = [(all_groups, each) for each in example.ratios if each.name in shared]
    for key, fit in zip(table.keys, table.each_fit(), strict=True):
        rows += [(key, each) for each in (fit or {}).get("ratios", ()) if each.name not in shared]
    return ratio_grid(result.by, rows, example)


def _title(name: str, example: Fit) -> str:
    if example.model.kind != "line" or name != example.coefficients[1].name:
        return name
    return f"slope per {example.input.time_unit}" if example.input.time_unit else "slope"


def _values(column: np.ndarray) -> Sequence[Any]:
    """With None for NaN."""
    return [value if value == value else None for value in column.tolist()]
