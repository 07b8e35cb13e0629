"""Dates and times as numbers. ISO text needs only the standard library; pandas, slow to load, reads the rest."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from lsqfit.data.table import Cells
from lsqfit.errors import DataError, UsageError, quoted
from lsqfit.numerics.wide import Mask, Objects
from lsqfit.options import TIME_UNITS
from lsqfit.results.base import Clock

SECOND = 10**9
TIME_OF_DAY = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
NUMERIC_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
ZONE = r"(?: ?(?:Z|UTC|GMT|[-+]\d\d:?\d\d|[-+]\d\d\b))"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_NAMED_DATE = rf"(?:[A-Z]{{3,9}},? )?(?:\d\d?[-/ ]?{_MONTH}|{_MONTH}(?: +\d\d?)?),?[-/ ]?(?:\d{{4}}|\d\d)"
_DATE = rf"(?i)(?:{NUMERIC_DATE}|{_NAMED_DATE})(?:(?:[T:]|,? +){TIME_OF_DAY}(?:{ZONE}| [A-Z]{{3,4}})?)?"
_DATE_LIKE = rf"{_DATE}|\d{{4}}-[01]\d|{TIME_OF_DAY}"
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,6}(\d{0,3}))?)?(Z|[-+]\d\d(?::?\d\d)?)?)?"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class DateStyle(NamedTuple):
    format: str | None  # None for ISO
    zoned: bool

    @property
    def plain(self) -> bool:
        return self.format is None


def is_date(cell: str, date_format: str | None = None) -> bool:
    if date_format is not None:
        try:
            datetime.strptime(cell, date_format)
            return True
        except (ValueError, re.error):
            pass
    return 4 <= len(cell) <= 60 and any(map(str.isdigit, cell)) and bool(re.fullmatch(_DATE_LIKE, cell))


def date_styles(cells: Sequence[str], date_format: str | None) -> list[DateStyle]:
    """The ways to read these dates that leave the fewest unread. Two mean that day and month cannot be told apart."""
    if date_format is not None:
        return [DateStyle(date_format, "%z" in date_format.lower())]
    if iso := re.fullmatch(_ISO, cells[0]):
        return [DateStyle(None, bool(iso[2]))]
    readings: dict[tuple[int | None, ...], DateStyle] = {}
    for pattern in dict.fromkeys(pattern for cell in (cells[0], cells[-1]) for pattern in _guesses(cell)):
        style = DateStyle(pattern, "%z" in pattern.lower())
        readings.setdefault(tuple(instants(cells, style)), style)
    fewest = min((reading.count(None) for reading in readings), default=0)
    return [style for reading, style in readings.items() if reading.count(None) == fewest < len(cells)]


def _guesses(cell: str) -> list[str]:
    from pandas.tseries.api import guess_datetime_format

    # pandas guesses neither bare times nor two-digit years, so it is shown a fuller date.
    prefix = "2000-01-02 " if re.fullmatch(TIME_OF_DAY, cell) else ""
    probe = re.sub(r"^(\d\d?[-/. ]\w{1,9}[-/. ])(\d\d)(?=$|[ ,T])", r"\g<1>20\2", cell)
    short_year = probe != cell
    # Its guess at a 12-hour clock holds only when the hour reads the same on a 24-hour one.
    probe = re.sub(r"(?i)\d\d?(:\d\d[:.\d]* ?)[AP]M", r"11\1AM", probe)
    with warnings.catch_warnings(action="ignore"):
        found = [guess_datetime_format(prefix + probe, dayfirst=first) for first in (False, True)]
    return [
        pattern.removeprefix("%Y-%m-%d " if prefix else "").replace("%Y", "%y" if short_year else "%Y")
        for pattern in found
        if pattern and not re.match("%Y.%d", pattern)
    ]


def instants(cells: Sequence[str], style: DateStyle) -> list[int | None]:
    """Nanoseconds since 1970, or None where a cell does not fit the style."""
    if style.format is None:
        iso = re.compile(_ISO)
        return [_iso_instant(iso.fullmatch(cell), zoned=style.zoned) for cell in cells]
    import pandas as pd

    try:
        parsed = pd.to_datetime(list(cells), format=style.format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise UsageError(f"--date-format {quoted(style.format)} cannot be used: {error}.") from None
    tick = tick_of(parsed.unit)
    return [None if gap else ticks * tick for ticks, gap in zip(parsed.asi8.tolist(), parsed.isna(), strict=True)]


def _iso_instant(match: re.Match[str] | None, *, zoned: bool) -> int | None:
    if match is None or bool(match[2]) != zoned:
        return None
    try:
        moment = datetime.fromisoformat(match[0])
    except ValueError:
        return None
    microseconds = ((moment if zoned else moment.replace(tzinfo=UTC)) - _EPOCH) // timedelta(microseconds=1)
    return microseconds * 1000 + int((match[1] or "").ljust(3, "0"))


def tick_of(unit: str) -> int:
    return {"s": SECOND, "ms": 10**6, "us": 1000, "ns": 1}[unit]


def clock_from(instant: int, unit: str, *, zoned: bool, time_only: bool = False) -> Clock:
    moment = _EPOCH + timedelta(microseconds=instant // 1000)
    text = (moment if zoned else moment.replace(tzinfo=None)).isoformat(" ")
    return Clock(text[11:] if time_only else text.removesuffix(" 00:00:00"), unit, instant, zoned)


def elapsed(ticks: Objects, tick: int, present: Mask, clock: Clock, *, exact: bool) -> Cells:
    """Whole `ticks` of `tick` nanoseconds, as time on the clock. Subtracting first keeps every digit."""
    start, remainder = divmod(clock.nanoseconds, tick)
    unit = TIME_UNITS[clock.unit] * SECOND
    offsets = np.where(present, ticks, start) - start
    values = np.where(present, (offsets.astype(float) - remainder / tick) / (unit // tick), np.nan)
    literals = [f"{offset * tick - remainder}/{unit}" for offset in offsets.tolist()] if exact else None
    return Cells(values, None if literals is None else np.array(literals, object))


def read_dates(cells: Sequence[str], style: DateStyle, missing: frozenset[str], clock: Clock, *, exact: bool) -> Cells:
    cells = [cell.strip() for cell in cells]
    found = instants(cells, style)
    present = np.array(
        [instant is not None and cell not in missing for instant, cell in zip(found, cells, strict=True)], bool
    )
    form = style.format or f"ISO 8601 {'with' if style.zoned else 'without'} a time zone"
    faults = {
        row: f"{quoted(cells[row])} is not a date like the column's others ({form}). Correct it, or give --date-format."
        for row in np.flatnonzero(~present).tolist()
        if cells[row] not in missing
    }
    column = elapsed(np.array(found, object), 1, present, clock, exact=exact)
    if is_time_only(style):
        half_day = TIME_UNITS["day"] / 2 / TIME_UNITS[clock.unit]
        for row in np.flatnonzero(present)[1:][np.diff(column.values[present]) < -half_day].tolist():
            faults[row] = f"{quoted(cells[row])} may be past midnight, and has no date. Add dates, or sort the rows."
    return column._replace(faults=faults)


def is_time_only(style: DateStyle) -> bool:
    return style.format is not None and not re.search("%[YymdjbB]", style.format)


def fitting_clock(place: str, clock: Clock | None, *, zoned: bool) -> Clock:
    """The clock for a column of dates, if they can be counted on it."""
    if clock is None:
        raise DataError(f"{place} holds dates, where plain numbers were fitted. Give numbers there.")
    if zoned != clock.zoned:
        raise DataError(
            f"{place} has dates {'with' if zoned else 'without'} a time zone, but time is counted from "
            f"{clock.origin}. Write all dates with a zone, or none."
        )
    return clock
