"""How each language that --emit knows spells an expression. Users' text appears only escaped."""

import keyword
import re
from collections.abc import Iterable

from lsqfit.errors import quoted
from lsqfit.expressions.functions import DATE_PARTS, FUNCTIONS
from lsqfit.expressions.tree import Node
from lsqfit.expressions.write import CannotWriteError, Syntax, doubled_quotes

EXCEL_CHARACTERS = 8192
EXCEL_TEXT = 255
_LONGEST_IDENTIFIER = 40  # gnuplot cuts names at 49
_TAKEN_WORDS = (
    "auto bool break case char const default do double enum extern false float goto inline int long register restrict "
    "short signed sizeof static struct switch true typedef typeof union unsigned void volatile asm linux unix errno "
    "alignas alignof constexpr nullptr eq ne NaN NAN NULL INFINITY "
    "f u pi math special str pow fabs fmin fmax tgamma strcmp"
)
_RESERVED = {*keyword.kwlist, *_TAKEN_WORDS.split(), *FUNCTIONS} - {*DATE_PARTS}
_LATEX_ESCAPES = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", **{sign: "\\" + sign for sign in "{}$&#_%"}}


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """A distinct word for each column, which is safe in Python, C and gnuplot alike."""
    found: dict[str, str] = {}
    for number, name in enumerate(names, 1):
        word = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:_LONGEST_IDENTIFIER] or "x"
        is_macro = word.isupper() and "_" in word
        word = f"x_{word}" if word[0].isdigit() or word in _RESERVED or is_macro else word
        found[name] = f"{word}__{number}" if word in found.values() else word
    return found


def latex_name(name: str) -> str:
    if re.fullmatch("[A-Za-z]", name):
        return name
    return r"\textrm{" + "".join(_LATEX_ESCAPES.get(sign, sign) for sign in name if sign.isprintable()) + "}"


def _forms(language: str) -> dict[str, str | None]:
    return {name: getattr(row, language) for name, row in FUNCTIONS.items()}


def _as_float(text: str) -> str:
    """C and gnuplot divide whole numbers as such, and Python takes no leading zeros."""
    return repr(float(text))


def _latex_number(text: str) -> str:
    mantissa, _, exponent = text.lower().partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def _c_text(text: str) -> str:
    signs = (chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(signs)}"'


def _gnuplot_text(text: str) -> str:
    if not text.isprintable() or "`" in text:  # gnuplot runs what stands between backticks
        raise CannotWriteError(f"it cannot safely hold the text {quoted(text)}")
    return doubled_quotes(text, "'")


def _excel_text(text: str) -> str:
    if not text.isprintable() or len(text) > EXCEL_TEXT:
        raise CannotWriteError(f"a formula cannot hold the text {quoted(text)}")
    return doubled_quotes(text)


def _python_texts(node: Node, left: str, right: str) -> str:
    """A category such as 4 may well be passed as a number."""
    sides = [
        f"str({text})" if side.op == "label" else text for side, text in zip(node.args, (left, right), strict=True)
    ]
    return f"float({sides[0]} {node.op} {sides[1]})"


def _c_texts(node: Node, left: str, right: str) -> str:
    return f"(strcmp({left}, {right}) {node.op} 0 ? 1.0 : 0.0)"


def _gnuplot_texts(node: Node, left: str, right: str) -> str:
    return f"({left} eq {right} ? {_if_equal(node)}.0 : {1 - _if_equal(node)}.0)"


def _excel_texts(node: Node, left: str, right: str) -> str:
    """Excel's = ignores case."""
    return f"IF(EXACT({left},{right}),{_if_equal(node)},{1 - _if_equal(node)})"


def _if_equal(node: Node) -> int:
    if node.op not in ("==", "!="):
        raise CannotWriteError(f"it does not order text as {node.op} does here")
    return int(node.op == "==")


PYTHON = Syntax(
    _forms("python"),
    "{0}**{1}",
    fractional_power="math.pow({0}, {1})",  # ** would give a complex number for a negative base
    pi="math.pi",
    number=_as_float,
    text=ascii,
    text_comparison=_python_texts,
)
C = Syntax(
    _forms("c") | {"^": "pow({0}, {1})"},
    pi="3.141592653589793",
    number=_as_float,
    text=_c_text,
    text_comparison=_c_texts,
)
GNUPLOT = Syntax(
    _forms("gnuplot"),
    "{0}**{1}",
    number=_as_float,
    whole_exponents=True,  # (-2.0)**3.0 is complex there
    text=_gnuplot_text,
    text_comparison=_gnuplot_texts,
)
EXCEL = Syntax(
    _forms("excel") | {"^": "POWER({0},{1})"},  # Excel squares the sign in -x^2
    pi="PI()",
    number=str.upper,
    text=_excel_text,
    text_comparison=_excel_texts,
)
LATEX = Syntax(
    _forms("latex") | {"/": r"\frac{{{0}}}{{{1}}}"},
    "{0}^{{{1}}}",
    product=r"{0} \cdot {1}",
    brackets=r"\left({0}\right)",
    pi=r"\pi",
    number=_latex_number,
    text=lambda text: latex_name(f"``{text}''"),
    text_comparison=None,
)
