"""Least squares from a Gram: normal equations in ball arithmetic, at whatever precision the problem needs."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple, TypeAlias

import numpy as np
from flint import arb, arb_mat

from lsqfit.errors import DataError
from lsqfit.linalg import rank
from lsqfit.linalg.arrays import EPSILON, Objects
from lsqfit.linalg.equilibration import equilibrations
from lsqfit.linalg.gram import Gram
from lsqfit.linalg.precision import Precision, diagonal, number, objects, snapped, wide
from lsqfit.linalg.symmetric import MANY_COLUMNS, PrecisionError, rounded_inverse, sure_inverse

_MOST_WORK = 5e12  # about half a minute, at bits^1.5 a product
_SPARE_WORK = 20_000_000  # bits × columns³, some hundredths of a second

Relations: TypeAlias = dict[int, list[arb]]  # a null vector for each dependent column


class LeastSquares(NamedTuple):
    """The least-squares solution of least norm. Compute with its numbers under `Precision(bits)`."""

    estimates: list[arb]
    sse: arb
    products: arb_mat  # AᵀA
    inverse: arb_mat  # its pseudo-inverse
    relations: Relations
    exact_rank: int  # the rank if no value had been rounded
    bits: int

    @property
    def rank(self) -> int:
        return len(self.estimates) - len(self.relations)

    def null_vectors(self) -> dict[int, Sequence[float | Decimal]]:
        """The relations, rounded."""
        return {dependent: list(map(number, vector)) for dependent, vector in self.relations.items()}


def solve(gram: Gram) -> LeastSquares:
    """Of the last column on the others."""
    solution = _solve(gram)
    if not gram.parts:
        return solution
    # Some rows dwarf the others. A lost rank or a perfect fit must then be confirmed: see equilibration.py.
    if solution.rank < solution.exact_rank:
        solution = _solve(gram, _true_relations(gram, solution))
    if not solution.sse.is_zero():
        return solution
    equilibrated = _solve(next(equilibrations(gram, [[*solution.estimates, arb(1)]])), solution.relations)
    if equilibrated.sse.is_zero():  # a perfect fit is the same under any weights, and these show it best
        return solution._replace(estimates=equilibrated.estimates)
    return _solve(gram._replace(rounding=gram.rounding._replace(arithmetic_error=0.0)), solution.relations)


def _true_relations(gram: Gram, solution: LeastSquares) -> Relations:
    """Those that still hold when the rows are weighted to one size."""
    for equilibrated in equilibrations(gram, ([*vector, arb(0)] for vector in solution.relations.values())):
        other = _solve(equilibrated)
        if other.rank > solution.rank:
            return _true_relations(gram, other)
        if other.rank == solution.rank:
            solution = other
    return solution.relations


def _solve(gram: Gram, known: Relations | None = None) -> LeastSquares:
    """If the relations are `known`, the rank is not judged again."""
    pivots = rank.exactly_independent(gram.products)
    independent = [column for column in pivots if column < gram.width]
    # Start with enough bits to hold the smallest column beside the largest, if that is cheap. It saves a second try.
    sizes = [entry.bit_length() for entry in diagonal(gram.products) if entry] or [0]
    bits = 256 + min(max(sizes) - min(sizes), _SPARE_WORK // (gram.width + 1) ** 3)
    while True:
        if bits**1.5 * len(independent) * gram.width**2 > _MOST_WORK:
            raise DataError(
                f"The columns span too many orders of magnitude to solve for {gram.width} coefficients in "
                "reasonable time. Lower the degree, or rescale the columns."
            )
        try:
            with Precision(bits):
                return _solve_at(bits, gram, independent, known, perfect=gram.width not in pivots)
        except PrecisionError as error:
            bits = error.bits
        except ZeroDivisionError:  # flint's word for "singular at this precision"; these columns are not singular
            bits *= 2


def _solve_at(bits: int, gram: Gram, independent: list[int], known: Relations | None, *, perfect: bool) -> LeastSquares:
    size = gram.width
    full = objects(arb_mat(gram.products) / gram.denominator)
    products, moments, lengths = wide(full[:size, :size]), full[:size, size:], np.sqrt(full.diagonal())
    uncertainty = (lengths * gram.rounding.relative + gram.rounding.inherited)[:size]
    may_be_quick = len(independent) == size and not known and gram.rounding.arithmetic_error >= EPSILON
    quick = _float_inverse(products, uncertainty) if may_be_quick else None
    if quick is None:
        kept, inverse, relations = _dependence(full, independent, uncertainty, known)
        estimates = inverse * wide(moments[kept])
    else:
        kept, inverse, relations, estimates = independent, quick, {}, _refined(products, quick, wide(moments))

    sse = full[size, size] - (wide(moments[kept].T) * estimates)[0, 0]
    is_perfect = perfect and (kept == independent or _is_perfect(gram.restricted(kept)))
    floor = lengths[size] * gram.rounding.arithmetic_error
    # Residuals below this are only the rounding of our own arithmetic, and so are coefficients of their size.
    if is_perfect or sse < floor * floor:
        sse = arb(0)
        for place in range(len(kept)):
            if abs(estimates[place, 0]) < floor * inverse[place, place].sqrt():
                estimates[place, 0] = 0
    elif sse.rel_accuracy_bits() < 64:
        raise PrecisionError(2 * bits)

    if relations:
        spread = _least_norm(np.array(list(relations.values()), object), kept)
        estimates, inverse = spread * estimates, spread * inverse * spread.transpose()
    values = list(map(snapped, estimates.entries()))
    return LeastSquares(values, sse, products, inverse, relations, len(independent), bits)


def _dependence(
    products: Objects, independent: list[int], uncertainty: Objects, known: Relations | None
) -> tuple[list[int], arb_mat, Relations]:
    """The columns that are kept, the inverse of their products, and the relations that give the others."""
    if known is None:
        kept, inverse = rank.independent_despite_rounding(products, independent, uncertainty)
        return kept, inverse, rank.relations(products, inverse, kept, uncertainty)
    kept = [column for column in independent if column not in known]
    # Their error balls are from another precision, and more bits here would not narrow them.
    relations = {column: [entry.mid() for entry in vector] for column, vector in known.items()}
    return kept, sure_inverse(wide(products[np.ix_(kept, kept)])), relations


def _is_perfect(gram: Gram) -> bool:
    return gram.width not in rank.exactly_independent(gram.products)


def _float_inverse(products: arb_mat, uncertainty: Objects) -> arb_mat | None:
    """A Gram that was made in float64 loses nothing more to a float64 inverse, if it is well conditioned."""
    inverse = rounded_inverse(products) if len(uncertainty) > MANY_COLUMNS else None
    return inverse if inverse is not None and rank.is_clearly_full(inverse, uncertainty) else None


def _refined(products: arb_mat, inverse: arb_mat, moments: arb_mat) -> arb_mat:
    """Iterative refinement. Each step gains the 12 digits of a rounded inverse; a close fit needs 40 for its SSE."""
    estimates = (inverse * moments).mid()
    for _ in range(3):
        estimates = (estimates + inverse * (moments - products * estimates).mid()).mid()
    return estimates


def _least_norm(null_vectors: Objects, kept: list[int]) -> arb_mat:
    """The map from a solution in the kept columns to the shortest one in all columns."""
    size = null_vectors.shape[1]
    # The rows of `span` are orthogonal to every null vector, and the shortest solution lies among them.
    span = np.zeros((len(kept), size), object)
    span[range(len(kept)), kept] = 1
    span[:, sorted({*range(size)} - {*kept})] = -null_vectors[:, kept].T
    rows = wide(span)
    return rows.transpose() * sure_inverse(rows * rows.transpose())
