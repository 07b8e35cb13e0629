"""What --get prints: any value of the JSON, by its path with dots or by the end of that path.

A name is looked up in the result's document. Groups are the exception: the documents of thousands would take far
longer to make than the one column that is asked for.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from lsqfit.errors import DataError, UsageError, listing, quoted
from lsqfit.results.base import plain
from lsqfit.results.figures import Entries, Figures, GroupTable, each_group, made
from lsqfit.show.result import Result

_ASKED_FOR = ("predictions", "inverse", "best", "bounds")  # a short name means these before any other part


class _ListEntry(NamedTuple):
    """One entry of a list. A path without one takes them all."""

    place: int
    name: str

    def __str__(self) -> str:
        return self.name


_Path: TypeAlias = tuple[str | _ListEntry, ...]


def bare_values(result: Result, names: Sequence[str]) -> str:
    """For each name in turn, a line for each group, prediction or entry of a list."""
    whole = result.to_document()
    whole.pop("groups", None)
    table: GroupTable | None = getattr(result, "_table", None)
    index, lines = _Index(whole), []
    for name in names:
        if table and name not in index.paths:
            values = [value for found in _of_each_group(table, name) for value in found]
        else:
            values = _follow(whole, index.find(name) or index.refuse(name))
        texts = list(map(_text, values))
        if texts == ["nan"]:
            raise DataError(f"--get {name}: the value is undefined for this data.")
        lines += texts
    return "\n".join([*lines, ""])


def _of_each_group(table: GroupTable, name: str) -> list[Sequence[Any]]:
    """A group that failed, or is of too low a degree, has None."""
    found: list[Sequence[Any]] = [[None]] * len(table.keys)
    paths: dict[tuple[str, ...], _Path | None] = {}  # batches with the same names have the same
    for places, figures in table.batches:
        names = tuple(each for table in figures.values() if isinstance(table, Entries) for each in table.names)
        if names not in paths:
            paths[names] = _Index(_outline(figures)).find(name)
        if path := paths[names]:
            for place, values in zip(places.tolist(), _in_batch(figures, path), strict=True):
                found[place] = values
    if paths and not any(paths.values()):
        _Index(_outline(table.batches[0].figures)).refuse(name)
    return found


def _outline(column: Any) -> Any:
    """The shape that a column has in one group's JSON."""
    if isinstance(column, Entries):
        return [dict.fromkeys(column.row_type._fields) | {"name": name} for name in column.names]
    if isinstance(column, Mapping):
        return {key: _outline(each) for key, each in column.items()}
    return plain(column[0]) if isinstance(column, list | tuple) else None


def _in_batch(figures: Figures, path: _Path) -> Iterator[Sequence[Any]]:
    key, *rest = path
    column = figures[str(key)]
    if isinstance(column, Entries) and isinstance(rest[0], _ListEntry) and rest[1] != "name":
        return zip(made({"wanted": column.figures[str(rest[1])]})["wanted"][:, rest[0].place].tolist())
    return (_follow(group, path) for group in each_group(made({str(key): column}), slice(None), for_json=True))


class _Index:
    """The names that lead to values in one result."""

    def __init__(self, record: dict[str, Any]) -> None:
        self._record = record
        self.paths = {".".join(map(str, path)): path for path in _paths(record, ())}
        self._estimates: dict[str, _Path] = {}
        for path in list(self.paths.values()):
            if path[-1] == "estimate" and isinstance(path[-2], _ListEntry):
                self.paths[f"{path[0]}.{path[-2]}"] = path
                self._estimates.setdefault(path[-2].name, path)  # the coefficient, and not its odds ratio
        if "best" in record:
            self.paths["best"] = ("best", "name")
        if slope := record.get("model", {}).get("slope"):
            self.paths["slope"] = self.paths[f"coefficients.{slope}"]
        self.paths.pop("model.slope", None)  # it holds a name, which --get slope must never print
        for place, column in enumerate(record["columns"] if "null_space" in record else ()):
            self._estimates |= {name: ("x", _ListEntry(place, name)) for name in (f"x{place + 1}", column)}

    def find(self, name: str) -> _Path | None:
        """Names from the user's own model or table come first, then whole paths, then their ends."""
        asked_for = [full for part in _ASKED_FOR if (full := f"{part}.{name}") in self.paths]
        if name in self._estimates:
            if asked_for:
                raise _ambiguous(name, [f"{self._estimates[name][0]}.{name}", *asked_for])
            return self._estimates[name]
        if name in self.paths:
            return self.paths[name]
        figures = [full for full, path in self.paths.items() if path[0] != "made_by"]  # an option is not a result
        matches = asked_for or [full for full in figures if full.endswith("." + name)]
        nearest = min((len(self.paths[full]) for full in matches), default=0)
        matches = [full for full in matches if len(self.paths[full]) == nearest]
        if len(matches) > 1:
            raise _ambiguous(name, matches)
        if matches:
            return self.paths[matches[0]]
        # A part that is null here, such as a check that cannot be made, has no keys to list.
        parent = self.paths.get(name.rpartition(".")[0])
        return (*parent, name.rpartition(".")[2]) if parent and _follow(self._record, parent) == [None] else None

    def refuse(self, name: str) -> _Path:
        short = [full for full, path in self.paths.items() if "." not in full or path[0] in _ASKED_FOR]
        raise UsageError(
            f"--get: there is no {quoted(name)}. There are {listing([*self._estimates, *short], most=60)}. "
            "Any other value of --json goes by its path, with dots."
        )


def _ambiguous(name: str, meanings: Sequence[str]) -> UsageError:
    return UsageError(f"--get {name} has several meanings here. Write {' or '.join(meanings[:6])}.")


def _paths(value: Any, path: _Path) -> Iterator[_Path]:
    first = value[0] if isinstance(value, list | tuple) and value else None
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _paths(each, (*path, key))
    elif isinstance(first, dict):
        yield from _paths(first, path)
        for place, entry in enumerate(value if "name" in first else ()):
            yield from _paths(entry, (*path, _ListEntry(place, entry["name"])))
    elif value not in ([], ()):
        yield path


def _follow(value: Any, path: _Path) -> list[Any]:
    for number, step in enumerate(path):
        if value is None:
            break
        if isinstance(step, _ListEntry):
            value = value[step.place]
        elif isinstance(value, dict):
            value = value.get(step)
        else:
            return [found for entry in value for found in _follow(entry, path[number:])]
    return [each for entry in value for each in _follow(entry, ())] if isinstance(value, list | tuple) else [value]


def _text(value: Any) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "nan"
    return f"{value:e}" if isinstance(value, Decimal) else str(value).lower() if isinstance(value, bool) else str(value)
