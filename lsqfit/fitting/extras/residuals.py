"""How each row stands to its fit."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from lsqfit.data.table import Block
from lsqfit.fitting.observations import Observations
from lsqfit.fitting.passes import Passes
from lsqfit.fitting.solved import Solved
from lsqfit.models.predictor import Predictor
from lsqfit.numerics.arrays import Floats
from lsqfit.results.base import Key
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


def residual_rows(passes: Passes, solved: Solved, render: Callable[[Annotated], _T]) -> Iterator[_T]:
    """Every input row. One that is not in a fit gets no figures, except that an outlier keeps its residual."""
    located, precise = solved.located(), passes.problem.request.exact
    sds = {id(batch): batch.residual_sd() for batch in solved.batches}

    def annotated(block: Block, groups: Mapping[Key, Observations]) -> _T:
        columns = np.full((len(COLUMNS), len(block.places)), np.nan)
        for key, observations in groups.items():
            if key not in located:
                continue
            (batch, place), places = located[key], observations.block.places
            dof, rank, sd = batch.dof[place], batch.rank[place], sds[id(batch)][place]
            fitted, misfit, roots, leverage = standing(batch.textbook.predictors[place], observations, precise=precise)
            if solved.outliers is not None:
                leverage[np.isin(places, solved.outliers)] = np.nan
            spare = freedom(leverage)
            internal = misfit * roots / (np.sqrt(spare) * (sd or np.nan))
            squared = internal**2
            external = internal * np.sqrt((dof - 1 or np.nan) / (dof - squared))
            cooks = squared * leverage / spare / rank
            where = slice(None) if len(places) == len(block.places) else np.searchsorted(block.places, places)
            for column, values in zip(
                columns, (fitted, observations.y - fitted, leverage, external, cooks), strict=True
            ):
                column[where] = values
        return render(Annotated(block.echo, dict(zip(COLUMNS, columns, strict=True))))

    return passes.every_row(annotated)
