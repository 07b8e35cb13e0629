"""The Gram matrix of [1 A y]: all that a linear fit needs from its rows.

It is held as integers over one denominator, so the Grams of blocks, files and groups add exactly, in any order. A block
that was reduced in float64 has its products in a centred and scaled basis of its own, from which they are carried back.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import arb, fmpq, fmpq_mat, fmpz, fmpz_mat

from lsqfit.linalg.arrays import Floats, Integers, Mask, Objects
from lsqfit.linalg.bases import exactly
from lsqfit.linalg.precision import diagonal, dyadic

Fractions: TypeAlias = tuple[fmpz_mat, fmpz]  # integers, and their one denominator

_ALIKE = 16  # blocks are alike if one's sums of squares grow no more than this in the other's basis
# The relative error of a value that was rounded to 15 digits, as spreadsheets save them. float64 is within it.
ROUNDING = 5e-15
MOST_GRAM_COLUMNS = 500  # of a linear system; a wider one is held in memory
_UNEVEN_BITS = 26  # two sets of rows are uneven if a column's mean square differs by 2 to this power
_MOST_PARTS = 24


class LocalBasis(NamedTuple):
    """How a block's centred and scaled columns came from the user's."""

    powers: fmpq_mat  # the user's first columns (the constant, or the powers of x) in terms of the local ones
    centres: Floats  # taken from the others
    exponents: Integers  # each local column was divided by 2 to this power


class LocalProducts(NamedTuple):
    """In float64, of the shifted columns, with the residuals of `fit` in place of y."""

    products: Floats
    shift: LocalBasis
    fit: Floats

    def in_integers(self) -> Fractions:
        exponents = self.shift.exponents
        local, scale = _integers(np.maximum(self.products, self.products.T), exponents[:, None] + exponents)
        total, denominator = _carried_back(local, self.shift, self.fit)
        return total, denominator * scale

    @np.errstate(all="ignore")
    def plus(self, other: LocalProducts) -> LocalProducts | None:
        """The sum in this basis, unless the other's rows would lose digits in it. Not for powers of x."""
        gains = np.ldexp(1.0, other.shift.exponents - self.shift.exponents)
        change = np.diag(gains)
        offsets = other.shift.centres - self.shift.centres
        change[0, 1:] = np.ldexp(offsets, other.shift.exponents[0] - self.shift.exponents[1:])
        change[:-1, -1] += gains[-1] * other.fit - change[:-1, :-1] @ self.fit
        moved = change.T @ other.products @ change
        limits = _ALIKE * other.products.diagonal() * gains**2
        is_alike = np.all(moved.diagonal() <= limits) and gains.min() > 1 / _ALIKE**4 and gains.max() < _ALIKE**4
        return self._replace(products=self.products + moved) if is_alike else None


def from_triangle(triangle: Floats, shift: LocalBasis) -> Fractions:
    """From R of the QR factorisation of the shifted columns."""
    factor, scale = _integers(triangle, shift.exponents)
    total, denominator = _carried_back(factor.transpose() * factor, shift, np.zeros(0))
    return total, denominator * scale**2


class CrossProducts:
    """Cross-products, as integers over one denominator.

    With many columns, turning a block's floats into integers takes longer than finding them. So they may be left
    `pending`, to be added in float64 to those of like blocks, and turned once when they are needed.
    """

    def __init__(self, integers: Fractions | None, pending: LocalProducts | None = None) -> None:
        self.integers, self.pending = integers, pending
        self._whole = None if pending else integers

    def whole(self) -> Fractions:
        if self._whole is None:
            assert self.pending
            self._whole = _added(self.integers, self.pending.in_integers())
        return self._whole

    def plus(self, other: CrossProducts) -> CrossProducts:
        return (
            CrossProducts(_added(self.whole(), other.whole()))
            if other.integers
            else CrossProducts(self.whole(), other.pending)
        )

    def plus_alike(self, other: CrossProducts) -> CrossProducts | None:
        """The sum without any work in integers, if there is one."""
        total = self.pending.plus(other.pending) if self.pending and other.pending and not other.integers else None
        return total and CrossProducts(self.integers, total)

    def __reduce__(self) -> tuple[Any, ...]:
        """For Dask's workers: flint's matrices do not pickle."""
        products, denominator = self.whole()
        return _restored, (products.tolist(), denominator)


def _restored(rows: list[list[fmpz]], denominator: fmpz) -> CrossProducts:
    return CrossProducts((fmpz_mat(rows), denominator))


def _added(one: Fractions | None, other: Fractions) -> Fractions:
    if one is None:
        return other
    common = one[1].lcm(other[1])
    first, second = (top if bottom == common else top * (common // bottom) for top, bottom in (one, other))
    return first + second, common


def _integers(values: Floats, exponents: Integers) -> tuple[fmpz_mat, int]:
    integers, denominator = dyadic(values, exponents)
    return fmpz_mat(*values.shape, integers), denominator


def _carried_back(local: fmpz_mat, shift: LocalBasis, fit: Floats) -> Fractions:
    """Tᵀ·local·T over a denominator, where T = I + U·V makes the user's columns from the local ones."""
    size, first = local.nrows(), shift.powers.nrows()
    u, v = fmpq_mat(size, first + 1), fmpq_mat(first + 1, size)
    for row in range(first):
        u[row, row] = 1
        for column in range(row, first):
            v[row, column] = shift.powers[row, column] - int(row == column)
    for column, centre in enumerate(shift.centres.tolist(), first):
        v[0, column] = exactly(centre)
    gains = (shift.exponents[-1] - shift.exponents).tolist()
    for row, weight in enumerate(fit.tolist()):
        u[row, first] = exactly(weight) * fmpq(2) ** gains[row]
    v[first, size - 1] = 1
    if size <= 4 * (first + 1):
        change = u * v
        for place in range(size):
            change[place, place] += 1
        change, below = change.numer_denom()
        return change.transpose() * local * change, below**2
    # With many columns U is narrow, which spares two full products.
    (u, u_below), (v, v_below) = u.numer_denom(), v.numer_denom()
    below = u_below * v_below
    right = local * below + (local * u) * v
    return right * below + v.transpose() * (u.transpose() * right), below**2


class Rounding(NamedTuple):
    """How far each column may be from the values that were meant."""

    relative: Floats  # a share of the column's length
    inherited: Floats  # a length: what an expression makes of the rounding in its inputs
    arithmetic_error: float  # the relative error that our own arithmetic left in y

    def merged(self, other: Rounding) -> Rounding:
        return Rounding(
            np.maximum(self.relative, other.relative),
            np.hypot(self.inherited, other.inherited),
            max(self.arithmetic_error, other.arithmetic_error),
        )


class Gram(NamedTuple):
    """Weighted cross-products of columns, as exact fractions over one denominator. The last column is y.

    Integers need no working precision, so any thread can add Grams.
    """

    sums: CrossProducts
    rows: int
    log_weights: float  # Σ ln w, for the likelihood
    rounding: Rounding
    # If some rows dwarf the others: the same rows, in sets of about one size. See equilibration.py.
    parts: tuple[Gram, ...] = ()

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

    def lengths(self) -> Objects:
        """Of the columns and y, as wide numbers. Call it under a `Precision`."""
        return np.array([(arb(square) / self.denominator).sqrt() for square in diagonal(self.products)], object)

    def square_bits(self) -> Floats:
        """Roughly, log₂ of each column's mean square."""
        below = (self.denominator * self.rows).bit_length()
        return np.array([square.bit_length() - below if square else -np.inf for square in diagonal(self.products)])

    def merged(self, other: Gram) -> Gram:
        """The Gram of both sets of rows. If they differ hugely in size, it also keeps them apart as `parts`."""
        if not (self.parts or other.parts) and (sums := self.sums.plus_alike(other.sums)):
            return self._plus(other, sums)
        total = self._plus(other, self.sums.plus(other.sums))
        is_rounded = total.rounding.relative + total.rounding.inherited > 0
        if not is_rounded.any():
            return total
        parts = list(self.parts or [self])
        for new in other.parts or [other]:
            gaps = [_widest_gap(part, new, is_rounded) for part in parts]
            nearest = gaps.index(min(gaps))
            if gaps[nearest] > _UNEVEN_BITS and len(parts) < _MOST_PARTS:
                parts.append(new)
            elif self.parts or other.parts:
                parts[nearest] = parts[nearest]._plus(new, parts[nearest].sums.plus(new.sums))
        return total._replace(parts=tuple(parts)) if len(parts) > 1 else total

    def _plus(self, other: Gram, sums: CrossProducts) -> Gram:
        rounding = self.rounding.merged(other.rounding)
        return Gram(sums, self.rows + other.rows, self.log_weights + other.log_weights, rounding)

    def restricted(self, free: Sequence[int], fixed: Mapping[int, float] = {}) -> Gram:
        """Keep the `free` columns, and take from y each `fixed` column times its coefficient, as a decimal."""
        if list(free) == list(range(self.width)):
            return self
        ratios = {column: Decimal(repr(value)).as_integer_ratio() for column, value in fixed.items()}
        scale = math.lcm(*(denominator for _, denominator in ratios.values()))
        kept = [*free, self.width]
        change = fmpz_mat(self.width + 1, len(kept))
        for new, old in enumerate(kept):
            change[old, new] = scale
        for old, (numerator, denominator) in ratios.items():
            change[old, len(free)] = -numerator * (scale // denominator)
        relative, inherited, arithmetic_error = self.rounding
        return self._replace(
            sums=CrossProducts((change.transpose() * self.products * change, self.denominator * scale**2)),
            rounding=Rounding(relative[kept], inherited[kept], arithmetic_error),
            parts=tuple(part.restricted(free, fixed) for part in self.parts),
        )


def _widest_gap(one: Gram, other: Gram, columns: Mask) -> float:
    """By how many bits two mean squares differ, in that of the `columns` where they differ most. Zeros do not count."""
    mine, theirs = one.square_bits(), other.square_bits()
    counted = columns & np.isfinite(mine + theirs)
    return float(np.abs(mine[counted] - theirs[counted]).max(initial=0))


def log_weights(sqrt_weights: Floats | None) -> float:
    return 0.0 if sqrt_weights is None else 2 * float(np.log(sqrt_weights).sum())
