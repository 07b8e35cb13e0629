"""Every function that an expression may use. To add one, add a row."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from lsqfit.expressions import special
from lsqfit.expressions.special import from_scipy


class Function(NamedTuple):
    """The last five fields are templates, or None where the language lacks the function.

    In a template, {0} is the first argument as it stands and {a} is that argument in brackets if it needs them.
    """

    value: Callable[..., Any]  # of float64 arrays
    wide: Callable[..., arb]  # of single arb numbers
    slopes: str  # the derivative by each of the arguments a, b, c, ..., with semicolons between
    python: str | None = None
    c: str | None = None
    gnuplot: str | None = None
    excel: str | None = None
    latex: str | None = None

    @property
    def arity(self) -> int:
        return self.slopes.count(";") + 1

    @property
    def is_step(self) -> bool:
        """Whether it is flat between jumps, so that its derivative tells nothing of it."""
        return set(self.slopes) <= set("0; ")


def _row(name: str, value: Any, slopes: str, wide: Any = None, **forms: str | None) -> tuple[str, Function]:
    """Unless the row says otherwise, flint and every language know the function by our name for it."""
    arguments = ", ".join(f"{{{place}}}" for place in range(slopes.count(";") + 1))
    usual: dict[str, str | None] = {
        "python": f"math.{name}({arguments})",
        "c": f"{name}({arguments})",
        "gnuplot": f"{name}({arguments})",
        "excel": f"{name.upper()}({arguments})",
        "latex": r"\mathrm{{" + name + "}}",
    }
    written = usual | forms
    if written["latex"] and "{0}" not in written["latex"]:  # a symbol alone, to go before the arguments
        written["latex"] += rf"\left({arguments}\right)"
    return name, Function(value, wide or getattr(arb, name), slopes, **written)


def _comparison(sign: str, excel: str, latex: str) -> tuple[str, Function]:
    """1 or 0, and undefined if either side is."""
    holds = COMPARISONS[sign]

    def value(a: Any, b: Any) -> Any:
        return np.where(np.isnan(a) | np.isnan(b), np.nan, holds(a, b))[()]

    def wide(a: arb, b: arb) -> arb:
        side = special.wide_sign(a - b)
        return arb(int(holds(side, 0))) if side.is_finite() else side

    test = f"{{0}} {sign} {{1}}"
    choice = f"({test} ? 1.0 : 0.0)"
    forms = f"float({test})", choice, choice, f"IF({{0}}{excel}{{1}},1,0)", rf"\left[{{0}} {latex} {{1}}\right]"
    return sign, Function(value, wide, "0; 0", *forms)


def _date_part(name: str) -> tuple[str, Function]:
    """Users give it a date. read/columns.py adds two arguments, for the clock's origin and its unit."""
    value = partial(special.part_of_date, name)

    def wide(*arguments: arb) -> arb:
        return arb(float(value(*map(np.float64, arguments))))

    return name, Function(value, wide, "0; 0; 0", latex=r"\mathrm{{" + name + r"}}\left({0}\right)")


def _helper(name: str, value: Any, slopes: str, wide: Any) -> tuple[str, Function]:
    """A function that appears only in derivatives."""
    return name, Function(value, wide, slopes)


COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
DATE_PARTS = ("month", "weekday", "hour")

# fmt: off
FUNCTIONS: dict[str, Function] = dict([
    _row("log", np.log, "1/a", excel="LN({0})", latex=r"\ln"),
    _row("log10", np.log10, "1/(a*log(10))", lambda a: a.log_base(10), latex=r"\log_{{10}}"),
    _row("log2", np.log2, "1/(a*log(2))", lambda a: a.log_base(2),
         gnuplot="(log({0})/log(2.0))", excel="LOG({0},2)", latex=r"\log_{{2}}"),
    _row("log1p", np.log1p, "1/(1 + a)",
         gnuplot="(1.0 + {a} == 1.0 ? {a} : log(1.0 + {a})*{a}/((1.0 + {a}) - 1.0))",
         excel="ASINH({a}/2*((2+{a})/(1+{a})))", latex=r"\ln\left(1 + {0}\right)"),
    _row("exp", np.exp, "exp(a)", latex=r"\exp"),
    _row("expm1", np.expm1, "exp(a)",
         gnuplot="(tanh({a}/2.0)*(exp({0}) + 1.0))", excel="(TANH({a}/2)*(EXP({0})+1))"),
    _row("sqrt", np.sqrt, "1/(2*sqrt(a))", latex=r"\sqrt{{{0}}}"),
    _row("hypot", np.hypot, "a/hypot(a, b); b/hypot(a, b)", lambda a, b: (a * a + b * b).sqrt(),
         gnuplot="abs({a} + {b}*{{0, 1}})", excel="SQRT(SUMSQ({0},{1}))"),

    _row("abs", np.abs, "sign(a)", abs, python="abs({0})", c="fabs({0})", latex=r"\left|{0}\right|"),
    _row("min", np.minimum, "a < b; a >= b", python="min({0}, {1})", c="fmin({0}, {1})",
         gnuplot="({0} < {1} ? {0} : {1})", latex=r"\min"),
    _row("max", np.maximum, "a > b; a <= b", python="max({0}, {1})", c="fmax({0}, {1})",
         gnuplot="({0} > {1} ? {0} : {1})", latex=r"\max"),
    _row("sign", np.sign, "0", special.wide_sign, python="(float({0} > 0) - float({0} < 0))",
         c="(double)(({0} > 0) - ({0} < 0))", gnuplot="(1.0*sgn({0}))"),
    _row("floor", np.floor, "0", special.wide_floor, python="float(math.floor({0}))",
         gnuplot="(1.0*floor({0}))", excel="INT({0})", latex=r"\left\lfloor {0}\right\rfloor"),

    _row("sin", np.sin, "cos(a)", latex=r"\sin"),
    _row("cos", np.cos, "-sin(a)", latex=r"\cos"),
    _row("tan", np.tan, "1/cos(a)^2", latex=r"\tan"),
    _row("asin", np.asin, "1/sqrt(1 - a^2)", latex=r"\arcsin"),
    _row("acos", np.acos, "-(1/sqrt(1 - a^2))", latex=r"\arccos"),
    _row("atan", np.atan, "1/(1 + a^2)", latex=r"\arctan"),
    _row("atan2", np.atan2, "b/(a^2 + b^2); -(a/(a^2 + b^2))", excel="ATAN2({1},{0})"),
    _row("sinh", np.sinh, "cosh(a)", latex=r"\sinh"),
    _row("cosh", np.cosh, "sinh(a)", latex=r"\cosh"),
    _row("tanh", np.tanh, "1/cosh(a)^2", latex=r"\tanh"),
    # (cos(a) - sinc(a))/a would cancel near 0, and so would the usual derivative of j1.
    _row("sinc", special.sinc, "-(a/3*_hyp0f1(2.5, -(a^2/4)))",
         python="(math.sin({0})/{a} if {0} else 1.0)", c="({0} == 0 ? 1.0 : sin({0})/{a})",
         gnuplot="({0} == 0 ? 1.0 : sin({0})/{a})", excel="IF({0}=0,1,SIN({0})/{a})"),

    _row("erf", from_scipy("erf"), "2/sqrt(pi)*exp(-a^2)"),
    _row("erfc", from_scipy("erfc"), "-(2/sqrt(pi)*exp(-a^2))"),
    _row("erfcx", from_scipy("erfcx"), "2*a*erfcx(a) - 2/sqrt(pi)", lambda a: (a * a).exp() * a.erfc(),
         python="special.erfcx({0})", c=None, gnuplot=None, excel=None),
    _row("gamma", from_scipy("gamma"), "gamma(a)*_polygamma(0, a)", c="tgamma({0})", latex=r"\Gamma"),
    _row("lgamma", from_scipy("gammaln"), "_polygamma(0, a)", lambda a: abs(a.gamma()).log(),
         excel="IF({0}>0,GAMMALN({0}),LN(ABS(GAMMA({0}))))", latex=r"\ln\Gamma"),
    _row("j0", from_scipy("j0"), "-j1(a)", lambda a: a.bessel_j(0),
         python="special.j0({0})", gnuplot="besj0({0})", excel="BESSELJ({0},0)", latex="J_0"),
    _row("j1", from_scipy("j1"), "j0(a) - _hyp0f1(2, -(a^2/4))/2", lambda a: a.bessel_j(1),
         python="special.j1({0})", gnuplot="besj1({0})", excel="BESSELJ({0},1)", latex="J_1"),
    _row("voigt", special.voigt, "_voigt(1, 0, a, b, c); b*_voigt(2, 0, a, b, c); _voigt(0, 1, a, b, c)",
         lambda *arguments: special.wide_voigt_slope(0, 0, *arguments),
         python="special.voigt_profile({0}, abs({1}), abs({2}))", c=None, gnuplot=None, excel=None),

    *map(_date_part, DATE_PARTS),

    _comparison("<", "<", "<"),
    _comparison("<=", "<=", r"\le"),
    _comparison(">", ">", ">"),
    _comparison(">=", ">=", r"\ge"),
    _comparison("==", "=", "="),
    _comparison("!=", "<>", r"\ne"),

    _helper("_hyp0f1", from_scipy("hyp0f1"), "0; _hyp0f1(a + 1, b)/a", lambda a, b: b.hypgeom_0f1(a)),
    _helper("_polygamma", from_scipy("polygamma"), "0; _polygamma(a + 1, b)", special.wide_polygamma),
    _helper("_voigt", special.voigt_slope,
            "0; 0; _voigt(a + 1, b, c, d, e); d*_voigt(a + 2, b, c, d, e); _voigt(a, b + 1, c, d, e)",
            special.wide_voigt_slope),
])
# fmt: on

PUBLIC = tuple(name for name in FUNCTIONS if name[0].isalpha() and name not in DATE_PARTS)  # of numbers
