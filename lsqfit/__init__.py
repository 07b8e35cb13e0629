"""Least-squares fits with their uncertainty and conditioning. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lsqfit.errors import DataError, FitError, LsqfitError, UsageError

if TYPE_CHECKING:
    from lsqfit.api.fitting import compare, fit
    from lsqfit.api.predicting import load
    from lsqfit.api.systems import cond, solve
    from lsqfit.results.comparison import Comparison
    from lsqfit.results.fits import Fit, Groups
    from lsqfit.results.predictions import Model, Predictions
    from lsqfit.results.systems import Conditioning, Solution

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "Conditioning",
    "DataError",
    "Fit",
    "FitError",
    "Groups",
    "LsqfitError",
    "Model",
    "Predictions",
    "Solution",
    "UsageError",
    "compare",
    "cond",
    "fit",
    "load",
    "solve",
]

# Loaded on first use, so that `lsqfit --help` needs no numpy.
_HOMES = {
    "api.fitting": ("compare", "fit"),
    "api.predicting": ("load",),
    "api.systems": ("cond", "solve"),
    "results.comparison": ("Comparison",),
    "results.fits": ("Fit", "Groups"),
    "results.predictions": ("Model", "Predictions"),
    "results.systems": ("Conditioning", "Solution"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"lsqfit.{home}"), name)
    raise AttributeError(f"module 'lsqfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
