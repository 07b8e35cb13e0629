"""What can be done with a model, whether it was just fitted or loaded from a file."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Unpack

from lsqfit import options
from lsqfit.api.outputs import Outputs, Path
from lsqfit.data.source import Source
from lsqfit.expressions.write import write
from lsqfit.models.predictor import FittedModel
from lsqfit.options import PredictKeywords
from lsqfit.results.base import Input

if TYPE_CHECKING:
    from lsqfit.api.predicting import Predictions


class Predicting:
    _model: FittedModel

    def predict(self, data: Any = None, **keywords: Unpack[PredictKeywords]) -> Predictions:
        """As `lsqfit predict`. `data` is a path, a DataFrame, a mapping of columns, or the values of a single input."""
        from lsqfit.api.predicting import predict

        return predict(self._model, data, **keywords)

    def save(self, path: Path) -> None:
        from lsqfit.models.saved import to_json

        with Outputs([path], getattr(self, "input", Input(())).files) as outputs:
            outputs.write(path, lambda stream: stream.write(to_json(self._model).encode()))

    def emit(self, language: str) -> str:
        """The fitted function in 'python', 'c', 'excel', 'latex' or 'gnuplot'."""
        from lsqfit.models.emit import emit

        return emit(self._model, options.choice(language, "--emit", options.LANGUAGES))


@dataclass(frozen=True)
class Model(Predicting):
    """A saved model, as `lsqfit.load` gives it."""

    y: str
    x: tuple[str, ...]
    by: tuple[str, ...]
    equations: tuple[str, ...]  # one for each group
    _model: FittedModel = field(repr=False, compare=False)


def load(path: Path) -> Model:
    """Open a model that `--save` or `Fit.save` wrote."""
    from lsqfit.models.saved import from_json

    source = Source(os.fspath(path))
    try:
        # A data file given by mistake is turned away by its head, however long it is.
        is_json = source.head().lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{")
        fitted = from_json(b"".join(source.pieces()) if is_json else b"", source.name)
    finally:
        source.close()
    equations = tuple(write(each.equation) for each in fitted.predictors.values())
    return Model(fitted.y, tuple(fitted.first.inputs), fitted.by, equations, fitted)
