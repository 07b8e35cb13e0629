"""What can be done with a model, whether it was just fitted or loaded from a file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from lsqfit.api.files import Outputs, Path
from lsqfit.errors import UsageError
from lsqfit.expressions.write import write
from lsqfit.model.predictor import FittedModel
from lsqfit.model.saved import from_json, to_json
from lsqfit.options import PredictSpec, Printing, Reading, given_to, spec_from
from lsqfit.predicting.forecast import Forecast
from lsqfit.predicting.points import at_points
from lsqfit.predicting.replicates import PooledForecast
from lsqfit.read.dataset import Dataset, is_in_memory
from lsqfit.read.source import Source
from lsqfit.results.base import MadeBy

if TYPE_CHECKING:
    from lsqfit.options.keywords import PredictKeywords
    from lsqfit.show.predictions import Predictions


@dataclass(frozen=True)
class Model:
    """A saved model, as `lsqfit.load` gives it."""

    y: str
    x: tuple[str, ...]
    by: tuple[str, ...]
    equations: tuple[str, ...]  # one for each group
    made_by: MadeBy | None  # None for a file of format 1 or 2
    _model: FittedModel = field(repr=False, compare=False)

    def predict(self, data: Any = None, **keywords: Unpack[PredictKeywords]) -> Predictions:
        """As `lsqfit predict`. `data` is a path, a DataFrame, a mapping of columns, or the values of a single input."""
        return predict(self._model, data, keywords)

    def save(self, path: Path) -> None:
        """Write the model to a file, in the newest format."""
        save(self._model, path)

    def emit(self, language: str) -> str:
        """The fitted function in 'python', 'c', 'excel', 'latex' or 'gnuplot'."""
        from lsqfit.model.emit import emit

        return emit(self._model, Printing.rows["emit"].convert(language, "--emit"))


def load(path: Path) -> Model:
    """Open a model that `--save` or `Fit.save` wrote."""
    source = Source(os.fspath(path))
    try:
        # A data file given by mistake is turned away by its head, however long it is.
        is_json = source.head().lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{")
        fitted = from_json(b"".join(source.pieces()) if is_json else b"", source.name)
    finally:
        source.close()
    equations = tuple(write(each.equation) for each in fitted.predictors.values())
    return Model(fitted.y, tuple(fitted.first.inputs), fitted.by, equations, fitted.made_by, fitted)


def save(fitted: FittedModel, path: Path, inputs: Sequence[str] = ()) -> None:
    with Outputs([path], inputs) as outputs:
        outputs.write(path, lambda stream: stream.write(to_json(fitted).encode()))


def predict(fitted: FittedModel, data: Any, keywords: Mapping[str, Any]) -> Predictions:
    given = given_to("predict", keywords)
    spec = spec_from(given)
    if (data is not None) == bool(spec.at or spec.at_y):
        raise UsageError("Give one of --at, --at-y, or a file of new rows. Several values go in a comma list.")
    made_by = MadeBy.of("predict", given)
    if data is None:
        result = at_points(_at_level(fitted, _checked(given, has_rows=False)), spec.at, spec.at_y)
        return replace(result, made_by=made_by)
    with forecast(fitted, _as_table(fitted, data, inverse=given.get("inverse", False)), given, raw_cells=False) as rows:
        parts = list(rows.map(lambda result, _: result))
    at, columns, groups = (
        {name: np.concatenate([getattr(part, field)[name] for part in parts]) for name in getattr(parts[0], field)}
        for field in ("at", "columns", "groups")
    )
    return replace(parts[0], at=at, columns=columns, groups=groups, warnings=tuple(rows.warnings), made_by=made_by)


@contextmanager
def forecast(fitted: FittedModel, data: Any, given: Mapping[str, Any], *, raw_cells: bool) -> Iterator[Forecast]:
    """Answers block by block, for input of any length."""
    spec = _checked(given, has_rows=True)
    names = [*spec.x, *filter(None, [spec.y])] or ([fitted.y] if spec.inverse else list(fitted.first.inputs))
    reading = Reading.of(given)._replace(mentioned=(*names, *fitted.by), time_unit=fitted.time_unit)
    fitted = _at_level(fitted, spec)
    with Dataset(data, reading) as dataset:
        if spec.pool:
            yield PooledForecast(fitted, dataset, spec)
        else:
            yield Forecast(fitted, dataset, spec, raw_cells=raw_cells)


def _checked(given: Mapping[str, Any], *, has_rows: bool) -> PredictSpec:
    spec = PredictSpec.of(given)
    if (spec.pool or spec.times) and not (spec.inverse and has_rows):
        raise UsageError(f"{'--pool' if spec.pool else '--times'} is for a file of readings, with --inverse.")
    return spec


def _at_level(fitted: FittedModel, spec: PredictSpec) -> FittedModel:
    return fitted._replace(level=spec.level or fitted.level)


def _as_table(fitted: FittedModel, data: Any, *, inverse: bool) -> Any:
    """Bare values are those of the model's inputs, in order."""
    if is_in_memory(data) and not hasattr(type(data), "to_frame"):
        return (
            {name: np.atleast_1d(values) if np.isscalar(values) else values for name, values in data.items()}
            if isinstance(data, dict)
            else data
        )
    if isinstance(data, str | os.PathLike):
        return data
    names = [fitted.y] if inverse else [*fitted.first.inputs, *fitted.first.text_inputs]
    if len(names) == 1 and np.ndim(data) == 1:
        return {names[0]: data}
    array = np.atleast_2d(np.array(data, object) if fitted.first.text_inputs else data)
    if array.ndim != 2 or array.shape[1] != len(names):
        raise UsageError(f"Give one column for each of {', '.join(names)}; the values have shape {np.shape(data)}.")
    return dict(zip(names, array.T, strict=True))
