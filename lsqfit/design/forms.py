"""Every model as one of two standard forms: linear in its coefficients, or a formula to be searched."""

from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Rational
from typing import Any, NamedTuple, Protocol

from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.calculus import derivative, linear_parameters
from lsqfit.expressions.tree import (
    ONE,
    ZERO,
    Node,
    constant,
    in_order,
    leaves,
    over,
    parameter,
    substituted,
    times,
    total,
)
from lsqfit.expressions.write import write
from lsqfit.linalg.arrays import Floats
from lsqfit.model import named
from lsqfit.model.curves import Design
from lsqfit.model.response import IDENTITY, Response
from lsqfit.options import MAX_DEGREE, MAX_TERMS, Spec
from lsqfit.read.columns import Choice
from lsqfit.read.table import Block

AUTO_DEGREE = 10  # the highest that is tried unasked
MAX_PARAMETERS = 50  # of a non-linear formula


class Plan(Protocol):
    """How a model gets terms that depend on the rows. Categories, splines and surfaces each have a plan."""

    @property
    def offers_a_choice(self) -> bool:
        """Whether `models` may give more than one."""

    def survey(self, block: Block) -> Any:
        """What it must know of these rows, with a `merged` method."""

    def models(self, survey: Any, rows: int, /) -> "list[Linear]":
        """The model, or several to choose from with the simplest first."""


class Effect(NamedTuple):
    """A category or an interaction, as a whole."""

    name: str
    levels: tuple[str, ...]  # none for an interaction
    reference: str | None  # the level that the others are measured from
    contrasts: tuple[Node, ...]  # expressions in the coefficients, all 0 if it makes no difference


class PlainTerm(NamedTuple):
    coefficient: Node  # an expression in the fitted ones
    column: Node
    reach: float  # the most that the column comes to on the data


class Restated(NamedTuple):
    """A model that is fitted in columns of our own, as its users know it."""

    coefficients: Mapping[str, Node]  # each an expression in the fitted ones
    equation: Sequence[PlainTerm]


class Linear(NamedTuple):
    kind: str
    design: Design
    free: tuple[tuple[str, int], ...]  # each coefficient, with its column of the design
    fixed: Mapping[int, float]  # the columns whose coefficients are given
    names: tuple[str, ...]  # all coefficients, in the order of the report
    text: str | None = None
    response: Response = IDENTITY
    meanings: Mapping[str, named.Meaning] = {}  # what each parameter of a named shape is
    figures: Mapping[str, Node] = {}  # values that follow from them, such as a peak's area
    plan: Plan | None = None  # if there is one, the design only stands in for the terms that it will give
    effects: tuple[Effect, ...] = ()
    pooled_levels: Mapping[str, Sequence[str]] = {}  # of each category, in this group or any other
    terms: Mapping[str, tuple[str, ...]] = {}  # with categories: the coefficients of each term, as it was written
    knots: tuple[float, ...] = ()
    total_degree: int | None = None  # of a surface
    restated: Callable[[], Restated] | None = None
    # From some rows, with their y and √w: models like this one, with more detail where it misses them.
    refined: "Callable[[Block, Floats, Floats | None], list[Linear]] | None" = None

    @property
    def degree(self) -> int | None:
        """As the user would give it: a basis of powers has none."""
        return self.design.degree if self.kind in named.POLYNOMIAL else self.total_degree

    @property
    def slots(self) -> list[int]:
        """The columns of the free coefficients."""
        return [slot for _, slot in self.free]

    @property
    def levels(self) -> Mapping[str, Sequence[str]]:
        """Of each category."""
        return {effect.name: effect.levels for effect in self.effects if effect.levels}

    def fixed_terms(self) -> list[Node]:
        columns = self.design.columns()
        return [times(constant(value), columns[slot]) for slot, value in self.fixed.items()]

    @property
    def is_polynomial(self) -> bool:
        """Whether the free columns are three or more successive powers, which Chebyshev polynomials span too."""
        slots = self.slots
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
    response: Response = IDENTITY
    meanings: Mapping[str, named.Meaning] = {}
    figures: Mapping[str, Node] = {}
    doses: Node | None = None  # an input that must be a plain dose, not its logarithm
    plan: None = None
    levels: Mapping[str, Sequence[str]] = {}
    pooled_levels: Mapping[str, Sequence[str]] = {}
    effects: tuple[Effect, ...] = ()


def polynomial(spec: Spec, x: Choice) -> Linear:
    degree = 1 if spec.degree is None else AUTO_DEGREE if spec.degree == "auto" else spec.degree
    names = ["intercept", x.label, *(power_name(x, order) for order in range(2, degree + 1))][: degree + 1]
    kind = "poly" if spec.degree is not None else "line" if has_intercept(spec) else "origin"
    pairs = list(zip(names, range(degree + 1), strict=True))
    return linear_form(kind, Design((x.node,), degree), pairs if has_intercept(spec) else pairs[1:], spec)


def power_name(x: Choice, order: int) -> str:
    base = f"({x.label})" if x.node.args[1:] else x.label
    return base if order == 1 else f"{base}^{order}"


def planned(kind: str, stand_ins: Sequence[Node], plan: Plan) -> Linear:
    """`stand_ins` read the same columns as the terms will, at about the same cost."""
    return Linear(kind, Design(tuple(stand_ins), None), free=(), fixed={}, names=(), plan=plan)


def combination(kind: str, terms: Sequence[Choice], spec: Spec) -> Linear:
    """An intercept plus these terms."""
    if len(terms) > MAX_TERMS:
        raise UsageError(f"{len(terms):,} terms are more than the limit of {MAX_TERMS}.")
    if has_intercept(spec):
        terms = [Choice("intercept", ONE), *terms]
    design, slots = _design([term.node for term in terms])
    names = [term.label for term in terms]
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
    terms = [derivative(formula, each) for each in free]
    design, slots = _design(terms if rest is ZERO else [*terms, rest])
    pairs = tuple((each.text, slot) for each, slot in zip(free, slots, strict=False))
    return Linear(kind, design, pairs, dict.fromkeys(slots[len(free) :], 1.0), names, text)


def has_intercept(spec: Spec) -> bool:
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


def weighted_sum(weights: Mapping[str, Rational]) -> Node:
    """Of parameters. The weights stay exact, since the terms may cancel to any number of digits."""
    return total(
        times(over(constant(int(weight.numerator)), constant(int(weight.denominator))), parameter(name))
        for name, weight in weights.items()
    )


def refuse_factor(node: Node, categories: Collection[Node] = ()) -> None:
    if any(part.op == "factor" or part in categories for part in in_order(node)):
        raise UsageError(
            f"{quoted(write(node))} computes with a category. It can only be a term of --basis, or multiply one, "
            "as in --basis 'x, factor(lot), x*factor(lot)'. For a curve of its own for each level, give --by."
        )
