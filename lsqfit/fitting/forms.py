"""Every model as one of two standard forms: linear in its coefficients, or a formula to be searched."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lsqfit.data.columns import Choice
from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.calculus import derivative, linear_parameters
from lsqfit.expressions.tree import ONE, ZERO, Node, constant, leaves, parameter, substituted
from lsqfit.expressions.write import write
from lsqfit.models import named
from lsqfit.models.curves import Design
from lsqfit.options import MAX_DEGREE, MAX_TERMS, Spec

AUTO_DEGREE = 10  # the highest that is tried unasked
MAX_PARAMETERS = 50  # of a non-linear formula


class Linear(NamedTuple):
    kind: str
    design: Design
    free: tuple[tuple[str, int], ...]  # each coefficient, with its column of the design
    fixed: Mapping[int, float]  # the columns whose coefficients are given
    names: tuple[str, ...]  # all coefficients, in the order of the report
    text: str | None = None
    logged: tuple[str, ...] = ()  # if ln|y| is fitted, the coefficients that are fitted as their logarithms
    meanings: Mapping[str, str] = {}  # what each parameter of a named shape is
    figures: Mapping[str, Node] = {}  # values that follow from them, such as a peak's area

    @property
    def degree(self) -> int | None:
        """As the user would give it: a basis of powers has none."""
        return self.design.degree if self.kind in named.POLYNOMIAL else None

    @property
    def is_polynomial(self) -> bool:
        """Whether the free columns are three or more successive powers, which Chebyshev polynomials span too."""
        slots = [slot for _, slot in self.free]
        return self.design.degree is not None and len(slots) > 2 and slots == list(range(slots[0], slots[-1] + 1))

    def of_degree(self, degree: int) -> "Linear":
        """The corner of a polynomial."""
        free = tuple(each for each in self.free if each[1] <= degree)
        return self._replace(design=self.design._replace(degree=degree), free=free, names=self.names[: len(free)])


class Formula(NamedTuple):
    kind: str
    formula: Node  # with fixed parameters filled in
    names: tuple[str, ...]
    text: str
    degree: None = None
    logged: tuple[str, ...] = ()
    meanings: Mapping[str, str] = {}
    figures: Mapping[str, Node] = {}
    doses: Node | None = None  # an input that must be a plain dose, not its logarithm


def polynomial(spec: Spec, x: Choice) -> Linear:
    degree = 1 if spec.degree is None else AUTO_DEGREE if spec.degree == "auto" else spec.degree
    base = x.label if x.node.op == "column" or not x.node.args[1:] else f"({x.label})"
    names = ["intercept", x.label, *(f"{base}^{order}" for order in range(2, degree + 1))][: degree + 1]
    kind = "poly" if spec.degree is not None else "line" if _has_intercept(spec) else "origin"
    pairs = list(zip(names, range(degree + 1), strict=True))
    return linear_form(kind, Design((x.node,), degree), pairs if _has_intercept(spec) else pairs[1:], spec)


def combination(kind: str, terms: Sequence[Choice], spec: Spec) -> Linear:
    """An intercept plus these terms."""
    if len(terms) > MAX_TERMS:
        raise UsageError(f"{len(terms):,} terms are more than the limit of {MAX_TERMS}.")
    design, slots = _design([ONE] * _has_intercept(spec) + [term.node for term in terms])
    names = ["intercept"] * _has_intercept(spec) + [term.label for term in terms]
    return linear_form(kind, design, list(zip(names, slots, strict=True)), spec)


def from_formula(kind: str, formula: Node, spec: Spec) -> Linear | Formula:
    """A formula that is linear in all its free parameters needs no search."""
    names, text = leaves("parameter", formula), write(formula)
    _check_names(spec, names)
    if spec.through_origin:
        raise UsageError(
            "--through-origin is for linear models. Leave the constant out of a formula, or --fix it at 0."
        )
    formula = substituted(formula, {parameter(name): constant(value) for name, value in spec.fix.items()})
    free = [parameter(name) for name in names if name not in spec.fix]
    if not free:
        raise UsageError(f"{quoted(text)} has no parameter left to fit: each of its names is a column or is fixed.")
    if lost := [each.text for each in free if each.text not in leaves("parameter", formula)]:
        raise UsageError(f"--fix takes {listing(lost)} out of the formula as well. Fix that too, or drop the term.")
    if len(free) > MAX_TERMS:
        raise UsageError(f"{len(free):,} parameters are more than the limit of {MAX_TERMS}.")
    if spec.bounds or linear_parameters(formula, free) != free:
        if len(free) > MAX_PARAMETERS:
            raise UsageError(f"A non-linear formula may have at most {MAX_PARAMETERS} parameters.")
        return Formula(kind, formula, names, text)
    rest = substituted(formula, dict.fromkeys(free, ZERO))
    design, slots = _design([derivative(formula, each) for each in free] + [rest] * (rest is not ZERO))
    pairs = tuple((each.text, slot) for each, slot in zip(free, slots, strict=False))
    return Linear(kind, design, pairs, dict.fromkeys(slots[len(free) :], 1.0), names, text)


def _has_intercept(spec: Spec) -> bool:
    return not spec.through_origin and spec.model != "origin"


def linear_form(kind: str, design: Design, pairs: list[tuple[str, int]], spec: Spec) -> Linear:
    names = tuple(name for name, _ in pairs)
    _check_names(spec, names)
    if spec.bounds:
        raise UsageError("--bounds needs a formula, such as --model 'a + b*x', or --direct with exp and power.")
    free = tuple(pair for pair in pairs if pair[0] not in spec.fix)
    if not free:
        raise UsageError("The model has no coefficient left to fit.")
    return Linear(kind, design, free, {slot: spec.fix[name] for name, slot in pairs if name in spec.fix}, names)


def _check_names(spec: Spec, names: Sequence[str]) -> None:
    for option, settings in (("--fix", spec.fix), ("--start", spec.start), ("--bounds", spec.bounds)):
        for name in settings:
            if name not in names:
                raise UsageError(
                    f"{option}: the model has no parameter {quoted(name)}. It has {listing(names) or 'none'}."
                )


def _design(terms: list[Node]) -> tuple[Design, list[int]]:
    """A design, and each term's column in it. Distinct powers of one thing get the polynomial's care."""
    powers = [_as_power(term) for term in terms]
    bases, orders = {base for base, order in powers if order}, [order for _, order in powers]
    if len(bases) == 1 and len(set(orders)) == len(orders) and max(orders) <= min(MAX_DEGREE, 2 * len(orders)):
        return Design(tuple(bases), max(orders)), orders
    constant_at = terms.index(ONE) if ONE in terms else len(terms)
    slots = [0 if place == constant_at else place + (place < constant_at) for place in range(len(terms))]
    return Design(tuple(term for term, slot in zip(terms, slots, strict=True) if slot), None), slots


def _as_power(term: Node) -> tuple[Node, int]:
    if term.op == "^" and term.args[1].op == "number" and term.args[1].text.isdecimal():
        return term.args[0], int(term.args[1].text)
    return term, int(term is not ONE)
