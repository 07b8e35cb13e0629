"""From a block of rows to its Gram, in float64.

The block is centred and scaled on its own range, reduced there to a small matrix, and carried back to the user's
basis in integers. So offsets and units cost no digits. A well-conditioned block needs only cross-products, another
takes QR, and a polynomial block that is beyond both is split by x until its pieces are not.
"""

from collections.abc import Sequence

import numpy as np
from flint import fmpz, fmpz_mat

from lsqfit.numerics.bases import Frame, fill_chebyshev, powers_in_chebyshev
from lsqfit.numerics.exact import Exact, exact_gram
from lsqfit.numerics.gram import ROUNDING, Gram, Rounding, log_weights
from lsqfit.numerics.wide import EPSILON, Floats, Objects, dyadic, triangle

_TILE = 2048  # sums over more rows than this gather rounding
_PRODUCTS_SUFFICE = 1e4  # limits on the squared condition number of a block
_QR_SUFFICES = 1e10
_FEW_ROWS = 64


def float_gram(given: Sequence[Floats], root_weights: Floats | None, degree: int | None) -> Gram:
    """`given` is the terms and then y; a polynomial has the single term x."""
    rows, width = len(given[-1]), len(given) if degree is None else degree + 1
    # Powers of x carry no tolerance: each piece below is either well conditioned or exact.
    relative = np.full(width + 1, ROUNDING if degree is None else 0.0)
    relative[0], relative[-1] = 0.0, ROUNDING
    rounding = Rounding(relative, np.zeros(width + 1), EPSILON)
    if degree is not None and rows <= _FEW_ROWS:
        return exact_gram(list(map(Exact.of_floats, given)), root_weights, degree)._replace(rounding=rounding)

    tile = max(min(rows, max(_TILE, 8 * width)), width + 1)
    padded = np.empty((width + 1, -(-rows // tile) * tile))
    padded[:, rows:] = 0
    change, denominator = _fill_shifted(padded[:, :rows], given, root_weights, degree)
    tiles = padded.reshape(width + 1, -1, tile).transpose(1, 0, 2)
    products = np.empty((width + 1, width + 1))
    products[:-1] = (tiles[:, :-1] @ tiles.transpose(0, 2, 1)).sum(axis=0)
    spread, fit = _local_fit(products[:-1])

    if spread <= _PRODUCTS_SUFFICE:
        # The residuals stand in for y, or a close fit would lose its SSE to cancellation.
        padded[-1] -= fit @ padded[:-1]
        products[-1] = products[:, -1] = (tiles @ tiles[:, -1, :, None]).sum(axis=0)[:, 0]
        change, denominator = _with_local_fit(change, denominator, fit)
        integers, scale = dyadic(np.maximum(products, products.T))
        local = _matrix(integers)
    elif degree is None or spread <= _QR_SUFFICES:
        triangles = triangle(tiles.transpose(0, 2, 1))
        integers, scale = dyadic(triangle(triangles.reshape(-1, width + 1)))
        factor = _matrix(integers)
        local, scale = factor.transpose() * factor, scale**2
    else:
        return _split(given, root_weights, degree)
    back = _matrix(change)
    total = back.transpose() * local * back
    return Gram(total, fmpz(denominator) ** 2 * scale, rows, log_weights(root_weights), rounding)


def _fill_shifted(
    local: Floats, given: Sequence[Floats], root_weights: Floats | None, degree: int | None
) -> tuple[Objects, int]:
    """Fill `local` with weighted, shifted columns. Return integers C and d: the user's columns are localᵀ·C/d."""
    plain = given if degree is None else given[-1:]
    first = len(local) - len(plain)
    shifted = local[first:]
    np.stack(plain, out=shifted)
    low, high = shifted.min(axis=1), shifted.max(axis=1)
    heaviest = 1.0 if root_weights is None else 2.0 ** int(np.frexp(root_weights.max())[1])
    roots = None if root_weights is None else root_weights / heaviest
    shares = np.full(local.shape[1], 1 / local.shape[1]) if roots is None else roots**2 / (roots @ roots)
    centres = np.minimum(np.maximum(shifted @ shares, low), high)
    scales = np.ldexp(1.0, np.maximum(np.frexp(high / 2 - low / 2)[1], -1000))
    shifted -= centres[:, None]
    shifted *= 1 / scales[:, None]

    change = np.zeros((len(local), len(local)), object)
    (change[0, first:], sizes), denominator = dyadic(np.array([centres, scales]))
    change[first:, first:] = np.diag(sizes)
    if degree is None:
        local[0], change[0, 0] = 1, denominator
    else:
        frame = Frame.around(float(given[0].min()), float(given[0].max()))
        fill_chebyshev(local[:first], given[0], frame)
        powers, below = powers_in_chebyshev(frame, degree).numer_denom()
        change *= int(below)
        change[:first, :first] = (powers * denominator).tolist()
        denominator *= int(below)
    if roots is None:
        return change, denominator
    local *= roots
    top, bottom = heaviest.as_integer_ratio()
    return change * top, denominator * bottom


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


def _with_local_fit(change: Objects, denominator: int, fit: Floats) -> tuple[Objects, int]:
    """The way back once the last local column has become y - fit·columns."""
    integers, scale = dyadic(fit)
    taken = integers * change[-1, -1]
    change = change * scale
    change[:-1, -1] += taken
    return change, denominator * scale


def _split(given: Sequence[Floats], root_weights: Floats | None, degree: int) -> Gram:
    x = given[0]
    low, high = x.min(), x.max()
    lower = (x <= low / 2 + high / 2) & (x < high)
    first, second = (
        float_gram([column[part] for column in given], None if root_weights is None else root_weights[part], degree)
        for part in (lower, ~lower)
    )
    return first.merged(second)


def _matrix(integers: Objects) -> fmpz_mat:
    return fmpz_mat(*integers.shape, integers.ravel().tolist())
