"""A fitted function as code. Names from users' files appear only as made-up identifiers, or escaped."""

import keyword
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lsqfit.expressions.functions import FUNCTIONS
from lsqfit.expressions.tree import parameter, substituted
from lsqfit.expressions.write import Syntax, write
from lsqfit.models.equation import full_precision
from lsqfit.models.predictor import FittedModel, Predictor

_C_WORDS = (
    "auto bool break case char const default do double enum extern false float goto inline int long register restrict "
    "short signed sizeof static struct switch true typedef typeof union unsigned void volatile asm linux unix errno "
    "alignas alignof constexpr nullptr eq ne NaN NAN INFINITY"
)
_RESERVED = {*keyword.kwlist, *_C_WORDS.split(), *FUNCTIONS, "f", "u", "pi", "math", "pow", "fabs"}
_LATEX_ESCAPES = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", **{sign: "\\" + sign for sign in "{}$&#_%"}}


def _as_float(text: str) -> str:
    """C and gnuplot divide whole numbers as such, and Python takes no leading zeros."""
    return repr(float(text))


def _latex_number(text: str) -> str:
    mantissa, _, exponent = text.lower().partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def _calls(language: str) -> dict[str, str]:
    return {name: form for name, row in FUNCTIONS.items() if (form := getattr(row, language))}


_PYTHON = Syntax(_calls("python"), "{0}**{1}", pi="math.pi", number=_as_float)
_C = Syntax(_calls("c") | {"^": "pow({0}, {1})"}, pi="3.141592653589793", number=_as_float)
_GNUPLOT = Syntax(_calls("gnuplot"), power="{0}**{1}", number=_as_float)
# Excel squares the sign in -x^2.
_EXCEL = Syntax(_calls("excel") | {"^": "POWER({0},{1})"}, pi="PI()", number=str.upper)
_LATEX = Syntax(
    _calls("latex") | {"/": r"\frac{{{0}}}{{{1}}}"},
    "{0}^{{{1}}}",
    r"{0} \cdot {1}",
    r"\left({0}\right)",
    r"\pi",
    _latex_number,
)


class _Function(NamedTuple):
    name: str
    predictor: Predictor
    arguments: dict[str, str]  # column → identifier
    remark: str

    def body(self, syntax: Syntax, *, inline: bool = False) -> tuple[str, str | None]:
        """The expression, and that of its shifted variable u unless it is written `inline`."""
        tree, shift = full_precision(self.predictor.curve, self.predictor.log_sign)
        if shift is None or inline:
            return write(
                substituted(tree, {parameter("u"): shift} if shift else {}), syntax, self.arguments.__getitem__
            ), None
        # A column that is itself called u has had to take another identifier, and no longer appears in `tree`.
        return write(tree, syntax, str), write(shift, syntax, self.arguments.__getitem__)


def emit(fitted: FittedModel, language: str) -> str:
    """One function, `f`; with groups, `f1`, `f2` and so on."""
    arguments = _identifiers(fitted.first.inputs)
    pieces = []
    for number, (key, predictor) in enumerate(fitted.predictors.items(), 1):
        ranges = [f"{name} from {low:.10g} to {high:.10g}" for name, (low, high) in predictor.inputs.items()]
        groups = [f"{name} = {text}" for name, text in zip(fitted.by, key, strict=True)]
        clock = [f"dates as {fitted.clock.unit}s since {fitted.clock.origin}"] if fitted.clock else []
        remark = f"{fitted.y}, fitted for " + "; ".join([*groups, *ranges, *clock])
        # No line break, backslash, backtick or comment mark may leave the comment.
        remark = re.sub(r"[^\w ,;:.=()\[\]%+/^-]", "_", remark) + "."
        function = _Function(f"f{number}" if fitted.by else "f", predictor, arguments, remark)
        pieces.append(_WRITERS[language](function, fitted))
    opening = {"python": "import math\n\n\n", "c": "#include <math.h>\n\n"}.get(language, "")
    text = {"python": "\n\n\n", "c": "\n\n"}.get(language, "\n").join(pieces)
    return (opening if language == "c" or "math." in text else "") + text + "\n"


def _identifiers(names: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in names:
        word = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_") or "x"
        is_macro = word.isupper() and "_" in word
        word = f"x_{word}" if word[0].isdigit() or word in _RESERVED or is_macro else word
        while word in found.values():
            word += "_"
        found[name] = word
    return found


def _python(function: _Function, _: FittedModel) -> str:
    body, shift = function.body(_PYTHON)
    lines = [f"def {function.name}({', '.join(function.arguments.values())}):", f'"""{function.remark}"""']
    return "\n    ".join([*lines, *([f"u = {shift}"] if shift else []), f"return {body}"])


def _c(function: _Function, _: FittedModel) -> str:
    body, shift = function.body(_C)
    arguments = ", ".join(f"double {name}" for name in function.arguments.values())
    lines = [f"/* {function.remark} */\ndouble {function.name}({arguments})\n{{"]
    return "\n    ".join([*lines, *([f"const double u = {shift};"] if shift else []), f"return {body};"]) + "\n}"


def _gnuplot(function: _Function, _: FittedModel) -> str:
    # Multiplying by 1.0 keeps an argument such as 3 from being divided as a whole number.
    as_floats = function._replace(arguments={name: f"(1.0*{word})" for name, word in function.arguments.items()})
    body = (as_floats if len(function.arguments) > 1 else function).body(_GNUPLOT, inline=True)[0]
    return f"# {function.remark}\n{function.name}({', '.join(function.arguments.values())}) = {body}"


def _excel(function: _Function, _: FittedModel) -> str:
    """The inputs are read from A2, B2, ..."""
    cells = {name: f"{_column_letters(place)}2" for place, name in enumerate(function.arguments)}
    return "=" + function._replace(arguments=cells).body(_EXCEL, inline=True)[0].replace(" ", "")


def _column_letters(place: int) -> str:
    return (_column_letters(place // 26 - 1) if place >= 26 else "") + chr(ord("A") + place % 26)


def _latex(function: _Function, fitted: FittedModel) -> str:
    equation = f"{_latex_name(fitted.y)} = {write(function.predictor.equation, _LATEX, _latex_name)}"
    return f"% {function.remark}\n{equation}" if fitted.by or fitted.clock else equation


def _latex_name(name: str) -> str:
    if re.fullmatch("[A-Za-z]", name):
        return name
    return r"\textrm{" + "".join(_LATEX_ESCAPES.get(sign, sign) for sign in name if sign.isprintable()) + "}"


_WRITERS: dict[str, Callable[[_Function, FittedModel], str]] = {
    "python": _python,
    "c": _c,
    "excel": _excel,
    "latex": _latex,
    "gnuplot": _gnuplot,
}
