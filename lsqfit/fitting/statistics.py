"""Each statistic, defined once. Call these under the solution's precision."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from flint import arb, arb_mat

from lsqfit.expressions.calculus import derivative
from lsqfit.expressions.evaluate import evaluate_wide
from lsqfit.expressions.tree import Node, parameter
from lsqfit.numerics.distributions import two_sided_p
from lsqfit.numerics.gram import Gram
from lsqfit.numerics.solve import LeastSquares
from lsqfit.numerics.wide import defined, number, snapped
from lsqfit.results.base import Number
from lsqfit.results.fits import Coefficient

_CANCELLED = 1e-7  # what is left of a sum that cancels, when its terms carry float64's rounding


class Sums(NamedTuple):
    """Weighted sums of squares."""

    residual: arb
    about_mean: arb
    about_zero: arb

    @staticmethod
    def of(gram: Gram, y: int, residual: arb) -> Sums:
        """From a Gram whose first column is the constant."""
        weight, first, second = gram.products[0, 0], gram.products[0, y], gram.products[y, y]
        return Sums(
            residual, arb(second * weight - first**2) / (weight * gram.denominator), arb(second) / gram.denominator
        )

    def residual_sd(self, dof: int) -> arb | None:
        return (self.residual / dof).sqrt() if dof else None

    def r2(self) -> arb | None:
        return snapped(1 - self.residual / self.about_mean) if self.about_mean > 0 else None

    def adjusted_r2(self, rows: int, dof: int) -> arb | None:
        r2 = self.r2()
        return None if r2 is None or not dof else snapped(1 - (1 - r2) * (rows - 1) / dof)

    def r2_uncentered(self) -> arb | None:
        return snapped(1 - self.residual / self.about_zero) if self.about_zero > 0 else None


class Likelihood(NamedTuple):
    """Gaussian, at its maximum. A perfect fit has none."""

    log: float | None
    parameters: int
    rows: int

    @staticmethod
    def of(sse: arb, gram: Gram, rank: int, *, absolute: bool, log_jacobian: float = 0.0) -> Likelihood:
        rows = gram.rows
        misfit = float(sse) if absolute else rows * (1 + float((sse / rows).log())) if sse > 0 else math.nan
        log = (gram.log_weights - rows * math.log(2 * math.pi) - misfit) / 2 + log_jacobian
        return Likelihood(log if math.isfinite(log) else None, rank + (not absolute), rows)

    def aic(self) -> float | None:
        return self._penalised(2)

    def bic(self) -> float | None:
        return self._penalised(math.log(self.rows))

    def bic_corrected(self) -> float | None:
        """BIC with the small-sample factor of AICc, without which a dozen points get too high a degree."""
        spare = self.rows - self.parameters - 1
        return self._penalised(math.log(self.rows) * self.rows / spare) if spare > 0 else None

    def _penalised(self, each: float) -> float | None:
        return None if self.log is None else -2 * self.log + each * self.parameters


class Estimates(NamedTuple):
    """Named values with their covariance, over the residual variance."""

    names: Sequence[str]
    values: Sequence[arb]
    inverse: arb_mat
    null_vectors: Sequence[Sequence[arb]]  # directions in which the data says nothing
    fixed: frozenset[str] = frozenset()

    @staticmethod
    def of(names: Sequence[str], values: Sequence[arb], solution: LeastSquares) -> Estimates:
        return Estimates(names, values, solution.inverse, list(solution.relations.values()))

    def transformed(self, names: Sequence[str], expressions: Sequence[Node]) -> Estimates:
        """Functions of the estimates, with errors carried through their derivatives."""
        leaves = [parameter(name) for name in self.names]
        values = dict(zip(leaves, self.values, strict=True))
        slopes = [evaluate_wide([derivative(each, leaf) for leaf in leaves], values) for each in expressions]
        jacobian = arb_mat(slopes)
        null_vectors = [[_product(row, vector) for row in slopes] for vector in self.null_vectors]
        inverse = jacobian * self.inverse * jacobian.transpose()
        return Estimates(names, evaluate_wide(expressions, values), inverse, null_vectors)

    def with_fixed(self, names: Sequence[str], fixed: Mapping[str, float]) -> Estimates:
        """All of `names`, of which those in `fixed` were not estimated."""
        if not fixed:
            return self
        nodes = [Node("number", text=repr(fixed[name])) if name in fixed else parameter(name) for name in names]
        return self.transformed(names, nodes)._replace(fixed=frozenset(fixed))

    def is_determined(self, place: int) -> bool:
        return self.names[place] not in self.fixed and all(vector[place].is_zero() for vector in self.null_vectors)

    def coefficients(self, sd: arb | None, dof: int | None, critical: float) -> list[Coefficient]:
        """`dof` is None where `sd` is known and not estimated."""
        found = []
        for place, (name, value) in enumerate(zip(self.names, self.values, strict=True)):
            if sd is None or not self.is_determined(place) or not value.is_finite():
                found.append(Coefficient(name, defined(value)))
                continue
            error = sd * abs(self.inverse[place, place].mid()).sqrt()
            t = defined(value / error)
            p = None if t is None else two_sided_p(float(t), dof)
            margin = error * critical
            found.append(
                Coefficient(name, number(value), defined(error), t, p, defined(value - margin), defined(value + margin))
            )
        return found

    def covariance(self, sd: arb | None) -> tuple[tuple[Number | None, ...], ...]:
        known = [sd is not None and self.is_determined(place) for place in range(len(self.names))]
        rows = (self.inverse * (0 if sd is None else sd * sd)).tolist()
        return tuple(
            tuple([defined(snapped(entry)) if one and other else None for entry, other in zip(row, known, strict=True)])
            for row, one in zip(rows, known, strict=True)
        )


def _product(slopes: Sequence[arb], vector: Sequence[arb]) -> arb:
    """Zero where the terms cancel: a·b is determined though a and b are not."""
    terms = [slope * entry for slope, entry in zip(slopes, vector, strict=True)]
    total = sum(terms, arb(0))
    return total if abs(total) > _CANCELLED * sum(map(abs, terms)) else arb(0)
