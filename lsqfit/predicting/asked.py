"""The points that --at asks for: numbers, dates, and ranges of either."""

import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np

from lsqfit.data.cells import NumberStyle, read_numbers
from lsqfit.data.columns import time_on
from lsqfit.data.dates import is_date
from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.evaluate import Points
from lsqfit.results.base import Clock

MAX_POINTS = 100_000
_YEAR_OR_DAY = re.compile(r"(1[6-9]\d\d|2[012]\d\d)(?:(0[1-9]|1[0-2])([0-2]\d|3[01]))?")  # 1996, or 19960131


class _Value(NamedTuple):
    number: float
    literal: str  # the same, exactly


_UNKNOWN = _Value(math.nan, "0")


def asked_points(
    at: Sequence[Mapping[str, str]], inputs: Sequence[str], optional: Sequence[str], clocks: Mapping[str, Clock]
) -> Points:
    """Each point gives all `inputs`, and perhaps some `optional` columns. `clocks` has those that may hold dates.

    A point with ranges stands for every combination of their values.
    """
    names = [*inputs, *optional]
    rows: list[tuple[_Value, ...]] = []
    for point in at:
        texts = _by_column(point, inputs, names)
        choices = [_values(texts[name], clocks.get(name)) if name in texts else [_UNKNOWN] for name in names]
        _check_count(len(rows) + math.prod(map(len, choices)))
        rows += product(*choices)
    columns = dict(zip(names, zip(*rows, strict=True), strict=True))
    return Points(
        {name: np.array([each.number for each in values]) for name, values in columns.items()},
        {name: np.array([each.literal for each in values], object) for name, values in columns.items()},
    )


def _by_column(point: Mapping[str, str], inputs: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """A name may be in any letter case, and a single input may go by x or by no name."""
    only = {"": inputs[0], "x": inputs[0]} if len(inputs) == 1 else {}
    meanings = only | {name.casefold(): name for name in names} | {name: name for name in names}
    columns = [meanings.get(name, meanings.get(name.casefold(), "")) for name in point]
    example = f"as in --at {','.join(f'{name}=1' for name in inputs)}"
    if strangers := [quoted(name) for name, column in zip(point, columns, strict=True) if name and not column]:
        raise UsageError(f"--at: the model does not read {listing(strangers)}. Give a value for each input, {example}.")
    if len(set(columns)) < len(columns) or not set(columns) >= set(inputs):
        raise UsageError(f"--at needs a value for each input, once, {example}.")
    return {column: text.strip() for column, text in zip(columns, point.values(), strict=True)}


def _values(text: str, clock: Clock | None) -> list[_Value]:
    if ":" not in text or _is_moment(text, clock):
        return [_value(text, clock)]
    ends, _, step_text = text.rpartition(":")
    # Times of day have colons of their own, so the range's colon is the middle one.
    parts = ends.split(":")
    if len(parts) % 2:
        raise UsageError(f"--at takes a range as FROM:TO:STEP, such as 0:10:0.5, not {quoted(text)}.")
    halves = (parts[: len(parts) // 2], parts[len(parts) // 2 :])
    first, last = (Fraction(_value(":".join(half).strip(), clock).literal) for half in halves)
    step = Fraction(
        _number(step_text.strip(), f"a number of {clock.unit}s as its step" if clock else "finite numbers").literal
    )
    if step == 0 or (last - first) / step < 0:
        raise UsageError(f"--at {text} never reaches its end. Give a step {'below' if last < first else 'above'} 0.")
    count = math.floor((last - first) / step) + 1
    _check_count(count)
    return [_Value(float(value), str(value)) for value in (first + number * step for number in range(count))]


def _is_moment(text: str, clock: Clock | None) -> bool:
    """10:20:10 is a time only where the data holds times of day. Among dates it is a range."""
    return clock is not None and is_date(text) and not ("-" in clock.origin and re.fullmatch(r"[\d:.]+", text))


def _value(text: str, clock: Clock | None) -> _Value:
    if clock and clock.columns and "-" in clock.origin and (match := _YEAR_OR_DAY.fullmatch(text)):
        date = "-".join(part or "01" for part in match.groups())
        raise UsageError(
            f"--at {text} could be a date or a count of {clock.unit}s. Write {date} for the date, "
            f"or {text}.0 for {clock.unit}s since {clock.origin}."
        )
    if clock and _is_moment(text, clock):
        return _Value(*time_on(text, clock, "--at"))
    return _number(text, "finite numbers" + " or ISO dates" * bool(clock))


def _number(text: str, wanted: str) -> _Value:
    cells = read_numbers([text], NumberStyle(fractions=True), frozenset(), exact=True)
    if cells.faults or cells.literals is None or not np.isfinite(cells.values[0]):
        raise UsageError(f"--at takes {wanted}, not {quoted(text)}.")
    # A fraction of 1e-999999999 would take for ever to build.
    return _Value(float(cells.values[0]), cells.literals[0] if cells.values[0] else "0")


def _check_count(points: int) -> None:
    if points > MAX_POINTS:
        raise UsageError(
            f"--at asks for more than {MAX_POINTS:,} points. Take a longer step, or give the points to lsqfit predict "
            "as a file."
        )
