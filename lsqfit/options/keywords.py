"""The options as Python keywords, for editors and type checkers. A test holds these equal to table.py."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, Literal, TypeAlias, TypedDict

from lsqfit.errors import UsageError, listing

Progress: TypeAlias = Callable[[str, float | None], None]  # what is under way, and the share done if that is known
Texts: TypeAlias = str | Sequence[str]


class ReadKeywords(TypedDict, total=False):
    delimiter: str | None
    decimal: str | None
    header: bool | None
    skip: int
    encoding: str | None
    missing: Texts
    date_format: str | None
    sheet: str | int | None
    table: int | Literal["all"] | None
    not_missing: Texts
    jobs: int | None
    progress: Progress | None


class DataKeywords(ReadKeywords, total=False):
    x: Any  # names, numbers or expressions; without `data`, arrays. So too y, sigma, sigma_x and weights.
    y: Any
    sigma: Any
    weights: Any
    scale_errors: bool
    where: Texts | None
    through_origin: bool
    time_unit: str
    exact: bool
    scheduler: str | None
    plot: bool
    plot_file: str | os.PathLike[str] | None
    logx: bool
    logy: bool
    xlabel: str | None
    ylabel: str | None
    title: str | None


class FitKeywords(DataKeywords, total=False):
    degree: int | Literal["auto"] | None
    model: str | None
    basis: Texts
    all_x: bool
    direct: bool
    level: float
    start: Texts | Mapping[str, float]
    fix: Texts | Mapping[str, float]
    bounds: Texts | Mapping[str, tuple[float | None, float | None]]
    derive: Texts | Mapping[str, str]
    robust: bool
    errors: Literal["auto", "classical", "hc3", "correlated"]
    knots: int | None
    share: Texts
    sigma_x: Any
    at: Any
    at_y: float | Sequence[float]
    save: str | os.PathLike[str] | None
    residuals: str | os.PathLike[str] | IO[bytes] | None


class PredictKeywords(ReadKeywords, total=False):
    at: Any
    at_y: float | Sequence[float]
    inverse: bool
    x: Texts
    y: str | None
    level: float | None


class SystemKeywords(ReadKeywords, total=False):
    norm: str | float
    b_error: float | None
    a_error: float | None
    rank_tolerance: float | None
    exact: bool


def given(keywords: Mapping[str, Any], allowed: Any) -> dict[str, Any]:
    """The keywords that were set. `allowed` is one of the keyword tables."""
    if unknown := sorted(keywords.keys() - allowed.__optional_keys__):
        raise UsageError(f"Unknown option {listing(unknown)}. There are {listing(sorted(allowed.__optional_keys__))}.")
    return {name: value for name, value in keywords.items() if value is not None}
