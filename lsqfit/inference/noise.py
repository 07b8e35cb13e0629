"""Models of the noise, weighed by their restricted likelihood, and the errors that least squares has under them.

A model gives the variances of independent components: of the rows themselves if the noise is unequal, and of their
cosine waves if it is correlated (Whittle, 1953). No one model is taken for the truth. Their errors are averaged, and
the doubt between them lowers the degrees of freedom.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lsqfit.linalg.arrays import Floats, Integers
from lsqfit.linalg.distributions import rough_t_95

_MOST_REFITTED = 12
_FEWEST_DOF = 3  # doubt between models has lighter tails than a t with fewer


class VarianceFunction(NamedTuple):
    """SD = distance^power, where the distance is that of some driver from an origin, and never less than a floor."""

    origin: float | None  # a share of the way through the driver's range; None for the driver's own zero
    floor: float  # a share of the range
    powers: tuple[float, ...]
    prior: float


# The usual families (Carroll and Ruppert, 1988, chapter 3).
VARIANCE_FUNCTIONS = (
    VarianceFunction(None, 0.0, (1.0,), 0.25),  # in proportion
    VarianceFunction(None, 0.0, (-1.0, -0.5, 0.25, 0.5, 0.75, 1.3, 2.0), 0.25),  # a power
    VarianceFunction(None, 0.08, (-1.0, 0.6, 1.0, 1.5), 0.2),  # a constant plus a power
    VarianceFunction(0.5, 0.1, (-1.0, -0.5, 0.5, 1.0, 1.6), 0.08),  # least or most in the middle
    # From far away, a power is an exponential.
    VarianceFunction(-9.5, 0.0, (-45, -30, -20, -13, -7, -3, 0, 3, 7, 13, 20, 30, 45), 0.22),
)
VARIANCE_PRIOR = np.log([each.prior / len(each.powers) for each in VARIANCE_FUNCTIONS for _ in each.powers])
EQUAL_VARIANCE = [power for each in VARIANCE_FUNCTIONS for power in each.powers].index(0)

# AR(1) noise over white noise. Each level of the white noise, as a share of the spectrum's peak, has its prior weight.
_WHITE_LEVELS = {1e-8: 0.5, 1e-3: 0.08, 5e-3: 0.1, 0.02: 0.12, 0.07: 0.1, 0.25: 0.1}
_RANDOM_WALK, _FLICKER = 0.08, 0.15  # the prior weights of endless memory, and of a spectrum that falls as 1/f
_SINGLE_FREQUENCIES = 32


def log_variances(values: Floats, at: Floats, functions: Sequence[VarianceFunction] = VARIANCE_FUNCTIONS) -> Floats:
    """By (..., model, point), at some points, for a driver that takes `values` in the data."""
    low, high = values.min(axis=-1, keepdims=True), values.max(axis=-1, keepdims=True)
    span = np.where(high > low, high - low, 1)
    # Noise in proportion to the driver may go on shrinking below the data, unless the data itself reaches zero.
    sizes = np.abs(values) / span
    smallest = np.where(sizes > 1e-9, sizes, np.inf).min(axis=-1, keepdims=True)
    least = np.where((low > 0) | (high < 0), np.clip(smallest / 4, 1e-5, 0.01), np.clip(smallest, 0.003, 0.1))
    from_zero, from_low, middle = at / span, (at - low) / span, (low / 2 + high / 2) / span
    found, first = np.empty((*at.shape[:-1], sum(len(each.powers) for each in functions), at.shape[-1])), 0
    for origin, floor, powers, _ in functions:
        distances, typical = (from_zero, middle) if origin is None else (from_low - origin, 0.5 - origin)
        logs = np.log((distances**2 + np.maximum(floor, least) ** 2) / (typical**2 + 0.25))
        np.multiply(logs[..., None, :], np.array(powers)[:, None], out=found[..., first : first + len(powers), :])
        first += len(powers)
    return np.asarray(found.clip(-25, 25, out=found))


class Spectra(NamedTuple):
    bands: Integers  # the first frequency of each
    variances: Floats  # (model, band)
    log_prior: Floats


@lru_cache(maxsize=16)
def spectra(rows: int) -> Spectra:
    """High frequencies are pooled in ever wider bands, or their number would outvote the low ones, which matter."""
    starts = [0]
    while (following := starts[-1] + 1 + starts[-1] // _SINGLE_FREQUENCIES) < rows:
        starts.append(following)
    bands = np.array(starts)
    sizes = np.diff(bands, append=rows)
    middles = np.maximum(bands + (sizes - 1) / 2, 0.4)  # a mean is as slow as 0.4 half waves
    frequencies = 2 * np.sin(np.pi / 2 * middles / rows)
    memories = 0.5 * 1.5 ** np.arange(np.log(rows) / np.log(1.5))  # in rows
    by_memory = memories**-0.6 / (memories**-0.6).sum()
    fading = 1 / (1 + (memories[:, None] * frequencies) ** 2)
    variances = np.vstack(
        [*(fading + level for level in _WHITE_LEVELS), fading**0.5, 1 / (1 + (rows * frequencies) ** 2)]
    )
    variances /= np.average(variances[:, 2:], axis=1, weights=sizes[2:])[:, None]  # the level of a trend's residuals
    weights = [*((1 - _RANDOM_WALK - _FLICKER) * each for each in _WHITE_LEVELS.values()), _FLICKER]
    prior = np.append(np.outer(weights, by_memory), _RANDOM_WALK)
    return Spectra(bands, variances, np.log(prior))


def cosine_transform(values: Floats) -> Floats:
    """The orthonormal DCT-II, from the Fourier transform of the rows and their mirror image."""
    rows = values.shape[-1]
    mirrored = np.fft.rfft(np.concatenate([values, values[..., ::-1]], axis=-1))[..., :rows]
    cosines = (mirrored * np.exp(-0.5j * np.pi * np.arange(rows) / rows)).real / np.sqrt(2 * rows)
    cosines[..., 0] /= np.sqrt(2)
    return np.asarray(cosines)


def upper_bound(one: Floats, other: Floats) -> Floats:
    """`one`, enlarged in the directions in which `other` is larger."""
    is_known = np.isfinite(other - one).all(axis=(1, 2), keepdims=True)
    sizes, directions = np.linalg.eigh(np.where(is_known, other - one, 0))
    return np.asarray(one + (directions * np.maximum(sizes, 0)[:, None]) @ directions.mT)


def raised(dof: Floats, wanted: Floats) -> Floats:
    """The factor on a variance that keeps its 95% interval as wide, if it is to have more degrees of freedom."""
    return np.asarray(np.maximum(rough_t_95(dof) / rough_t_95(wanted), 1) ** 2)


class Likelihoods(NamedTuple):
    """For each fit and model."""

    log: Floats  # restricted, so that it allows for the coefficients having been fitted
    scale: Floats  # the best multiple of the model's variances
    dof: Floats  # by fit

    def posterior(self, log_prior: Floats, tempering: Floats | float = 1.0) -> Posterior:
        """`tempering` divides the evidence, where the rows tell less than as many independent normal ones would."""
        log = self.log / np.reshape(tempering, (-1, 1)) + log_prior
        weights = np.exp(log - log.max(axis=1, keepdims=True))
        dof = np.reshape(self.dof / tempering, (-1, 1))
        return Posterior(weights / weights.sum(axis=1, keepdims=True), self.scale, dof)


class Posterior(NamedTuple):
    weights: Floats  # (fit, model)
    scale: Floats
    dof: Floats  # (fit, 1), of any one model's scale

    def average(self, variances: Floats) -> tuple[Floats, Floats]:
        """Of some variances (fit, model, variance) under the models, with their degrees of freedom."""
        logs, weights = np.log(np.maximum(variances * self.scale[..., None], 1e-300)), self.weights[:, None]
        mean = weights @ logs
        spread = (weights @ (logs - mean) ** 2)[:, 0]
        # The logarithm of a variance with d degrees of freedom has a variance near 2/(d - 1).
        dof = 1 / (1 / self.dof + spread / (2 + spread))
        return np.exp(mean[:, 0]), np.maximum(dof, np.minimum(self.dof, _FEWEST_DOF))

    def covariance(self, influence: Floats, spectra: Spectra) -> tuple[Floats, Floats]:
        """With its degrees of freedom. `influence` is that of the cosine waves."""
        bands, models, _ = spectra
        typical = np.repeat((self.weights * self.scale) @ models, np.diff(bands, append=influence.shape[2]), axis=1)
        directions = np.linalg.eigh((influence * typical[:, None]) @ influence.mT)[1]
        variances, dof = self.average(models @ np.add.reduceat((directions.mT @ influence) ** 2, bands, -1).mT)
        # One number of degrees of freedom must serve all directions. The surest sets it, and one that will get the
        # textbook's errors is as sure as can be.
        common = np.where(variances * raised(dof, self.dof) < 1, self.dof, dof).max(axis=1)
        variances *= raised(dof, common[:, None])
        return (directions * variances[:, None]) @ directions.mT, common


def likelihoods(
    basis: Floats, values: Floats, sizes: Integers, log_models: Floats, bands: Integers | None = None, blur: float = 0.0
) -> Likelihoods:
    """Refit the components by weighted least squares, with each model (fit or 1, model, component) as their variances.

    Each fit has `sizes` components, and then padding. With `bands`, each run of components counts as a single one.
    `blur` is a share of their mean square that is added to each, as white noise would be.
    """
    (_, rank, rows), is_real = basis.shape, np.arange(log_models.shape[2]) < sizes[:, None]
    count, sums = is_real.sum(axis=1, keepdims=True), log_models @ is_real[..., None].astype(float)
    if rank > _MOST_REFITTED:
        basis = _most_affected(basis, log_models - sums / count[..., None], bands)
    dof = count - float(basis.shape[1])
    shrinkage = (sizes - rank) / (sizes - basis.shape[1])  # of the residuals, by the directions that are not refitted
    columns, precisions = np.concatenate([basis, values[:, None]], axis=1), np.exp(-log_models).mT
    size = columns.shape[1]
    gram = np.empty((size, size, len(values), log_models.shape[1]))
    for row in range(size):
        products = columns[:, row, None] * columns[:, row:]
        if bands is not None:
            products = np.add.reduceat(products, bands, -1) / np.diff(bands, append=rows)
        if blur and row == size - 1:
            products += (blur * dof / count * (values * values).mean(axis=1, keepdims=True))[..., None]
        gram[row, row:] = (products @ precisions).swapaxes(0, 1)
    log_determinant, sse = _eliminated(gram)
    log = -(sums[..., 0] + log_determinant + dof * np.log(sse)) / 2
    is_sound, dof = np.isfinite(log), dof[:, 0] * shrinkage
    return Likelihoods(np.where(is_sound, log, -np.inf), np.where(is_sound, sse / dof[:, None], 1), dof)


def _eliminated(gram: Floats) -> tuple[Floats, Floats]:
    """The log-determinant of the basis's part, and the SSE.

    Gaussian elimination over all fits and models at once. LAPACK would take a call for each, and refuse all for one.
    """
    log_determinant = np.zeros(gram.shape[2:])
    least_pivot = 1e-14 * np.trace(gram[:-1, :-1])  # for a column that is empty
    for row in range(len(gram) - 1):
        pivot = np.maximum(gram[row, row], least_pivot)
        log_determinant += np.log(pivot)
        for below in range(row + 1, len(gram)):
            gram[below, below:] -= gram[row, below:] * (gram[row, below] / pivot)
    return log_determinant, gram[-1, -1]


def _most_affected(basis: Floats, centred_logs: Floats, bands: Integers | None) -> Floats:
    """A wide model is refitted only in the directions that lie most where the variances are extreme."""
    extremity = np.abs(centred_logs).mean(axis=1)
    if bands is not None:
        extremity = np.repeat(extremity, np.diff(bands, append=basis.shape[2]), axis=1)
    directions = np.linalg.eigh((basis * extremity[:, None]) @ basis.mT)[1]
    return np.asarray(directions[..., -_MOST_REFITTED:].mT @ basis)
