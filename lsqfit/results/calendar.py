"""The calendar, on arrays: months as a unit of time, and the parts of a date.

An instant is a whole number of microseconds since 1970. A month after a date is the same day and time of the next
month, or that month's last day if it is too short. A month after a month's last day is the next one's last.
"""

from typing import Any

import numpy as np

from lsqfit.options import TIME_UNITS

_SECOND = 10**6
_HOUR, _DAY = TIME_UNITS["hour"] * _SECOND, TIME_UNITS["day"] * _SECOND
_FARTHEST = 1e18  # from the origin: 30,000 years, which 64 bits hold with room to spare


def instants_at(values: Any, origin: int, unit: float) -> Any:
    """From times since `origin`, in units of so many seconds. They must be `within_reach`."""
    if unit != TIME_UNITS["month"]:
        return origin + _whole(values * (unit * _SECOND))
    months = np.floor(values).astype(np.int64)
    start, end = _months_after(origin, months), _months_after(origin, months + 1)
    return origin + _whole((start - origin) + (values - months) * (end - start))


def within_reach(values: Any, unit: float) -> Any:
    return np.abs(values) < _FARTHEST / _SECOND / unit


def months_since(origin: int, instants: Any) -> tuple[Any, Any]:
    """As numerators and denominators. Part of a month counts as its share of that month's own length."""
    first, last = _month_number([instants.min(initial=origin), instants.max(initial=origin)]) - _month_number(origin)
    starts = _months_after(origin, np.arange(first - 1, last + 2))
    places = np.searchsorted(starts, instants, "right") - 1
    lengths = np.diff(starts)[places]
    return (first - 1 + places) * lengths + (instants - starts[places]), lengths


def part_of_date(part: str, values: Any, origin: float, unit: float) -> Any:
    """The month from 1 to 12, the weekday from 1 for Monday as in ISO 8601, or the hour from 0 to 23."""
    is_known = within_reach(values, unit) & (unit > 0)
    instants = instants_at(np.where(is_known, values, 0), int(origin), unit)
    if part == "month":
        found = _month_number(instants) % 12 + 1
    else:  # 1970 began on a Thursday
        found = (instants // _DAY + 3) % 7 + 1 if part == "weekday" else instants // _HOUR % 24
    return np.where(is_known, found, np.nan)[()]


def _whole(microseconds: Any) -> Any:
    """After a century, rounding exceeds a microsecond. It must not put a midnight into the day before."""
    return np.floor(microseconds + (0.5 + 4e-16 * np.abs(microseconds))).astype(np.int64)


def _month_number(instants: Any) -> Any:
    """January 1970 is 0."""
    return np.asarray(instants).astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)


def _first_day(month_number: Any) -> Any:
    return np.asarray(month_number).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _months_after(origin: int, months: Any) -> Any:
    (day, time), own = divmod(origin, _DAY), _month_number(origin)
    last_days = _first_day(own + months + 1) - 1
    if day == _first_day(own + 1) - 1:
        return last_days * _DAY + time
    return np.minimum(_first_day(own + months) + (day - _first_day(own)), last_days) * _DAY + time
