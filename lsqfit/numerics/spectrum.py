"""Singular values and condition numbers from wide matrices. Call these under the solution's precision.

float64 finds the largest eigenvalue of any matrix to full accuracy, and the smallest not at all. So the smallest is
taken as the largest of the wide inverse, which keeps κ right far past 1e16.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat

from lsqfit.numerics.arrays import Floats, Objects
from lsqfit.numerics.bases import Frame, chebyshev_in_powers, powers_in_chebyshev
from lsqfit.numerics.wide import floats, objects, wide

ILL_CONDITIONED = 1e4


class ScaledCondition(NamedTuple):
    number: arb
    culprits: list[int]  # if ill-conditioned, the columns that make up the weakest direction


def _normalised(products: arb_mat) -> tuple[Floats, arb]:
    trace = products.trace().mid()
    return floats(products / trace if trace > 0 else products), trace


def largest_singular_value(products: arb_mat) -> arb:
    """‖A‖₂, given AᵀA."""
    scaled, trace = _normalised(products)
    return (trace * np.linalg.eigvalsh(scaled)[-1].item()).sqrt()


def condition_number(products: arb_mat, inverse: arb_mat) -> arb:
    return largest_singular_value(products) * largest_singular_value(inverse)


def unit_conditioning(products: arb_mat, inverse: arb_mat, constant: int | None) -> ScaledCondition:
    """κ with every column scaled to unit length, after centring if one column is the constant."""
    columns = [j for j in range(products.nrows()) if j != constant]
    if len(columns) < 2:
        return ScaledCondition(arb(1), [])
    entries, inverted = objects(products), objects(inverse)[np.ix_(columns, columns)]
    centred = entries[np.ix_(columns, columns)]
    if constant is not None:
        centred = centred - np.outer(
            entries[columns, constant], entries[constant, columns] / entries[constant, constant]
        )
    lengths = np.sqrt(centred.diagonal())
    scales = np.outer(lengths, lengths)
    return _conditioning(wide(centred / scales), wide(inverted * scales), columns)


def chebyshev_conditioning(products: arb_mat, inverse: arb_mat, frame: Frame) -> ScaledCondition:
    """κ with the columns, which are successive powers of x, replaced by Chebyshev polynomials on the frame."""
    degree = products.nrows() - 1
    there, back = arb_mat(chebyshev_in_powers(frame, degree)), arb_mat(powers_in_chebyshev(frame, degree))
    shifted = there.transpose() * products * there
    return _conditioning(shifted, back * inverse * back.transpose(), range(degree + 1))


def _conditioning(products: arb_mat, inverse: arb_mat, columns: Sequence[int]) -> ScaledCondition:
    number = condition_number(products, inverse)
    if not number > ILL_CONDITIONED:
        return ScaledCondition(number, [])
    weakest = np.linalg.eigh(_normalised(inverse)[0])[1][:, -1]
    return ScaledCondition(number, [columns[j] for j in prominent(weakest)])


def prominent(direction: Floats) -> list[int]:
    return [int(j) for j in np.flatnonzero(np.abs(direction) > 0.03 * np.abs(direction).max())]


def cholesky(products: arb_mat, rank: int) -> Objects:
    """F with F·Fᵀ = products, one column a step. Pivoting makes the columns shrink from first to last."""
    rest = objects(products.mid())
    remaining = list(range(len(rest)))
    factor = np.full((len(rest), rank), arb(0))
    for step in range(rank):
        sizes = [entry.mid() for entry in rest.diagonal()]
        pivot = sizes.index(max(sizes))
        column = objects(arb_mat([(rest[pivot] / sizes[pivot].sqrt()).tolist()]).mid())[0]
        factor[remaining, step] = column
        others = [j for j in range(len(rest)) if j != pivot]
        rest = rest[np.ix_(others, others)] - np.outer(column[others], column[others])
        del remaining[pivot]
    return factor


def singular_values(products: arb_mat, inverse: arb_mat, rank: int) -> list[arb]:
    """The non-zero singular values of A, each to its own relative accuracy. What underflows comes from the inverse."""
    values = leading_singular_values(products, rank)
    if len(values) < rank:
        smallest = [1 / value for value in leading_singular_values(inverse, rank)[: rank - len(values)]]
        values += [arb("nan")] * (rank - len(values) - len(smallest)) + smallest[::-1]
    return values


def leading_singular_values(products: arb_mat, rank: int) -> list[arb]:
    """A graded factor keeps its small singular values when it is rounded to float64, and LAPACK finds them."""
    scale = products.trace().mid().sqrt()
    found = np.linalg.svd((cholesky(products, rank) / scale).astype(float), compute_uv=False)
    return [scale * value for value in found[found > 1e-280].tolist()]
