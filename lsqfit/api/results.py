"""The results of `fit` and `compare`, with their methods."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from lsqfit.api.display import Displayed
from lsqfit.api.model import Predicting
from lsqfit.models.predictor import FittedModel, Predictor
from lsqfit.results.base import Key
from lsqfit.results.comparison import ComparisonRecord
from lsqfit.results.figures import ByName
from lsqfit.results.fits import FitRecord
from lsqfit.results.groups import GroupsRecord


@dataclass(frozen=True, repr=False)
class Fit(Displayed, Predicting, FitRecord):
    """What `fit` gives. docs/statistics.md defines each figure."""

    _model: FittedModel = field(repr=False, compare=False, kw_only=True)


class Group(NamedTuple):
    group: dict[str, str]  # its cells in the `by` columns
    fit: Fit | None
    error: str | None = None

    @property
    def name(self) -> str | Key:
        """Its cell or, with several `by` columns, a tuple of them."""
        key = tuple(self.group.values())
        return key if key[1:] else key[0]


@dataclass(frozen=True, repr=False, eq=False)
class Groups(Displayed, Predicting, GroupsRecord):
    """What `fit` gives for groups."""

    _model: FittedModel = field(kw_only=True)

    @cached_property
    def groups(self) -> ByName[Group]:
        found = []
        for place, (key, figures) in enumerate(zip(self.keys, self.each_fit(), strict=True)):
            own = self._model._replace(by=(), predictors=_OneOf(self._model.predictors, key))
            fit = figures and Fit.of(figures, self.inputs, self.clock, _model=own)
            found.append(Group(dict(zip(self.by, key, strict=True)), fit or None, self.failures.get(place)))
        return ByName(found)


class Comparison(Displayed, ComparisonRecord):
    """What `compare` gives."""


class _OneOf(Mapping[Key, Predictor]):
    """One group's predictor, as that of a fit without groups. It is looked up only if it is used."""

    def __init__(self, predictors: Mapping[Key, Predictor], key: Key) -> None:
        self._predictors, self._key = predictors, key

    def __getitem__(self, key: Key) -> Predictor:
        return {(): self._predictors[self._key]}[key]  # type: ignore[index]

    def __iter__(self) -> Iterator[Key]:
        return iter([()])

    def __len__(self) -> int:
        return 1
