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


@dataclass(frozen=True, repr=False)
class ComparisonRecord(Record):
    candidates: tuple[Candidate, ...]
    best: Candidate
    chosen_by: str  # "bic_corrected" or "perfect fit"
    cross_validation: str
    x: tuple[str, ...]
    y: str
    n: int
    dropped: int
    input: Input
    warnings: tuple[Notice, ...]
    picture: Picture | None = field(default=None, repr=False, compare=False)
