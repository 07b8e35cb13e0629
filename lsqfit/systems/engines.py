"""Two ways to solve Ax = b, behind one interface, and the choice between them.

A system of few columns is reduced to its Gram and solved in arbitrary precision, as a fit is. One of many columns goes
to LAPACK. If float64 leaves too few digits, the system is solved again exactly.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple, Protocol

import numpy as np
from flint import arb, arb_mat

from lsqfit.errors import DataError, UsageError
from lsqfit.linalg.arrays import EPSILON, Floats, Objects, lengths
from lsqfit.linalg.conditioning import (
    ILL_CONDITIONED,
    ScaledCondition,
    cholesky,
    largest_singular_value,
    leading_singular_values,
    prominent,
    singular_values,
    unit_conditioning,
    weakest_direction,
)
from lsqfit.linalg.dense import DenseMatrix
from lsqfit.linalg.equilibration import DWARFED, equilibrations
from lsqfit.linalg.exact import Exact, exact_gram, integer_matrix
from lsqfit.linalg.gram import MOST_GRAM_COLUMNS, ROUNDING, Gram
from lsqfit.linalg.precision import Precision, diagonal, objects, wide
from lsqfit.linalg.reduce import float_gram
from lsqfit.linalg.solve import solve
from lsqfit.options import SystemSpec
from lsqfit.results.base import Number
from lsqfit.systems.equations import EquationBlock, Equations

_FLOAT_DIGITS = 15
_ALWAYS_GRAM_COLUMNS = 40  # beyond these, only exact or streamed systems take the Gram
_EXACT_ENTRIES = 30_000  # up to here, a system of few columns is solved exactly from the start
_QUICK_COLUMNS, _QUICK_ENTRIES = 120, 60_000  # up to here, solving again exactly is quick
_STREAMED_FROM_ENTRIES = 3_000_000
_ENOUGH_DIGITS = 10  # with fewer, a system is solved again if that is quick
FEW_DIGITS = 6  # with fewer, it is solved again even if that is slow, or gets a warning


class InverseBlock(NamedTuple):
    """Some rows of A and b, and their columns of the pseudo-inverse, as floats or as wide numbers."""

    transpose: Objects
    b: Objects
    inverse: Objects


class Engine(Protocol):
    """Call the methods under `Precision(bits)`."""

    rows: int
    rank: int
    x: list[arb]
    residual: arb
    residual_error: arb  # how far rounding may have moved it
    consistent: bool
    rounding: float | None  # if the rank fell short only because of rounding, its relative size
    arithmetic: str
    bits: int

    def relations(self) -> dict[int, Sequence[Number]]: ...

    def two_norms(self) -> tuple[arb, arb]:
        """Of A and of its pseudo-inverse."""

    def singular_values(self) -> list[arb]: ...

    def scaled(self) -> ScaledCondition: ...

    def weakest_direction(self) -> Floats:
        """The unit change in x that shows least in Ax."""

    def sure_digits(self) -> int:
        """Of the norms and condition numbers."""

    def x_errors(self) -> list[arb]:
        """How far rounding may have moved each unknown."""

    def blocks(self) -> Iterator[InverseBlock]: ...


def digits_left(value: arb | float, error: arb | float) -> int:
    """How many leading digits of a value the error leaves alone."""
    if not error > 0:
        return _FLOAT_DIGITS
    return int(math.log10(min(float(abs(value) / error), 10**_FLOAT_DIGITS))) if abs(value) > error else 0


def leading_digits(engine: Engine) -> int:
    """The sure digits of x as a whole, counted from its largest unknown."""
    return digits_left(max(abs(value).mid() for value in engine.x), max(error.mid() for error in engine.x_errors()))


def x_digits(engine: Engine) -> tuple[int, ...]:
    return tuple(map(digits_left, engine.x, engine.x_errors()))


def engine_for(equations: Equations, spec: SystemSpec) -> Engine:
    """The quickest that is accurate enough."""
    columns, rows = len(equations.columns), equations.matrix.rows
    if spec.exact and columns > MOST_GRAM_COLUMNS:
        raise UsageError(f"Exact arithmetic takes at most {MOST_GRAM_COLUMNS} columns; this matrix has {columns:,}.")
    entries = math.inf if rows is None else rows * columns
    if spec.exact or (columns <= _ALWAYS_GRAM_COLUMNS and entries <= _EXACT_ENTRIES):
        return GramEngine(equations, spec, exact=True)
    if columns <= _ALWAYS_GRAM_COLUMNS and entries > _STREAMED_FROM_ENTRIES:
        return GramEngine(equations, spec, exact=False)  # in one pass, so that a long pipe need not be kept
    equations.expect_another_pass()
    engine: Engine
    if columns <= _ALWAYS_GRAM_COLUMNS:
        engine = GramEngine(equations, spec, exact=False)
    elif (augmented := equations.dense(_STREAMED_FROM_ENTRIES if columns <= MOST_GRAM_COLUMNS else None)) is None:
        return GramEngine(equations, spec, exact=False)
    else:
        engine = DenseEngine(augmented, spec, has_b=equations.has_b)
    with Precision(engine.bits):
        needs_exact = _needs_exact(engine, columns)
    if needs_exact:
        with suppress(DataError):  # too much work: the result then warns of its few digits
            return GramEngine(equations, spec, exact=True)
    return engine


def _needs_exact(engine: Engine, columns: int) -> bool:
    """Any doubt is enough where exact arithmetic is quick. Where it takes seconds, float64 must have failed."""
    if columns <= _QUICK_COLUMNS and engine.rows * columns <= _QUICK_ENTRIES:
        return bool(engine.rounding) or min(engine.sure_digits(), *x_digits(engine)) < _ENOUGH_DIGITS
    return columns <= MOST_GRAM_COLUMNS and leading_digits(engine) < FEW_DIGITS


class GramEngine:
    """Through the Gram, which is gathered in one pass. So the system may have any number of rows."""

    def __init__(self, equations: Equations, spec: SystemSpec, *, exact: bool) -> None:
        self._equations, self._spec, self._exact = equations, spec, exact
        gram = self._gram(balanced=False)
        solution = solve(gram)
        # Rows in very different units can hide a small row under a large row's rounding.
        if solution.rank < solution.exact_rank == gram.rows and solve(self._gram(balanced=True)).rank == gram.rows:
            gram = gram._replace(
                rounding=gram.rounding._replace(relative=0 * gram.rounding.relative, arithmetic_error=0.0)
            )
            solution = solve(gram)
        self._solution, self.x, self.bits = solution, solution.estimates, solution.bits
        self.rows, self.rank, self.arithmetic = gram.rows, solution.rank, "exact" if exact else "float64"
        is_singular_by_rounding = self.rank < (solution.exact_rank if exact else min(self.rows, len(self.x)))
        self.rounding = float(gram.rounding.relative.max()) if is_singular_by_rounding else None
        # Errors are judged with the rows equilibrated, so that the rounding of large ones does not count against all.
        self._equilibrated_gram, self._equilibrated = gram, solution
        if gram.parts:
            each_column = np.diag([arb(1)] * (gram.width + 1)) + arb(0)
            self._equilibrated_gram = next(equilibrations(gram, each_column))._replace(rounding=gram.rounding)
            self._equilibrated = solve(self._equilibrated_gram)
        with Precision(self.bits):
            self.residual = solution.sse.sqrt()
            self.residual_error = arb(0) if exact else EPSILON * self._term_lengths(gram).sum()
            # A tolerance that has not lowered the rank excuses no residual.
            excused = np.minimum(gram.rounding.relative, ROUNDING if spec.rank_tolerance and not self.rounding else 1)
            self.consistent = all(
                not each.sse.sqrt() > (self._term_lengths(rows) * excused).sum()
                for rows, each in ((gram, solution), (self._equilibrated_gram, self._equilibrated))
            )

    def _term_lengths(self, gram: Gram) -> Objects:
        """Of each column times its unknown, and then of b."""
        return np.asarray(gram.lengths() * np.abs(np.array([*self.x, arb(1)], object)))

    def _gram(self, *, balanced: bool) -> Gram:
        def reduced(block: EquationBlock) -> Gram:
            sqrt_weights = 1 / lengths(np.array(block.values[:-1]), 0) if balanced else None
            return (
                exact_gram(block.exact(), sqrt_weights, None) if self._exact else float_gram(block.values, sqrt_weights)
            )

        gram = reduce(Gram.merged, map(reduced, self._equations.blocks(exact=self._exact)))
        gram = gram.restricted(range(1, gram.width))
        if self._spec.rank_tolerance is None:
            return gram
        return gram._replace(
            rounding=gram.rounding._replace(relative=np.full(gram.width + 1, self._spec.rank_tolerance))
        )

    def relations(self) -> dict[int, Sequence[Number]]:
        return self._solution.null_vectors()

    def two_norms(self) -> tuple[arb, arb]:
        products, inverse = self._solution.products, self._solution.inverse
        return largest_singular_value(products), largest_singular_value(inverse)

    def weakest_direction(self) -> Floats:
        return weakest_direction(self._solution.inverse)

    def singular_values(self) -> list[arb]:
        return singular_values(self._solution.products, self._solution.inverse, self.rank) if self.rank else []

    def scaled(self) -> ScaledCondition:
        if self.rank == len(self.x):
            return unit_conditioning(self._solution.products, self._solution.inverse, None)
        products = objects(self._solution.products)
        sizes = np.array([entry.sqrt() if entry > 0 else arb(1) for entry in products.diagonal()], object)
        values = leading_singular_values(wide(products / np.outer(sizes, sizes)), self.rank)
        return ScaledCondition(values[0] / values[-1], [])

    def sure_digits(self) -> int:
        if self._exact:
            return _FLOAT_DIGITS
        # √Hⱼⱼ times the length of column j is the factor by which the others amplify its rounding.
        errors = (
            np.sqrt(np.array(diagonal(self._equilibrated.inverse), object)) * self._equilibrated_gram.lengths()[:-1]
        )
        return max(1, digits_left(1.0, EPSILON * max(1.0, float(errors.sum()))))

    def x_errors(self) -> list[arb]:
        """To first order: rounding acts once through the equations, and once more through their residual."""
        if self._exact:
            return [arb(0)] * len(self.x)
        inverse, sizes = np.abs(objects(self._equilibrated.inverse)), self._equilibrated_gram.lengths()[:-1]
        errors = np.sqrt(inverse.diagonal()) * self._term_lengths(self._equilibrated_gram).sum()
        errors += inverse @ sizes * self._equilibrated.sse.sqrt()
        return list(EPSILON * errors)

    def blocks(self) -> Iterator[InverseBlock]:
        inverse = self._solution.inverse
        # Through a factor, rounding costs κ and not κ². That is still too much beside rows that dwarf the others.
        is_wide = self._exact or self._equilibrated is not self._solution
        factor = None if is_wide else cholesky(inverse, self.rank).astype(float)
        for block in self._equations.blocks(exact=self._exact):
            if factor is None:
                given = block.exact() if self._exact else list(map(Exact.of_floats, block.values))
                integers, scales, denominator = integer_matrix(given)
                columns: Any = objects(arb_mat(scales * integers) / denominator)
                yield InverseBlock(columns[:-1], columns[-1], objects(inverse * wide(columns[:-1])))
            else:
                columns = np.array(block.values)
                yield InverseBlock(columns[:-1], columns[-1], factor @ (factor.T @ columns[:-1]))


class DenseEngine:
    """For many columns: [A b] is held in memory, and solved in float64."""

    arithmetic, bits = "float64", 128

    def __init__(self, augmented: Floats, spec: SystemSpec, *, has_b: bool) -> None:
        matrix, self._b = augmented[:, :-1], augmented[:, -1]
        rounding = ROUNDING if spec.rank_tolerance is None else spec.rank_tolerance
        self._dense = DenseMatrix.of(matrix, rounding, spectrum=not has_b)
        self.rows, self.rank = len(matrix), self._dense.rank
        self.rounding = max(rounding, 1e-15) if self.rank < min(matrix.shape) else None
        x, errors = self._dense.solve(self._b) if self._b.any() else np.zeros((2, matrix.shape[1]))
        if self.rounding and x.any():  # x then rests on the relations between the columns too
            errors = np.maximum(errors, np.abs(x) * self._dense.inverse_error)
        self.x, self._errors = list(map(arb, x.tolist())), list(map(arb, errors.tolist()))
        misfits, sizes = np.abs(self._b - matrix @ x), self._equation_sizes(x)
        self.consistent = self.rank == self.rows or _is_noise(misfits, 4 * max(self.rounding or 0, ROUNDING) * sizes)
        # The rounding of one large row could outweigh the true residual of all the others.
        noise = 4 * ROUNDING * sizes
        is_met = self.rank == self.rows or _is_noise(misfits, noise)
        self.residual = arb(0 if is_met else float(np.hypot.reduce(misfits[misfits > noise], initial=0)))
        self.residual_error = arb(float(np.hypot.reduce(EPSILON * sizes[misfits > noise], initial=0)))

    def _equation_sizes(self, x: Floats) -> Floats:
        """For each row, a bound on the terms that are added up in it."""
        units = self._dense.column_scales
        row_lengths = lengths(self._dense.matrix / units, 1, of_zeros=0)
        return np.asarray(row_lengths * np.hypot.reduce(x * units, initial=0) + np.abs(self._b))

    def relations(self) -> dict[int, Sequence[Number]]:
        return {column: vector.tolist() for column, vector in self._dense.relations.items()}

    def two_norms(self) -> tuple[arb, arb]:
        return arb(self._dense.norm), arb(self._dense.inverse_norm)

    def singular_values(self) -> list[arb]:
        """Those that are lost in the rounding of the largest are undefined, but for the last."""
        values = self._dense.singular_values[: self.rank].tolist()
        found = [arb(value if value > 1e-9 * values[0] else "nan") for value in values]
        return [*found[:-1], 1 / self.two_norms()[1]] if found else []

    def scaled(self) -> ScaledCondition:
        number, weakest = self._dense.scaled_condition()
        is_weak = number > ILL_CONDITIONED
        return ScaledCondition(arb(number), prominent(weakest) if is_weak and weakest is not None else [])

    def weakest_direction(self) -> Floats:
        return self._dense.weakest_direction

    def sure_digits(self) -> int:
        return max(1, digits_left(1.0, self._dense.inverse_error))

    def x_errors(self) -> list[arb]:
        return self._errors

    def blocks(self) -> Iterator[InverseBlock]:
        yield InverseBlock(self._dense.matrix.T, self._b, self._dense.pseudo_inverse)


def _is_noise(misfits: Floats, noise: Floats) -> bool:
    """As a whole; and no row is far beyond its own share, though least squares spreads the noise about."""
    return bool(np.hypot.reduce(misfits) <= np.hypot.reduce(noise) and (misfits <= noise / DWARFED).all())
