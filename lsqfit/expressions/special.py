"""The functions that numpy or flint lacks, for the table in functions.py."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from flint import acb, arb

_FAR_TAIL = 10  # in Gaussian widths; beyond it the Voigt profile's series is good to 16 digits
_SERIES_TERMS = 22


def from_scipy(name: str) -> Callable[..., Any]:
    """scipy is slow to load, so it waits for the first call."""

    def function(*arguments: Any) -> Any:
        from scipy import special

        return getattr(special, name)(*arguments)

    return function


def part_of_date(part: str, *arguments: Any) -> Any:
    from lsqfit.results import calendar

    return calendar.part_of_date(part, *arguments)


def sinc(x: Any) -> Any:
    return np.where(x == 0, 1.0, np.sin(x) / x)[()]


def voigt(x: Any, sigma: Any, gamma: Any) -> Any:
    """A width counts whatever its sign, as it does in a Gaussian."""
    return from_scipy("voigt_profile")(x, np.abs(sigma), np.abs(gamma))


def voigt_slope(by_x: float, by_gamma: float, x: Any, sigma: Any, gamma: Any) -> Any:
    """The Voigt profile, differentiated `by_x` times by x and `by_gamma` times by gamma."""
    order, s, sigma = int(by_x + by_gamma), x + 1j * np.abs(gamma), np.abs(sigma)
    profile = from_scipy("wofz")(s / (sigma * math.sqrt(2))) / (sigma * math.sqrt(2 * math.pi))
    near = _differentiated(profile, order, s, sigma, 1j / math.pi)
    # In the tails that recurrence cancels, and the series in (sigma/s)² takes over.
    series = [math.factorial(2 * k + order) / (2**k * math.factorial(k)) for k in reversed(range(_SERIES_TERMS))]
    far = 1j / math.pi * np.polyval(series, (sigma / s) ** 2) / (s * (-s) ** order)
    slope = np.where(np.abs(s) > _FAR_TAIL * sigma, far, near)
    return (slope * (1j * np.copysign(1, gamma)) ** int(by_gamma)).real


def wide_voigt_slope(by_x: Any, by_gamma: Any, x: arb, sigma: arb, gamma: arb) -> arb:
    by_x, by_gamma, i = int(float(by_x)), int(float(by_gamma)), acb(0, 1)
    s, sigma = acb(x, abs(gamma)), abs(sigma)
    z = s / (sigma * arb(2).sqrt())
    profile = (-z * z).exp() * (-i * z).erfc() / (sigma * (2 * arb.pi()).sqrt())
    slope = _differentiated(profile, by_x + by_gamma, s, sigma, i / arb.pi())
    return arb((slope * (-i if gamma < 0 else i) ** by_gamma).real)


def _differentiated(profile: Any, order: int, s: Any, sigma: Any, i_over_pi: Any) -> Any:
    """The complex Voigt profile F of s = x + i·gamma obeys sigma²·F' = i/π - s·F, which gives every derivative."""
    before = -i_over_pi
    for step in range(1, order + 1):
        before, profile = step * profile, -(s * profile + before) / (sigma * sigma)
    return profile


def wide_polygamma(order: arb, x: arb) -> arb:
    n = int(float(order))
    return arb(acb(x).polygamma(n).real) if n else x.digamma()


def wide_sign(x: arb) -> arb:
    """A ball around 0 is 0: it comes from decimals that are equal as typed, as in x - 0.1 where x is 0.1."""
    return arb((x > 0) - (x < 0)) if x.is_finite() else arb.nan()


def wide_floor(x: arb) -> arb:
    """A ball around a whole number is that number, for the same reason."""
    return x.upper().floor()
