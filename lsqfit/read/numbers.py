"""The one grammar of numbers and missing values."""

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from lsqfit.errors import quoted
from lsqfit.linalg.arrays import Floats
from lsqfit.read.table import Cells, Fault

MAX_NUMBER_LENGTH = 400
_ERRORS = "#DIV/0! #N/A #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR!"
_TRANSLATED_ERRORS = "#NV #WERT! #BEZUG! #ZAHL! #VALEUR! #NOMBRE! #N/D #N/B #¡DIV/0! #¡VALOR! #VALORE! #VALOR!"
SPREADSHEET_ERRORS = (*_ERRORS.split(), *_TRANSLATED_ERRORS.split())
_MISSING_WORDS = ("NA", "N/A", "N.A.", "NaN", "-NaN", "+NaN", "NaT", "<NA>", "null", "None")
MISSING = frozenset(
    [
        *("", "-", "--", "---", "–", "—", "−", ".", "?", "\\N", *SPREADSHEET_ERRORS),
        *(mark * length for mark in "*#" for length in range(3, 13)),
        *(f"Err:{number}" for number in range(501, 540)),  # LibreOffice
        *(sign + word for sign in ("", "-") for word in ("1.#IND", "1.#IND00", "1.#QNAN", "1.#QNAN0")),  # Windows
        *(spelling for word in _MISSING_WORDS for spelling in (word, word.lower(), word.upper(), word.title())),
    ]
)

_SIGN = "[-+−–]"
_CURRENCY = "[$€£¥₹]"
UNIT = (
    r"[GMkdcmµμunp]?(?:[mgsAKVWJNLlMFTBCΩΩ]|Pa|Hz|mol|eV|bar|Wh|rad|iB)(?:/[a-zA-Zµμ]{1,3})?[²³]?|° ?[CF]?"
    r"|(?i:h|hrs?|min|sec|deg ?[CF]?|pp[mb]|dB[m]?|a\.?u\.?|rpm|psi|usd|eur|lbs?|in|ft|px"
    r"|(?:count|second|minute|hour|day|year|volt|amp|ohm|degree|met(?:er|re)|gram)s?)"
)
MULTIPLIER = r"[kKMG]|(?i:thousand|[mb]illion|mio|bn)"
# A word after a number. A lone e or d is rather what is left of an exponent, and i or j makes it imaginary.
_SUFFIX = r"(.*[\d.]) ?(?![eEdDij]$)((?:[^\W\d]|°)(?:[^\W\d]|[/°·²³]){0,11})"
PLUS_MINUS = r" ?(?:±|\+/-) ?[\d.,]+(?:[eE][-+]?\d+)?"  # the uncertainty after a value
_IN_BRACKETS = rf"({_CURRENCY}?) ?\( ?({_CURRENCY}? ?[\d.,][^()]*?) ?\)(%?)"
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－＋％￥", "0123456789.,-+%¥")
_PLAIN = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_FRACTION = r"(?a)([-+−]?\d+) ?/ ?(0*[1-9]\d*)"
_INFINITY = r"(?i)[-+−]?(?:inf|infinity|∞)"
_NAN = r"(?i)[-+]?nan(?:\(\w*\))?"  # as C libraries write it
_TO_PLAIN = str.maketrans("−–dD", "--ee")
_TO_SHAPE = str.maketrans("23456789", "1" * 8)
_GROUP_MARKS = {decimal: other + " '’\u00a0\u202f\u2009" for decimal, other in (".,", ",.")}
# 1,234 and 1.234 are whole numbers under one convention and fractions under the other.
AMBIGUOUS = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")


class NumberStyle(NamedTuple):
    """How one column writes its numbers."""

    decimal: str = "."
    grouped: bool = False  # whether a lone separator, as in 1,234, may mark thousands
    unit: str = ""  # a percent or currency sign, or a word such as mm
    fractions: bool = False
    plain: bool = True  # whether the cells seen so far need no more than the decimal mark


@cache
def grammar(decimal: str) -> re.Pattern[str]:
    marks = _GROUP_MARKS[decimal]
    return re.compile(
        rf"(?P<sign>{_SIGN})?(?:(?P<before>{_CURRENCY})[ \u00a0]*(?(sign)|(?P<late>{_SIGN})?))?(?=[{decimal}]?\d)"
        rf"(?P<whole>[1-9]\d{{0,2}}(?P<mark>[{marks}])\d{{3}}(?:(?P=mark)\d{{3}})*|\d*)"
        rf"(?:[{decimal}](?P<fraction>\d*))?(?P<exponent>[eEdD]{_SIGN}?\d+)?"
        rf"(?:[ \u00a0\u202f]*(?P<after>%|{_CURRENCY}))?",
        re.ASCII,
    )


def is_plain(cell: str, decimal: str = ".") -> bool:
    return bool(_PLAIN.fullmatch(cell) if decimal == "." else "." not in cell and is_plain(cell.replace(",", ".")))


def is_number(cell: str, *, fractions: bool = False) -> bool:
    """Whether the cell is a number under either convention."""
    if _PLAIN.fullmatch(cell):
        return True
    if len(cell) > MAX_NUMBER_LENGTH or not re.match(r"[^A-Za-z]{0,5}\d", cell):
        return False
    cell = cell.translate(_FULL_WIDTH)
    return bool(
        grammar(".").fullmatch(cell) or grammar(",").fullmatch(cell) or (fractions and re.fullmatch(_FRACTION, cell))
    )


def split_unit(cell: str) -> tuple[str, str]:
    """A number without its ± and its unit, and that unit. Accountants' (5) and 5- are -5, and $ - is 0."""
    if len(cell) > MAX_NUMBER_LENGTH:
        return cell, ""
    cell = cell.translate(_FULL_WIDTH)
    if "±" in cell or "+/-" in cell:
        match = re.fullmatch(rf"\(([^()]+?){PLUS_MINUS}\)(.*)|([^()]+?){PLUS_MINUS}(.*)", cell)
        value, unit = (match[1] or match[3], match[2] or match[4] or "") if match else (cell, "")
        # In 5 ± 2%, the percent sign belongs to the uncertainty.
        cell = value + unit if unit.strip() != "%" and not _split_suffix(value)[1] else value
    if match := re.fullmatch(_IN_BRACKETS, cell):
        return "-" + "".join(match.groups()), ""
    if re.fullmatch(rf"{_CURRENCY} *-|- *{_CURRENCY}", cell):
        return "0", ""
    if cell.endswith("-") and is_number(cell[:-1]):
        return "-" + cell[:-1], ""
    return _split_suffix(cell)


def _split_suffix(cell: str) -> tuple[str, str]:
    match = re.fullmatch(_SUFFIX, cell)
    return (match[1], match[2]) if match and is_number(match[1]) else (cell, "")


def is_quantity(cell: str) -> bool:
    """Whether the cell is an accountant's negative number, or one with a ± or a well-known unit."""
    if cell.isalpha():  # as most names are, which spares compiling the patterns
        return False
    number, unit = split_unit(cell)
    return number != cell and is_number(number) and (not unit or bool(re.fullmatch(UNIT, unit)))


def literal(cell: str, style: NumberStyle) -> str:
    """The number in a cell as plain decimal text or 'p/q'. A ValueError says why there is none."""
    if len(cell) > MAX_NUMBER_LENGTH:
        raise ValueError(f"is longer than the limit of {MAX_NUMBER_LENGTH} characters for a number.")
    if style.decimal == "." and not _must_be_written(style.unit) and _PLAIN.fullmatch(cell):
        return cell
    if style.fractions and (fraction := re.fullmatch(_FRACTION, cell)):
        return f"{fraction[1]}/{fraction[2]}".translate(_TO_PLAIN)
    if "±" in cell or "+/-" in cell:
        _refuse_shared_exponent(cell)
    number, word = (cell.translate(_FULL_WIDTH), "") if style.fractions else split_unit(cell)
    match = grammar(style.decimal).fullmatch(number)
    if match is None or (match["mark"] in (".", ",") and not style.grouped and AMBIGUOUS.fullmatch(number)):
        raise ValueError(_why_not_a_number(number, style))
    sign, before, late, whole, mark, digits, exponent, after = match.groups("")
    text = f"{sign or late}{whole.replace(mark, '')}.{digits or 0}{exponent}".translate(_TO_PLAIN)
    unit = before + after + word
    is_other = unit != style.unit and ((unit and style.unit) or _must_be_written(unit + style.unit))
    if is_other and (float(text) or (word and not style.unit)):
        has, others = (_unit_in_words(each) for each in (unit, style.unit))
        raise ValueError(f"has {has}, but the column's other numbers have {others}. Write them all alike.")
    return text


def _refuse_shared_exponent(cell: str) -> None:
    """In 8.0 ± 0.2e-4, the exponent may be the value's too. It is not if the value has the more decimals."""
    match = re.match(r"([^()eE]*?\d(?:[.,](\d*))?) ?(?:±|\+/-) ?(\d*(?:[.,](\d*))?)([eE][-+]?\d+)", cell)
    if match and len(match[2] or "") <= len(match[4] or ""):
        value, uncertainty, exponent = match.group(1, 3, 5)
        raise ValueError(f"may be {value}{exponent} or {value}. Write ({value} ± {uncertainty}){exponent}, or {value}.")


def _must_be_written(unit: str) -> bool:
    """Spreadsheets write a currency sign on some rows alone. Any other unit changes what a number means."""
    return bool(unit.strip(_CURRENCY[1:-1]))


def _unit_in_words(unit: str) -> str:
    if not unit:
        return "no unit"
    return f"a {unit} sign" if unit in _CURRENCY + "%" else f"the unit {unit}"


def _why_not_a_number(cell: str, style: NumberStyle) -> str:
    if re.fullmatch(_INFINITY, cell):
        return "is infinite."
    if is_number(cell):
        mark = "point" if style.decimal == "." else "comma"
        return f"contradicts the decimal {mark} that the file is read with. Correct it, or give --decimal."
    return "is not a number."


def read_numbers(cells: Sequence[str], style: NumberStyle, missing: frozenset[str], *, exact: bool) -> Cells:
    texts, values = _all_plain(cells, style) or _all_alike(cells, style, missing) or ([], np.empty(0))
    faults: dict[int, Fault] = {}
    if not texts:
        texts = ["nan"] * len(cells)
        for row, cell in enumerate(map(str.strip, cells)):
            if cell not in missing and not re.fullmatch(_NAN, cell):
                try:
                    texts[row] = literal(cell, style)
                except ValueError as reason:
                    faults[row] = Fault(
                        f"{quoted(cell)} {reason}", None if is_number(cell) or is_quantity(cell) else cell
                    )
        values = np.fromiter(map(_fraction_value if style.fractions else float, texts), float, len(texts))
    for row in np.flatnonzero(np.isinf(values) | (values == 0)).tolist():
        if re.match(r"[^eE/]*[1-9]", texts[row]):
            faults[row] = Fault(f"{quoted(cells[row].strip())} is outside the range of 1e-323 to 1e308. Rescale it.")
            values[row] = math.nan
        texts[row] = "0"
    return Cells(values, np.array(texts, object) if exact else None, faults)


def _all_plain(cells: Sequence[str], style: NumberStyle) -> tuple[list[str], Floats] | None:
    """The common case, a whole column at a time: over these characters, `float` accepts just what the grammar does."""
    joined = "".join(cells).encode(errors="replace")
    if _must_be_written(style.unit) or joined.translate(None, b"0123456789+-eE " + style.decimal.encode()):
        return None
    texts = list(cells) if style.decimal == "." else [cell.replace(",", ".") for cell in cells]
    try:
        values = np.fromiter(map(float, texts), float, len(texts))
    except ValueError:
        return None
    return (texts, values) if max(map(len, texts), default=0) <= MAX_NUMBER_LENGTH else None


def _all_alike(cells: Sequence[str], style: NumberStyle, missing: frozenset[str]) -> tuple[list[str], Floats] | None:
    """A column has few shapes, such as $1,101.11. If the grammar accepts each, the cells need only lose their marks."""
    joined = "\n".join(["nan" if cell in missing else cell for cell in map(str.strip, cells)])
    shapes = set(joined.translate(_TO_SHAPE).split("\n")) - {"nan"}
    if not all(map(grammar(style.decimal).fullmatch, shapes)):
        return None
    try:
        for shape in shapes:
            literal(shape, style._replace(fractions=False))
    except ValueError:
        return None
    marks = str.maketrans(style.decimal, ".", _GROUP_MARKS[style.decimal] + _CURRENCY[1:-1] + "%")
    texts = joined.translate(_TO_PLAIN | marks).split("\n")
    return (texts, np.fromiter(map(float, texts), float, len(texts))) if len(texts) == len(cells) else None


def _fraction_value(text: str) -> float:
    top, slash, bottom = text.partition("/")
    try:
        return int(top) / int(bottom) if slash else float(text)
    except OverflowError:
        return math.inf
