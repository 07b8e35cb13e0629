"""What a report is made of: paragraphs and tables, and numbers and users' text as people read them.

terminal.py draws the parts in a terminal, html.py in a notebook, and markdown.py for a document.
"""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from lsqfit.options import TIME_UNITS

if TYPE_CHECKING:
    from lsqfit.results.base import Clock, Number
    from lsqfit.results.picture import Picture

USUAL_WIDTH = 80
GAP = 2  # between the columns of a table


class Paragraph(NamedTuple):
    text: str = ""
    style: str = ""  # as rich spells it
    is_equation: bool = False  # stays on one line in a file or a pipe, to be copied


class Grid(NamedTuple):
    """A table. Columns that do not fit go on below, beside the first `keys` columns again."""

    header: Sequence[str] | None
    rows: Sequence[Sequence[str]]
    keys: int = 1
    marked: int | None = None  # a row to highlight
    wraps: bool = True
    bound: Collection[int] = ()  # columns that stay with the one on their left, as an error does with its value
    spare: Sequence[int] = ()  # columns that are left out, in this order, if that keeps the table in one piece


class Facts(NamedTuple):
    """Named figures, in two columns if they fit."""

    pairs: Sequence[tuple[str, str]]


Part: TypeAlias = "Paragraph | Grid | Facts | Picture"
Section: TypeAlias = list[Part]


def shown(value: Number | None, digits: int = 6) -> str:
    """An exponent is never left off, and a dash stands for what is undefined."""
    if value is None or value != value:
        return "-"
    if not isinstance(value, Decimal) and 10**digits <= abs(value) < (1e9 if digits >= 6 else 1e6):
        return f"{value:.0f}"
    return f"{value:.{digits}g}"


def digits_beside(value: Number | None, error: Number | None, least: int) -> int:
    """Enough digits to reach the error's second."""
    if not value or not error:
        return 10 if error == 0 else least
    if isinstance(value, float) and isinstance(error, float):
        gap = math.floor(math.log10(abs(value))) - math.floor(math.log10(error))
    else:
        gap = Decimal(value).adjusted() - Decimal(error).adjusted()
    return min(15, max(least, gap + 2))


def beside_error(value: Number | None, error: Number | None, least: int = 6) -> str:
    return shown(value, digits_beside(value, error, least))


def with_interval(
    value: Number | None, low: Number | None, high: Number | None, has_error: bool, least: int = 4
) -> tuple[str, str]:
    """Two cells, with enough digits to tell the ends from the value. If that has an error, a missing end is open."""
    ends = [end if end == end else None for end in (low, high)]
    if value is None or value != value or ends == [None, None]:
        return shown(value, least + 1), "open" if has_error and value == value else "-"
    nearest = min(abs(float(end) - float(value)) for end in ends if end is not None)
    digits = digits_beside(value, nearest / 2, least) if 0 < nearest < math.inf else least + 2
    interval = " to ".join("open" if end is None else shown(end, digits) for end in ends)
    return shown(value, max(digits, least + 1)), interval


def date_beside(clock: Clock, value: float | None, error: float | None) -> str | None:
    """The time of day is noise in an interval of several days."""
    is_vague = not (error or math.inf) * TIME_UNITS[clock.unit] <= TIME_UNITS["day"]
    text = clock.date(value)
    return text[:10] if text and is_vague else text


def share(value: Number | None) -> str:
    """R² and the like, with enough digits to tell it from 1."""
    return beside_error(value, abs(1 - value) or None) if isinstance(value, float) else shown(value)


def p_value(value: float | None) -> str:
    return "<1e-300" if value is not None and value < 1e-300 else shown(value, 2)


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def escape_for_terminal(text: str) -> str:
    """Control characters, such as a terminal's escapes, written out."""
    if text.isprintable():
        return text
    return "".join(
        sign if sign.isprintable() or sign == "\u00a0" else sign.encode("unicode_escape").decode() for sign in text
    )


def screen_width() -> int:
    """That of the terminal, even if the output goes through a pipe first."""
    if (asked := os.environ.get("COLUMNS", "")).isdecimal():
        return int(asked) or USUAL_WIDTH
    for descriptor in range(3):
        with suppress(OSError):
            return os.get_terminal_size(descriptor).columns or USUAL_WIDTH
    return USUAL_WIDTH
