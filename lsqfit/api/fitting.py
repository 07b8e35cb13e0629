"""`fit` and `compare`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import IO, TYPE_CHECKING, Any, Unpack, overload

import numpy as np

from lsqfit import options
from lsqfit.api.outputs import Outputs, Path
from lsqfit.api.results import Comparison, Fit, Groups
from lsqfit.data.dataset import Dataset
from lsqfit.errors import UsageError
from lsqfit.fitting.problem import bind
from lsqfit.fitting.run import Solutions, model_of, result_of, solve_groups
from lsqfit.options import DataKeywords, FitKeywords, Texts
from lsqfit.results.fits import FitRecord

if TYPE_CHECKING:
    from lsqfit.results.picture import Picture

_DATA_FORMATS = ("csv", "tsv", "txt", "dat", "xlsx", "xls", "ods", "parquet", "gz")


@overload
def fit(data: Any = None, *, by: None = None, **keywords: Unpack[FitKeywords]) -> Fit: ...
@overload
def fit(data: Any = None, *, by: Texts, **keywords: Unpack[FitKeywords]) -> Groups: ...
def fit(data: Any = None, *, by: Texts | None = None, **keywords: Unpack[FitKeywords]) -> Fit | Groups:
    """Fit a model, with the options of `lsqfit fit` as keywords. The result is a Fit, or Groups if `by` is given.

    `data` is a path, several paths, a DataFrame or a mapping of columns. Without it, `x` and `y` are arrays.
    """
    data, given = _data_and_options(data, options.given(keywords, FitKeywords) | ({} if by is None else {"by": by}))
    save, residuals, plot, plot_file = map(given.get, ("save", "residuals", "plot", "plot_file"))
    spec, reading = options.spec_from(given), options.reading_from(given)
    _check_plot_and_cluster(plot_file, reading, needs_rows=bool(plot or plot_file or residuals))
    if save and _extension(save) in _DATA_FORMATS and os.path.exists(save):
        raise UsageError(
            f"--save would replace the data in {os.fspath(save)}. Give the model a name such as model.json."
        )
    with Dataset(data, reading) as dataset, Outputs([save, residuals, plot_file], dataset.paths) as outputs:
        if plot or plot_file or residuals:
            dataset.expect_another_pass()
        solutions = solve_groups(dataset, bind(spec, dataset))
        record, model = result_of(solutions), model_of(solutions)
        result: Fit | Groups
        if isinstance(record, FitRecord):
            result = Fit._of(record, _model=model)
        else:
            alone = {key: model._replace(by=(), predictors={(): each}) for key, each in model.predictors.items()}
            groups = [
                each._replace(fit=each.fit and Fit._of(each.fit, _model=alone[tuple(each.group.values())]))
                for each in record.groups
            ]
            result = Groups._of(record, groups=tuple(groups), _model=model)
        if plot or plot_file:
            from lsqfit.fitting.extras.plot import picture_of

            picture = picture_of(solutions.rows, solutions.solved)
            result = replace(result, picture=picture if plot else None)
            if plot_file:
                outputs.write(
                    plot_file, _figure(picture, plot_file, result.equation if isinstance(result, Fit) else None)
                )
        if save and model.predictors:
            from lsqfit.models.saved import to_json

            outputs.write(save, lambda stream: stream.write(to_json(model).encode()))
        if residuals:
            outputs.write(residuals, lambda stream: _write_residuals(solutions, stream))
    return result


def compare(
    data: Any = None,
    *,
    degrees: str | int | Iterable[int] = (),
    models: Texts = (),
    **keywords: Unpack[DataKeywords],
) -> Comparison:
    """Set polynomial degrees and model families side by side, with the options of `lsqfit compare` as keywords."""
    from lsqfit.fitting import compare as analysis

    data, given = _data_and_options(data, options.given(keywords, DataKeywords))
    plot, plot_file = given.get("plot"), given.get("plot_file")
    spec, reading = options.spec_from(given), options.reading_from(given)
    _check_plot_and_cluster(plot_file, reading, needs_rows=bool(plot or plot_file))
    with Dataset(data, reading) as dataset, Outputs([plot_file], dataset.paths) as outputs:
        if plot or plot_file:
            dataset.expect_another_pass()
        result, rows, solved = analysis.compare(
            dataset, spec, options.degrees(degrees), list(dict.fromkeys(options.items(models)))
        )
        if not (plot or plot_file):
            return Comparison._of(result)
        from lsqfit.fitting.extras.plot import picture_of

        best = result.best.name
        curves = {f"{best} (best)": solved[best]} | {name: each for name, each in solved.items() if name != best}
        picture = picture_of(rows, {(): solved[best]}, curves)
        if plot_file:
            outputs.write(plot_file, _figure(picture, plot_file, None))
        return Comparison._of(result, picture=picture if plot else None)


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


def _check_plot_and_cluster(plot_file: Path | None, reading: options.Reading, *, needs_rows: bool) -> None:
    if plot_file is not None and _extension(plot_file) not in options.PLOT_FORMATS:
        raise UsageError("--plot-file takes a name that ends in .png, .svg or .pdf.")
    if reading.scheduler and needs_rows:
        raise UsageError("--scheduler does not make plots or residuals. Save the model, and use lsqfit predict.")


def _extension(path: Path) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _figure(picture: Picture, path: Path, equation: str | None) -> Callable[[IO[bytes]], None]:
    from lsqfit.render.figure import draw

    return lambda stream: draw(picture, equation, stream, _extension(path))


def _write_residuals(solutions: Solutions, stream: IO[bytes]) -> None:
    from lsqfit.fitting.extras.residuals import COLUMNS, residual_rows
    from lsqfit.render.csv_blocks import csv_block, csv_header

    stream.write(csv_header(solutions.rows.dataset.titles(), COLUMNS))
    for block in residual_rows(solutions, csv_block):
        stream.write(block)
