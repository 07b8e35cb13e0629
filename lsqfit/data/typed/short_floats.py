"""A float32 or float16 stands for the shortest decimal that gives it: 0.1, and not 0.100000001490116."""

import numpy as np

from lsqfit.numerics.arrays import Floats, Objects

_EXACT_POWERS = np.array([float(10**power) for power in range(23)])  # float64 rounds any higher power of ten
_FLOAT32_DIGITS = (9, 8, 7, 6)  # nine always suffice, and rounding to six finds every shorter decimal too


def widened(narrow: Objects) -> Floats:
    """Rounds whole arrays to ever fewer digits, which is twenty times as fast as going through text."""
    if narrow.dtype != np.float32:
        return _through_text(narrow)
    with np.errstate(all="ignore"):
        wide = narrow.astype(float)
        exponents = np.floor(np.log10(np.abs(wide)))
        is_ordinary = (exponents >= -14) & (exponents <= 22)
        exponents = np.where(is_ordinary, exponents, 0).astype(np.intp)
        shortest = wide
        for digits in _FLOAT32_DIGITS:
            places = digits - 1 - exponents
            up, down = _EXACT_POWERS.take(places, mode="clip"), _EXACT_POWERS.take(-places, mode="clip")
            rounded = np.rint(wide * up / down) * down / up
            shortest = np.where(rounded.astype(np.float32) == narrow, rounded, shortest)
    extreme = ~is_ordinary & np.isfinite(wide) & (wide != 0)
    shortest[extreme] = _through_text(narrow[extreme])
    return shortest


def _through_text(narrow: Objects) -> Floats:
    distinct, rows = np.unique(narrow, return_inverse=True)
    return distinct.astype(str).astype(float)[rows]
