"""The results of `fit` and `compare`, with their methods."""

from dataclasses import dataclass, field

from lsqfit.api.display import Displayed
from lsqfit.api.model import Predicting
from lsqfit.models.predictor import FittedModel
from lsqfit.results.comparison import ComparisonRecord
from lsqfit.results.fits import FitRecord, GroupsRecord


@dataclass(frozen=True, repr=False)
class Fit(Displayed, Predicting, FitRecord):
    """What `fit` gives. docs/statistics.md defines each figure."""

    _model: FittedModel = field(repr=False, compare=False, kw_only=True)


@dataclass(frozen=True, repr=False)
class Groups(Displayed, Predicting, GroupsRecord):
    """What `fit` gives with `by`: a Fit for each group."""

    _model: FittedModel = field(repr=False, compare=False, kw_only=True)


class Comparison(Displayed, ComparisonRecord):
    """What `compare` gives."""
