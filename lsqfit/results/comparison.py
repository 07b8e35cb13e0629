"""The result of comparing models."""

from dataclasses import dataclass, field
from typing import NamedTuple

from lsqfit.results.base import Input, Notice, Number, Record
from lsqfit.results.picture import Picture


class Candidate(NamedTuple):
    """Every figure is None for a model that could not be fitted; a warning says why."""

    name: str
    degree: int | None
    sse: Number | None = None
    residual_sd: Number | None = None
    adjusted_r2: Number | None = None
    aic: Number | None = None
    bic: Number | None = None
    bic_corrected: float | None = None
    cv_rmse: Number | None = None
    equation: str | None = None
    score: float | None = None  # under the comparison's noise; lower is better
    ruled_out: str | None = None  # "swings", "predicts badly" or "outdone"
    relative_sd: float | None = None  # under relative noise: the residual SD and CV error of ln|y|, fitted for that
    relative_cv: float | None = None
    log_fit: bool | None = None  # for exp and power: whether ln|y| was fitted, or y itself as by --direct


@dataclass(frozen=True, repr=False)
class ComparisonRecord(Record):
    candidates: tuple[Candidate, ...]
    best: Candidate
    chosen_by: str  # "score" or "perfect fit"
    noise: str  # "constant", "relative", or "given" by --sigma or --weights
    noise_correlation: float | None  # between neighbours along x, if the scores allow for one
    scored_rows: int  # fewer than n if the scores rest on a sample
    cross_validation: str
    x: tuple[str, ...]
    y: str
    n: int
    dropped: int
    input: Input
    warnings: tuple[Notice, ...]
    picture: Picture | None = field(default=None, repr=False, compare=False)
