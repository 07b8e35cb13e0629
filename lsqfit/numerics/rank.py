"""Which columns depend on which. The answer depends on neither the columns' order nor their units."""

from collections.abc import Sequence

import numpy as np
from flint import arb, arb_mat, fmpz_mat, nmod_mat

from lsqfit.numerics.arrays import EPSILON, Floats, Objects
from lsqfit.numerics.wide import objects, wide

# A non-zero determinant passes for zero only if this prime divides it.
_PRIME = 4611686018427387847


def exactly_independent(products: fmpz_mat) -> list[int]:
    """The columns that are not exact combinations of earlier ones."""
    echelon, rank = nmod_mat(products, _PRIME).rref()
    if rank == products.nrows():
        return list(range(rank))
    return [next(column for column, entry in enumerate(row) if entry) for row in echelon.tolist()[:rank]]


def within_rounding(unit_inverse: Floats, rounding: Floats) -> Floats:
    """The rank rule, for columns of unit length with inverse Gram H. A column that scores 1 or more is dependent.

    Column j is β = -Hⱼ/Hⱼⱼ times the others, but for a remainder of length 1/√Hⱼⱼ. The score is the rounding of all
    the values in that relation, Σ|βᵢ|·roundingᵢ, over the remainder.
    """
    return np.abs(unit_inverse) @ rounding / np.sqrt(unit_inverse.diagonal())


def directions_beyond_rounding(singular_values: Floats, directions: Floats, rounding: float) -> int:
    """The same rule where only float64 is at hand, for the singular vectors (as rows) of unit columns."""
    noise = rounding * np.abs(directions[: len(singular_values)]).sum(axis=1) + 4 * EPSILON * singular_values[0]
    return int(np.cumprod(singular_values > noise).sum())


def independent_despite_rounding(inverse: arb_mat, lengths: Objects, rounding: Floats) -> list[int]:
    """Set aside dependent columns one by one, until the rest pass the rank rule."""
    kept = list(range(len(lengths)))
    # Since |Hᵢⱼ| ≤ √(Hᵢᵢ·Hⱼⱼ), the diagonal alone clears most fits.
    if sum(inverse[j, j].sqrt() * lengths[j] * rounding[j] for j in kept) < 1:
        return kept
    unit = objects(inverse) * np.outer(lengths, lengths)
    while kept:
        largest = max(entry.mid() for entry in unit.diagonal())
        scaled = (unit / largest).astype(float)
        # Of the columns that matter to a relation, drop the last: it reads as made from the earlier ones.
        leading = np.flatnonzero(scaled.diagonal() > 1e-4)
        np.fill_diagonal(scaled, np.maximum(scaled.diagonal(), 1e-300))
        scores = within_rounding(scaled, rounding[kept]) * min(float(largest.sqrt()), 1e150)
        if scores.max() < 1:
            break
        drop = int(max(leading[scores[leading] >= 1], default=scores.argmax()))
        rest = [j for j in range(len(kept)) if j != drop]
        unit = objects(
            wide(unit[np.ix_(rest, rest)] - np.outer(unit[rest, drop], unit[drop, rest] / unit[drop, drop])).mid()
        )
        del kept[drop]
    return kept


def relation(products: Objects, inverse: arb_mat, kept: Sequence[int], column: int, blur: Objects) -> list[arb]:
    """A null vector: 1 at `column`, and minus its make-up from the `kept` columns, without terms that are noise.

    `blur` is the length of each column's rounding.
    """
    weights = (inverse * wide(products[kept, column : column + 1])).entries()
    noise = blur[column] + sum(abs(weight) * blur[j] for weight, j in zip(weights, kept, strict=True))
    support = [j for place, j in enumerate(kept) if abs(weights[place]) > noise * inverse[place, place].sqrt()]
    if len(support) < len(kept):
        block = wide(products[np.ix_(support, support)])
        weights = block.solve(wide(products[support, column : column + 1])).entries()
    vector = [arb(j == column) for j in range(len(blur))]
    for weight, j in zip(weights, support, strict=True):
        vector[j] = -weight
    return vector
