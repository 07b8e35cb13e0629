"""How each row stands to its fit."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from lsqfit.data.groups import groups_in
from lsqfit.data.table import Block
from lsqfit.fitting.passes import Observations, Rows
from lsqfit.fitting.run import Solutions
from lsqfit.models.predictor import Predictor
from lsqfit.numerics.arrays import Floats
from lsqfit.results.predictions import Annotated

COLUMNS = ("fitted", "residual", "leverage", "studentized", "cooks")
_T = TypeVar("_T")


class Standing(NamedTuple):
    fitted: Floats
    misfit: Floats  # the residual on the scale that was fitted
    roots: Floats | float  # √w on that scale
    leverage: Floats


def standing(predictor: Predictor, observations: Observations, *, precise: bool) -> Standing:
    block, y, _ = observations
    estimate = predictor.curve.evaluate(block, precise=precise)
    roots = predictor.root_weights(block, y)
    leverage = np.minimum((estimate.spread * roots) ** 2, 1)
    return Standing(
        predictor.in_y_units(estimate.value), predictor.on_fitted_scale(y) - estimate.value, roots, leverage
    )


def freedom(leverage: Floats) -> Floats:
    """1 - h; NaN for a row that the curve is bound to pass through."""
    return np.where(leverage < 1 - 1e-12, 1 - leverage, np.nan)


def residual_rows(solutions: Solutions, render: Callable[[Annotated], _T]) -> Iterator[_T]:
    """Every input row. One that is not in a fit gets no figures, except that an outlier keeps its residual."""
    discounted, problem = solutions.rows.discounted, solutions.rows.problem
    rows = Rows(solutions.rows.dataset, problem)
    sds = {key: solved.residual_sd for key, solved in solutions.solved.items()}

    def annotated(block: Block) -> _T:
        columns = np.full((len(COLUMNS), len(block.places)), np.nan)
        chosen = rows.selected(block)
        for key, among in groups_in(chosen, problem.by):
            if key not in sds:
                continue
            solved, observations = solutions.solved[key], rows.observe(chosen.take(among))[0]
            places = observations.block.places
            fitted, misfit, roots, leverage = standing(solved.predictor, observations, precise=problem.request.exact)
            if discounted is not None:
                leverage[np.isin(places, discounted)] = np.nan
            spare = freedom(leverage)
            internal = misfit * roots / (np.sqrt(spare) * (sds[key] or np.nan))
            squared = internal**2
            external = internal * np.sqrt((solved.dof - 1 or np.nan) / (solved.dof - squared))
            cooks = squared * leverage / spare / solved.solution.rank
            where = slice(None) if len(places) == len(block.places) else np.searchsorted(block.places, places)
            for column, values in zip(
                columns, (fitted, observations.y - fitted, leverage, external, cooks), strict=True
            ):
                column[where] = values
        return render(Annotated(block.echo, dict(zip(COLUMNS, columns, strict=True))))

    return rows.dataset.map(problem.request._replace(echo=True), annotated)
