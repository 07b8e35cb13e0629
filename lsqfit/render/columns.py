"""Any result as named columns, for CSV and DataFrames."""

from collections.abc import Mapping, Sequence
from typing import Any

from lsqfit.results.base import Record
from lsqfit.results.comparison import ComparisonRecord
from lsqfit.results.fits import FitRecord, GroupsRecord, Inverse
from lsqfit.results.predictions import PredictionsRecord
from lsqfit.results.systems import ConditioningRecord, SolutionRecord

_GROUP_FIGURES = ("n", "dropped", "rank", "dof", "sse", "residual_sd", "r2", "adjusted_r2", "equation")


def columns_of(result: Record) -> dict[str, Sequence[Any]]:
    if isinstance(result, FitRecord):
        return _columns([*_answer_rows(result)] or [each._asdict() for each in (*result.coefficients, *result.derived)])
    if isinstance(result, GroupsRecord):
        return _group_columns(result)
    if isinstance(result, ComparisonRecord):
        return _columns([each._asdict() | {"best": each is result.best} for each in result.candidates])
    if isinstance(result, PredictionsRecord):
        return _side_by_side(result.groups, result.at, result.columns)
    if isinstance(result, SolutionRecord):
        null = {f"null_{number}": vector for number, vector in enumerate(result.null_space, 1)}
        return {"name": result.columns, "x": result.x, **null}
    assert isinstance(result, ConditioningRecord)
    if result.inverse:
        return {f"c{number}": column for number, column in enumerate(zip(*result.inverse, strict=True), 1)}
    names = ("rank", "norm", "condition_number", "condition_at_least", "matrix_norm", "inverse_norm")
    row = {name: getattr(result, name) for name in (*names, "scaled_condition_number", "digits_lost", "verdict")}
    kinds = {f"condition_{name}": value for name, value in result.condition_numbers.items()}
    bounds = {"b_error_bound": result.bounds.b_error, "a_error_bound": result.bounds.a_error}
    return _columns([{"rows": result.shape[0], "columns": result.shape[1], **row, **kinds, **bounds}])


def _answer_rows(fit: FitRecord) -> list[dict[str, Any]]:
    """What --at and --at-y asked for takes the coefficients' place."""
    forward = [_side_by_side(each.at, dict(list(each._asdict().items())[1:])) for each in fit.predictions]
    fields = Inverse._fields if fit.clock else Inverse._fields[:-1]
    return [*forward, *(dict(zip(fields, each, strict=False)) for each in fit.inverse)]


def _group_columns(result: GroupsRecord) -> dict[str, Sequence[Any]]:
    rows = []
    for group, fit, error in result.groups:
        figures: dict[str, Any] = {}
        for each in (*fit.coefficients, *fit.derived) if fit else ():
            figures |= {each.name: each.estimate, f"{each.name}_std_error": each.std_error}
        totals = {name: getattr(fit, name, None) for name in _GROUP_FIGURES} | {"error": error}
        rows += [(group, answer, totals) for answer in (fit and _answer_rows(fit)) or [figures]]
    return _side_by_side(*map(_columns, zip(*rows, strict=True)))


def _columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, Sequence[Any]]:
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}


def _side_by_side(*parts: Mapping[str, Any]) -> dict[str, Any]:
    names = distinct_names([], [name for part in parts for name in part])
    return dict(zip(names, (value for part in parts for value in part.values()), strict=True))


def distinct_names(taken: Sequence[str], names: Sequence[str]) -> list[str]:
    """`names`, with a number after any that is taken."""
    used, found = set(taken), []
    for name in names:
        found.append(
            next(
                new
                for number in range(1, len(used) + 2)
                if (new := f"{name}_{number}" if number > 1 else name) not in used
            )
        )
        used.add(found[-1])
    return found
