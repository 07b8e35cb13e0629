"""The options as keywords, for editors and type checkers. `python -m tests.keywords` writes this file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any, Literal, TypeAlias, TypedDict

from lsqfit.options import Progress

Texts: TypeAlias = str | Sequence[str]

class Keywords(TypedDict, total=False):
    progress: Progress | None

class ReadKeywords(Keywords, total=False):
    delimiter: str | None
    decimal: str | None
    header: bool | None
    skip: int
    encoding: str | None
    sheet: str | int | None
    table: int | Literal["all"] | None
    jobs: int | None

class TableKeywords(ReadKeywords, total=False):
    missing: Texts
    not_missing: Texts
    date_format: str | None

class DataKeywords(TableKeywords, total=False):
    x: Any
    y: Any
    sigma: Any
    through_origin: bool
    where: Texts | None
    time_unit: str
    weights: Any
    scale_errors: bool
    family: Literal["binomial", "poisson"] | None
    trials: Any
    exposure: Any
    logx: bool
    logy: bool
    xlabel: str | None
    ylabel: str | None
    title: str | None
    xlim: str | tuple[Any, Any]
    ylim: str | tuple[Any, Any]
    means: bool
    hide: Texts
    size: str | tuple[float, float] | None
    exact: bool
    plot: bool
    plot_file: str | os.PathLike[str] | None
    scheduler: str | None

class SystemKeywords(ReadKeywords, total=False):
    norm: str | float
    b_error: float | None
    a_error: float | None
    rank_tolerance: float | None
    exact: bool

class FitKeywords(DataKeywords, total=False):
    degree: int | Literal["auto"] | None
    model: str | None
    at: Any
    at_y: float | Sequence[float]
    basis: Texts
    knots: int | None
    direct: bool
    robust: bool
    all_x: bool
    start: Texts | Mapping[str, float]
    fix: Texts | Mapping[str, float]
    bounds: Texts | Mapping[str, tuple[float | None, float | None]]
    share: Texts
    derive: Texts | Mapping[str, str]
    reference: Any
    sigma_x: Any
    cluster: Any
    errors: Literal["auto", "classical", "profile", "hc3", "correlated"]
    level: float
    calibration: bool
    bands: bool
    save: str | os.PathLike[str] | None
    residuals: str | os.PathLike[str] | IO[bytes] | None

class CompareKeywords(DataKeywords, total=False):
    degrees: str | int | Iterable[int]
    models: Texts

class PredictKeywords(TableKeywords, total=False):
    at: Any
    at_y: float | Sequence[float]
    inverse: bool
    pool: Texts
    times: str | None
    x: Texts
    y: str | None
    level: float | None

class SolveKeywords(SystemKeywords, total=False):
    check: Any
    methods: bool

class CondKeywords(SystemKeywords, total=False):
    inverse: bool

class PlotKeywords(TypedDict, total=False):
    logx: bool
    logy: bool
    xlabel: str | None
    ylabel: str | None
    title: str | None
    xlim: str | tuple[Any, Any]
    ylim: str | tuple[Any, Any]
    means: bool
    hide: Texts
    bands: bool
    size: str | tuple[float, float] | None
