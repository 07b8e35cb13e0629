"""Converters from what a caller wrote to a checked value. Each takes the value, and the option's flag for messages."""

import codecs
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from lsqfit.errors import UsageError, quoted

MAX_DEGREE = 100
PLOT_FORMATS = ("png", "svg", "pdf")

Converter: TypeAlias = Callable[[Any, str], Any]
_T = TypeVar("_T")


def split_list(text: str) -> list[str]:
    """Split at the commas that are outside brackets, backticks and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r'`[^`]*`|"[^"]*"|[^(),`"]+|.', text):
        depth += (token == "(") - (token == ")")
        if token == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part.strip()]


def several(value: Any) -> tuple[Any, ...]:
    """One value or many, as a tuple."""
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else (value,)


def as_given(value: Any, _: str) -> Any:
    return value


def text(value: Any, flag: str) -> str:
    """Empty text is refused: it is usually a shell variable that was never set."""
    if not str(value).strip():
        raise UsageError(f"{flag} was given an empty value.")
    return str(value)


def texts(value: Any, flag: str) -> tuple[str, ...]:
    return tuple(text(each, flag) for each in several(value))


def comma_list(value: Any, flag: str) -> tuple[str, ...]:
    """The parts of one comma list, or of many."""
    return tuple(part for each in texts(value, flag) for part in split_list(each))


def cells(value: Any, _: str) -> tuple[str, ...]:
    """What a table's cells may hold, which includes nothing."""
    return tuple(map(str, several(value)))


def conditions(value: Any, flag: str) -> str | None:
    """One condition that holds where all the given ones do."""
    found = texts(value, flag)
    return found[0] if len(found) == 1 else " and ".join(f"({each})" for each in found) or None


def finite(value: Any, flag: str) -> float:
    try:
        result = float(value)
    except (TypeError, ValueError):
        result = math.nan
    if not math.isfinite(result):
        raise UsageError(f"{flag} takes a finite number, not {quoted(str(value))}.")
    return result


def numbers(value: Any, flag: str) -> tuple[float, ...]:
    return tuple(finite(item, flag) for item in comma_list(value, flag))


def relative_size(value: Any, flag: str) -> float:
    if finite(value, flag) < 0:
        raise UsageError(f"{flag} is a relative size and cannot be negative.")
    return float(value)


def level(value: Any, flag: str) -> float:
    if not 1e-6 <= finite(value, flag) < 1:
        raise UsageError(f"{flag} takes a share between 0 and 1, such as 0.95, not {value}.")
    return float(value)


def whole(low: int, high: float = math.inf, *, or_word: str | None = None) -> Converter:
    limit = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
    wanted = f"a whole number {limit}" + (f", or {or_word}" if or_word else "")

    def convert(value: Any, flag: str) -> int | str:
        if str(value) == or_word:
            return str(value)
        if not re.fullmatch(r"\d{1,18}", str(value)) or not low <= int(value) <= high:
            raise UsageError(f"{flag} takes {wanted}, not {quoted(str(value))}.")
        return int(value)

    return convert


def one_of(choices: Collection[str]) -> Converter:
    def convert(value: Any, flag: str) -> str:
        if str(value) not in choices:
            raise UsageError(f"{flag} takes one of {', '.join(choices)}, not {quoted(str(value))}.")
        return str(value)

    return convert


def some_of(choices: Collection[str]) -> Converter:
    return lambda value, flag: tuple(one_of(choices)(each, flag) for each in comma_list(value, flag))


def degrees(value: Any, flag: str) -> tuple[int, ...]:
    """'0-4,7', or whole numbers."""
    found: set[int] = set()
    for item in comma_list(value, flag):
        ends = [whole(0, MAX_DEGREE)(end.strip(), flag) for end in item.split("-", 1)]
        found.update(range(min(ends), max(ends) + 1))
    return tuple(sorted(found))


def points(value: Any, flag: str) -> tuple[Mapping[str, str], ...]:
    """Each of `2.5`, `'wt=3,hp=150'` and `{'wt': 3, 'hp': 150}` is one point; `'1,2'` is two."""
    found: list[Mapping[str, str]] = []
    for point in several(value):
        if isinstance(point, Mapping) or "=" in str(point):
            found.append(assignments(text)(point, flag))
        elif re.search(r"[A-Za-z]{3}.*\d", str(point)):  # the comma of 'Mar 5, 2024' parts nothing
            found.append({"": str(point)})
        else:
            found += [{"": part} for part in comma_list(point, flag)]
    return tuple(found)


def assignments(convert: Callable[[Any, str], _T]) -> Callable[[Any, str], dict[str, _T]]:
    """For 'a=1,b=2', or a mapping. The name of a number may hold an = sign, as in supp=VC=0, and so may a text."""

    def convert_all(value: Any, flag: str) -> dict[str, _T]:
        if isinstance(value, Mapping):
            return {str(name): convert(setting, flag) for name, setting in value.items()}
        found = {}
        for item in comma_list(value, flag):
            name, _, setting = _split_at_first_sign(item) if convert is text else item.rpartition("=")
            name = name.strip().strip("`")
            if not name or name in found:
                raise UsageError(f"{flag} takes name=value, each name once, not {quoted(item)}.")
            found[name] = convert(setting.strip(), flag)
        return found

    return convert_all


def _split_at_first_sign(item: str) -> tuple[str, str, str]:
    match = re.match(r"((?:`[^`]*`|[^=`])*)=", item)
    return (match[1], "=", item[match.end() :]) if match else ("", "", item)


def interval(value: Any, flag: str) -> tuple[float, float]:
    ends = value.split(":") if isinstance(value, str) else several(value)
    if len(ends) == 2:
        low, high = (
            side * math.inf if end is None or str(end).strip(" +-") in ("", "inf") else finite(end, flag)
            for end, side in zip(ends, (-1, 1), strict=True)
        )
        if low < high:
            return low, high
    raise UsageError(f"{flag} takes name=low:high with low below high (either may be empty), not {quoted(str(value))}.")


def limits(value: Any, flag: str) -> tuple[float | str, float | str]:
    """An empty end is infinite. A date or a time stays text, until the data tells what it counts from."""
    ends = several(value)
    if isinstance(value, str):  # times of day have colons of their own
        parts = value.strip().split(":")
        middle = 1 if not parts[0] else len(parts) - 1 if not parts[-1] else len(parts) // 2
        ends = (":".join(parts[:middle]), ":".join(parts[middle:])) if middle and ":" in value else ()

    def checked(end: Any, side: int) -> float | str:
        if end is None or not str(end).strip():
            return side * math.inf
        return str(end).strip() if re.search(r"\d[-/:]\d", str(end)) else finite(end, flag)

    if len(ends) == 2:
        low, high = checked(ends[0], -1), checked(ends[1], 1)
        if isinstance(low, str) or isinstance(high, str) or low < high:
            return low, high
    raise UsageError(f"{flag} takes low:high with low below high (either may be empty), not {quoted(str(value))}.")


def figure_size(value: Any, flag: str) -> tuple[float, float]:
    """In inches."""
    written = value if isinstance(value, str) else "x".join(map(str, several(value)))
    if found := re.fullmatch(r"(\d*\.?\d+) *(in|cm|mm)? *[x×] *(\d*\.?\d+) *(in|cm|mm)?", written.strip().lower()):
        width, height = (
            float(found[place]) / {"cm": 2.54, "mm": 25.4}.get(found[place + 1] or found[4], 1) for place in (1, 3)
        )
        if min(width, height) >= 1.5 and max(width, height) <= 40:
            return width, height
    raise UsageError(f"{flag} takes WxH from 1.5 to 40 inches, as in 6x4, 9x7cm or 90x70mm, not {quoted(str(value))}.")


def delimiter(value: Any, flag: str) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(value, str(value))
    if len(mark) != 1 or mark in '"\r\n':
        raise UsageError(f"{flag} takes one character, 'tab' or 'space'.")
    return mark


def decimal_mark(value: Any, flag: str) -> str:
    if value not in (".", ","):
        raise UsageError(f"{flag} takes '.' or ','.")
    return str(value)


def encoding(value: Any, flag: str) -> str:
    try:
        "".encode(value)  # turns away codecs that are not for text, such as zip
        return codecs.lookup(value).name
    except (LookupError, UnicodeError):
        raise UsageError(f"Unknown {flag} {value!r}. Try utf-8, cp1252, utf-16-le or gbk.") from None


def text_or_object(value: Any, flag: str) -> Any:
    """For what Python callers may give as a Path, a stream or an array."""
    return text(value, flag) if isinstance(value, str) else value


def as_json(checked: Any) -> Any:
    """A checked value in lists and dicts. An open end of an interval is None, and a point without a name is bare."""
    if isinstance(checked, Mapping):
        return checked[""] if "" in checked else {name: as_json(each) for name, each in checked.items()}
    if isinstance(checked, tuple):
        return list(map(as_json, checked))
    return None if checked in (math.inf, -math.inf) else checked


def extension(path: str | os.PathLike[str]) -> str:
    return os.path.splitext(path)[1][1:].lower()


def figure_path(value: Any, flag: str) -> Any:
    if extension(value) not in PLOT_FORMATS:
        raise UsageError(f"{flag} takes a name that ends in .png, .svg or .pdf.")
    return value
