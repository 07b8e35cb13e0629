"""The result of fitting many groups, held as columns. A group's own values are made when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lsqfit.results.base import Clock, Input, Key, Notice, Number, Record, plain
from lsqfit.results.figures import NOTHING, ByName, Figures, each_group, made
from lsqfit.results.fits import Coefficient
from lsqfit.results.picture import Picture

_AT_A_TIME = 2000  # groups


class GroupFigures(NamedTuple):
    """The figures of one batch."""

    places: NDArray[Any]  # of its groups among all
    figures: Figures


class ShareTest(NamedTuple):
    """The F test of shared parameters against separate fits."""

    f: float | None
    p: float | None


class GroupTable(NamedTuple):
    """The figures of all groups."""

    keys: Sequence[Key]  # in order of first appearance
    batches: Sequence[GroupFigures]
    failures: Mapping[int, str]  # by place

    def column(self, name: str) -> NDArray[Any]:
        """One figure of every group. A group that lacks it has NaN or None."""
        return self._gathered(lambda figures: figures.get(name))

    def coefficient_names(self) -> list[str]:
        """With the derived values after them."""
        tables = [each.figures.get(kind) for kind in ("coefficients", "derived") for each in self.batches]
        return list(dict.fromkeys(name for table in tables if table for name in table.names))

    def coefficient_column(self, name: str, field: str) -> NDArray[Any]:
        def picked(figures: Figures) -> Any:
            for table in filter(None, map(figures.get, ("derived", "coefficients"))):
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

    def _gathered(self, pick: Callable[[Figures], Any]) -> NDArray[Any]:
        parts = [(places, pick(figures)) for places, figures in self.batches]
        arrays = [(places, _as_array(column)) for places, column in parts if column is not None]
        kinds = {values.dtype.kind for _, values in arrays}
        if kinds == {"i"} and sum(len(places) for places, _ in arrays) == len(self.keys):
            found: NDArray[Any] = np.empty(len(self.keys), int)
        else:
            found = np.full(len(self.keys), np.nan if kinds == {"f"} else None)
        for places, values in arrays:
            found[places] = values
        return found


@dataclass(frozen=True, repr=False, eq=False)
class GroupsRecord(Record):
    by: tuple[str, ...]
    _table: GroupTable
    inputs: tuple[str, ...]  # the columns that the model reads
    clock: Clock | None
    input: Input
    warnings: tuple[Notice, ...]
    # With --share:
    shared: ByName[Coefficient] = NOTHING
    sse: Number | None = None
    dof: int | None = None
    share_test: ShareTest | None = None
    picture: Picture | None = None  # for the terminal plot

    def to_dict(self) -> dict[str, Any]:
        document = document_of(self)
        return document | {"groups": list(document["groups"])}


def table_of(result: GroupsRecord) -> GroupTable:
    """For the writers of reports. Users have `groups`."""
    return result._table


def document_of(result: Record) -> dict[str, Any]:
    """As `to_dict`, with any groups as an iterator, so that they need not all be held."""
    if not isinstance(result, GroupsRecord):
        return result.to_dict()
    table = table_of(result)
    groups = (
        {"group": dict(zip(result.by, key, strict=True)), **(fit or {"error": table.failures[place]})}
        for place, (key, fit) in enumerate(zip(table.keys, table.each_fit(for_json=True), strict=True))
    )
    names = ("shared", "sse", "dof", "share_test") * bool(result.shared) + ("input", "warnings")
    return {"groups": groups, **{name: plain(getattr(result, name)) for name in names}}


def _as_array(column: Any) -> NDArray[Any]:
    return column if isinstance(column, np.ndarray) else np.fromiter(column, object, len(column))
