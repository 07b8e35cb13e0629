"""From a block of rows to its Gram, in float64.

The block is centred and scaled on its own range, reduced there to a small matrix, and carried back to the user's
basis in integers. So offsets and units cost no digits, and most blocks need only cross-products. A block that would
lose digits that way is split where some rows dwarf the others. Then it takes QR, or exact arithmetic if it is short,
and a polynomial block that is beyond QR is split by x until its pieces are not.
"""

import math
from collections.abc import Sequence

import numpy as np

from lsqfit.linalg.arrays import EPSILON, Floats, Mask, Range, among, range_of, triangle
from lsqfit.linalg.bases import Frame, fill_chebyshev, powers_in_chebyshev
from lsqfit.linalg.equilibration import DWARFED, MOST_SPLITS, dwarfed_rows
from lsqfit.linalg.exact import Exact, exact_gram
from lsqfit.linalg.gram import (
    ROUNDING,
    CrossProducts,
    Gram,
    LocalBasis,
    LocalProducts,
    Rounding,
    from_triangle,
    log_weights,
)

_TILE = 2048  # sums over more rows than this gather rounding
_PRODUCTS_SUFFICE = 1e4  # limits on the squared condition number of a block
_QR_SUFFICES = 1e10
_FEW_COLUMNS = 12  # up to here, dot products beat BLAS's matrix product
_FEW_ROWS = 64  # exact arithmetic is as quick on these, and at a high degree on more


def float_gram(given: Sequence[Floats], sqrt_weights: Floats | None) -> Gram:
    """`given` is the terms and then y."""
    return _checked_gram(_LocalBlock(given, sqrt_weights, None), MOST_SPLITS, dwarfs_others=False)


def float_gram_with_residuals(
    given: Sequence[Floats], sqrt_weights: Floats | None, degree: int | None, ranges: Sequence[Range] = ()
) -> tuple[Gram, Floats]:
    """Also √w·(y - fit), for the fit of these rows alone to a constant and all the terms.

    If the terms are nearly dependent in these rows, the fit is just the weighted mean of y. With a `degree`, the
    single term is the x of a polynomial. `ranges` are those of the columns, if the caller has them.
    """
    block = _LocalBlock(given, sqrt_weights, degree, ranges)
    return _checked_gram(block, MOST_SPLITS, dwarfs_others=False), block.residuals()


def _checked_gram(block: "_LocalBlock", splits: int, *, dwarfs_others: bool) -> Gram:
    given, sqrt_weights, degree = block.given, block.sqrt_weights, block.degree

    def part(rows: Mask, splits: int, *, dwarfs_others: bool) -> Gram:
        smaller = _LocalBlock([column[rows] for column in given], among(sqrt_weights, rows), degree)
        return _checked_gram(smaller, splits, dwarfs_others=dwarfs_others)

    rounding = _rounding(len(block.products), degree)
    if block.loses_digits():
        if splits and (split := dwarfed_rows(given, sqrt_weights, degree)):
            (small, for_small), (large, for_large) = split.parts(splits)
            return part(small, for_small, dwarfs_others=dwarfs_others).merged(
                part(large, for_large, dwarfs_others=dwarfs_others or split.has_gap)
            )
        # What we round in the large rows could outweigh all that the small ones hold.
        if dwarfs_others or block.rows <= max(_FEW_ROWS, (degree or 0) ** 2 // 2):
            exact = exact_gram(list(map(Exact.of_floats, given)), sqrt_weights, degree)
            return exact._replace(rounding=rounding)
        if degree is not None and block.squared_condition > _QR_SUFFICES:
            x = given[0]
            lower = (x <= x.min() / 2 + x.max() / 2) & (x < x.max())
            return part(lower, splits, dwarfs_others=False).merged(part(~lower, splits, dwarfs_others=False))
    return Gram(block.cross_products(), block.rows, log_weights(sqrt_weights), rounding)


def _rounding(size: int, degree: int | None) -> Rounding:
    """Powers of x carry none: each piece of a polynomial block is either well conditioned or exact."""
    relative = np.full(size, ROUNDING if degree is None else 0.0)
    relative[0], relative[-1] = 0, ROUNDING
    return Rounding(relative, np.zeros(size), EPSILON)


class _LocalBlock:
    """Rows in their own shifted basis, with their cross-products."""

    def __init__(
        self, given: Sequence[Floats], sqrt_weights: Floats | None, degree: int | None, ranges: Sequence[Range] = ()
    ) -> None:
        self.given, self.sqrt_weights, self.degree = given, sqrt_weights, degree
        self.rows, size = len(given[-1]), 1 + (len(given) if degree is None else degree + 1)
        self._has_uneven_weights = sqrt_weights is not None and sqrt_weights.min() < DWARFED * sqrt_weights.max()
        count = -(-self.rows // max(_TILE, 8 * size))
        padded = np.empty((size, count * max(-(-self.rows // count), size)))
        padded[:, self.rows :] = 0
        self._shift = _fill_shifted(
            padded[:, : self.rows], given, ranges or list(map(range_of, given)), sqrt_weights, degree
        )
        self._scaled_residuals = padded[-1, : self.rows]
        self._tiles = tiles = padded.reshape(size, count, -1).transpose(1, 0, 2)
        self.products = products = _tile_products(tiles)
        self.squared_condition, self._fit = _local_fit(products[:-1])
        self._explained = float(self._fit @ products[:-1, -1])
        if self.squared_condition <= _PRODUCTS_SUFFICE:
            # The residuals stand in for y, or a close fit would lose its SSE to cancellation.
            padded[-1] -= self._fit @ padded[:-1]
            products[-1] = products[:, -1] = (tiles @ tiles[:, -1, :, None]).sum(axis=0)[:, 0]

    @np.errstate(all="ignore")
    def residuals(self) -> Floats:
        return np.asarray(self._scaled_residuals * np.ldexp(1.0, self._shift.exponents[-1]))

    def loses_digits(self) -> bool:
        """Whether four digits or more cancel: between the columns, in the residuals, or between the rows."""
        return bool(
            self.squared_condition > _PRODUCTS_SUFFICE
            or self.products[-1, -1] < DWARFED**2 * self._explained
            or self._has_uneven_weights
        )

    def cross_products(self) -> CrossProducts:
        if self.squared_condition > _PRODUCTS_SUFFICE:
            stack = triangle(self._tiles.transpose(0, 2, 1)).reshape(-1, len(self.products))
            return CrossProducts(from_triangle(triangle(stack), self._shift))
        local = LocalProducts(self.products, self._shift, self._fit)
        can_wait = len(self._shift.centres) > _FEW_COLUMNS and not self.loses_digits()
        return CrossProducts(None, local) if can_wait else CrossProducts(local.in_integers())


def _tile_products(tiles: Floats) -> Floats:
    size = tiles.shape[1]
    if size > _FEW_COLUMNS:
        return np.asarray((tiles @ tiles.mT).sum(axis=0))
    products = np.empty((size, size))
    for row in range(size):
        products[row, row:] = products[row:, row] = np.vecdot(tiles[:, row, None], tiles[:, row:]).sum(axis=0)
    return products


def _fill_shifted(
    local: Floats, given: Sequence[Floats], ranges: Sequence[Range], sqrt_weights: Floats | None, degree: int | None
) -> LocalBasis:
    """Fill `local` with columns that are weighted, shifted and of order one."""
    plain = slice(0 if degree is None else -1, None)
    low, high = np.transpose(ranges[plain])
    first = len(local) - len(low)
    shifted, exponents = local[first:], np.zeros(len(local), np.int64)
    exponents[first:] = np.maximum(np.frexp(high / 2 - low / 2)[1], -1000)
    gains = np.ldexp(1.0, -exponents[first:])
    for row, column, gain in zip(shifted, given[plain], gains, strict=True):
        np.multiply(column, gain, out=row)  # exact, and first, so that the difference cannot overflow
    heaviest = 0 if sqrt_weights is None else max(math.frexp(sqrt_weights.max())[1], -1000)
    scaled = None if sqrt_weights is None else sqrt_weights * math.ldexp(1.0, -heaviest)
    means = shifted.sum(axis=1) / shifted.shape[1] if scaled is None else shifted @ (scaled**2 / (scaled @ scaled))
    centres = np.fmin(np.fmax(means / gains, low), high)
    shifted -= (centres * gains)[:, None]

    frame = Frame(0.0, 0.0) if degree is None else Frame.around(*ranges[0])
    fill_chebyshev(local[:first], given[0], frame)
    if scaled is not None:
        local *= scaled
    return LocalBasis(powers_in_chebyshev(frame, first - 1), centres, exponents + heaviest)


def _local_fit(products: Floats) -> tuple[float, Floats]:
    """The squared condition number of the block's columns, and the fit of y to them. Empty columns are ignored."""
    lengths = np.sqrt(products.diagonal())
    empty = lengths == 0
    lengths[empty] = 1
    unit = products[:, :-1] / lengths / lengths[:, None]
    unit[empty, empty] = 1
    eigenvalues = np.linalg.eigvalsh(unit)
    squared_condition = eigenvalues[-1] / max(eigenvalues[0], EPSILON)
    if squared_condition > _PRODUCTS_SUFFICE:
        return squared_condition, np.zeros(len(unit))
    return squared_condition, np.linalg.solve(unit, products[:, -1] / lengths) / lengths
