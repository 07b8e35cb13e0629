"""Dates and times as numbers: by the standard library for a few cells, and by Arrow for many."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lsqfit.arrow import bytes_of, present, raw_values, strings, taken, texts_at, with_ones_for_digits
from lsqfit.errors import DataError, UsageError, quoted
from lsqfit.linalg.arrays import Floats, Integers, Mask, Objects
from lsqfit.options import TIME_UNITS
from lsqfit.read.numbers import MISSING
from lsqfit.read.source import holds_pair
from lsqfit.read.table import Cells, Fault
from lsqfit.results.base import Clock

SECOND = 10**9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_ARROW_PAYS_FROM = 8000  # cells; fewer are read sooner than Arrow is loaded
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by their length
_MIDNIGHT, _LATE_HOUR = r"(?<![\d:])24(?=:00(?::00(?:[.,]0+)?)?(?![\d:.,]))", r"^(?:2[4-9]|[3-9]\d)(?=:)"
UNIX_TIME = Clock("1970-01-01", "second", 0, zoned=False)
ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::\d\d(?::\d\d(?:[.,]\d{1,6}(\d{0,3}))?)?)?(Z|[-+]\d\d(?::?\d\d)?)?)?"
# A date and its time, as they stand between spaces.
STAMP = r"\d+[-/.]\w+[-/.]\d+ \d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?(?: ?(?:Z|UTC|GMT)|[-+]\d\d:?\d\d)?"

_ZONE = r"(?:( ?)(Z|[-+]\d\d:?\d\d)|( [A-Z]{3,4}(?:[-+]\d+)?))?"
_TIME = rf"(?<!\d)\d\d?:\d\d(:\d\d(?:([.,])\d+)?)?(\s?[AaPp][Mm])?{_ZONE}"
_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
# The orders in which fields come: Y a long year, n a short number, b a month's name.
_ORDERS = {
    "Ynn": ["Ymd"],
    "nnY": ["mdY", "dmY"],
    "nnn": ["mdy", "dmy", "ymd"],
    "nbY": ["dbY"],
    "bnY": ["bdY"],
    "Ybn": ["Ybd"],
    "nbn": ["dby"],
    "bnn": ["bdy"],
    "Yn": ["Ym"],
    "nY": ["mY"],
    "bY": ["bY"],
    "bn": ["by"],
    "": [""],
}


class DateStyle(NamedTuple):
    format: str | None  # None for ISO
    zoned: bool

    @property
    def is_compact(self) -> bool:
        """Whether its dates are only digits, and so are numbers too."""
        return self.format in _COMPACT.values()

    @property
    def cycle(self) -> "Cycle | None":
        """After which its dates come round again."""
        if self.format is None or re.search("%[YGc]", self.format):
            return None
        return _CENTURY if re.search("%[yx]", self.format) else _YEAR if re.search("%[mdjbB]", self.format) else _DAY


class Cycle(NamedTuple):
    longest_step: float  # in seconds; a time that jumps back further has most likely come round
    complaint: str
    unknown_parts: tuple[str, ...] = ()


_QUARTER_DAY = TIME_UNITS["day"] / 4
_DAY = Cycle(
    TIME_UNITS["day"] / 2, "the time may be past midnight, and has no date. Add dates, or sort.", ("month", "weekday")
)
_YEAR = Cycle(
    TIME_UNITS["year"] / 2, "the date may be in another year, and has none. Add the year, or sort.", ("weekday",)
)
_CENTURY = Cycle(
    60 * TIME_UNITS["year"],
    "a year of two digits is read as 1969 to 2068, which may be the wrong century here. Write years with four digits.",
)


def is_date(cell: str, date_format: str | None = None) -> bool:
    if date_format is not None and reads(cell, date_format):
        return True
    return 4 <= len(cell) <= 60 and bool(re.search(r"\d\d", cell) and (re.fullmatch(ISO, cell) or _formats_of(cell)))


def are_compact_dates(cells: Sequence[str], name: str) -> bool:
    """Whether all are dates such as 20210131. 202101 is too much like a number, unless its column's name tells."""
    length = len(cells[0]) if cells else 0
    if length not in _COMPACT or (length == 6 and not re.search("(?i)date|month|period|time", name)):
        return False
    is_compact = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])\d*").fullmatch
    return all(len(cell) == length and is_compact(cell) and reads(cell, _COMPACT[length]) for cell in cells)


def date_styles(cells: Sequence[str], date_format: str | None) -> list[DateStyle]:
    """The orders of day, month and year that leave the fewest dates unread. Several mean that nothing tells which."""
    iso = re.fullmatch(ISO, cells[0])
    if date_format is not None and (reads(cells[0], date_format) or not iso):
        return [DateStyle(date_format, "%z" in date_format)]
    if iso or cells[0].isdecimal():
        return [DateStyle(None, bool(iso[2])) if iso else DateStyle(_COMPACT[len(cells[0])], zoned=False)]
    patterns = dict.fromkeys(_formats_of(cells[0]) + _formats_of(cells[-1]))
    styles = [DateStyle(each, "%z" in each) for each in patterns]
    known = {style: ticks[is_read] for style in styles for ticks, is_read in [instants(cells, style)]}
    most = max(map(len, known.values()), default=0)
    spans: dict[str, tuple[int, DateStyle]] = {}
    for style, ticks in known.items():
        if len(ticks) == most > 0:
            spans.setdefault(_field_order(style.format or ""), (int(ticks.max()) - int(ticks.min()), style))
    styles = [style for order, (span, style) in spans.items() if _is_plausible(order, span, style, spans)]
    if "by" in spans and _may_be_days(cells):
        as_years = spans["by"][1]
        return [as_years, as_years._replace(format=(as_years.format or "").replace("%y", "%d"))]
    return styles


def _may_be_days(cells: Sequence[str]) -> bool:
    """Whether the 24 of Jan-24 may be a day. A year mostly stays the same from one month to the next."""
    numbers = np.array([int(found[0]) for cell in dict.fromkeys(cells) if (found := re.search(r"\d+", cell))])
    return bool(np.isin(numbers, range(1, 32)).all() and 2 * np.count_nonzero(np.diff(numbers)) >= len(numbers))


def half_day(cells: Sequence[str], style: DateStyle) -> Cycle | None:
    """The cycle of a 12-hour clock without AM and PM, if the first cells are in order and may be of one."""
    if "%H:" not in (style.format or ""):
        return None
    ticks, is_read = instants(cells, style)
    hours = (ticks[is_read] // SECOND).astype(float) / 3600
    steps = np.diff(hours)
    if not _is_on_the_dial(hours).all() or ((steps < 0) & (steps > -6)).any():
        return None
    advice = f"Add AM and PM or, for a 24-hour clock, give --date-format '{style.format}'."
    return Cycle(_QUARTER_DAY, f"the time falls back after noon, as on a 12-hour clock. {advice}")


def _is_on_the_dial(hours: Floats) -> Mask:
    return (hours % 24 >= 1) & (hours % 24 < 13)


def _is_plausible(order: str, span: int, style: DateStyle, spans: Mapping[str, tuple[int, DateStyle]]) -> bool:
    """Two-digit years leave room for readings that nobody means."""
    if "%y" not in (style.format or ""):
        return True
    if order == "ymd" and any(other <= span for name, (other, _) in spans.items() if name != order):
        return False  # 30/01/24 and 31/01/24 are not a year apart
    return span < _CENTURY.longest_step * SECOND  # or 68 and 69 would fall in different centuries


def instants(cells: Any, style: DateStyle) -> tuple[Objects, Mask]:
    """Nanoseconds since 1970, and which cells fit the style. `cells` are a sequence of text, or an Arrow array."""
    ticks: Objects = np.zeros(len(cells), np.int64)
    is_read: Mask = np.zeros(len(cells), bool)
    if style.format is not None and (len(cells) >= _ARROW_PAYS_FROM or not isinstance(cells, Sequence)):
        ticks, is_read = _in_bulk(strings(cells) if isinstance(cells, Sequence) else cells, style.format)
    rest = np.flatnonzero(~is_read)
    texts = [text.strip() for text in texts_at(cells, rest)]
    if style.format is None:
        found = [_iso_instant(text, zoned=style.zoned) for text in texts]
    else:
        by_text: dict[str, int | None] = dict.fromkeys(texts)
        for pattern in _siblings(style.format):
            by_text |= {text: _instant(text, pattern) for text, instant in by_text.items() if instant is None}
        found = [by_text[text] for text in texts]
    known = [instant or 0 for instant in found]
    if max(map(abs, known), default=0) >= 2**63:  # before 1677, or after 2262
        ticks = ticks.astype(object)
    ticks[rest], is_read[rest] = known, [instant is not None for instant in found]
    return ticks, is_read


def _instant(text: str, pattern: str) -> int | None:
    """By strptime, which knows neither nanoseconds nor 24:00, nor a run that has lasted 30:00:00."""
    extra = 0
    if "%f" in pattern and (finer := re.search(r"(?<=[.,]\d{6})\d+", text)):
        text, extra = text[: finer.start()] + text[finer.end() :], int(finer[0][:3].ljust(3, "0"))
    hours = _LATE_HOUR if pattern.startswith("%H:%M:%S") and pattern.count("%") < 5 else _MIDNIGHT
    if "%H" in pattern and (late := re.search(hours, text)):
        text, extra = f"{text[: late.start()]}00{text[late.end() :]}", extra + int(late[0]) * 3600 * SECOND
    year, code = ("", "") if re.search("%[YyGcx]", pattern) else ("1900 ", "%Y ")  # Python is giving up its default
    try:
        return _nanoseconds(datetime.strptime(year + text, code + pattern)) + extra
    except (ValueError, re.error) as error:
        if isinstance(error, re.error) or "in format" in str(error):
            raise UsageError(
                f"--date-format {quoted(pattern)} has a code that strptime lacks, or has one twice."
            ) from None
        return None


def _iso_instant(text: str, *, zoned: bool) -> int | None:
    match = _iso()(text)
    if match is None or bool(match[2]) != zoned:
        return None
    is_midnight = text[11:13] == "24" and bool(re.match(_MIDNIGHT, text[11:]))
    try:
        moment = datetime.fromisoformat(f"{text[:11]}00{text[13:]}" if is_midnight else text)
    except ValueError:
        return None
    return _nanoseconds(moment) + is_midnight * TIME_UNITS["day"] * SECOND + int((match[1] or "").ljust(3, "0"))


@cache
def _iso() -> Callable[[str], re.Match[str] | None]:
    return re.compile(ISO).fullmatch


def _nanoseconds(moment: datetime) -> int:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND * 1000


def _in_bulk(column: Any, pattern: str) -> tuple[Integers, Mask]:
    """By Arrow's strptime, which is more lenient than Python's. Cells that it may have misread count as unread."""
    import pyarrow.compute as pc

    column = whole = pc.ascii_trim_whitespace(column)
    fractions = 0
    if "%f" in pattern:
        parts = pc.extract_regex(column, r"^(?P<before>.*:\d\d)[.,](?P<digits>\d{1,9})(?P<after>\D.*|)$").flatten()
        whole = pc.binary_join_element_wise(parts[0], parts[2], strings([""])[0])
        fractions = raw_values(pc.ascii_rpad(parts[1], 9, "0").cast("int64"), np.int64)
    parsed = pc.strptime(whole, re.sub("[.,]%f", "", pattern), "s", error_is_null=True)
    seconds = raw_values(parsed, np.int64)
    ticks, is_read = seconds * SECOND + fractions, present(parsed) & (np.abs(seconds) < 2**63 // SECOND - 1)
    # Of the cells that differ only in their digits, one is read both ways.
    shapes = with_ones_for_digits(column).dictionary_encode()
    codes, examples = raw_values(shapes.indices, np.int32), np.zeros(len(shapes.dictionary), np.int64)
    examples[codes[is_read]] = np.flatnonzero(is_read)
    pairs = zip(texts_at(column, examples), ticks[examples].tolist(), strict=True)
    is_read &= np.array([_instant(text, pattern) == instant for text, instant in pairs], bool)[codes]
    # It takes 30 February for a day in March, a 60th second for the next minute, and any offset.
    if "%d" in pattern:
        days, months = (raw_values(field(parsed), np.int64) for field in (pc.day, pc.month))
        rows = np.flatnonzero((days <= 1 + 2 * (months == 3)) & np.isin(months, (3, 5, 7, 10, 12)) & is_read)
        is_read[rows] = raw_values(pc.match_substring_regex(taken(column, rows), "29|3[01]"), bool) == 0
    if "%S" in pattern and holds_pair(bytes_of(column)[0].tobytes(), b":6"):
        is_read &= ~raw_values(pc.match_substring(column, ":6"), bool)
    if "%z" in pattern:
        is_read &= raw_values(pc.match_substring_regex(column, r"(?:Z|[-+][01]\d:?[0-5]\d)$"), bool)
    return ticks, is_read


def tick_of(unit: str) -> int:
    return {"s": SECOND, "ms": 10**6, "us": 1000, "ns": 1}[unit]


def clock_from(instant: int, unit: str, *, zoned: bool, cycle: Cycle | None = None) -> Clock:
    moment = _EPOCH + timedelta(microseconds=instant // 1000)
    text = (moment if zoned else moment.replace(tzinfo=None)).isoformat(" ")
    return Clock(text[11:] if cycle is _DAY else text.removesuffix(" 00:00:00"), unit, instant, zoned)


@cache
def missing_seconds(missing: frozenset[str], style: DateStyle) -> frozenset[int]:
    """The seconds since 1970 that --missing names, in ISO form or in the column's own."""
    texts = list(missing - MISSING)
    styles = {style, DateStyle(None, zoned=False), DateStyle(None, zoned=True)} if texts else set()
    found = (instants(texts, each) for each in styles)
    return frozenset(instant // SECOND for ticks, is_read in found for instant in ticks[is_read].tolist())


def without_missing(ticks: Objects, tick: int, is_known: Mask, missing: Collection[int]) -> Mask:
    """The rows that are known, and do not fall in one of the `missing` seconds."""
    if not missing:
        return is_known
    return is_known & ~np.isin(np.where(is_known, ticks, 0) // (SECOND // tick), list(missing))


def elapsed(
    ticks: Objects, tick: int, is_known: Mask, clock: Clock, *, exact: bool, missing: Collection[int] = ()
) -> Cells:
    """Whole `ticks` of `tick` nanoseconds, as time on the clock. Subtracting first keeps every digit."""
    is_known = without_missing(ticks, tick, is_known, missing)
    if clock.unit == "month" and clock.origin:  # a duration has no origin, and counts in months of mean length
        return _elapsed_months(np.where(is_known, ticks, 0), tick, is_known, clock, exact=exact)
    start, remainder = divmod(clock.nanoseconds, tick)
    unit = TIME_UNITS[clock.unit] * SECOND
    if ticks.dtype != object and max(abs(start), float(np.abs(ticks[is_known]).max(initial=0))) >= 2**62:
        ticks = ticks.astype(object)  # nanoseconds overflow 64 bits after 292 years
    offsets = np.where(is_known, ticks, start) - start
    values = np.where(is_known, (offsets.astype(float) - remainder / tick) / (unit // tick), np.nan)
    literals = [f"{offset * tick - remainder}/{unit}" for offset in offsets.tolist()] if exact else None
    return Cells(values, None if literals is None else np.array(literals, object))


def _elapsed_months(ticks: Objects, tick: int, is_known: Mask, clock: Clock, *, exact: bool) -> Cells:
    from lsqfit.results.calendar import months_since

    microseconds = ticks * (tick // 1000) if tick >= 1000 else ticks // 1000
    above, below = months_since(clock.nanoseconds // 1000, microseconds.astype(np.int64))
    literals = np.array(list(map("{}/{}".format, above.tolist(), below.tolist())), object) if exact else None
    return Cells(np.where(is_known, above // below + above % below / below, np.nan), literals)


def read_dates(cells: Any, style: DateStyle, missing: frozenset[str], clock: Clock, *, exact: bool) -> Cells:
    """`cells` are a sequence of text, or an Arrow array."""
    ticks, is_read = instants(cells, style)
    form = style.format or f"ISO 8601 {'with' if style.zoned else 'without'} a time zone"
    unread = np.flatnonzero(~is_read)
    faults = {
        row: Fault(f"{quoted(text)} is not a date like the others ({form}). Correct it, or give --date-format.")
        for row, text in zip(unread.tolist(), map(str.strip, texts_at(cells, unread)), strict=True)
        if text not in missing
    }
    times = elapsed(ticks, 1, is_read, clock, exact=exact, missing=missing_seconds(missing, style))
    return times._replace(faults=faults)


def jumps(times: Floats, cycle: Cycle, clock: Clock) -> Integers:
    """The rows at which times on the clock seem to come round: far back, or far ahead if they mostly run backwards."""
    steps = np.diff(times) * (TIME_UNITS[clock.unit] / cycle.longest_step)
    if cycle.longest_step == _QUARTER_DAY:  # a fall to the first row's time is rather a new run
        hours = np.round((clock.nanoseconds / SECOND + times * TIME_UNITS[clock.unit]) / 3600, 6)
        is_on_the_dial = _is_on_the_dial(hours)
        is_a_turn = (steps < -1) & (steps > -2) & is_on_the_dial[:-1] & is_on_the_dial[1:] & (times[1:] != 0)
        return np.flatnonzero(is_a_turn) + 1
    is_backward = cycle is _CENTURY or 2 * np.count_nonzero(steps < 0) > len(steps)
    return np.flatnonzero((steps < -1) | ((steps > 1) & is_backward)) + 1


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


def _formats_of(cell: str) -> list[str]:
    """Those that read the cell. A zone's name is kept as text, so that a change of zone cannot pass unseen."""
    if compact := re.fullmatch(r"\d{8}T\d{6}(Z?)", cell):
        return ["%Y%m%dT%H%M%S%z" if compact[1] else "%Y%m%dT%H%M%S"]
    time = re.search(_TIME, cell)
    pieces = re.split(r"(\d+|[A-Za-z]{3,})", f"{cell[: time.start()]}\0{cell[time.end() :]}" if time else cell)
    if not all(re.fullmatch(r"[-/.,:T \0]*", piece) for piece in pieces[::2]) or re.fullmatch(r"[\d., ]{,7}", cell):
        return []
    fields = [place for place in range(1, len(pieces), 2) if not _is_name(pieces[place], _DAYS)]
    kinds = "".join(_kind(pieces[place]) for place in fields)
    found = []
    for order in _ORDERS.get(kinds, ()) if kinds or time else ():
        codes = dict(zip(fields, order, strict=True))
        written = [_code(codes.get(place, "a"), piece) if place % 2 else piece for place, piece in enumerate(pieces)]
        pattern = "".join(written).replace("\0", _time_format(time) if time else "")
        found += [pattern, pattern.replace("%b", "%B")] if "may" in cell.lower() else [pattern]
    return [pattern for pattern in found if reads(cell, pattern)]


def _siblings(pattern: str) -> list[str]:
    """The pattern, and its relatives: programs leave off a time of midnight, zero seconds and a zero fraction."""
    found = re.fullmatch(r"(.*?)(?:([ T]?)%H:%M(?::%S(?:([.,])%f)?)?)?", pattern)
    assert found
    date, gap, mark = found[1], " " if found[2] is None else found[2], found[3] or "."
    if re.search("%[HIz]", date):
        return [pattern]
    timed = (f"{date}{gap}%H:%M{rest}" for rest in ("", ":%S", f":%S{mark}%f"))
    return list(dict.fromkeys(filter(None, [pattern, date, *timed])))


def _field_order(pattern: str) -> str:
    return "".join(re.findall("%([ymdb])", pattern.replace("%M", "").lower()))


def reads(cell: str, pattern: str) -> bool:
    return _instant(cell, pattern) is not None


def _is_name(word: str, names: str) -> bool:
    return any(word.lower() in (name, name[:3]) for name in names.split())


def _kind(field: str) -> str:
    if field.isdigit():
        return {1: "n", 2: "n", 4: "Y"}.get(len(field), "?")
    return "b" if _is_name(field, _MONTHS) else "?"


def _code(letter: str, field: str) -> str:
    return f"%{letter.upper() if letter in 'ab' and len(field) > 3 else letter}"


def _time_format(time: re.Match[str]) -> str:
    seconds, mark, half, gap, offset, zone = time.groups("")
    parts = [
        "%I:%M" if half else "%H:%M",
        ":%S" if seconds else "",
        f"{mark}%f" if mark else "",
        f"{half[:-2]}%p" if half else "",
        f"{gap}%z" if offset else "",
        zone,
    ]
    return "".join(parts)
