"""The Gram matrix of [1 A y]: all that a linear fit needs from its rows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from flint import fmpz, fmpz_mat

from lsqfit.numerics.arrays import Floats
from lsqfit.numerics.products import CrossProducts
from lsqfit.numerics.wide import diagonal

# The relative error of a value that was rounded to 15 digits, as spreadsheets save them. float64 is within it.
ROUNDING = 5e-15
_UNEVEN_BITS = 26  # two sets of rows are uneven if a column's mean square differs by 2 to this power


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

    Integers need no working precision, so any thread can add Grams.
    """

    sums: CrossProducts
    rows: int
    log_weights: float  # Σ ln w, for the likelihood
    rounding: Rounding
    # If some rows dwarf the others: the same rows, weighted to be of one size. The rank is judged on these too,
    # or the rounding of the large rows would seem to hide all that the small ones say.
    evened: Gram | None = None

    @staticmethod
    def of(products: fmpz_mat, denominator: fmpz, rows: int, log_weights: float, rounding: Rounding) -> Gram:
        return Gram(CrossProducts((products, denominator)), rows, log_weights, rounding)

    @property
    def products(self) -> fmpz_mat:
        return self.sums.whole()[0]

    @property
    def denominator(self) -> fmpz:
        return self.sums.whole()[1]

    @property
    def width(self) -> int:
        """The number of columns before y."""
        return len(self.rounding.relative) - 1

    def merged(self, other: Gram) -> Gram:
        if not (self.evened or other.evened) and (sums := self.sums.plus_alike(other.sums)):
            return self._plus(other, sums)
        total = self._plus(other, self.sums.plus(other.sums))
        if not (total.rounding.grain or total.rounding.relative.any()):
            return total
        mine, theirs = self.evened or self, other.evened or other
        excess = _excess_bits(mine, theirs) if self.rows and other.rows else 0
        if not (excess or self.evened or other.evened):
            return total
        larger, smaller = (mine, theirs) if excess > 0 else (theirs, mine)
        shrunk = CrossProducts((larger.products, larger.denominator << abs(excess)))
        return total._replace(evened=total._replace(sums=shrunk.plus(smaller.sums)))

    def _plus(self, other: Gram, sums: CrossProducts) -> Gram:
        rounding = self.rounding.merged(other.rounding)
        return Gram(sums, self.rows + other.rows, self.log_weights + other.log_weights, rounding)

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
            sums=CrossProducts((change.transpose() * self.products * change, self.denominator * scale**2)),
            rounding=Rounding(relative[kept], inherited[kept], grain),
            evened=self.evened and self.evened.restricted(free, fixed),
        )


def _excess_bits(one: Gram, other: Gram) -> int:
    """By how many bits one's mean square exceeds the other's, in the column where they differ most; 0 if by few."""
    offset = (other.denominator * other.rows).bit_length() - (one.denominator * one.rows).bit_length()
    squares = zip(diagonal(one.products), diagonal(other.products), strict=True)
    gaps = [mine.bit_length() - theirs.bit_length() + offset for mine, theirs in squares if mine and theirs]
    widest: int = max(gaps, key=abs, default=0)
    return widest if abs(widest) > _UNEVEN_BITS else 0


def log_weights(root_weights: Floats | None) -> float:
    return 0.0 if root_weights is None else 2 * float(np.log(root_weights).sum())
