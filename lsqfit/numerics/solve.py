"""The one solver: normal equations in ball arithmetic, at whatever precision the problem turns out to need."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat

from lsqfit.errors import DataError
from lsqfit.numerics import rank
from lsqfit.numerics.arrays import Objects
from lsqfit.numerics.gram import Gram
from lsqfit.numerics.wide import Precision, diagonal, number, objects, snapped, wide

_MOST_WORK = 5e12  # about half a minute, at bits^1.5 a product


class LeastSquares(NamedTuple):
    """The least-squares solution of least norm. Compute with its numbers under `Precision(bits)`."""

    estimates: list[arb]
    sse: arb
    products: arb_mat  # AᵀA
    inverse: arb_mat  # its pseudo-inverse
    relations: dict[int, list[arb]]  # a null vector for each dependent column
    exact_rank: int  # the rank if no value had been rounded
    bits: int

    @property
    def rank(self) -> int:
        return len(self.estimates) - len(self.relations)

    def null_vectors(self) -> dict[int, Sequence[float | Decimal]]:
        """The relations, rounded."""
        return {dependent: list(map(number, vector)) for dependent, vector in self.relations.items()}


def solve(gram: Gram) -> LeastSquares:
    pivots = rank.exactly_independent(gram.products)
    independent = [column for column in pivots if column < gram.width]
    sizes = [entry.bit_length() for entry in diagonal(gram.products) if entry] or [0]
    bits = 256 + max(sizes) - min(sizes)
    while True:
        if bits**1.5 * len(independent) * gram.width**2 > _MOST_WORK:
            raise DataError(
                f"The columns span too many orders of magnitude to solve for {gram.width} coefficients in "
                "reasonable time. Lower the degree, or rescale the columns."
            )
        try:
            with Precision(bits):
                return _solve_at(bits, gram, independent, perfect=gram.width not in pivots)
        except ZeroDivisionError:  # flint's word for "singular at this precision"; these columns are not singular
            bits *= 2


def _solve_at(bits: int, gram: Gram, independent: list[int], *, perfect: bool) -> LeastSquares:
    size = gram.width
    full = objects(arb_mat(gram.products) / gram.denominator)
    products = wide(full[:size, :size])
    kept = independent
    inverse = _inverse(products if len(kept) == size else wide(full[np.ix_(kept, kept)]), bits)

    lengths = np.sqrt(full.diagonal())
    blur = lengths * gram.rounding.relative + gram.rounding.inherited
    if gram.rounding.relative[:size].any() or gram.rounding.inherited.any():
        shares = (blur[kept] / lengths[kept]).astype(float)
        kept = [kept[place] for place in rank.independent_despite_rounding(inverse, lengths[kept], shares)]
        if kept != independent:
            inverse, perfect = _inverse(wide(full[np.ix_(kept, kept)]), bits), False

    moments = wide(full[kept, size:])
    estimates = inverse * moments
    sse = arb(0) if perfect else full[size, size] - (moments.transpose() * estimates)[0, 0]
    # Residuals within the grain of our own arithmetic are its doing, and so are coefficients of their size.
    grain = lengths[size] * gram.rounding.grain
    if not sse > grain * grain:
        sse = arb(0)
        for place in range(len(kept)):
            if abs(estimates[place, 0]) < grain * inverse[place, place].sqrt():
                estimates[place, 0] = 0

    relations = {j: rank.relation(full, inverse, kept, j, blur[:size]) for j in sorted({*range(size)} - {*kept})}
    if relations:
        spread = _least_norm(np.array(list(relations.values()), object), kept, bits)
        estimates, inverse = spread * estimates, spread * inverse * spread.transpose()
    return LeastSquares(
        list(map(snapped, estimates.entries())), sse, products, inverse, relations, len(independent), bits
    )


def _inverse(matrix: arb_mat, bits: int) -> arb_mat:
    """Demand half of the working precision and more: a later change of basis may cancel as much again."""
    inverse = matrix.inv()
    if any(entry.rel_accuracy_bits() < bits // 2 + 64 for entry in diagonal(inverse)):
        raise ZeroDivisionError
    return inverse


def _least_norm(null_vectors: Objects, kept: list[int], bits: int) -> arb_mat:
    """The map from a solution in the kept columns to the shortest one in all columns."""
    size = null_vectors.shape[1]
    # The rows of `span` are orthogonal to every null vector, and the shortest solution lies among them.
    span = np.zeros((len(kept), size), object)
    span[range(len(kept)), kept] = 1
    span[:, sorted({*range(size)} - {*kept})] = -null_vectors[:, kept].T
    rows = wide(span)
    return rows.transpose() * _inverse(rows * rows.transpose(), bits)
