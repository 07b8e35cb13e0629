"""The Gram matrix of [1 A y]: all that a linear fit needs from its rows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpz, fmpz_mat

from lsqfit.numerics.arrays import Floats

# The relative error of a value that was rounded to 15 digits, as spreadsheets save them. float64 is within it.
ROUNDING = 5e-15


class Rounding(NamedTuple):
    """How far each column may be from the values that were meant."""

    relative: Floats  # a share of the column's length
    inherited: Floats  # a length: what an expression makes of the rounding in its inputs
    grain: float  # the relative error that our own arithmetic left in y

    def merged(self, other: Rounding) -> Rounding:
        return Rounding(
            np.maximum(self.relative, other.relative),
            np.hypot(self.inherited, other.inherited),
            max(self.grain, other.grain),
        )


class Gram(NamedTuple):
    """Weighted cross-products of columns, as exact fractions over one denominator. The last column is y.

    Integers need no working precision, so any thread can add Grams, in any order, with the same result.
    """

    products: fmpz_mat
    denominator: fmpz
    rows: int
    log_weights: float  # Σ ln w, for the likelihood
    rounding: Rounding

    def merged(self, other: Gram) -> Gram:
        common = self.denominator.lcm(other.denominator)
        return Gram(
            self.products * (common // self.denominator) + other.products * (common // other.denominator),
            common,
            self.rows + other.rows,
            self.log_weights + other.log_weights,
            self.rounding.merged(other.rounding),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """For a cluster: flint's matrices do not pickle."""
        return _restored, (self.products.tolist(), *self[1:])

    @property
    def width(self) -> int:
        """The number of columns before y."""
        return int(self.products.nrows()) - 1

    def restricted(self, free: Sequence[int], fixed: Mapping[int, tuple[int, int]]) -> Gram:
        """Keep the `free` columns, and take from y each `fixed` column times its (numerator, denominator)."""
        if list(free) == list(range(self.width)):
            return self
        scale = math.lcm(*(denominator for _, denominator in fixed.values()))
        kept = [*free, self.width]
        change = fmpz_mat(self.width + 1, len(kept))
        for new, old in enumerate(kept):
            change[old, new] = scale
        for old, (numerator, denominator) in fixed.items():
            change[old, len(free)] = -numerator * (scale // denominator)
        relative, inherited, grain = self.rounding
        return self._replace(
            products=change.transpose() * self.products * change,
            denominator=self.denominator * scale**2,
            rounding=Rounding(relative[kept], inherited[kept], grain),
        )


def _restored(rows: list[list[fmpz]], *rest: Any) -> Gram:
    return Gram(fmpz_mat(rows), *rest)


def log_weights(root_weights: Floats | None) -> float:
    return 0.0 if root_weights is None else 2 * float(np.log(root_weights).sum())
