"""What --get prints: any value of the JSON, by its path with dots or by the end of that path."""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from lsqfit.errors import DataError, UsageError, listing, quoted

_ASKED_FOR = ("predictions", "inverse", "best", "bounds")  # a short name means these before any other part


class _Entry(NamedTuple):
    """One entry of a list. A path without one takes them all."""

    place: int
    name: str

    def __str__(self) -> str:
        return self.name


_Path: TypeAlias = tuple[str | _Entry, ...]


def bare_values(document: Mapping[str, Any], names: Sequence[str]) -> str:
    """For each name in turn, a line for each group, prediction or entry of a list."""
    whole = {key: value for key, value in document.items() if key != "groups"}
    index = _Index(whole)
    if "groups" in document:
        found = _in_groups(document["groups"], [name for name in names if name not in index.paths])
    else:
        found = {}
    lines = []
    for name in names:
        values = found[name] if name in found else _follow(whole, index.find(name) or index.refuse(name))
        texts = list(map(_text, values))
        if texts == ["nan"]:
            raise DataError(f"--get {name}: the value is undefined for this data.")
        lines += texts
    return "".join(line + "\n" for line in lines)


def _in_groups(groups: Iterator[dict[str, Any]], names: Sequence[str]) -> dict[str, list[Any]]:
    """Groups with as many coefficients have the same paths, which are looked for once."""
    found: dict[str, list[Any]] = {name: [] for name in names}
    paths: dict[int, dict[str, _Path | None]] = {}
    index = None
    for group in groups:
        size = len(group.get("coefficients", ()))
        if size not in paths:
            own = _Index(group)
            paths[size], index = {name: own.find(name) for name in names}, own if size else index
        for name, path in paths[size].items():
            found[name] += _follow(group, path) if path else [None]
    for name in names:
        if index and not any(each[name] for each in paths.values()):
            index.refuse(name)
    return found


class _Index:
    """The names that lead to values in one result."""

    def __init__(self, record: dict[str, Any]) -> None:
        self._record = record
        self.paths = {".".join(map(str, path)): path for path in _paths(record, ())}
        self._estimates: dict[str, _Path] = {}
        for path in list(self.paths.values()):
            if path[-1] == "estimate" and isinstance(path[-2], _Entry):
                self._estimates[path[-2].name] = self.paths[f"{path[0]}.{path[-2]}"] = path
        if "best" in record:
            self.paths["best"] = ("best", "name")
        if record.get("model", {}).get("degree") == 1:
            line = record["coefficients"]
            self.paths["slope"] = ("coefficients", _Entry(len(line) - 1, "slope"), "estimate")
        for place, column in enumerate(record["columns"] if "null_space" in record else ()):
            self._estimates |= {name: ("x", _Entry(place, name)) for name in (f"x{place + 1}", column)}

    def find(self, name: str) -> _Path | None:
        """Names from the user's own model or table come first, then whole paths, then their ends."""
        asked_for = [full for part in _ASKED_FOR if (full := f"{part}.{name}") in self.paths]
        if name in self._estimates:
            if asked_for:
                raise _ambiguous(name, [f"{self._estimates[name][0]}.{name}", *asked_for])
            return self._estimates[name]
        if name in self.paths:
            return self.paths[name]
        matches = asked_for or [full for full in self.paths if full.endswith("." + name)]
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
        plain = [full for full, path in self.paths.items() if "." not in full or path[0] in _ASKED_FOR]
        raise UsageError(
            f"--get: there is no {quoted(name)}. There are {listing([*self._estimates, *plain], most=60)}. "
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
            yield from _paths(entry, (*path, _Entry(place, entry["name"])))
    elif not isinstance(first, list | tuple) and value not in ([], ()):
        yield path


def _follow(value: Any, path: _Path) -> list[Any]:
    for number, step in enumerate(path):
        if value is None:
            break
        if isinstance(step, _Entry):
            value = value[step.place]
        elif isinstance(value, dict):
            value = value.get(step)
        else:
            return [found for entry in value for found in _follow(entry, path[number:])]
    return list(value) if isinstance(value, list | tuple) else [value]


def _text(value: Any) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "nan"
    return f"{value:e}" if isinstance(value, Decimal) else str(value).lower() if isinstance(value, bool) else str(value)
