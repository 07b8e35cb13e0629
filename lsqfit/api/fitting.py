"""`fit` and `compare`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import IO, TYPE_CHECKING, Any, Unpack, overload

from lsqfit import options
from lsqfit.api.arrays import as_keywords, with_arrays_as_columns
from lsqfit.api.outputs import Outputs, Path
from lsqfit.api.results import Comparison, Fit, Groups
from lsqfit.data.dataset import Dataset
from lsqfit.errors import UsageError
from lsqfit.fitting.binding import bind, looking_for
from lsqfit.fitting.passes import Passes
from lsqfit.fitting.result import record_of
from lsqfit.fitting.run import run
from lsqfit.fitting.solved import Solved
from lsqfit.options import DataKeywords, FitKeywords, Texts
from lsqfit.results.fits import FitRecord

if TYPE_CHECKING:
    from lsqfit.results.picture import Picture


@overload
def fit(data: Any = None, response: Any = None, *, by: None = None, **keywords: Unpack[FitKeywords]) -> Fit: ...
@overload
def fit(data: Any = None, response: Any = None, *, by: Texts, **keywords: Unpack[FitKeywords]) -> Groups: ...
def fit(
    data: Any = None, response: Any = None, *, by: Texts | None = None, **keywords: Unpack[FitKeywords]
) -> Fit | Groups:
    """Fit a model, with the options of `lsqfit fit` as keywords. The result is a Fit, or Groups for `by` or several y.

    `data` is a path, several paths, a DataFrame, an Arrow table or a mapping of columns. Or give two arrays: fit(x, y).
    """
    with Outputs() as outputs:
        return fit_into(outputs, *as_keywords(data, response, {**keywords, "by": by}))


def fit_into(outputs: Outputs, data: Any, keywords: Mapping[str, Any]) -> Fit | Groups:
    """The files that the options ask for are written as drafts, which `outputs` moves into place."""
    data, given = with_arrays_as_columns(data, _given(keywords, FitKeywords, "by"))
    spec, products = options.spec_from(given), options.Products.of(given)
    needs_rows = bool(products.plot or products.plot_file or products.residuals)
    with Dataset(data, looking_for(_reading(given, needs_rows=needs_rows), spec)) as dataset:
        outputs.reserve([products.save, products.residuals, products.plot_file], dataset.paths)
        passes, solved = run(dataset, bind(spec, dataset), rereads=needs_rows)
        problem = passes.problem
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
    response: Any = None,
    *,
    degrees: str | int | Iterable[int] = (),
    models: Texts = (),
    **keywords: Unpack[DataKeywords],
) -> Comparison:
    """Set polynomial degrees and model families side by side, with the options of `lsqfit compare` as keywords."""
    with Outputs() as outputs:
        return compare_into(outputs, *as_keywords(data, response, {**keywords, "degrees": degrees, "models": models}))


def compare_into(outputs: Outputs, data: Any, keywords: Mapping[str, Any]) -> Comparison:
    from lsqfit.fitting.compare import compare

    data, given = with_arrays_as_columns(data, _given(keywords, DataKeywords, "degrees", "models"))
    spec, products, candidates = options.spec_from(given), options.Products.of(given), options.Candidates.of(given)
    has_plot = bool(products.plot or products.plot_file)
    with Dataset(data, looking_for(_reading(given, needs_rows=has_plot), spec, candidates.models)) as dataset:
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
