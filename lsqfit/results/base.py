"""What every result shares."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from lsqfit.options import TIME_UNITS, options_to_record
from lsqfit.version import __version__

Number: TypeAlias = float | Decimal  # a Decimal only beyond float64's range
Key: TypeAlias = tuple[str, ...]  # a group's cells in the --by columns; empty without --by


def group_label(by: Sequence[str], key: Key) -> str:
    return ", ".join(f"{name} = {text}" for name, text in zip(by, key, strict=True))


class Notice(NamedTuple):
    """A warning."""

    code: str
    message: str


class Clock(NamedTuple):
    """How dates become numbers: `unit`s since the origin."""

    origin: str  # as ISO text
    unit: str
    nanoseconds: int  # the origin, since 1970; UTC if the dates have time zones
    zoned: bool
    columns: Sequence[str] = ()  # those that hold dates; not known for a saved model of format 1

    def date(self, value: float | None) -> str | None:
        """A number on this clock as ISO text, to the second."""
        try:
            seconds = round(self._seconds(math.nan if value is None else value))
            text = (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat(" ")
        except (OverflowError, ValueError):
            return None
        return text.removesuffix(" 00:00:00") if "-" in self.origin else text[11:]

    def _seconds(self, value: float) -> float:
        """Since 1970."""
        if self.unit != "month":
            return self.nanoseconds / 1e9 + value * TIME_UNITS[self.unit]
        from lsqfit.results.calendar import instants_at, within_reach

        origin, unit = self.nanoseconds // 1000, TIME_UNITS["month"]
        return float(instants_at(value, origin, unit)) / 1e6 if within_reach(value, unit) else math.nan


class Input(NamedTuple):
    """How the data was read. With several files, the settings are those of the first."""

    files: tuple[str, ...]
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool = True
    skipped_lines: int = 0
    sheet: str | None = None
    time_origin: str | None = None
    time_unit: str | None = None
    notes: tuple[str, ...] = ()  # in words, whatever was not obvious


class MadeBy(NamedTuple):
    """The release and the options that made a result."""

    version: str
    options: dict[str, Any]  # those that were given, by their names in Python

    @staticmethod
    def of(command: str, given: Mapping[str, Any]) -> "MadeBy":
        return MadeBy(__version__, options_to_record(command, given))


def plain(value: Any) -> Any:
    """A value as JSON can hold it."""
    if isinstance(value, tuple) and hasattr(value, "to_dict"):
        return plain(value.to_dict())
    if isinstance(value, tuple | list):
        entries = [entry if type(entry) is float else plain(entry) for entry in value]
        return dict(zip(value._fields, entries, strict=True)) if hasattr(value, "_fields") else entries
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    return f"{value:e}" if isinstance(value, Decimal) else value
