"""Tails and quantiles of t, the normal (`dof` None) and χ², from flint: scipy takes longer to import than a fit."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from flint import arb

from lsqfit.linalg.arrays import Floats
from lsqfit.linalg.precision import Precision

_WORTH_SCIPY = 2000  # values, which take flint as long as scipy takes to load
_INTERPOLATED_FROM = 40  # quantiles, each of which takes flint several tails
_UNDERFLOW = -760  # the logarithm below which a probability is 0 in float64


def _resolved(compute: Callable[[], arb], bits: int = 80) -> float:
    """Raise the precision until the ball is as narrow as a float, or lies below all floats."""
    while True:
        with Precision(bits):
            value = compute()
            if value.rel_accuracy_bits() >= 53 or abs(value) < math.ulp(0.0):
                return max(float(value), 0.0)
        bits *= 2


def two_sided_p(t: float, dof: float | None) -> float:
    if dof is None or dof == math.inf:
        return math.erfc(abs(t) / math.sqrt(2))
    log_size = -dof / 2 * math.log1p(t * t / dof)
    if log_size < _UNDERFLOW and (dof > 1 or math.isinf(t)):
        return 0.0
    if t * t < dof:  # here the complement's series is far quicker, given bits to cancel
        return _resolved(
            lambda: 1 - (arb(t) * t / (dof + arb(t) * t)).beta_lower(0.5, dof / 2, regularized=True),
            110 - int(3 * log_size),
        )
    return _resolved(lambda: (dof / (dof + arb(t) * t)).beta_lower(dof / 2, 0.5, regularized=True))


@lru_cache(maxsize=4096)
def critical_value(level: float, dof: float | None) -> float:
    """The t that leaves 1 - level in the two tails."""
    with Precision(80):
        t = float(arb(level).erfinv()) * math.sqrt(2)
        if dof is None or dof == math.inf:
            return t
        log_peak = float(arb((dof + 1) / 2).lgamma() - arb(dof / 2).lgamma()) - math.log(dof * math.pi) / 2
    # ln p is concave in ln t, so Newton's method on that scale cannot fail to converge.
    for _ in range(100):
        p = two_sided_p(t, dof)
        density = math.exp(log_peak - (dof + 1) / 2 * math.log1p(t * t / dof))
        step = math.log(p / (1 - level)) * p / (2 * density * t)
        t *= math.exp(step)
        if abs(step) < 1e-9:
            break
    return t


def two_sided_ps(t: Floats, dof: Floats) -> Floats:
    """For arrays of one shape. NaN stays NaN."""
    if t.size >= _WORTH_SCIPY:
        from scipy.special import stdtr

        return np.asarray(2 * stdtr(dof, -np.abs(t)))
    return _where_known(two_sided_p, t, dof)


def critical_values(level: float, dof: Floats) -> Floats:
    """NaN without degrees of freedom."""
    distinct, places = np.unique(np.where(dof > 0, dof, np.nan), return_inverse=True)
    if len(distinct) <= _INTERPOLATED_FROM:
        return np.asarray(_where_known(partial(critical_value, level), distinct)[places])
    # ln t is so smooth in 1/dof that a polynomial through some of its values has the others to 13 digits.
    logs = np.polynomial.Chebyshev.interpolate(
        lambda inverses: np.log([critical_value(level, 1 / each) for each in inverses.tolist()]),
        _INTERPOLATED_FROM,
        [0, 1 / distinct[0]],
    )
    return np.asarray(np.exp(logs(1 / distinct))[places])


def rough_t_95(dof: Floats) -> Floats:
    """Fisher's expansion of Student's quantile, for telling which of two intervals is wider."""
    return 1.96 + (2.37 + (2.82 + (2.56 + 1.59 / dof) / dof) / dof) / dof


def dof_of_rough_t_95(t: Floats) -> Floats:
    """Infinite for the normal quantile or less."""
    inverses = np.linspace(0, 1, 201)
    return np.asarray(1 / np.interp(t, rough_t_95(1 / inverses), inverses))


def f_ps(f: Floats, top: Floats, bottom: Floats) -> Floats:
    """NaN stays NaN."""
    if np.isfinite(f).sum() >= _WORTH_SCIPY:
        from scipy.special import chdtrc, fdtrc

        return np.asarray(np.where(np.isinf(bottom), chdtrc(top, f * top), fdtrc(top, bottom, f)))
    return _where_known(f_p, f, top, bottom)


def _where_known(function: Callable[..., float], *arrays: Floats) -> Floats:
    found, is_known = np.full(arrays[0].shape, np.nan), ~np.isnan(arrays[0])
    found[is_known] = list(map(function, *(each[is_known].tolist() for each in arrays)))
    return found


def f_p(f: float, top: float, bottom: float) -> float:
    """The chance of an F ratio at least this large, with `top` and `bottom` degrees of freedom.

    Where the noise is known, `bottom` is infinite, and top·F is the likelihood ratio's χ².
    """
    if not 0 < f < math.inf:
        return float(f <= 0)
    if math.isinf(bottom):
        return chi2_p(f * top, top)
    return _resolved(lambda: (bottom / (bottom + arb(f) * top)).beta_lower(bottom / 2, top / 2, regularized=True))


def chi2_p(chi2: float, dof: float) -> float:
    """The chance of a χ² at least this large."""
    ratio = chi2 / dof
    if ratio == 0 or math.isinf(ratio):
        return float(ratio == 0)
    chernoff = dof / 2 * (1 + math.log(ratio) - ratio)  # bounds the logarithm of the nearer tail
    if chernoff < (_UNDERFLOW if ratio > 1 else -40):
        return float(ratio < 1)
    return _resolved(lambda: arb(chi2 / 2).gamma_upper(dof / 2, regularized=True))
