"""The points that --at asks for: numbers, dates, ranges of either, and the levels of categories."""

import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from lsqfit.errors import UsageError, listing, quoted
from lsqfit.options import TIME_UNITS
from lsqfit.read.columns import refuse_year, time_on
from lsqfit.read.dates import elapsed, is_date
from lsqfit.read.numbers import NumberStyle, read_numbers
from lsqfit.read.table import Block, Labels
from lsqfit.results.base import Clock

MAX_POINTS = 100_000
_FIRST_YEAR = 1500


class Wanted(NamedTuple):
    """The columns that a point has."""

    numbers: Sequence[str]
    texts: Sequence[str]
    optional: Sequence[str]  # numbers that only the weights need
    clocks: Mapping[str, Clock]  # of those that may hold dates


class _Value(NamedTuple):
    number: float
    literal: str  # the same, exactly


def asked_points(at: Sequence[Mapping[str, str]], wanted: Wanted) -> Block:
    """A point with ranges stands for every combination of their values."""
    points = [_by_column(point, wanted) for point in at]
    for name, clock in wanted.clocks.items():
        _refuse_years([point[name] for point in points], clock)
    numeric = [*wanted.numbers, *wanted.optional]
    rows: list[tuple[Any, ...]] = []
    for point in points:
        choices: list[Sequence[Any]] = [
            _values(point[name], wanted.clocks.get(name)) if name in point else [_Value(math.nan, "0")]
            for name in numeric
        ]
        choices += [[re.sub(r'^"(.*)"$', r"\1", point[name])] for name in wanted.texts]
        _check_count(len(rows) + math.prod(map(len, choices)))
        rows += product(*choices)
    columns = list(zip(*rows, strict=True))
    numbers = dict(zip(numeric, columns, strict=False))
    return Block(
        np.arange(len(rows)),
        {name: np.array([each.number for each in values]) for name, values in numbers.items()},
        {name: np.array([each.literal for each in values], object) for name, values in numbers.items()},
        dict(zip(wanted.texts, map(Labels.of, columns[len(numeric) :]), strict=True)),
    )


def columns_named(point: Mapping[str, str], inputs: Sequence[str], optional: Sequence[str] = ()) -> list[str]:
    """Empty for a stranger. A name may be in any letter case, and a single input may go by x or by no name."""
    names = [*inputs, *optional]
    only = {"": inputs[0], "x": inputs[0]} if len(inputs) == 1 else {}
    meanings = only | {name.casefold(): name for name in names} | {name: name for name in names}
    return [meanings.get(name, meanings.get(name.casefold(), "")) for name in point]


def _by_column(point: Mapping[str, str], wanted: Wanted) -> dict[str, str]:
    inputs = [*wanted.numbers, *wanted.texts]
    columns = columns_named(point, inputs, wanted.optional)
    example = ",".join([*(f"{name}=1" for name in wanted.numbers), *(f"{name}=LEVEL" for name in wanted.texts)])
    example = example or "".join(f"{name}=1" for name in wanted.optional[:1]) or "1"  # if --at-y leaves no input
    if strangers := [quoted(name) for name, column in zip(point, columns, strict=True) if name and not column]:
        raise UsageError(f"--at: the model does not read {listing(strangers)}. Write it as in --at {example}.")
    if len(set(columns)) < len(columns) or not set(columns) >= set(inputs):
        raise UsageError(f"--at needs a value for each input, once, as in --at {example}.")
    return {column: text.strip() for column, text in zip(columns, point.values(), strict=True)}


def _refuse_years(texts: Sequence[str], clock: Clock) -> None:
    """1996 may be a year. Beside a number that cannot be one, as in 0:2000:100, it is a count like that one."""
    numbers = [end for text in texts for end in _parts(text, clock)[:2] if not _is_moment(end, clock)]
    if (
        clock.columns
        and "-" in clock.origin
        and all(each.isdecimal() and float(each) >= _FIRST_YEAR for each in numbers)
    ):
        for each in numbers:
            refuse_year(each, clock, "--at")


def _parts(text: str, clock: Clock | None) -> list[str]:
    """A single value, or a range's start, end and step."""
    if ":" not in text or _is_moment(text, clock):
        return [text]
    *ends, step = map(str.strip, text.split(":"))
    if len(ends) % 2:
        example = f"2025-01-01:2025-12-01:1 with the step in {clock.unit}s" if clock and clock.columns else "0:10:0.5"
        raise UsageError(f"--at takes a range as FROM:TO:STEP, such as {example}, not {quoted(text)}.")
    middle = len(ends) // 2  # times of day have colons of their own
    return [":".join(ends[:middle]), ":".join(ends[middle:]), step]


def _is_moment(text: str, clock: Clock | None) -> bool:
    """10:20:10 is a time only where the data holds times of day. Among dates it is a range."""
    return clock is not None and is_date(text) and not ("-" in clock.origin and re.fullmatch(r"[\d:.]+", text))


def _values(text: str, clock: Clock | None) -> list[_Value]:
    parts = _parts(text, clock)
    if len(parts) == 1:
        return [_value(text, clock)]
    first, last = (Fraction(_value(end, clock).literal) for end in parts[:2])
    step = Fraction(_number(parts[2], f"a number{f' of {clock.unit}s' if clock else ''} as its step").literal)
    if step == 0 or (last - first) / step < 0:
        raise UsageError(f"--at {text} never reaches its end. Give a step {'below' if last < first else 'above'} 0.")
    if clock and clock.unit == "month" and _is_moment(parts[0], clock) and step.denominator == 1 < first.denominator:
        return _calendar_steps(float(first), float(last), int(step), clock)
    count = math.floor((last - first) / step) + 1
    _check_count(count)
    return [_Value(float(value), str(value)) for value in (first + number * step for number in range(count))]


def _calendar_steps(first: float, last: float, step: int, clock: Clock) -> list[_Value]:
    """Months differ in length, so on a clock that starts on another day, steps from the 15th would drift off it."""
    from lsqfit.results import calendar

    ends, month = np.array([first, last]), TIME_UNITS["month"]
    if not calendar.within_reach(ends, month).all():
        raise UsageError("--at goes beyond the calendar. Take a shorter range.")
    start, end = calendar.instants_at(ends, clock.nanoseconds // 1000, month).tolist()
    count = int(Fraction(*map(int, calendar.months_since(start, np.array(end)))) / step) + 1
    _check_count(count)
    instants = calendar.instants_at(np.arange(count) * float(step), start, month)
    values, literals, _ = elapsed(instants, 1000, np.ones(count, bool), clock, exact=True)
    assert literals is not None
    return list(map(_Value, values.tolist(), literals))


def _value(text: str, clock: Clock | None) -> _Value:
    if clock and _is_moment(text, clock):
        return _Value(*time_on(text, clock, "--at"))
    return _number(text, "finite numbers or ISO dates" if clock else "finite numbers")


def _number(text: str, wanted: str) -> _Value:
    cells = read_numbers([text], NumberStyle(fractions=True), frozenset(), exact=True)
    if cells.faults or cells.literals is None or not np.isfinite(cells.values[0]):
        raise UsageError(f"--at takes {wanted}, not {quoted(text)}.")
    # A fraction of 0e999999999 would take for ever to build.
    return _Value(float(cells.values[0]), cells.literals[0] if cells.values[0] else "0")


def _check_count(points: int) -> None:
    if points > MAX_POINTS:
        raise UsageError(
            f"--at asks for more than {MAX_POINTS:,} points. Take a longer step, or give the points to lsqfit predict "
            "as a file."
        )
