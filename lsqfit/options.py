"""The options, as callers write them (the keyword tables) and as the library uses them, checked once."""

from __future__ import annotations

import codecs
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import IO, Any, Literal, NamedTuple, TypeAlias, TypedDict, TypeVar

from lsqfit.errors import UsageError, listing, quoted

MAX_DEGREE = 100
MAX_TERMS = 500
TIME_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "year": 31557600}
NORMS = ("1", "2", "inf", "fro")
PLOT_FORMATS = ("png", "svg", "pdf")
LANGUAGES = ("python", "c", "excel", "latex", "gnuplot")

Progress: TypeAlias = Callable[[str, float | None], None]  # what is under way, and the share done if that is known
Texts: TypeAlias = str | Sequence[str]
_T = TypeVar("_T")


class ReadKeywords(TypedDict, total=False):
    delimiter: str | None
    decimal: str | None
    header: bool | None
    skip: int
    encoding: str | None
    missing: Texts
    date_format: str | None
    sheet: str | int | None
    table: int | Literal["all"] | None
    not_missing: Texts
    jobs: int | None
    progress: Progress | None


class DataKeywords(ReadKeywords, total=False):
    x: Any  # names, numbers or expressions; without `data`, arrays. So too y, sigma and weights.
    y: Any
    sigma: Any
    weights: Any
    scale_errors: bool
    where: str | None
    through_origin: bool
    time_unit: str
    exact: bool
    scheduler: str | None
    plot: bool
    plot_file: str | os.PathLike[str] | None


class FitKeywords(DataKeywords, total=False):
    degree: int | Literal["auto"] | None
    model: str | None
    basis: Texts
    all_x: bool
    direct: bool
    level: float
    start: Texts | Mapping[str, float]
    fix: Texts | Mapping[str, float]
    bounds: Texts | Mapping[str, tuple[float | None, float | None]]
    derive: Texts | Mapping[str, str]
    robust: bool
    at: Any
    at_y: float | Sequence[float]
    save: str | os.PathLike[str] | None
    residuals: str | os.PathLike[str] | IO[bytes] | None


class PredictKeywords(ReadKeywords, total=False):
    at: Any
    at_y: float | Sequence[float]
    inverse: bool
    x: Texts
    y: str | None
    level: float | None


class SystemKeywords(ReadKeywords, total=False):
    norm: str | float
    b_error: float | None
    a_error: float | None
    rank_tolerance: float | None
    exact: bool


class Reading(NamedTuple):
    """Overrides for what the reader would work out, and how to run it."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int = 0
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    date_format: str | None = None
    sheet: str | None = None
    table: int | Literal["all"] | None = None
    not_missing: tuple[str, ...] = ()  # values that look like codes for missing, and are real
    wanted: tuple[str, ...] = ()  # the columns that the command must find, by name or number
    mentioned: tuple[str, ...] = ()  # the names in its formulas, each of which may be a column or a parameter
    time_unit: str = "day"  # what durations are counted in
    jobs: int | None = None
    progress: Progress | None = None
    scheduler: str | None = None
    matrix: bool = False  # fractions are numbers, and no row may be short or left out


class Spec(NamedTuple):
    """What to fit to which columns."""

    x: tuple[str, ...] = ()
    y: str | None = None
    sigma: str | None = None
    weights: str | None = None
    scale_errors: bool = False
    where: str | None = None
    through_origin: bool = False
    time_unit: str = "day"
    exact: bool = False
    degree: int | Literal["auto"] | None = None
    model: str | None = None
    basis: tuple[str, ...] = ()
    all_x: bool = False
    direct: bool = False
    by: tuple[str, ...] = ()
    level: float = 0.95
    start: Mapping[str, float] = {}
    fix: Mapping[str, float] = {}
    bounds: Mapping[str, tuple[float, float]] = {}
    derive: Mapping[str, str] = {}
    robust: bool = False
    at: tuple[Mapping[str, str], ...] = ()  # the key is "" for a bare value
    at_y: tuple[float, ...] = ()


class SystemSpec(NamedTuple):
    norm: str = "2"
    b_error: float | None = None
    a_error: float | None = None
    rank_tolerance: float | None = None
    exact: bool = False


def given(keywords: Mapping[str, Any], allowed: Any) -> dict[str, Any]:
    """The keywords that were set. `allowed` is one of the keyword tables."""
    if unknown := sorted(keywords.keys() - allowed.__optional_keys__):
        raise UsageError(f"Unknown option {listing(unknown)}. There are {listing(sorted(allowed.__optional_keys__))}.")
    return {name: value for name, value in keywords.items() if value is not None}


def reading_from(keywords: Mapping[str, Any]) -> Reading:
    reading = Reading(**_converted(keywords, Reading._fields))
    if reading.delimiter is not None and (len(reading.delimiter) != 1 or reading.delimiter in '"\r\n'):
        raise UsageError("--delimiter takes one character, 'tab' or 'space'.")
    if reading.decimal not in (None, ".", ","):
        raise UsageError("--decimal takes '.' or ','.")
    try:
        if reading.encoding is not None:
            "".encode(reading.encoding)
            reading = reading._replace(encoding=codecs.lookup(reading.encoding).name)
    except (LookupError, UnicodeError):
        raise UsageError(f"Unknown --encoding {reading.encoding!r}. Try utf-8, cp1252, utf-16-le or gbk.") from None
    return reading


def spec_from(keywords: Mapping[str, Any]) -> Spec:
    spec = Spec(**_converted(keywords, Spec._fields))
    conflicts = [
        (spec.sigma and spec.weights, "Give --sigma or --weights, not both."),
        (spec.scale_errors and not spec.sigma, "--scale-errors applies to --sigma; other errors are always scaled."),
        (spec.all_x and spec.x, "Give -x or --all-x, not both."),
        (spec.basis and spec.degree is not None, "Give --basis or --degree; powers of x can go into the basis."),
        (spec.basis and spec.model, "Give --basis or --model, not both."),
        (spec.degree is not None and spec.model not in (None, "poly", "origin"), "--degree is for polynomials only."),
        (spec.model == "poly" and spec.degree is None, "--model poly needs --degree N or --degree auto."),
        (spec.direct and spec.model not in ("exp", "power"), "--direct applies to --model exp and --model power."),
        (spec.degree == "auto" and spec.fix, "--fix needs a known --degree, not auto."),
        (spec.degree == "auto" and spec.robust, "--robust needs a known --degree, not auto."),
        (spec.fix.keys() & {*spec.start, *spec.bounds}, "A parameter under --fix takes no --start or --bounds."),
    ]
    for present, message in conflicts:
        if present:
            raise UsageError(message)
    return spec


def system_spec_from(keywords: Mapping[str, Any]) -> SystemSpec:
    return SystemSpec(**_converted(keywords, SystemSpec._fields))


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


def items(value: Any) -> tuple[str, ...]:
    return tuple(part for text in several(value) for part in split_list(str(text)))


def finite(value: Any, option: str) -> float:
    try:
        result = float(value)
    except (TypeError, ValueError):
        result = math.nan
    if not math.isfinite(result):
        raise UsageError(f"{option} takes a finite number, not {quoted(str(value))}.")
    return result


def whole(value: Any, option: str, low: int, high: float = math.inf) -> int:
    if not re.fullmatch(r"\d{1,18}", str(value)) or not low <= int(value) <= high:
        limit = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
        raise UsageError(f"{option} takes a whole number {limit}, not {quoted(str(value))}.")
    return int(value)


def choice(value: Any, option: str, choices: Iterable[str]) -> str:
    if str(value) not in choices:
        raise UsageError(f"{option} takes one of {', '.join(choices)}, not {quoted(str(value))}.")
    return str(value)


def level(value: Any) -> float:
    if not 1e-6 <= finite(value, "--level") < 1:
        raise UsageError(f"--level takes a share between 0 and 1, such as 0.95, not {value}.")
    return float(value)


def degrees(value: Any) -> tuple[int, ...]:
    """'0-4,7', or whole numbers."""
    found: set[int] = set()
    for item in items(value):
        ends = [whole(end.strip(), "--degrees", 0, MAX_DEGREE) for end in item.split("-", 1)]
        found.update(range(min(ends), max(ends) + 1))
    return tuple(sorted(found))


def points(value: Any) -> tuple[Mapping[str, str], ...]:
    """Each of `2.5`, `'wt=3,hp=150'` and `{'wt': 3, 'hp': 150}` is one point; `'1,2'` is two."""
    found: list[Mapping[str, str]] = []
    for point in several(value):
        if isinstance(point, Mapping) or "=" in str(point):
            found.append(_assignments(point, "--at", lambda text, _: str(text)))
        else:
            found += [{"": part} for part in ([point] if re.search("[A-Za-z]{3}", str(point)) else items(point))]
    return tuple(found)


def _assignments(value: Any, option: str, convert: Callable[[Any, str], _T]) -> dict[str, _T]:
    if isinstance(value, Mapping):
        return {str(name): convert(setting, option) for name, setting in value.items()}
    found = {}
    for item in items(value):
        name, _, setting = item.rpartition("=")
        name = name.strip().strip("`")
        if not name or name in found:
            raise UsageError(f"{option} takes name=value, each name once, not {quoted(item)}.")
        found[name] = convert(setting.strip(), option)
    return found


def _interval(value: Any, option: str) -> tuple[float, float]:
    ends = value.split(":") if isinstance(value, str) else several(value)
    if len(ends) == 2:
        low, high = (
            side * math.inf if end is None or str(end).strip(" +-") in ("", "inf") else finite(end, option)
            for end, side in zip(ends, (-1, 1), strict=True)
        )
        if low < high:
            return low, high
    raise UsageError(
        f"{option} takes name=low:high with low below high (either may be empty), not {quoted(str(value))}."
    )


def _share(value: Any, option: str) -> float:
    if finite(value, option) < 0:
        raise UsageError(f"{option} is a relative size and cannot be negative.")
    return float(value)


def _texts(value: Any, _: str) -> tuple[str, ...]:
    return tuple(map(str, several(value)))


_CONVERTERS: dict[str, Callable[[Any, str], Any]] = {
    **dict.fromkeys(("x", "by", "missing", "not_missing"), _texts),
    **dict.fromkeys(("y", "sigma", "weights", "sheet", "model", "where"), lambda value, _: str(value)),
    **dict.fromkeys(("start", "fix"), lambda value, option: _assignments(value, option, finite)),
    **dict.fromkeys(("a_error", "b_error", "rank_tolerance"), _share),
    "delimiter": lambda value, _: {"tab": "\t", "\\t": "\t", "space": " "}.get(value, value),
    "skip": lambda value, option: whole(value, option, 0),
    "table": lambda value, option: value if value == "all" else whole(value, option, 1),
    "jobs": lambda value, option: whole(value, option, 1),
    "degree": lambda value, option: value if value == "auto" else whole(value, option, 0, MAX_DEGREE),
    "time_unit": lambda value, option: choice(value, option, TIME_UNITS),
    "norm": lambda value, option: choice(value, option, NORMS),
    "basis": lambda value, _: items(value),
    "level": lambda value, _: level(value),
    "bounds": lambda value, option: _assignments(value, option, _interval),
    "derive": lambda value, option: _assignments(value, option, lambda text, _: str(text)),
    "at": lambda value, _: points(value),
    "at_y": lambda value, option: tuple(finite(item, option) for item in items(value)),
}


def _converted(keywords: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {
        name: _CONVERTERS[name](value, "--" + name.replace("_", "-")) if name in _CONVERTERS else value
        for name, value in keywords.items()
        if name in names
    }
