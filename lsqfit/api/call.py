"""What `fit` and `compare` share: from a caller's keywords and arrays to checked options and an open data set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lsqfit.design.variables import looking_for
from lsqfit.errors import UsageError, quoted
from lsqfit.options import MEASURES, Products, Reading, Spec, given_to, spec_from
from lsqfit.read.dataset import Dataset

_ROLES = ("y", *MEASURES, "cluster", "by")  # the options besides x that may be arrays


class Call(NamedTuple):
    """The data, and the checked options."""

    data: Any
    given: Mapping[str, Any]
    spec: Spec
    products: Products

    @staticmethod
    def of(command: str, data: Any, response: Any, keywords: Mapping[str, Any]) -> Call:
        given = given_to(command, keywords)
        if response is not None:  # fit(x, y) is fit(x=x, y=y)
            if isinstance(response, str) or "x" in given or "y" in given:
                raise UsageError(
                    "Give two arrays, as in fit(x, y), or a table and its columns, as in fit(table, x='t', y='v')."
                )
            data, given = None, given | given_to(command, {"x": data, "y": response})
        data, given = _with_arrays_as_columns(data, given)
        return Call(data, given, spec_from(given), Products.of(given))

    @property
    def has_plot(self) -> bool:
        return bool(self.products.plot or self.products.plot_file)

    def open(self, *, needs_rows: bool, formulas: Sequence[str] = ()) -> Dataset:
        reading = Reading.of(self.given)
        if reading.scheduler and needs_rows:
            raise UsageError("--scheduler does not make plots or residuals. Save the model, and use lsqfit predict.")
        return Dataset(self.data, looking_for(reading, self.spec, formulas))


def _with_arrays_as_columns(data: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Arrays in place of a table become one, and the options then name its columns."""
    if callable(given.get("model")):
        raise UsageError("Give the model as text, such as 'a*exp(-x/tau)': its derivatives are taken from the formula.")
    if data is not None:
        if any(_holds_values(given.get(role)) for role in ("x", *_ROLES)):
            raise UsageError("With `data`, x, y, sigma and weights name its columns. Arrays go without `data`.")
        return data, given
    arrays = {
        role: given[role] for role in _ROLES if np.ndim(given.get(role, 0)) and (role != "by" or _is_column(given))
    }
    if "y" not in arrays:
        raise UsageError("Give the data as a path, a DataFrame or a mapping of columns, or give x and y as arrays.")
    table = _columns(given["x"], "x") if "x" in given else {}
    options: dict[str, Any] = {"x": tuple(table)}
    for role, values in arrays.items():
        columns = _columns(values, role) if role == "y" else {role: values}
        # A predictor may be called sigma, and must not be replaced by the standard deviations.
        names = [_unused(name, table) for name in columns]
        table |= zip(names, columns.values(), strict=True)
        options[role] = names if names[1:] else names[0]
    # A whole number here is a value; as text it would be a column's number.
    options |= {role: float(given[role]) for role in MEASURES if isinstance(given.get(role), int)}
    return table, given | options


def _holds_values(option: Any) -> bool:
    """Names, and the numbers of columns, come alone or in a list."""
    if isinstance(option, list | tuple):
        return not all(isinstance(each, str | int) for each in option)
    return bool(np.ndim(option))


def _is_column(given: dict[str, Any]) -> bool:
    """Whether `by` has a cell for each row, and is not a list of the names of x's columns."""
    names = [str(name) for name in getattr(given.get("x"), "columns", ())]
    return hasattr(given["by"], "shape") or not set(map(str, given["by"])) <= set(names)


def _columns(values: Any, role: str) -> dict[str, Any]:
    if not hasattr(values, "columns") and np.ndim(values) != 2:
        return {role: values}
    if not hasattr(values, "columns"):
        return {f"{role}{number}": column for number, column in enumerate(np.transpose(values), 1)}
    names = list(getattr(values, "column_names", values.columns))
    if repeated := [name for name in map(str, names) if list(map(str, names)).count(name) > 1]:
        raise UsageError(f"{role} has two columns called {quoted(repeated[0])}. Give each a name of its own.")
    return {str(name): values[name] for name in names}


def _unused(name: str, table: dict[str, Any]) -> str:
    return _unused(f"{name}_", table) if name in table else name
