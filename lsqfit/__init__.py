"""Least-squares fits with their uncertainty and conditioning. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lsqfit.errors import DataError, FitError, LsqfitError, UsageError
from lsqfit.version import __version__ as __version__

if TYPE_CHECKING:
    from lsqfit.api.fitting import compare, fit
    from lsqfit.api.models import Model, load
    from lsqfit.api.systems import cond, solve
    from lsqfit.show.comparison import Comparison
    from lsqfit.show.fits import Fit
    from lsqfit.show.groups import Groups
    from lsqfit.show.predictions import Predictions
    from lsqfit.show.systems import Conditioning, Solution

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
    "api.models": ("Model", "load"),
    "api.systems": ("cond", "solve"),
    "show.comparison": ("Comparison",),
    "show.fits": ("Fit",),
    "show.groups": ("Groups",),
    "show.predictions": ("Predictions",),
    "show.systems": ("Conditioning", "Solution"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"lsqfit.{home}"), name)
    raise AttributeError(f"module 'lsqfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
