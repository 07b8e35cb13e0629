"""`fit` and `compare`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import IO, TYPE_CHECKING, Any, Unpack, overload

import numpy as np

from lsqfit import options
from lsqfit.api.outputs import Outputs, Path
from lsqfit.api.results import Comparison, Fit, Groups
from lsqfit.data.dataset import Dataset
from lsqfit.errors import UsageError
from lsqfit.fitting.passes import Passes
from lsqfit.fitting.problem import bind
from lsqfit.fitting.result import record_of
from lsqfit.fitting.run import run
from lsqfit.fitting.solved import Solved
from lsqfit.options import DataKeywords, FitKeywords, Texts
from lsqfit.results.fits import FitRecord

if TYPE_CHECKING:
    from lsqfit.results.picture import Picture


@overload
def fit(data: Any = None, *, by: None = None, **keywords: Unpack[FitKeywords]) -> Fit: ...
@overload
def fit(data: Any = None, *, by: Texts, **keywords: Unpack[FitKeywords]) -> Groups: ...
def fit(data: Any = None, *, by: Texts | None = None, **keywords: Unpack[FitKeywords]) -> Fit | Groups:
    """Fit a model, with the options of `lsqfit fit` as keywords. The result is a Fit, or Groups if `by` is given.

    `data` is a path, several paths, a DataFrame or a mapping of columns. Without it, `x` and `y` are arrays.
    """
    with Outputs() as outputs:
        return fit_into(outputs, data, {**keywords, "by": by})


def fit_into(outputs: Outputs, data: Any, keywords: Mapping[str, Any]) -> Fit | Groups:
    """The files that the options ask for are written as drafts, which `outputs` moves into place."""
    data, given = _data_and_options(data, _given(keywords, FitKeywords, "by"))
    spec, products = options.spec_from(given), options.Products.of(given)
    needs_rows = bool(products.plot or products.plot_file or products.residuals)
    with Dataset(data, _reading(given, needs_rows=needs_rows)) as dataset:
        outputs.reserve([products.save, products.residuals, products.plot_file], dataset.paths)
        problem = bind(spec, dataset)
        passes, solved = run(dataset, problem, rereads=needs_rows)
        record, model = record_of(passes, solved), problem.model_of(solved.predictors(), by=problem.by)
        result = Fit._of(record, _model=model) if isinstance(record, FitRecord) else Groups._of(record, _model=model)
        if products.plot or products.plot_file:
            from lsqfit.fitting.extras.plot import picture_of

            picture = picture_of(passes, model.predictors)
            result = replace(result, picture=picture if products.plot else None)
            if products.plot_file:
                outputs.write(
                    products.plot_file, _figure(picture, products.plot_file, getattr(result, "equation", None))
                )
        if products.save and model.predictors:
            from lsqfit.models.saved import to_json

            outputs.write(products.save, lambda stream: stream.write(to_json(model).encode()))
        if products.residuals:
            outputs.write(products.residuals, lambda stream: _write_residuals(passes, solved, stream))
    return result


def compare(
    data: Any = None,
    *,
    degrees: str | int | Iterable[int] = (),
    models: Texts = (),
    **keywords: Unpack[DataKeywords],
) -> Comparison:
    """Set polynomial degrees and model families side by side, with the options of `lsqfit compare` as keywords."""
    with Outputs() as outputs:
        return compare_into(outputs, data, {**keywords, "degrees": degrees, "models": models})


def compare_into(outputs: Outputs, data: Any, keywords: Mapping[str, Any]) -> Comparison:
    from lsqfit.fitting.compare import compare

    data, given = _data_and_options(data, _given(keywords, DataKeywords, "degrees", "models"))
    spec, products, candidates = options.spec_from(given), options.Products.of(given), options.Candidates.of(given)
    has_plot = bool(products.plot or products.plot_file)
    with Dataset(data, _reading(given, needs_rows=has_plot)) as dataset:
        outputs.reserve([products.plot_file], dataset.paths)
        models = list(dict.fromkeys(candidates.models))
        record, passes, solved = compare(dataset, spec, candidates.degrees, models, rereads=has_plot)
        if not has_plot:
            return Comparison._of(record)
        from lsqfit.fitting.extras.plot import picture_of

        curves = {name: batch.errors.predictors[0] for name, batch in solved.items()}
        best = curves.pop(record.best.name)
        picture = picture_of(passes, {(): best}, {f"{record.best.name} (best)": best, **curves})
        if products.plot_file:
            outputs.write(products.plot_file, _figure(picture, products.plot_file, None))
        return Comparison._of(record, picture=picture if products.plot else None)


def _given(keywords: Mapping[str, Any], table: Any, *named: str) -> dict[str, Any]:
    """`named` are the options that the function's signature has, and its keyword table therefore lacks."""
    others = options.given({name: value for name, value in keywords.items() if name not in named}, table)
    return others | {name: keywords[name] for name in named if keywords.get(name) is not None}


def _data_and_options(data: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Arrays given as x, y, sigma and weights become columns with those names."""
    if callable(given.get("model")):
        raise UsageError("Give the model as text, such as 'a*exp(-x/tau)': its derivatives are taken from the formula.")
    x: Any = given.get("x", ())
    arrays: dict[str, Any] = {
        name: given[name] for name in ("y", "sigma", "weights") if name in given and np.ndim(given[name])
    }
    if data is not None:
        if arrays or hasattr(x, "shape"):
            raise UsageError("With `data`, x, y, sigma and weights name its columns. Arrays go without `data`.")
        return data, given
    arrays |= {"by": given["by"]} if hasattr(given.get("by"), "shape") else {}
    if "y" not in arrays:
        raise UsageError("Give the data as a path, a DataFrame or a mapping of columns, or give x and y as arrays.")
    if hasattr(x, "columns"):
        inputs = {str(name): values for name, values in x.items()}
    elif np.ndim(x) == 2:
        inputs = {f"x{number}": values for number, values in enumerate(np.transpose(x), 1)}
    else:
        inputs = {"x": x} if "x" in given else {}
    # A whole number here is a value; as text it would be a column's number.
    constants = {name: float(given[name]) for name in ("sigma", "weights") if isinstance(given.get(name), int)}
    return inputs | arrays, given | constants | {"x": tuple(inputs)} | {name: name for name in arrays}


def _reading(given: Mapping[str, Any], *, needs_rows: bool) -> options.Reading:
    reading = options.reading_from(given)
    if reading.scheduler and needs_rows:
        raise UsageError("--scheduler does not make plots or residuals. Save the model, and use lsqfit predict.")
    return reading


def _extension(path: Path) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _figure(picture: Picture, path: Path, equation: str | None) -> Callable[[IO[bytes]], None]:
    from lsqfit.render.figure import draw

    return lambda stream: draw(picture, equation, stream, _extension(path))


def _write_residuals(passes: Passes, solved: Solved, stream: IO[bytes]) -> None:
    from lsqfit.fitting.extras.residuals import COLUMNS, residual_rows
    from lsqfit.render.csv_blocks import csv_block, csv_header

    stream.write(csv_header(passes.dataset.titles(), COLUMNS))
    for block in residual_rows(passes, solved, csv_block):
        stream.write(block)
