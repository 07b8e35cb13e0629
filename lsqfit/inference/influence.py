"""Residuals, leverages, studentized residuals and Cook's distances, for every row."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice, zip_longest
from typing import TypeVar

import numpy as np

from lsqfit.core.linearisation import linearise
from lsqfit.core.observations import Observations
from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch, Method, Solved
from lsqfit.design.problem import Problem
from lsqfit.errors import LsqfitError
from lsqfit.linalg.arrays import Floats, Integers
from lsqfit.read.table import Block
from lsqfit.results.base import Key
from lsqfit.results.predictions import Annotated

COLUMNS = ("fitted", "residual", "leverage", "studentized", "cooks")
_CANCELLED = 1e-6  # what is left of a difference that has lost too many digits
_NONE = np.zeros(0, np.int64)
_T = TypeVar("_T")


def freedom(leverage: Floats) -> Floats:
    """1 - h; NaN for a row that the curve is bound to pass through."""
    return np.where(leverage < 1 - 1e-12, 1 - leverage, np.nan)


def column_names(problem: Problem) -> list[str]:
    """With several y, each has a set of its own."""
    return [f"{name}_{y.label}" for y in problem.series for name in COLUMNS] or list(COLUMNS)


def residual_rows(passes: Passes, solved: Solved, estimate: Method, render: Callable[[Annotated], _T]) -> Iterator[_T]:
    """Every input row. One that is not in a fit gets no figures, except that an outlier keeps its residual.

    `estimate` is what made the fit. It is called again if some row is dominant.
    """
    influence = _Influence(passes, solved)
    names = column_names(passes.problem)

    def rendered(block: Block, groups: Mapping[Key, Observations]) -> tuple[_T] | None:
        columns, dominant = influence.of(block, groups)
        return None if dominant else (render(Annotated(block.raw_cells, dict(zip(names, columns, strict=True)))),)

    # A pass stops at the first block with a dominant row. After the refits, a second goes on from that block.
    written = 0
    for _ in range(2):
        for each in islice(passes.every_row(rendered), written, None):
            if each is None:
                break
            yield each[0]
            written += 1
        else:
            return
        influence.refit_without_dominant_rows(estimate)


class _Influence:
    """What a fit would be without a row follows from the fit with it, unless the row is dominant.

    Such a row holds nearly all of the SSE, or has a leverage of nearly 1. The deletion formulas then subtract numbers
    that agree in most of their digits, so the fit is really made again without it.
    """

    def __init__(self, passes: Passes, solved: Solved) -> None:
        self._passes, self._located, self._outliers = passes, solved.located(), solved.outliers or {}
        self._predictors = solved.predictors(textbook=True)
        self._sds = {id(batch): batch.residual_sd() for batch in solved.batches}
        self._refitted: dict[tuple[Key, int], tuple[float, float]] = {}  # by place: studentized and Cook's distance

    def of(self, block: Block, groups: Mapping[Key, Observations]) -> tuple[Floats, dict[Key, Observations]]:
        """The COLUMNS; and each group's dominant rows, if they have yet to be refitted."""
        series = [y.label for y in self._passes.problem.series]
        columns, dominant = np.full((len(series) or 1, len(COLUMNS), len(block.places)), np.nan), {}
        for key, observations in groups.items():
            if key not in self._located:
                continue
            places = observations.block.places
            figures, doubtful = self._by_formula(key, observations)
            if len(doubtful) and not self._refitted:
                dominant[key] = observations.take(doubtful)
            for row in doubtful if self._refitted else ():
                figures[3][row], figures[4][row] = self._refitted[key, int(places[row])]
            where = slice(None) if len(places) == len(block.places) else np.searchsorted(block.places, places)
            for column, values in zip(columns[series.index(key[-1]) if series else 0], figures, strict=True):
                column[where] = values
        return columns.reshape(len(columns) * len(COLUMNS), len(block.places)), dominant

    @np.errstate(all="ignore")
    def _by_formula(self, key: Key, observations: Observations) -> tuple[list[Floats], Integers]:
        problem, predictor = self._passes.problem, self._predictors[key]
        batch, place = self._located[key]
        rank, sd = batch.rank[place], self._sds[id(batch)][place]
        dof = batch.rows[place] - rank
        rows = linearise(problem, predictor, observations, precise=problem.request.exact)
        fitted = rows.at_measured_inputs(predictor, observations)
        leverage = np.minimum(rows.leverage, 1)
        if key in self._outliers:
            leverage[np.isin(observations.block.places, self._outliers[key])] = np.nan
        spare = freedom(leverage)
        if problem.spec.family:  # which gives the variance, as in R's rstandard
            standard = rows.residuals / np.sqrt(spare)
            return [fitted, observations.y - fitted, leverage, standard, standard**2 * leverage / spare / rank], _NONE
        internal = rows.residuals / (np.sqrt(spare) * (sd or np.nan))
        share_left = 1 - internal**2 / dof  # of the SSE, without the row
        external = internal * np.sqrt((dof - 1 or np.nan) / (dof * share_left))
        cooks = internal**2 * leverage / spare / rank
        doubtful = np.flatnonzero((share_left * spare < _CANCELLED) & (dof > 1))
        return [fitted, observations.y - fitted, leverage, external, cooks], doubtful

    @np.errstate(all="ignore")
    def refit_without_dominant_rows(self, estimate: Method) -> None:
        """One row of each group at a time."""
        waiting: dict[Key, list[Observations]] = {}
        for found in self._passes.every_row(lambda block, groups: self.of(block, groups)[1]):
            for key, own in found.items():
                waiting.setdefault(key, []).extend(own.take(slice(row, row + 1)) for row in range(len(own.y)))
        problem = self._passes.problem
        passes = self._passes.for_problem(problem._replace(spec=problem.spec._replace(robust=False)))
        for turn in zip_longest(*waiting.values()):
            rows = {key: row for key, row in zip(waiting, turn, strict=True) if row}
            left_out, located = dict(self._outliers), {}
            for key, row in rows.items():
                left_out[key] = np.union1d(left_out.get(key, row.block.places), row.block.places)
            with suppress(LsqfitError):
                located = estimate(passes.without(left_out)).located()
            for key, row in rows.items():
                figures = self._by_prediction(*located[key], row) if key in located else (np.nan, np.nan)
                self._refitted[key, int(row.block.places[0])] = figures

    def _by_prediction(self, others: Batch, place: int, row: Observations) -> tuple[float, float]:
        """The studentized residual is the row's miss over the error with which the others predict it."""
        problem, dof = self._passes.problem, others.dof[place]
        left_out = linearise(problem, others.predictor(place), row, precise=problem.request.exact)
        odds = left_out.leverage  # h/(1 - h), since the row is not in this fit
        external = left_out.residuals / (others.residual_sd()[place] * np.sqrt(1 + odds))
        squared_internal = (dof + 1) / (1 + dof / external**2)
        return float(external[0]), float((squared_internal * odds)[0] / others.rank[place])
