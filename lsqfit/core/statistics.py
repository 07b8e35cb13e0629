"""Each statistic, defined once, for a batch of groups.

Every array here has a first axis for the groups. Its entries are float64 when many groups were solved together, and
wide numbers when one was solved alone; then call these under the batch's precision. What is undefined is NaN.
"""

import math
from typing import NamedTuple

import numpy as np
from flint import arb

from lsqfit.linalg.arrays import Floats, Integers, Objects
from lsqfit.linalg.distributions import f_ps
from lsqfit.linalg.generic import Numbers, batch_of_one, diagonals, without_noise
from lsqfit.linalg.gram import Gram


class Sums(NamedTuple):
    """Weighted sums of squares."""

    residual: Numbers
    about_mean: Numbers
    about_zero: Numbers

    @staticmethod
    def of(gram: Gram, y: int, residual: arb) -> "Sums":
        """For one group, from a Gram whose first column is the constant."""
        weight, first, second = gram.products[0, 0], gram.products[0, y], gram.products[y, y]
        about_mean = arb(second * weight - first**2) / (weight * gram.denominator)
        return Sums(*map(batch_of_one, (residual, about_mean, arb(second) / gram.denominator)))

    @staticmethod
    def of_residuals(gram: Gram, like: "Sums") -> "Sums":
        """From the Gram of 1, y and the residual. Where the sums `like` show a perfect fit, these do too."""
        return Sums.of(gram, 1, arb(0) if like.residual[0].is_zero() else arb(gram.products[2, 2]) / gram.denominator)

    def variance(self, dof: Integers | Floats) -> Numbers:
        return np.asarray(self.residual / np.where(dof > 0, dof, np.nan))

    def residual_sd(self, dof: Integers) -> Numbers:
        return np.asarray(np.sqrt(self.variance(dof)))

    def r2(self) -> Numbers:
        return without_noise(1 - self.residual / self.about_mean)

    def adjusted_r2(self, rows: Integers, dof: Integers) -> Numbers:
        return without_noise(1 - self.variance(dof) * (rows - 1) / self.about_mean)

    def r2_uncentered(self) -> Numbers:
        return without_noise(1 - self.residual / self.about_zero)


class Likelihood(NamedTuple):
    """At its maximum."""

    log: Floats
    parameters: Integers
    rows: Integers
    deviance: Floats | None = None  # of counts

    @staticmethod
    def of(sse: Numbers, rows: Integers, rank: Integers, log_weights: Floats, *, absolute: bool) -> "Likelihood":
        """For Gaussian noise, under which a perfect fit has none."""
        misfit = sse.astype(float) if absolute else rows * (1 + np.log(sse / rows).astype(float))
        log = (log_weights - rows * math.log(2 * math.pi) - misfit) / 2
        return Likelihood(np.where(np.isfinite(log), log, np.nan), rank + (not absolute), rows)

    def aic(self) -> Floats:
        return -2 * self.log + 2 * self.parameters

    def aicc(self) -> Floats:
        """AIC corrected for small samples (Hurvich and Tsai, 1989)."""
        return np.asarray(-2 * self.log + 2 * self.parameters * self._small_sample_factor())

    def bic(self) -> Floats:
        return np.asarray(-2 * self.log + np.log(self.rows) * self.parameters)

    def bic_corrected(self) -> Floats:
        """BIC with the small-sample factor of AICc."""
        return np.asarray(-2 * self.log + np.log(self.rows) * self._small_sample_factor() * self.parameters)

    def _small_sample_factor(self) -> Floats:
        spare = self.rows - self.parameters - 1
        return np.asarray(self.rows / np.where(spare > 0, spare, np.nan))


class FTest(NamedTuple):
    """`dof` is the denominator's, and infinite where the noise is known."""

    f: Floats
    constraints: Integers  # the numerator's degrees of freedom
    dof: Floats

    @staticmethod
    def of(simpler_sse: Numbers, sums: Sums, count: Integers, dof: Floats) -> "FTest":
        """The textbook's, from the extra sum of squares of a simpler model with `count` fewer coefficients."""
        extra = without_noise(simpler_sse - sums.residual) / np.where(count > 0, count, np.nan)
        f = np.where(np.isinf(dof), extra, extra / sums.variance(dof)).astype(float)
        return FTest(np.where(np.isfinite(f), np.maximum(f, 0), np.nan), count, dof)

    def p(self) -> Floats:
        return f_ps(self.f, self.constraints.astype(float), self.dof)


def variance_inflation(products: Numbers, inverse: Numbers, constant: int | None) -> Objects:
    """How many times each estimate's variance is what it would be if its column did not overlap with the others."""
    spreads = diagonals(products)
    if constant is not None:
        spreads = spreads - products[:, constant] * products[:, constant] / products[:, constant, constant, None]
        spreads[:, constant] *= np.nan
    return np.asarray(spreads * diagonals(inverse))
