"""Least-squares fits with their uncertainty and conditioning. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lsqfit.errors import DataError, FitError, LsqfitError, UsageError

if TYPE_CHECKING:
    from lsqfit.api.comparing import Comparison, compare
    from lsqfit.api.fitting import fit
    from lsqfit.api.groups import Groups
    from lsqfit.api.loading import Model, load
    from lsqfit.api.predicting import Predictions
    from lsqfit.api.results import Fit
    from lsqfit.api.systems import Conditioning, Solution, cond, solve

__version__ = "0.2.0"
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
    "api.comparing": ("Comparison", "compare"),
    "api.fitting": ("fit",),
    "api.groups": ("Groups",),
    "api.loading": ("Model", "load"),
    "api.predicting": ("Predictions",),
    "api.results": ("Fit",),
    "api.systems": ("Conditioning", "Solution", "cond", "solve"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"lsqfit.{home}"), name)
    raise AttributeError(f"module 'lsqfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
