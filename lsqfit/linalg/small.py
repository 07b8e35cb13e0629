"""Least squares with a few columns in float64, for the inner steps of searches and checks.

Each function takes one problem, or a stack of them along leading axes. Columns lie along the last axis, so `columns`
has the shape (..., columns, rows). A problem that is not finite gives NaN, and leaves the rest of the stack alone.
Reported figures come from solve.py or batched.py, which bound their errors.
"""

import numpy as np

from lsqfit.linalg.arrays import Floats, Mask, lengths, triangle

# A singular value or eigenvalue below this share of the largest is taken for 0. It is some hundreds of roundings.
CUTOFF = 1e-13
_PRODUCTS_SUFFICE = 1e6  # up to this κ², the normal equations keep ten digits, at a fraction of the cost of an SVD
_MANY_PROBLEMS, _FEW_UNKNOWNS = 200, 6  # with these, a call to LAPACK for each takes longer than its arithmetic
_BLOCK_ROUNDS = 5


@np.errstate(all="ignore")
def least_squares(columns: Floats, target: Floats) -> Floats:
    """The coefficients that fit `target`, of shape (..., rows). Of many solutions, the shortest for unit columns."""
    unit, sizes, is_finite = _unit_columns(columns)
    values, vectors = np.linalg.eigh(unit @ unit.mT)
    found = vectors @ (vectors.mT @ (unit @ target[..., None]) / values[..., None])
    if (is_hard := _is_ill_conditioned(values)).any():
        targets = np.broadcast_to(target, (*is_hard.shape, target.shape[-1]))
        found[is_hard] = np.linalg.pinv(unit[is_hard].mT, rtol=CUTOFF) @ targets[is_hard][..., None]
    return np.where(is_finite[..., None], found[..., 0] / sizes, np.nan)


@np.errstate(all="ignore")
def orthonormal_basis(columns: Floats) -> Floats:
    """Orthonormal columns with the same span and shape. For each that was dependent, one is all zero."""
    unit, _, is_finite = _unit_columns(columns)
    values, vectors = np.linalg.eigh(unit @ unit.mT)
    basis = (vectors / np.sqrt(values)[..., None, :]).mT @ unit
    if (is_hard := _is_ill_conditioned(values)).any():
        _, singular, axes = np.linalg.svd(unit[is_hard], full_matrices=False)
        axes *= (singular > CUTOFF * singular[:, :1])[:, :, None]
        basis[is_hard] = np.pad(axes, [(0, 0), (0, unit.shape[-2] - axes.shape[1]), (0, 0)])
    basis[~is_finite] = np.nan
    return np.asarray(basis)


@np.errstate(all="ignore")
def condensed(columns: Floats) -> Floats:
    """R of the QR factorisation, up to its signs. Where the products suffice, Cholesky's method is far quicker."""
    products = np.vecdot(columns[..., None, :], columns[..., None, :, :])
    sizes = np.sqrt(np.einsum("...ii->...i", products))[..., None, :]
    unit = products / sizes / sizes.mT
    if not ((sizes > 1e-140) & (sizes < 1e140)).all() or _is_ill_conditioned(np.linalg.eigvalsh(unit)).any():
        return triangle(columns.mT)
    return np.asarray(np.linalg.cholesky(unit).mT * sizes)


def symmetric_power(matrix: Floats, exponent: float, *, size: float | None = None) -> Floats:
    """A power of a positive semi-definite matrix: -1 for its pseudo-inverse, -0.5 for the square root of that.

    Eigenvalues below `CUTOFF` times `size`, by default the largest, stay 0. Scale the matrix first if its units differ.
    """
    is_finite = np.isfinite(matrix).all(axis=(-2, -1), keepdims=True)
    values, vectors = np.linalg.eigh(np.where(is_finite, matrix, 0))
    is_kept = values > CUTOFF * (np.abs(values[..., -1:]) if size is None else size)
    powers = is_kept * np.where(is_kept, values, 1) ** exponent
    return np.where(is_finite, (vectors * powers[..., None, :]) @ vectors.mT, np.nan)


def solve_normal(products: Floats, targets: Floats) -> Floats:
    """Solve the normal equations of unit or zero columns, whose `products` are spoilt. Each column of `targets` is one.

    This is several times as fast as `least_squares`, for searches that solve thousands at each step. A ridge well under
    `CUTOFF` lets dependent columns pass, and the inverse of their products comes out huge.
    """
    count = products.shape[-1]
    if count == 1:
        return targets / np.ones(products.shape)
    np.einsum("...ii->...i", products)[:] = 1 + CUTOFF / 10
    if products.ndim == 3 and len(products) >= _MANY_PROBLEMS and count <= _FEW_UNKNOWNS:
        return _by_elimination(products, targets)
    try:
        return np.linalg.solve(products, targets)
    except np.linalg.LinAlgError:
        return symmetric_power(products, -1) @ targets


def bounds_reached(columns: Floats, target: Floats, low: Floats, high: Floats) -> tuple[Mask, Mask]:
    """For a stack of unit or zero columns, which coefficients rest on `low` and on `high` in the best fit between them.

    This is block principal pivoting (Júdice and Pires, 1994). A coefficient that passes a bound is held there, and one
    that would fit better inside is let go. Changing all at once can cycle, so later rounds change only the first.
    """
    products, targets = columns @ columns.mT, np.vecdot(columns, target[:, None])
    is_low, is_high = np.zeros((2, *targets.shape), bool)
    for number in range(_BLOCK_ROUNDS + 10 * targets.shape[1]):
        is_free, held = ~(is_low | is_high), np.where(is_low, low, np.where(is_high, high, 0))
        left = is_free * (targets - np.vecdot(products, held[:, None]))
        values = held + solve_normal(products * (is_free[:, None] & is_free[:, :, None]), left[:, :, None])[:, :, 0]
        downhill = targets - np.vecdot(products, values[:, None])
        downhill[np.abs(downhill) < CUTOFF * np.abs(values).sum(axis=1, keepdims=True)] = 0
        is_wrong = np.where(is_free, (values < low) | (values > high), np.where(is_low, downhill > 0, downhill < 0))
        if not is_wrong.any():
            break
        if number >= _BLOCK_ROUNDS:
            is_wrong &= is_wrong.cumsum(axis=1) == 1
        is_low, is_high = np.where(is_wrong, [values < low, values > high], [is_low, is_high])
    return is_low, is_high


@np.errstate(all="ignore")
def _by_elimination(products: Floats, targets: Floats) -> Floats:
    """Gauss and Jordan's, each step on all the problems. They are positive definite, and so need no pivoting."""
    problems, count, _ = products.shape
    rows = np.empty((count, count + targets.shape[-1], problems))
    rows[:, :count] = products.transpose(1, 2, 0)
    rows[:, count:] = np.broadcast_to(targets, (problems, *targets.shape[-2:])).transpose(1, 2, 0)
    for place in range(count):
        pivot_row = rows[place, place + 1 :] / rows[place, place]
        rows[:, place + 1 :] -= rows[:, place, None] * pivot_row
        rows[place, place + 1 :] = pivot_row
    return rows[:, count:].transpose(2, 0, 1)


def eigensystems(matrices: Floats) -> tuple[Floats, Floats]:
    """As numpy's `eigh`. Many of size 2 take one of Jacobi's rotations, which is ten times as fast."""
    if matrices.shape[-1] != 2 or len(matrices) < _MANY_PROBLEMS:
        return np.linalg.eigh(matrices)
    first, off, last = matrices[:, 0, 0], matrices[:, 0, 1], matrices[:, 1, 1]
    middle, half_gap = (first + last) / 2, (first - last) / 2
    radius, angle = np.hypot(half_gap, off), np.arctan2(off, half_gap) / 2
    cosine, sine = np.cos(angle), np.sin(angle)
    vectors = np.stack([-sine, cosine, cosine, sine], axis=1).reshape(-1, 2, 2)
    return np.column_stack([middle - radius, middle + radius]), vectors


def _unit_columns(columns: Floats) -> tuple[Floats, Floats, Mask]:
    """The columns at unit length, their lengths, and which problems are finite. The others become zeros, since
    LAPACK prints to the terminal when it meets NaN."""
    sizes = lengths(columns, -1)
    unit, is_finite = columns / sizes[..., None], np.asarray(np.isfinite(sizes).all(axis=-1))
    unit[~is_finite] = 0
    return unit, sizes, is_finite


def _is_ill_conditioned(eigenvalues: Floats) -> Mask:
    return np.asarray((_PRODUCTS_SUFFICE * eigenvalues[..., :1] <= eigenvalues[..., -1:]).any(axis=-1))
