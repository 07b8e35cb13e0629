"""From a block of rows to its Gram, in float64.

The block is centred and scaled on its own range, reduced there to a small matrix, and carried back to the user's
basis in integers. So offsets and units cost no digits. A well-conditioned block needs only cross-products, another
takes QR, and a polynomial block that is beyond both is split by x until its pieces are not.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat, fmpz, fmpz_mat

from lsqfit.numerics.arrays import EPSILON, Floats, Integers, triangle
from lsqfit.numerics.bases import Frame, exactly, fill_chebyshev, powers_in_chebyshev
from lsqfit.numerics.exact import Exact, exact_gram
from lsqfit.numerics.gram import ROUNDING, Gram, Rounding, log_weights
from lsqfit.numerics.wide import dyadic

_TILE = 2048  # sums over more rows than this gather rounding
_PRODUCTS_SUFFICE = 1e4  # limits on the squared condition number of a block
_QR_SUFFICES = 1e10
_FEW_ROWS = 64


class _Shift(NamedTuple):
    """How the local columns came from the user's."""

    powers: fmpq_mat  # the user's first columns (the constant, or the powers of x) in terms of the local ones
    centres: Floats  # taken from the others
    exponents: Integers  # each local column was divided by 2 to this power


def float_gram(given: Sequence[Floats], root_weights: Floats | None, degree: int | None) -> Gram:
    """`given` is the terms and then y; a polynomial has the single term x."""
    rows, width = len(given[-1]), len(given) if degree is None else degree + 1
    # Powers of x carry no tolerance: each piece below is either well conditioned or exact.
    relative = np.array([0.0, *[ROUNDING * (degree is None)] * (width - 1), ROUNDING])
    rounding = Rounding(relative, np.zeros(width + 1), EPSILON)
    if degree is not None and rows <= _FEW_ROWS:
        return exact_gram(list(map(Exact.of_floats, given)), root_weights, degree)._replace(rounding=rounding)

    tile = max(min(rows, max(_TILE, 8 * width)), width + 1)
    padded = np.empty((width + 1, -(-rows // tile) * tile))
    padded[:, rows:] = 0
    shift = _fill_shifted(padded[:, :rows], given, root_weights, degree)
    tiles = padded.reshape(width + 1, -1, tile).transpose(1, 0, 2)
    products = np.empty((width + 1, width + 1))
    products[:-1] = (tiles[:, :-1] @ tiles.transpose(0, 2, 1)).sum(axis=0)
    spread, fit = _local_fit(products[:-1])

    if spread <= _PRODUCTS_SUFFICE:
        # The residuals stand in for y, or a close fit would lose its SSE to cancellation.
        padded[-1] -= fit @ padded[:-1]
        products[-1] = products[:, -1] = (tiles @ tiles[:, -1, :, None]).sum(axis=0)[:, 0]
        local, scale = _integers(np.maximum(products, products.T), shift.exponents[:, None] + shift.exponents)
    elif degree is None or spread <= _QR_SUFFICES:
        stack = triangle(tiles.transpose(0, 2, 1)).reshape(-1, width + 1)
        factor, scale = _integers(triangle(stack), shift.exponents)
        local, scale = factor.transpose() * factor, scale**2
    else:
        return _split(given, root_weights, degree)
    total, denominator = _carried_back(local, shift, fit)
    return Gram(total, denominator * scale, rows, log_weights(root_weights), rounding)


def _fill_shifted(local: Floats, given: Sequence[Floats], root_weights: Floats | None, degree: int | None) -> _Shift:
    """Fill `local` with columns that are weighted, shifted and of order one."""
    plain = given if degree is None else given[-1:]
    first = len(local) - len(plain)
    shifted = local[first:]
    np.stack(plain, out=shifted)
    low, high = shifted.min(axis=1), shifted.max(axis=1)
    heaviest = 0 if root_weights is None else math.frexp(root_weights.max())[1]
    roots = None if root_weights is None else np.ldexp(root_weights, -heaviest)
    means = shifted.sum(axis=1) / shifted.shape[1] if roots is None else shifted @ (roots**2 / (roots @ roots))
    centres = np.fmin(np.fmax(means, low), high)
    exponents = np.zeros(len(local), np.int64)
    exponents[first:] = np.maximum(np.frexp(high / 2 - low / 2)[1], -1000)
    shifted *= np.ldexp(1.0, -exponents[first:, None])  # exact, and first, so that the difference cannot overflow
    shifted -= np.ldexp(centres, -exponents[first:])[:, None]

    frame = Frame(0.0, 0.0) if degree is None else Frame.around(float(given[0].min()), float(given[0].max()))
    fill_chebyshev(local[:first], given[0], frame)
    if roots is not None:
        local *= roots
    return _Shift(powers_in_chebyshev(frame, first - 1), centres, exponents + heaviest)


def _local_fit(products: Floats) -> tuple[float, Floats]:
    """The squared condition number of the block's columns, and the fit of y to them. Empty columns are ignored."""
    lengths = np.sqrt(products.diagonal())
    empty = lengths == 0
    lengths[empty] = 1
    unit = products[:, :-1] / lengths / lengths[:, None]
    unit[empty, empty] = 1
    eigenvalues = np.linalg.eigvalsh(unit)
    spread = eigenvalues[-1] / max(eigenvalues[0], EPSILON)
    if spread > _PRODUCTS_SUFFICE:
        return spread, np.zeros(len(unit))
    return spread, np.linalg.solve(unit, products[:, -1] / lengths) / lengths


def _integers(values: Floats, exponents: Integers) -> tuple[fmpz_mat, int]:
    integers, denominator = dyadic(values, exponents)
    return fmpz_mat(*values.shape, integers), denominator


def _carried_back(local: fmpz_mat, shift: _Shift, fit: Floats) -> tuple[fmpz_mat, fmpz]:
    """Tᵀ·local·T over a denominator. T is I + U·V with U narrow, which spares a wide block two full products."""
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
    (u, u_below), (v, v_below) = u.numer_denom(), v.numer_denom()
    below = u_below * v_below
    right = local * below + (local * u) * v
    return right * below + v.transpose() * (u.transpose() * right), below**2


def _split(given: Sequence[Floats], root_weights: Floats | None, degree: int) -> Gram:
    x = given[0]
    low, high = x.min(), x.max()
    lower = (x <= low / 2 + high / 2) & (x < high)
    first, second = (
        float_gram([column[part] for column in given], None if root_weights is None else root_weights[part], degree)
        for part in (lower, ~lower)
    )
    return first.merged(second)
