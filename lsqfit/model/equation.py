"""A fitted function as an expression that float64 evaluates well: enough digits, and x shifted where it must be.

The rules for digits take single numbers, or arrays with an entry for each group.
"""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from itertools import accumulate, repeat
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat, fmpq

from lsqfit.expressions.evaluate import evaluate, evaluate_wide
from lsqfit.expressions.tree import (
    ONE,
    ZERO,
    Node,
    call,
    constant,
    label,
    leaves,
    minus,
    negative,
    over,
    parameter,
    plus,
    power,
    substituted,
    times,
    total,
)
from lsqfit.expressions.write import our_name, write
from lsqfit.linalg.arrays import EPSILON, Floats, Integers
from lsqfit.linalg.bases import powers_in_shifted
from lsqfit.linalg.exact import ratio
from lsqfit.linalg.precision import Precision, number
from lsqfit.model.curves import Curve, Design, FormulaCurve, LinearCurve

_LEAST_DIGITS = 6
ALL_DIGITS = 16  # from here on, a number is written in full
_MOST_CANCELLATION = 30  # a plainer form is preferred until its terms are this many times as large
_PLAIN_UP_TO = 6  # shifted powers up to this one cancel too little to matter
_STAND_INS, _GAP = {"0": 0, "1": 1}, 2  # these numbers may drop out of a formula; any other only fills a gap


def equation_tolerance(sd: Any, heaviest: Any, largest_y: Any) -> Any:
    """How closely the printed equation must follow the curve.

    That is a hundredth of the noise on the most precise row, or 12 digits of y for a perfect fit.
    """
    return np.where(sd > 0, np.maximum(sd / 100 / np.maximum(1, heaviest), 2e-15 * largest_y), 1e-12 * largest_y)[()]


def digits_needed(size: Any, tolerance: Any) -> Any:
    """For a number whose effect on the curve is `size` in all, to keep that within `tolerance`."""
    with np.errstate(all="ignore"):
        digits = np.ceil(np.log10(np.maximum(np.divide(size, tolerance) * 5, 1)))
    return np.maximum(_LEAST_DIGITS, np.fmin(digits, ALL_DIGITS)).astype(int)


def floats_suffice(total_size: Any, tolerance: Any) -> Any:
    """Whether terms of this total size can be added in float64 to within `tolerance`."""
    return total_size * EPSILON * 4 <= tolerance


class _Form(NamedTuple):
    """A linear model as Σ coefficient·column."""

    design: Design
    coefficients: list[float]
    sizes: list[float]  # the most that each product contributes on the data; infinite if float64 cannot hold it
    wide: list[arb]  # the coefficients before rounding


class _NewtonForm(NamedTuple):
    """c₀ + (u - r₀)·(c₁ + (u - r₁)·(c₂ + ...)): with well spread r, its terms hardly cancel at any degree."""

    coefficients: list[float]
    roots: list[float]

    def nested(self, u: Node) -> Node:
        """The innermost part comes first, which takes the least stack to compute."""
        result = constant(self.coefficients[-1])
        for coefficient, root in zip(self.coefficients[-2::-1], self.roots[::-1], strict=True):
            result = plus(times(result, minus(u, constant(root))), constant(coefficient))
        return result


def rounded(value: float, size: float, tolerance: float) -> Node:
    """`value` with the digits to keep within `tolerance` an effect that is `size` in all."""
    digits = int(digits_needed(size, tolerance)) if tolerance else ALL_DIGITS
    return constant(value, digits if digits < ALL_DIGITS else None)


def linear_equation(curve: LinearCurve, tolerance: float) -> Node:
    """In plain powers if they can keep within `tolerance`."""
    form = _plain(curve)
    if not floats_suffice(sum(form.sizes), tolerance):
        form = min(form, _shifted(curve), key=lambda each: sum(each.sizes) * (1 if each is form else 4))
    if not floats_suffice(sum(form.sizes), tolerance) and (newton := _newton_if_better(curve, form)):
        return newton.nested(form.design.terms[0])
    return sum_equation(form.design.columns(), form.coefficients, form.sizes, tolerance)


def sum_equation(columns: Sequence[Node], values: Sequence[float], sizes: Sequence[float], tolerance: float) -> Node:
    """Σ value·column. `sizes` holds the most that each product reaches on the data."""
    share = tolerance / 2 / len(columns)
    numbers = (rounded(value, size, share) for value, size in zip(values, sizes, strict=True))
    return total(map(product_with, numbers, columns))


def log_equation(curve: LinearCurve, sign: int, tolerance: float) -> Node:
    """a·exp(b·x) or a·x^b from a line in ln y. `tolerance` is relative; 0 gives every digit."""
    (term,), ((low, high),) = curve.design.terms, curve.ranges
    is_power = term.op == "log"
    x, centre = term.args[0] if is_power else term, 0.0
    with Precision(curve.bits):
        intercept, slope = curve.coefficients
        reach = abs(float(slope)) * max(-low, high)
        if needs_a_centre(float(intercept), reach, tolerance):
            middle = round_middle(*map(math.exp, (low, high)) if is_power else (low, high))
            x = over(x, constant(middle)) if is_power else minus(x, constant(middle))
            shift = arb(repr(middle)).log() if is_power else arb(repr(middle))
            intercept, centre = intercept + slope * shift, float(shift)
        a = rounded(float(intercept.exp()) * sign, 1, tolerance / 4)
    b = rounded(float(slope), abs(float(slope)) * max(centre - low, high - centre), tolerance / 4)
    return _exponentiated(x, a, b, is_power=is_power)


def log_equations(term: Node, lines: Floats, reaches: Floats, tolerance: Floats) -> list[str]:
    """The same for many groups of positive y, none of which needs a centre. `lines` has each intercept and slope."""
    is_power, (a, b) = term.op == "log", map(parameter, "ab")
    formula = _exponentiated(term.args[0] if is_power else term, a, b, is_power=is_power)
    digits = digits_needed(np.column_stack([np.ones(len(lines)), reaches]), tolerance[:, None] / 4)
    return formula_equations(formula, "ab", np.column_stack([np.exp(lines[:, 0]), lines[:, 1]]), digits)


def needs_a_centre(intercept: Any, reach: Any, tolerance: Any) -> Any:
    """Whether exp(intercept) or exp(slope·x), whose exponent gets to `reach`, would overflow or lose digits."""
    return (reach > 300) | (abs(intercept) > 300) | ((reach > 30) & (reach * EPSILON * 8 > tolerance))


def _exponentiated(x: Node, a: Node, b: Node, *, is_power: bool) -> Node:
    return times(a, power(x, b) if is_power else call("exp", times(b, x)))


def formula_equation(curve: FormulaCurve, sizes: Mapping[str, float], tolerance: float) -> Node:
    """`sizes` holds the most that θ·∂f/∂θ reaches on the data, for each parameter θ."""
    share = tolerance / 2 / len(curve.values)
    numbers = {parameter(name): rounded(value, sizes[name], share) for name, value in curve.values.items()}
    return substituted(curve.formula, numbers)


def linear_equations(design: Design, slots: Sequence[int], values: Floats, digits: Integers) -> list[str]:
    """As `formula_equations`, for the coefficients of these columns of a design."""
    names, columns = list(map(str, slots)), design.columns()
    formula = total(product_with(parameter(str(slot)), columns[slot]) for slot in slots)
    return formula_equations(formula, names, values, digits)


def formula_equations(formula: Node, names: Sequence[str], values: Floats, digits: Integers) -> list[str]:
    """The text of each group's equation. `values` and `digits` have a row for each group, and a column for each name.

    Building a tree for each group would be slow. So each term of the sum is written once for each mix of signs, with
    gaps for the numbers.
    """
    sizes = np.abs(values)
    texts = {
        name: list(map("%.*g".__mod__, zip(counts, own, strict=True)))
        for name, own, counts in zip(names, sizes.T.tolist(), digits.T.tolist(), strict=True)
    }
    kinds = [np.fromiter(map(_STAND_INS.get, texts[name], repeat(_GAP)), int, len(values)) for name in names]
    stand_ins = dict(zip(names, np.copysign(kinds, values.T).astype(int).tolist(), strict=True))
    equations = [""] * len(values)
    for term in _outer_terms(formula):
        own = leaves("parameter", term)
        mixes, numbers = (
            list(zip(*(each[name] for name in own), strict=True)) or [()] * len(values) for each in (stand_ins, texts)
        )
        patterns = {mix: _patterns(term, dict(zip(own, mix, strict=True))) for mix in set(mixes)}
        equations = [
            start + patterns[mix][bool(start)].format(*filling)
            for start, mix, filling in zip(equations, mixes, numbers, strict=True)
        ]
    return [equation or "0" for equation in equations]


def _outer_terms(formula: Node) -> list[Node]:
    """The terms of a sum, with their signs. A sum in brackets stays one term."""
    terms = []
    while formula.op in ("+", "-"):
        terms.append(formula.args[1] if formula.op == "+" else negative(formula.args[1]))
        formula = formula.args[0]
    return [formula, *reversed(terms)]


def _patterns(term: Node, stand_ins: Mapping[str, int]) -> tuple[str, str]:
    """Format strings for a term at the start of a sum, and for the same term further on."""
    numbers = {
        parameter(name): times(constant(value // _GAP), parameter(f"\0{place}\0"))
        if abs(value) == _GAP
        else constant(value)
        for place, (name, value) in enumerate(stand_ins.items())
    }
    filled = substituted(term, numbers)
    if filled is ZERO:
        return "", ""
    written = partial(write, name=lambda name: name if name.startswith("\0") else our_name(name))
    texts = written(filled), written(plus(ONE, filled)).removeprefix("1")
    first, later = (re.sub("\0(\\d+)\0", r"{\1}", re.sub("[{}]", r"\g<0>\g<0>", text)) for text in texts)
    return first, later


def full_precision(curve: Curve) -> tuple[Node, Node | None]:
    """The function with every digit, for code. A polynomial comes nested, in `parameter('u')` if shifted.

    Returns the function, and what u stands for.
    """
    if isinstance(curve, FormulaCurve):
        return formula_equation(curve, dict.fromkeys(curve.values, 0.0), 0), None
    plain, shifted = _plain(curve), _shifted(curve)
    form = plain if sum(plain.sizes) <= _MOST_CANCELLATION * sum(shifted.sizes) else shifted
    numbers = [constant(value) for value in form.coefficients]
    if not form.design.degree or form.design.degree == 1:
        return total(map(product_with, numbers, form.design.columns())), None
    (x,) = form.design.terms
    u = x if x.op == "column" else parameter("u")
    if newton := _newton_if_better(curve, form):
        nested = newton.nested(u)
    else:
        nested = reduce(lambda inner, coefficient: plus(coefficient, times(u, inner)), reversed(numbers), ZERO)
    return nested, None if u is x else x


def digits_kept(curve: LinearCurve, code: Node, points: Mapping[Node, Floats]) -> int:
    """How many digits of the curve's largest value at `points` are right when `code` is computed in float64."""
    texts = dict.fromkeys(map(label, leaves("label", *curve.design.terms)), "")
    (rough,) = evaluate([code], {**points, **texts})
    with Precision(curve.bits):
        balls = {leaf: np.array(list(map(arb, values.tolist()))) for leaf, values in points.items()}
        terms = evaluate_wide(curve.design.terms, {**balls, **texts})
        if curve.design.degree is not None:
            terms = list(accumulate(terms * curve.design.degree, operator.mul))
        exact = sum(map(operator.mul, terms, curve.coefficients[1:]), curve.coefficients[0])
        exact = np.array(exact, float)
    with np.errstate(all="ignore"):
        is_defined = np.isfinite(exact)
        error = np.max(np.abs(rough - exact), where=is_defined, initial=0)
        relative = error / np.max(np.abs(exact), where=is_defined, initial=0) if error else 0
    return math.floor(-math.log10(max(relative, EPSILON))) if relative < 1 else 0


def _newton_if_better(curve: LinearCurve, form: _Form) -> _NewtonForm | None:
    degree = form.design.degree
    if degree is None or degree <= _PLAIN_UP_TO:
        return None
    x = parameter("x")  # stands for the term, which may be an expression
    (ends,) = evaluate([substituted(form.design.terms[0], {curve.design.terms[0]: x})], {x: np.array(curve.ranges[0])})
    grid = np.mean(ends) + np.ptp(ends) / 2 * np.cos(np.linspace(0, np.pi, 8 * degree))
    product, coefficients, roots, size = np.ones_like(grid), [], [], 0.0
    with Precision(curve.bits), np.errstate(all="ignore"):
        rest = form.wide[::-1]
        while rest:
            # Leja's order: each root goes where the product of the factors so far is largest.
            root = float(f"{grid[np.abs(product).argmax()]:.6g}")
            *rest, remainder = accumulate(rest, partial(_horner_step, arb(root)))
            size += abs(float(remainder)) * np.abs(product).max()
            coefficients.append(float(remainder))
            roots.append(root)
            product *= grid - root
    return _NewtonForm(coefficients, roots[:-1]) if size * _MOST_CANCELLATION**2 < sum(form.sizes) else None


def _horner_step(x: arb, before: arb, coefficient: arb) -> arb:
    return before * x + coefficient


def product_with(coefficient: Node, term: Node) -> Node:
    """c*x*y and c/x, without the brackets of c*(x*y) and c*(1/x)."""
    if term.op in ("*", "/"):
        return (times if term.op == "*" else over)(product_with(coefficient, term.args[0]), term.args[1])
    return times(coefficient, term)


def _plain(curve: LinearCurve) -> _Form:
    return _form(curve.design, list(curve.coefficients), [max(-low, high) for low, high in curve.ranges])


def _shifted(curve: LinearCurve) -> _Form:
    design, ranges = curve.design, curve.ranges
    centres = [round_middle(low, high) for low, high in ranges]
    reaches = [max(centre - low, high - centre) for centre, (low, high) in zip(centres, ranges, strict=True)]
    terms = [minus(term, constant(centre)) for term, centre in zip(design.terms, centres, strict=True)]
    exact = [fmpq(*ratio(repr(centre))) for centre in centres]
    with Precision(curve.bits):
        if design.degree is None:
            first, *rest = curve.coefficients
            coefficients = [first + sum(value * centre for value, centre in zip(rest, exact, strict=True)), *rest]
        else:
            order = math.floor(math.log10(reaches[0] or 1))
            scale = float(f"1e{order}") if abs(order) * design.degree > 100 else 1.0
            terms, reaches = [over(terms[0], constant(scale))], [reaches[0] / scale]
            change = arb_mat(powers_in_shifted(exact[0], fmpq(*ratio(repr(scale))), design.degree))
            coefficients = (change * arb_mat([list(curve.coefficients)]).transpose()).entries()
    return _form(Design(tuple(terms), design.degree), coefficients, reaches)


def _form(design: Design, coefficients: list[arb], reaches: list[float]) -> _Form:
    if design.degree is not None:
        reaches = [math.prod([reaches[0]] * order) for order in range(1, design.width)]
    values = list(map(number, coefficients))
    sizes = [
        (abs(value) * reach if isinstance(value, float) and not 0 < reach < 1e-300 else math.inf) if value else 0.0
        for value, reach in zip(values, [1.0, *reaches], strict=True)
    ]
    return _Form(design, list(map(float, values)), sizes, coefficients)


def round_middle(low: float, high: float) -> float:
    """A short decimal near the middle of a range."""
    half = high / 2 - low / 2
    return round(low / 2 + high / 2, 1 - math.floor(math.log10(half) + 0.5)) if half else low
