"""The options, checked once for the command line and for Python alike. A new one is a row of table.py."""

from collections.abc import Mapping
from typing import Any

from lsqfit.options.conflicts import refuse_conflicts
from lsqfit.options.keywords import DataKeywords, FitKeywords, PredictKeywords, Progress, SystemKeywords, Texts, given
from lsqfit.options.table import Candidates, PredictSpec, Products, Reading, Spec, SystemSpec
from lsqfit.options.values import (
    LANGUAGES,
    MAX_DEGREE,
    MAX_TERMS,
    NORMS,
    PLOT_FORMATS,
    TIME_UNITS,
    choice,
    degrees,
    items,
    level,
    several,
    split_list,
    texts,
)

__all__ = [
    "LANGUAGES", "MAX_DEGREE", "MAX_TERMS", "NORMS", "PLOT_FORMATS", "TIME_UNITS", "Candidates", "DataKeywords",
    "FitKeywords", "PredictKeywords", "PredictSpec", "Products", "Progress", "Reading", "Spec", "SystemKeywords",
    "SystemSpec", "Texts", "choice", "degrees", "given", "items", "level", "reading_from", "several", "spec_from",
    "split_list", "system_spec_from",
]  # fmt: skip

reading_from = Reading.of
system_spec_from = SystemSpec.of


def spec_from(keywords: Mapping[str, Any]) -> Spec:
    responses = texts(keywords["y"], "-y") if keywords.get("y") is not None else ()
    spec = Spec.of({**keywords, "y": responses[0] if responses else None, "more_y": responses[1:]})
    refuse_conflicts(spec)
    return spec
