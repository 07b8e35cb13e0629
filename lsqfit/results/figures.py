"""The figures of a batch of fits as columns, and the way from those to each fit's own values.

A column has an entry for each group. It is one of:
- a numpy array, with NaN for what is undefined, or a list;
- a function that makes one, if it is costly and seldom wanted;
- a mapping of columns, which gives each group a dict, or None if nothing in it is defined;
- `Entries`, which gives each group a list of named rows, such as its coefficients.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, SupportsIndex, TypeAlias, TypeVar, overload

import numpy as np

from lsqfit.errors import listing
from lsqfit.results.base import Key, plain

Figures: TypeAlias = Mapping[str, Any]  # JSON key → column
_T = TypeVar("_T")
ESTIMATES = ("coefficients", "derived")  # the tables that have Coefficients
_AT_A_TIME = 2000  # groups


class Entries(NamedTuple):
    row_type: Any  # a named tuple, whose first field is the name
    names: Sequence[str]
    figures: Figures  # for each of its other fields, an array by group and name
    is_listed: np.ndarray | None = None  # by group, if some have an empty list


class ByName(tuple[_T, ...]):
    """A tuple whose entries can be looked up by their `name` too."""

    @overload
    def __getitem__(self, wanted: SupportsIndex | str | tuple[str, ...]) -> _T: ...
    @overload
    def __getitem__(self, wanted: slice) -> tuple[_T, ...]: ...
    def __getitem__(self, wanted: Any) -> Any:
        if not isinstance(wanted, str | tuple):
            return super().__getitem__(wanted)
        if wanted not in self._names:
            raise KeyError(f"There is no {wanted!r}. There are {listing(list(map(repr, self._names)))}.")
        return self._names[wanted]

    def __contains__(self, wanted: object) -> bool:
        is_name = type(wanted) in (str, tuple)  # an entry is a tuple too, but of a class of its own
        return (is_name and wanted in self._names) or super().__contains__(wanted)

    @cached_property
    def _names(self) -> dict[Any, _T]:
        return {entry.name: entry for entry in self}  # type: ignore[attr-defined]


NOTHING: ByName[Any] = ByName()


def made(figures: Figures) -> dict[str, Any]:
    """With the costly columns computed."""

    def computed(column: Any) -> Any:
        if isinstance(column, Entries):
            return column._replace(figures=made(column.figures))
        return made(column) if isinstance(column, Mapping) else column() if callable(column) else column

    return {name: computed(column) for name, column in figures.items()}


def each_group(figures: Figures, groups: Any, *, for_json: bool = False) -> Iterator[dict[str, Any]]:
    """The values of some `groups`, given as a slice or an array of places. The figures must have been `made`."""
    columns = [_listed(column, groups, for_json=for_json) for column in figures.values()]
    return (dict(zip(figures, values, strict=True)) for values in zip(*columns, strict=True))


def _listed(column: Any, groups: Any, *, for_json: bool) -> list[Any]:
    if isinstance(column, Entries):
        fields = column.row_type._fields
        lists = [_listed(column.figures[name], groups, for_json=for_json) for name in fields[1:]]
        tables = (zip(column.names, *values, strict=True) for values in zip(*lists, strict=True))
        if column.is_listed is not None:
            tables = (rows if kept else zip() for rows, kept in zip(tables, column.is_listed[groups], strict=True))
        if for_json:
            return [[dict(zip(fields, row, strict=True)) for row in rows] for rows in tables]
        return [ByName(map(column.row_type._make, rows)) for rows in tables]
    if isinstance(column, Mapping):
        found = each_group(column, groups, for_json=for_json)
        is_outer = any(isinstance(inner, Mapping) for inner in column.values())
        return [each if is_outer or any(value is not None for value in each.values()) else None for each in found]
    if isinstance(column, np.ndarray):
        values = column[groups]
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            values = np.where(np.isfinite(values), values, np.array(None))
        listed: list[Any] = values.tolist()
        if for_json:
            return plain(listed) if column.dtype == object else listed
        return [tuple(map(tuple, matrix)) for matrix in listed] if column.ndim == 3 else listed
    chosen = column[groups] if isinstance(groups, slice) else [column[place] for place in groups.tolist()]
    if not for_json:
        return list(chosen)
    once = {id(value): value for value in chosen}  # many groups share one description, or have no warning
    converted = {number: plain(value) for number, value in once.items()}
    return [converted[id(value)] for value in chosen]


class GroupFigures(NamedTuple):
    """The figures of one batch."""

    places: np.ndarray  # of its groups among all
    figures: Figures


class GroupTable(NamedTuple):
    """The figures of all groups."""

    keys: Sequence[Key]  # in order of first appearance
    batches: Sequence[GroupFigures]
    failures: Mapping[int, str]  # by place

    def column(self, name: str) -> np.ndarray:
        """One figure of every group. A group that lacks it has NaN or None."""
        return self._gathered(lambda figures: figures.get(name))

    def coefficient_names(self, kinds: Sequence[str] = ESTIMATES) -> list[str]:
        tables = [each.figures.get(kind) for kind in kinds for each in self.batches]
        return list(dict.fromkeys(name for table in tables if table for name in table.names))

    def coefficient_column(self, name: str, field: str, kinds: Sequence[str] = ESTIMATES) -> np.ndarray:
        def picked(figures: Figures) -> Any:
            for table in filter(None, map(figures.get, reversed(kinds))):
                if name in table.names:
                    return table.figures[field][:, table.names.index(name)]
            return None

        return self._gathered(picked)

    def each_fit(self, *, for_json: bool = False) -> Iterator[dict[str, Any] | None]:
        """The figures of each group in turn; None for one that failed."""
        batches = [(places, np.argsort(places), made(figures)) for places, figures in self.batches]
        for start in range(0, len(self.keys), _AT_A_TIME):
            found: list[dict[str, Any] | None] = [None] * min(_AT_A_TIME, len(self.keys) - start)
            for places, order, figures in batches:
                among = order[slice(*np.searchsorted(places, [start, start + _AT_A_TIME], sorter=order))]
                fits = each_group(figures, among, for_json=for_json) if len(among) else ()
                for place, fit in zip(places[among].tolist(), fits, strict=True):
                    found[place - start] = fit
            yield from found

    def _gathered(self, pick: Callable[[Figures], Any]) -> np.ndarray:
        parts = [(places, pick(figures)) for places, figures in self.batches]
        arrays = [(places, _as_array(column)) for places, column in parts if column is not None]
        kinds = {values.dtype.kind for _, values in arrays}
        if kinds == {"i"} and sum(len(places) for places, _ in arrays) == len(self.keys):
            found: np.ndarray = np.empty(len(self.keys), int)
        else:
            found = np.full(len(self.keys), np.nan if kinds == {"f"} else None)
        for places, values in arrays:
            found[places] = values
        return found


def _as_array(column: Any) -> np.ndarray:
    return column if isinstance(column, np.ndarray) else np.fromiter(column, object, len(column))
