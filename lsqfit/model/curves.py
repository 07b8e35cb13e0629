"""Fitted functions that can be evaluated, with their uncertainty, without losing digits.

In a rank-deficient fit, each null vector is a relation that the terms keep in every row of the data. The data
determines the curve only at points where they keep it too: in the textbook's word, the value there is estimable.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat

from lsqfit.expressions.calculus import derivative, input_sensitivity
from lsqfit.expressions.evaluate import Columns, Points, exact_columns, float_columns, some_rows
from lsqfit.expressions.tree import ONE, Node, column, constant, parameter, power
from lsqfit.linalg.arrays import EPSILON, Floats, Objects, lengths
from lsqfit.linalg.bases import Frame, fill_chebyshev, powers_in_chebyshev
from lsqfit.linalg.conditioning import cholesky, covariance_in_chebyshev
from lsqfit.linalg.exact import design_columns, integer_matrix
from lsqfit.linalg.gram import ROUNDING
from lsqfit.linalg.precision import Precision, cached, floats, objects, wide
from lsqfit.linalg.symmetric import rounded_factor

_FLOATS_SUFFICE = 1e7  # a limit on the condition number of the shifted basis
_CANCELLED = 1e-7  # a value this much smaller than its terms has lost too many digits
_WIDE_FACTOR_COLUMNS = 64  # up to here, the covariance is quickly factored in wide numbers
OFF_RELATION = 1e-6  # a point keeps a relation if it misses by less than this share of the terms in it
_TERM_ROUNDING = 16 * ROUNDING  # with room for that of the null vector


class Design(NamedTuple):
    """The columns of a linear model: a constant, then the terms, or the powers of a polynomial's single term."""

    terms: tuple[Node, ...]
    degree: int | None

    @property
    def width(self) -> int:
        return 1 + (len(self.terms) if self.degree is None else self.degree)

    def columns(self) -> list[Node]:
        if self.degree is None:
            return [ONE, *self.terms]
        return [power(self.terms[0], constant(order)) for order in range(self.degree + 1)]


class Estimate(NamedTuple):
    value: Floats
    directions: Floats  # one row for each independent error, in units of the residual SD; NaN where undetermined

    @property
    def spread(self) -> Floats:
        """The standard error of the value, over the residual SD."""
        return lengths(self.directions, 0, of_zeros=0)


@dataclass(frozen=True, eq=False, repr=False)
class LinearCurve:
    """Wide coefficients in the user's basis. They are used as they are, or rounded in a shifted basis for speed."""

    design: Design
    ranges: Sequence[tuple[float, float]]  # of the terms
    coefficients: Sequence[arb]  # for every column of the design
    inverse: arb_mat  # the covariance, over the residual variance
    null_vectors: Sequence[Sequence[arb]]
    rank: int
    bits: int

    def __reduce__(self) -> tuple[Any, ...]:
        """For Dask's workers: flint's numbers do not pickle."""
        rows = [self.coefficients, *self.inverse.tolist(), *self.null_vectors]
        pairs = [[tuple(map(int, value.mid().man_exp())) for value in row] for row in rows]
        # Another machine's LAPACK might turn the factor's columns round.
        cached = {"_rounded_factor": self._rounded_factor}
        return _restored, (self.design, self.ranges, pairs, self.rank, self.bits), cached

    def evaluate(self, points: Columns, *, precise: bool = False) -> Estimate:
        """`precise` works from the points' decimal text, at some microseconds a row."""
        terms = float_columns(self.design.terms, points)
        matrix, is_stable = self._shifted
        with np.errstate(all="ignore"):
            basis = self._shifted_basis(terms)
            results = matrix.T @ basis
            if self.null_vectors:
                undetermined = (np.abs(results[1 + self.rank :]) > np.add(*self.relation_slack(points))).any(axis=0)
            # One huge row sets the size of the shifted coefficients, which then cancel at all the other rows.
            doubtful = np.abs(results[0]) < _CANCELLED * np.abs(matrix[:, 0]).sum()
        if precise or not is_stable:
            doubtful = np.logical_and.reduce([np.isfinite(term) for term in terms])
        if doubtful.any():
            results[:, doubtful] = self._evaluate_wide(points, doubtful)
        directions = results[1 : 1 + self.rank] if self.rank else np.zeros_like(results[:1])
        if self.null_vectors:
            directions[:, undetermined] = np.nan
        return Estimate(results[0], directions)

    def values_at(self, points: Columns) -> Floats:
        """In float64 and without their errors, for the many trial curves of an iteration."""
        with np.errstate(all="ignore"):
            return self._shifted_coefficients @ self._shifted_basis(float_columns(self.design.terms, points))

    def at_terms(self, values: Floats) -> Estimate:
        """Where the terms have these values, whether or not any point would give them."""
        terms = {str(place): each for place, each in enumerate(values)}
        in_terms = replace(self, design=self.design._replace(terms=tuple(map(column, terms))))
        vars(in_terms).update(_matrix=self._matrix, _shifted=self._shifted)  # slow to find, and the same
        return in_terms.evaluate(Points(terms))

    def factor(self) -> Objects:
        """F with F·Fᵀ = inverse. Its columns are the errors that `Estimate.directions` has as rows."""
        return objects(self._matrix)[:, 1 : 1 + self.rank]

    @np.errstate(all="ignore")
    def relation_slack(self, points: Columns) -> tuple[Floats, Floats]:
        """How far each null vector's relation (a row) may be from 0 at each point that keeps it, in two parts: for
        rounding, and for a point that was typed with few digits."""
        terms = float_columns(self.design.terms, points)
        basis, vectors = self._shifted_basis(terms), self._shifted[0][:, 1 + self.rank :].T
        reaches = np.abs(self.ranges).max(axis=1)[:, None]
        inherited = usable_slopes(np.array(float_columns(list(map(input_sensitivity, self.design.terms)), points)))
        errors = _TERM_ROUNDING * (np.maximum(np.abs(terms), reaches) + inherited)
        if self.design.degree is not None:
            # A relation between powers is exact, and holds at the data's own x alone.
            change = vectors @ (self._shifted_basis([terms[0] + errors[0]]) - basis)
            own_rounding = 8 * EPSILON * self.design.width * np.abs(basis).max(axis=0)
            return np.abs(change) + np.abs(vectors).sum(axis=1)[:, None] * own_rounding, np.zeros_like(change)
        # The terms count from zero or from the middle of the data, whichever makes them smaller.
        centres, halves = np.array(self._frames).T[:, :, None]
        shares = np.abs(vectors[:, 1:]) / halves.T
        from_middle = np.maximum(np.abs(terms - centres), np.diff(self.ranges) / 2)
        return shares @ errors, OFF_RELATION * np.minimum(shares @ np.abs(terms), shares @ from_middle)

    def _evaluate_wide(self, points: Columns, rows: np.ndarray) -> Floats:
        chosen = some_rows(points, rows)
        columns = design_columns(exact_columns(self.design.terms, chosen), self.design.degree, int(rows.sum()))
        integers, scales, denominator = integer_matrix(columns)
        with Precision(self.bits):
            return floats((self._matrix.transpose() * arb_mat(scales) / denominator) * arb_mat(integers))

    @cached
    def _frames(self) -> list[Frame]:
        # A term that reaches 0 needs no shift. That of many 0/1 terms would take the constant far from every row.
        is_wide = len(self.ranges) > _WIDE_FACTOR_COLUMNS
        ranges = [
            (min(low, -high), max(high, -low)) if is_wide and low <= 0 <= high else (low, high)
            for low, high in self.ranges
        ]
        frames = [Frame.around(low, high) for low, high in ranges]
        return [Frame(centre, half or abs(centre) or 1.0) for centre, half in frames]

    def _shifted_basis(self, terms: list[Floats]) -> Floats:
        basis = np.empty((self.design.width, len(terms[0])))
        if self.design.degree is not None:
            fill_chebyshev(basis, terms[0], self._frames[0])
            basis[0, np.isnan(terms[0])] = np.nan
            return basis
        basis[0] = 1
        for row, term, (centre, half) in zip(basis[1:], terms, self._frames, strict=True):
            np.divide(np.subtract(term, centre, out=row), half, out=row)
        return basis

    @cached
    def _to_shifted(self) -> arb_mat:
        """Turns coefficients of the user's columns into those of the shifted ones."""
        if self.design.degree is not None:
            with Precision(self.bits):
                return arb_mat(powers_in_chebyshev(self._frames[0], self.design.degree))
        change = arb_mat(self.design.width, self.design.width)
        change[0, 0] = 1
        for place, (centre, half) in enumerate(self._frames, 1):
            change[0, place], change[place, place] = centre, half
        return change

    @cached
    def _shifted_coefficients(self) -> Floats:
        with Precision(self.bits):
            return floats(self._to_shifted * arb_mat([list(self.coefficients)]).transpose())[:, 0]

    @cached
    def _rounded_factor(self) -> Floats | None:
        """A factor of the shifted covariance, where float64 can find it and wide numbers would be slow."""
        if self.design.width <= _WIDE_FACTOR_COLUMNS:
            return None
        with Precision(self.bits):
            if self.design.degree is not None:
                covariance = covariance_in_chebyshev(self.inverse, self._frames[0])
                return rounded_factor(covariance, self.rank, _FLOATS_SUFFICE)
            # The shift mixes only the constant with the others. Their scales can wait for the factor.
            centres, halves = np.array([(1.0, 1.0), *self._frames]).T
            covariance, mix = self.inverse.mid(), wide(centres[None])
            first = mix * covariance
            for place in range(1, self.design.width):
                covariance[0, place] = covariance[place, 0] = first[0, place]
            covariance[0, 0] = (first * mix.transpose())[0, 0]
            return rounded_factor(covariance, self.rank, _FLOATS_SUFFICE, halves)

    @cached
    def _matrix(self) -> arb_mat:
        """As columns: the coefficients, a factor of their covariance, and the null vectors."""
        with Precision(self.bits):
            if self._rounded_factor is None:
                factor = cholesky(self.inverse, self.rank)
            else:
                factor = objects(self._to_shifted.solve(wide(self._rounded_factor), algorithm="approx"))
            return wide(np.array([self.coefficients, *factor.T, *self.null_vectors], object).T).mid()

    @cached
    def _shifted(self) -> tuple[Floats, bool]:
        """`_matrix` in the shifted basis, rounded; and whether float64 is enough to evaluate it."""
        with Precision(self.bits):
            if self._rounded_factor is None:
                matrix = floats(self._to_shifted * self._matrix)
            else:
                vectors = floats(self._to_shifted * wide(np.array([self.coefficients, *self.null_vectors], object).T))
                matrix = np.hstack([vectors[:, :1], self._rounded_factor, vectors[:, 1:]])
        factor = matrix[:, 1 : 1 + self.rank]
        if not np.isfinite(matrix).all():
            return matrix, False
        return matrix, not self.rank or bool(np.linalg.cond(factor) < _FLOATS_SUFFICE)


def _restored(design: Design, ranges: Any, pairs: list[list[tuple[int, int]]], rank: int, bits: int) -> LinearCurve:
    with Precision(bits):
        coefficients, *rows = (list(map(arb, row)) for row in pairs)
    return LinearCurve(design, ranges, coefficients, arb_mat(rows[: design.width]), rows[design.width :], rank, bits)


class FormulaCurve(NamedTuple):
    """A non-linear formula at its optimum. The uncertainty is that of its tangent plane."""

    formula: Node
    values: Mapping[str, float]
    factor: Floats  # F·Fᵀ is the covariance of `values`, over the residual variance
    null_vectors: Floats  # as rows

    def evaluate(self, points: Columns, *, precise: bool = False) -> Estimate:
        values = {parameter(name): np.float64(value) for name, value in self.values.items()}
        value, *slopes = float_columns(
            [self.formula, *(derivative(self.formula, leaf) for leaf in values)], points, values
        )
        jacobian = usable_slopes(np.array(slopes))
        with np.errstate(all="ignore"):
            directions = self.factor.T @ jacobian
            if len(self.null_vectors):
                allowed = OFF_RELATION * (np.abs(self.null_vectors) @ np.abs(jacobian))
                directions[:, (np.abs(self.null_vectors @ jacobian) > allowed).any(axis=0)] = np.nan
        return Estimate(value, directions)


def usable_slopes(slopes: Floats) -> Floats:
    """Where a formula is finite and its derivative is 0·∞, as for x^b at 0 or in a saturated tail, it is flat."""
    with np.errstate(all="ignore"):
        return slopes if np.isfinite(slopes.sum()) else np.nan_to_num(slopes, posinf=0, neginf=0)


Curve = LinearCurve | FormulaCurve
