"""Invert and factor symmetric matrices of wide numbers, such as AᵀA. Call these under a `Precision`.

Wide arithmetic costs a hundred times as much as float64. That shows only with many columns, so only then is float64
tried first, and its answer taken if the matrix is well conditioned.
"""

import numpy as np
from flint import arb, arb_mat, ctx

from lsqfit.linalg.arrays import Floats, Objects
from lsqfit.linalg.precision import diagonal, floats, objects, wide

MANY_COLUMNS = 32
FLOATS_SUFFICE = 1e4  # a limit on the condition number, which leaves 12 digits


class PrecisionError(ZeroDivisionError):
    """The working precision was not enough; `bits` should be. flint's own word for this is ZeroDivisionError."""

    def __init__(self, bits: int) -> None:
        self.bits = bits


def unit_floats(matrix: arb_mat) -> tuple[Floats, Objects]:
    """The matrix in float64 with ones on its diagonal, and the roots of the diagonal. Zero rows stay zero."""
    roots = np.array([entry.mid().sqrt().mid() if entry > 0 else arb(1) for entry in diagonal(matrix)], object)
    rounded = roots.astype(float)
    if np.all((rounded > 1e-140) & (rounded < 1e140)):
        return floats(matrix) / np.outer(rounded, rounded), roots
    return (objects(matrix) / np.outer(roots, roots)).astype(float), roots


def without_column(products: arb_mat, column: int) -> arb_mat:
    """The products of what is left of each column beside one of them. For the constant, that is centring."""
    size = products.nrows()
    moments = arb_mat(size, 1, [products[row, column] for row in range(size)])
    rest = products - moments * (moments.transpose() / products[column, column])
    for place in range(size):
        rest[place, column] = rest[column, place] = 0
    return rest


def sure_inverse(matrix: arb_mat) -> arb_mat:
    """The inverse, or a PrecisionError if it lost half of the bits: a later change of basis may lose as many again."""
    inverse = _large_inverse(matrix) if matrix.nrows() > MANY_COLUMNS else matrix.inv()
    lost = ctx.prec - min((entry.rel_accuracy_bits() for entry in diagonal(inverse)), default=ctx.prec)
    if 2 * (lost + 64) > ctx.prec:
        raise PrecisionError(2 * (min(lost, ctx.prec) + 128))
    return inverse


def _large_inverse(matrix: arb_mat) -> arb_mat:
    """Error balls carried through an elimination grow with every step. So take the midpoints, and bound the error
    afterwards: it is at most that of the entries times the condition number, with a wide margin for the steps.
    """
    size = matrix.nrows()
    roots = np.array([entry.sqrt().mid() for entry in diagonal(matrix)], object)
    unit = objects(matrix) / np.outer(roots, roots)
    inverse = wide(unit).solve(wide(np.diag(1 / roots)), algorithm="approx")
    inverse = wide(objects(inverse) / roots[:, None])
    spreads = np.array([abs(entry).sqrt() for entry in diagonal(inverse)], object)
    entry_error = max(entry.rad() for entry in unit.flat).max(arb((1, -ctx.prec)))
    error = arb(0, (1024 * size**2 * entry_error * ((spreads * roots) ** 2).sum()).upper())
    return inverse + wide(spreads[:, None] * error) * wide(spreads[None])


def rounded_inverse(products: arb_mat) -> arb_mat | None:
    """The inverse to 12 digits or more, if the columns are well conditioned once the first is taken out of the rest.

    Taking it out and putting it back are done in wide numbers, so columns far from zero cost no digits.
    """
    unit, roots = unit_floats(without_column(products, 0))
    unit[0, 0] = 1
    values = np.linalg.eigvalsh(unit)
    scales = roots.astype(float)
    if not (values[-1] < FLOATS_SUFFICE * values[0] and 1e-140 < scales.min() <= scales.max() < 1e140):
        return None
    rest = np.linalg.inv(unit) / np.outer(scales, scales)
    rest[0, 0] = 0
    inverse, size = wide((rest + rest.T) / 2), len(rest)
    means = arb_mat(size, 1, [products[row, 0] / products[0, 0] for row in range(size)])
    first = inverse * means
    for place in range(1, size):
        inverse[0, place] = inverse[place, 0] = -first[place, 0]
    inverse[0, 0] = 1 / products[0, 0] + (means.transpose() * first)[0, 0]
    return inverse


def rounded_factor(products: arb_mat, rank: int, limit: float, scales: Floats | float = 1.0) -> Floats | None:
    """F with F·Fᵀ = products, if the condition number of the scaled matrix is within the `limit`.

    Its rows are multiplied by `scales` before they are rounded.
    """
    unit, roots = unit_floats(products)
    values, vectors = np.linalg.eigh(unit)
    values, vectors = values[len(unit) - rank :], vectors[:, len(unit) - rank :]
    if not (rank and values[-1] < limit * values[0]):
        return None
    return np.asarray((roots * scales).astype(float)[:, None] * vectors * np.sqrt(values))
