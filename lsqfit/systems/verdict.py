"""A plain verdict on a matrix, with the warning that goes with it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from flint import arb

from lsqfit.errors import listing
from lsqfit.numerics.spectrum import ILL_CONDITIONED, ScaledCondition
from lsqfit.numerics.wide import number
from lsqfit.results.base import Notice, Number
from lsqfit.results.relations import spelled_out
from lsqfit.systems.engines import Engine


class Verdict(NamedTuple):
    word: str
    explanation: str
    notices: tuple[Notice, ...] = ()


def singular(engine: Engine, names: Sequence[str], relations: Mapping[int, Sequence[Number]]) -> Verdict:
    blurred = "" if engine.rounding is None else ", to within the rounding of its entries"
    text = f"The matrix is singular{blurred}: its rank is {engine.rank}."
    dependence = f"The columns depend on each other: {spelled_out(names, relations, None)}."
    return Verdict("singular", text, (Notice("rank-deficient", dependence),))


def non_singular(engine: Engine, names: Sequence[str], condition: arb, scaled: ScaledCondition | None) -> Verdict:
    """`scaled` may be left out where κ is small."""
    if scaled is None or not condition > ILL_CONDITIONED:
        return Verdict("fine", "The matrix is well conditioned: errors grow little on their way to x.")
    if not scaled.number > ILL_CONDITIONED or _rows_are_to_blame(engine):
        which = "rows" if scaled.number > ILL_CONDITIONED else "columns"
        return Verdict(
            "badly scaled", f"The matrix is only badly scaled: with its {which} in better units it is well conditioned."
        )
    involved = (
        f"Columns {listing([names[place] for place in scaled.culprits], most=12)}" if scaled.culprits else "The rows"
    )
    text = f"{involved} are nearly dependent"
    warning = f"{text} (scaled condition number {number(scaled.number):.3g}): small errors can move x a lot."
    return Verdict("nearly dependent", f"{text}, which no scaling can cure.", (Notice("ill-conditioned", warning),))


def _rows_are_to_blame(engine: Engine) -> bool:
    """Whether a square matrix is well conditioned once its rows are scaled too, going by κ₂² ≤ κ₁·κ∞."""
    if engine.rows != len(engine.x):
        return False
    pieces = list(engine.pieces())
    row_sizes = np.concatenate([np.abs(piece.transpose).max(axis=0) for piece in pieces])
    if row_sizes.max() < 10 * row_sizes.min():
        return False
    transpose, inverse = (np.abs(np.hstack([piece[part] for piece in pieces])) for part in (0, 2))
    column_sizes = (transpose / row_sizes).max(axis=1)[:, None]
    balanced = (transpose / row_sizes / column_sizes, inverse * row_sizes * column_sizes)
    return bool(np.prod([each.sum(axis=axis).max() for each in balanced for axis in (0, 1)]) < ILL_CONDITIONED**2)
