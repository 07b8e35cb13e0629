"""`fit` and `compare`, and the way back from a fit to its rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, TYPE_CHECKING, Any, NamedTuple, Unpack, overload

import numpy as np

from lsqfit.api.call import Call
from lsqfit.api.files import Outputs, Path
from lsqfit.core.passes import Passes
from lsqfit.core.solution import Solved
from lsqfit.design.bind import bind
from lsqfit.design.choice import is_of_counts
from lsqfit.errors import DataError, UsageError
from lsqfit.fitting.pipeline import estimate, run
from lsqfit.fitting.result import fit_record, groups_record
from lsqfit.model.predictor import FittedModel
from lsqfit.options import Candidates, Printing, Spec, spec_from, with_keyword_help
from lsqfit.options.values import extension
from lsqfit.read.dataset import Dataset
from lsqfit.read.numbers import MISSING
from lsqfit.results.base import Key, MadeBy
from lsqfit.results.records import cell_columns
from lsqfit.show.fits import Fit
from lsqfit.show.result import distinct_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from lsqfit.options.keywords import CompareKeywords, FitKeywords, PredictKeywords, Texts
    from lsqfit.results.picture import Picture
    from lsqfit.show.comparison import Comparison
    from lsqfit.show.groups import Groups
    from lsqfit.show.predictions import Predictions


@overload
def fit(data: Any = None, response: Any = None, *, by: None = None, **keywords: Unpack[FitKeywords]) -> Fit: ...
@overload
def fit(data: Any = None, response: Any = None, *, by: Texts, **keywords: Unpack[FitKeywords]) -> Groups: ...
@with_keyword_help
def fit(
    data: Any = None, response: Any = None, *, by: Texts | None = None, **keywords: Unpack[FitKeywords]
) -> Fit | Groups:
    """Fit a model, with the options of `lsqfit fit` as keywords. The result is a Fit, or Groups for `by` or several y.

    `data` is a path, several paths, a DataFrame, an Arrow table or a mapping of columns. Or give two arrays: fit(x, y).
    """
    with Outputs() as outputs:
        return fit_into(outputs, Call.of("fit", data, response, {**keywords, "by": by}))


def fit_into(outputs: Outputs, call: Call) -> Fit | Groups:
    """The files that the options ask for are written as drafts, which `outputs` moves into place."""
    save, residuals = call.products.save, call.products.residuals
    needs_rows = call.has_plot or bool(residuals)
    with call.open(needs_rows=needs_rows) as dataset:
        outputs.reserve([save, residuals, call.products.plot_file], dataset.paths)
        passes, solved = _solved(dataset, call.spec, rereads=needs_rows)
        made_by = MadeBy.of("fit", call.given)
        model = passes.problem.model_of(solved.predictors(), by=passes.problem.by)._replace(made_by=made_by)
        result = groups_record(passes, solved) if passes.problem.by else fit_record(passes, solved)
        picture = None
        if call.has_plot:
            picture = _draw(outputs, call, _picture(passes, solved), getattr(result, "equation", None))
        if save and solved.batches:
            from lsqfit.model.saved import to_json

            outputs.write(save, lambda stream: stream.write(to_json(model).encode()))
        if residuals:
            outputs.write(residuals, lambda stream: _write_residuals(passes, solved, stream))
        can_reread = all(source.can_reopen for source in dataset.sources)
    origin = Origin(model, result.input.files, call if can_reread else None, _fingerprint(solved))
    return replace(result, made_by=made_by, picture=picture, _actions=origin)


def _solved(dataset: Dataset, spec: Spec, *, rereads: bool) -> tuple[Passes, Solved]:
    return dataset.with_levels_settled(lambda: run(dataset, bind(spec, dataset), rereads=rereads))


@with_keyword_help
def compare(data: Any = None, response: Any = None, **keywords: Unpack[CompareKeywords]) -> Comparison:
    """Set polynomial degrees and model families side by side, with the options of `lsqfit compare` as keywords."""
    with Outputs() as outputs:
        return compare_into(outputs, Call.of("compare", data, response, keywords))


def compare_into(outputs: Outputs, call: Call) -> Comparison:
    from lsqfit.fitting.compare import compare as by_least_squares
    from lsqfit.fitting.compare_counts import compare_counts

    method = compare_counts if is_of_counts(call.spec) else by_least_squares
    wanted = Candidates.of(call.given)
    models = list(dict.fromkeys(wanted.models))
    with call.open(needs_rows=call.has_plot, formulas=models) as dataset:
        outputs.reserve([call.products.plot_file], dataset.paths)
        result, passes, solved = dataset.with_levels_settled(
            lambda: method(dataset, call.spec, wanted.degrees, models, rereads=call.has_plot)
        )
        result = replace(result, made_by=MadeBy.of("compare", call.given))
        if not call.has_plot:
            return result
        from lsqfit.fitting.plot_data import picture_of

        curves = {name: batch.predictor() for name, batch in solved.items()}
        best = curves.pop(result.best.name)
        picture = picture_of(passes, [()], {(): best}, {f"{result.best.name} (best)": best, **curves})
        return replace(result, picture=_draw(outputs, call, picture, None))


def _picture(passes: Passes, solved: Solved) -> Picture:
    from lsqfit.fitting.plot_data import picture_of

    return picture_of(passes, list(solved.dropped), solved.predictors(), outliers=solved.outliers)


def _draw(outputs: Outputs, call: Call, picture: Picture, equation: str | None) -> Picture | None:
    """Write the figure if one is wanted, and return the picture if the report is to have it."""
    if path := call.products.plot_file:
        from lsqfit.show.figure import draw

        outputs.write(path, lambda stream: draw(picture, equation, stream, extension(path)))
    return picture if call.products.plot else None


def _write_residuals(passes: Passes, solved: Solved, stream: IO[bytes]) -> None:
    from lsqfit.inference.influence import column_names, residual_rows
    from lsqfit.show.csv import csv_block, csv_header

    stream.write(csv_header(passes.dataset.titles(), column_names(passes.problem)))
    for block in residual_rows(passes, solved, estimate, csv_block):
        stream.write(block)


class Origin(NamedTuple):
    """The `Actions` of a result. It holds no rows, so `residuals` and `plot` read and fit them again."""

    model: FittedModel
    files: Sequence[str]
    call: Call | None = None  # None if the rows cannot be had again
    fingerprint: Sequence[float] = ()
    group: Key | None = None  # if the result is that of one group among several

    def of_group(self, key: Key) -> Origin:
        return self._replace(group=key)

    def predict(self, data: Any = None, **keywords: Unpack[PredictKeywords]) -> Predictions:
        from lsqfit.api.models import predict

        return predict(self._own_model(), data, keywords)

    def save(self, path: Path) -> None:
        from lsqfit.api.models import save

        save(self._own_model(), path, self.files)

    def emit(self, language: str) -> str:
        from lsqfit.model.emit import emit

        return emit(self._own_model(), Printing.rows["emit"].convert(language, "--emit"))

    def residuals(self) -> DataFrame:
        import pandas as pd

        from lsqfit.inference.influence import residual_rows

        with self._again({}) as (call, passes, solved):
            blocks = list(residual_rows(passes, solved, estimate, lambda block: block))
            titles = passes.dataset.titles()
            kinds = [each.kind for each in passes.dataset.table().columns]
        ours = pd.concat([pd.DataFrame(block.columns) for block in blocks], ignore_index=True)
        if isinstance(call.data, pd.DataFrame):
            rows = call.data
        else:
            cells = pd.concat([pd.DataFrame(dict(enumerate(cell_columns(block.raw_cells)))) for block in blocks])
            rows = pd.concat(map(_typed, (cells[place] for place in cells), kinds), axis=1).set_axis(titles, axis=1)
            rows = rows.reset_index(drop=True)
        ours = ours.set_axis(distinct_names(list(map(str, rows.columns)), list(ours)), axis=1).set_axis(rows.index)
        joined = pd.concat([rows, ours], axis=1)
        if self.group is None:
            return joined
        is_in_group = ours.notna().any(axis=1).to_numpy()
        return joined[is_in_group].dropna(axis=1, how="all")

    def plot(self, equation: str | None, settings: Mapping[str, Any]) -> Figure:
        from lsqfit.show.figure import figure_of

        with self._again(settings) as (_, passes, solved):
            return figure_of(_picture(passes, solved), equation)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled result takes its model along, and not its data."""
        return Origin, (self._own_model(), self.files)

    def _own_model(self) -> FittedModel:
        if self.group is None:
            return self.model
        return self.model._replace(by=(), predictors={(): self.model.predictors[self.group]})

    @contextmanager
    def _again(self, settings: Mapping[str, Any]) -> Iterator[tuple[Call, Passes, Solved]]:
        if self.call is None:
            raise UsageError(
                "The rows are gone, since they came from a pipe or this result was pickled. "
                "Ask for residuals= or plot_file= in the call to fit."
            )
        call = self.call._replace(spec=spec_from({**self.call.given, **settings}))
        with call.open(needs_rows=True) as dataset:
            passes, solved = _solved(dataset, call.spec, rereads=True)
            now = _fingerprint(solved)
            if len(now) != len(self.fingerprint) or not np.allclose(now, self.fingerprint, 1e-9, 0, equal_nan=True):
                raise DataError("The data has changed since it was fitted. Fit it again.")
            yield call, passes, solved if self.group is None else solved.only(self.group)


def _fingerprint(solved: Solved) -> list[float]:
    """Figures that almost any change to the rows would move."""
    figures = [each for batch in solved.batches for each in (batch.rows, *batch.sums, batch.parameters.values)]
    return [float(np.asinh(np.nan_to_num(each.astype(float))).sum()) for each in figures]


def _typed(cells: Any, kind: str) -> Any:
    """Numbers that were written plainly become numbers. Other cells stay as they were written."""
    import pandas as pd

    try:
        return pd.to_numeric(cells.mask(cells.isin(MISSING))) if kind == "number" else cells
    except ValueError:
        return cells
