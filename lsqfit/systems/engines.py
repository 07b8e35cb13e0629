"""Two ways to take a system apart: through its Gram, as a fit does, or by LAPACK when it has many columns."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple, Protocol

import numpy as np
from flint import arb, arb_mat

from lsqfit.errors import UsageError
from lsqfit.numerics import spectrum
from lsqfit.numerics.arrays import Floats, Objects
from lsqfit.numerics.dense import Dense
from lsqfit.numerics.exact import exact_gram, stacked
from lsqfit.numerics.gram import ROUNDING, Gram
from lsqfit.numerics.norms import lengths
from lsqfit.numerics.reduce import float_gram
from lsqfit.numerics.solve import solve
from lsqfit.numerics.wide import Precision, diagonal, objects, wide
from lsqfit.options import SystemSpec
from lsqfit.results.base import Number
from lsqfit.systems.equations import Equations, Slab

_ALWAYS_WIDE_COLUMNS = 40
_WIDE_IF_NEEDED_COLUMNS = 120
_MOST_WIDE_COLUMNS = 500
_EXACT_ENTRIES = 30_000
_STREAMED_FROM_ENTRIES = 3_000_000


class Piece(NamedTuple):
    """Some rows, as floats or as wide numbers. Both matrices have a column for each of those rows."""

    transpose: Objects
    b: Objects
    inverse: Objects


class Engine(Protocol):
    """Call the methods under `Precision(bits)`."""

    rows: int
    rank: int
    x: list[arb]
    residual: arb
    consistent: bool
    rounding: float | None  # if the rank fell short only because of rounding, its relative size
    arithmetic: str
    bits: int

    def relations(self) -> dict[int, Sequence[Number]]: ...

    def two_norms(self) -> tuple[arb, arb]:
        """Of A and of its pseudo-inverse."""

    def singular_values(self) -> list[arb]: ...

    def scaled(self) -> spectrum.ScaledCondition: ...

    def sure_digits(self) -> int: ...

    def pieces(self) -> Iterator[Piece]: ...


def engine_for(equations: Equations, spec: SystemSpec) -> Engine:
    columns, rows = len(equations.columns), equations.matrix.rows
    if spec.exact and columns > _MOST_WIDE_COLUMNS:
        raise UsageError(f"Exact arithmetic takes at most {_MOST_WIDE_COLUMNS} columns; this matrix has {columns:,}.")
    is_small = rows is not None and rows * columns <= _EXACT_ENTRIES
    if spec.exact or columns <= _ALWAYS_WIDE_COLUMNS:
        return WideEngine(equations, spec, exact=spec.exact or is_small)
    equations.expect_another_pass()
    augmented = equations.dense(_STREAMED_FROM_ENTRIES if columns <= _MOST_WIDE_COLUMNS else None)
    if augmented is None:
        return WideEngine(equations, spec, exact=False)
    engine = DenseEngine(augmented, spec, has_b=equations.has_b)
    if is_small and columns <= _WIDE_IF_NEEDED_COLUMNS and (engine.rounding is not None or engine.sure_digits() < 10):
        return WideEngine(equations, spec, exact=True)
    return engine


class WideEngine:
    def __init__(self, equations: Equations, spec: SystemSpec, *, exact: bool) -> None:
        self._equations, self._spec, self._exact = equations, spec, exact
        gram = self._gram(balanced=False)
        solution = solve(gram)
        # Rows in very different units can hide a small row under a large row's rounding.
        if solution.rank < solution.exact_rank == gram.rows and solve(self._gram(balanced=True)).rank == gram.rows:
            gram = gram._replace(rounding=gram.rounding._replace(relative=0 * gram.rounding.relative, grain=0.0))
            solution = solve(gram)
        self._solution, self.rows, self.rank, self.x, self.bits = (
            solution,
            gram.rows,
            solution.rank,
            solution.estimates,
            solution.bits,
        )
        self.arithmetic = "exact" if exact else "float64"
        is_blurred = self.rank < (solution.exact_rank if exact else min(self.rows, len(self.x)))
        self.rounding = float(gram.rounding.relative.max()) if is_blurred else None
        with Precision(self.bits):
            self.residual = solution.sse.sqrt()
            sizes = np.sqrt(np.array(diagonal(arb_mat(gram.products) / gram.denominator), object))
            blur = (sizes * gram.rounding.relative * np.abs(np.array([*self.x, arb(1)], object))).sum()
            self.consistent = not self.residual > blur

    def _gram(self, *, balanced: bool) -> Gram:
        def reduced(slab: Slab) -> Gram:
            roots = 1 / lengths(np.array(slab.values[:-1]), 0) if balanced else None
            return exact_gram(slab.exact(), roots, None) if self._exact else float_gram(slab.values, roots, None)

        gram = reduce(Gram.merged, map(reduced, self._equations.slabs(exact=self._exact)))
        gram = gram.restricted(range(1, gram.width), {})
        if self._spec.rank_tolerance is None:
            return gram
        return gram._replace(
            rounding=gram.rounding._replace(relative=np.full(gram.width + 1, self._spec.rank_tolerance))
        )

    def relations(self) -> dict[int, Sequence[Number]]:
        return self._solution.null_vectors()

    def two_norms(self) -> tuple[arb, arb]:
        return spectrum.largest_singular_value(self._solution.products), spectrum.largest_singular_value(
            self._solution.inverse
        )

    def singular_values(self) -> list[arb]:
        return spectrum.singular_values(self._solution.products, self._solution.inverse, self.rank) if self.rank else []

    def scaled(self) -> spectrum.ScaledCondition:
        if self.rank == len(self.x):
            return spectrum.unit_conditioning(self._solution.products, self._solution.inverse, None)
        products = objects(self._solution.products)
        sizes = np.array([entry.sqrt() if entry > 0 else arb(1) for entry in products.diagonal()], object)
        values = spectrum.leading_singular_values(wide(products / np.outer(sizes, sizes)), self.rank)
        return spectrum.ScaledCondition(values[0] / values[-1], [])

    def sure_digits(self) -> int:
        return 15 if self._exact or self.rank < len(self.x) else _digits_left(float(self.scaled().number))

    def pieces(self) -> Iterator[Piece]:
        inverse = self._solution.inverse
        # Through a factor, rounding costs κ and not κ².
        factor = None if self._exact else spectrum.cholesky(inverse, self.rank).astype(float)
        for slab in self._equations.slabs(exact=self._exact):
            if factor is None:
                integers, scales, denominator = stacked(slab.exact())
                columns: Any = objects(arb_mat(scales * integers) / denominator)
                yield Piece(columns[:-1], columns[-1], objects(inverse * wide(columns[:-1])))
            else:
                columns = np.array(slab.values)
                yield Piece(columns[:-1], columns[-1], factor @ (factor.T @ columns[:-1]))


class DenseEngine:
    arithmetic, bits = "float64", 128

    def __init__(self, augmented: Floats, spec: SystemSpec, *, has_b: bool) -> None:
        matrix, self._b = augmented[:, :-1], augmented[:, -1]
        rounding = ROUNDING if spec.rank_tolerance is None else spec.rank_tolerance
        self._dense = Dense.of(matrix, rounding, spectrum=not has_b)
        self.rows, self.rank = len(matrix), self._dense.rank
        self.rounding = max(rounding, 1e-15) if self.rank < min(matrix.shape) else None
        x = self._dense.solve(self._b) if self._b.any() else np.zeros(matrix.shape[1])
        residual = float(np.hypot.reduce(np.abs(self._b - matrix @ x)))
        blur = 4 * max(rounding, ROUNDING) * float(lengths(augmented, 0) @ np.abs([*x, 1]))
        self.x, self.residual = list(map(arb, x.tolist())), arb(residual)
        self.consistent = self.rank == self.rows or residual <= blur

    def relations(self) -> dict[int, Sequence[Number]]:
        return {column: vector.tolist() for column, vector in self._dense.relations().items()}

    def two_norms(self) -> tuple[arb, arb]:
        return arb(self._dense.norm), arb(self._dense.inverse_norm)

    def singular_values(self) -> list[arb]:
        """Those that are lost in the rounding of the largest are undefined, but for the last."""
        values = self._dense.singular_values[: self.rank].tolist()
        found = [arb(value if value > 1e-12 * values[0] else "nan") for value in values]
        return [*found[:-1], 1 / self.two_norms()[1]] if found else []

    def scaled(self) -> spectrum.ScaledCondition:
        number, weakest = self._dense.scaled_condition()
        is_weak = number > spectrum.ILL_CONDITIONED
        return spectrum.ScaledCondition(
            arb(number), spectrum.prominent(weakest) if is_weak and weakest is not None else []
        )

    def sure_digits(self) -> int:
        return _digits_left(self._dense.solving_condition())

    def pieces(self) -> Iterator[Piece]:
        yield Piece(self._dense.matrix.T, self._b, self._dense.pseudo_inverse)


def _digits_left(condition: float) -> int:
    return max(1, int(15.5 - math.log10(min(condition, 1e16))))
