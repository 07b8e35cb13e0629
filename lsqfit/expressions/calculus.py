"""Exact derivatives of expression trees, and what they reveal about a formula."""

from collections.abc import Sequence
from functools import cache, lru_cache

from lsqfit.expressions.functions import FUNCTIONS
from lsqfit.expressions.parse import parse
from lsqfit.expressions.tree import (
    ONE,
    TWO,
    ZERO,
    Node,
    call,
    column,
    constant,
    fold,
    in_order,
    leaves,
    minus,
    negative,
    over,
    plus,
    power,
    substituted,
    times,
    total,
)

_ARGUMENTS = tuple(map(column, "abcde"))  # as the table of functions calls them
_TURNING = ("sin", "cos", "tan", "cosh", "abs", "min", "max", "voigt")


@cache
def _slopes_of(function: str) -> list[Node]:
    return [parse(text, function, is_ours=True) for text in FUNCTIONS[function].slopes.split(";")]


def _chain_rule(node: Node, inner_slopes: list[Node]) -> Node:
    arguments = dict(zip(_ARGUMENTS, node.args, strict=False))
    pairs = zip(_slopes_of(node.op), inner_slopes, strict=True)
    return total(times(substituted(outer, arguments), inner) for outer, inner in pairs if inner is not ZERO)


@lru_cache(maxsize=4096)
def derivative(root: Node, leaf: Node) -> Node:
    def slope(node: Node, slopes: list[Node]) -> Node:
        if all(inner is ZERO for inner in slopes):
            return ONE if node is leaf else ZERO
        if node.op in FUNCTIONS:
            return _chain_rule(node, slopes)
        if node.op == "neg":
            return negative(slopes[0])
        (a, b), (da, db) = node.args, slopes
        match node.op:
            case "+":
                return plus(da, db)
            case "-":
                return minus(da, db)
            case "*":
                return plus(times(da, b), times(a, db))
            case "/":
                return minus(over(da, b), times(node, over(db, b)))
        lower = constant(int(b.text) - 1) if b.op == "number" and b.text.isdecimal() else minus(b, ONE)
        by_base = times(times(b, power(a, lower)), da)
        if b.op != "number" and a.op == "/" and a is not leaf and leaf not in in_order(a.args[0]):
            # As in (x/c)^b. This form needs no second power, which is slow, and holds at x = 0 too.
            by_base = negative(times(node, over(times(b, derivative(a.args[1], leaf)), a.args[1])))
        return plus(by_base, times(times(node, call("log", a)), db))

    return fold(root, slope)


@lru_cache(maxsize=64)
def rounding_error(root: Node) -> Node:
    """A bound on the error of computing an expression, in units of the arithmetic's relative precision."""

    def bound(node: Node, inner: list[Node]) -> Node:
        pairs = zip(node.args, inner, strict=True)
        carried = (times(call("abs", derivative(node, part)), error) for part, error in pairs if error is not ZERO)
        return plus(total(carried), call("abs", node)) if node.args else ZERO

    return fold(root, bound)


@lru_cache(maxsize=4096)
def input_sensitivity(root: Node) -> Node:
    """Σ|x·∂f/∂x| over its columns: how far an expression moves, in units of the relative error in them."""
    columns = [node for node in in_order(root) if node.op == "column"]
    return total(call("abs", times(derivative(root, each), each)) for each in columns)


def step_parameters(formula: Node) -> set[Node]:
    """Parameters that move a jump, as x0 does in (x > x0). Derivatives are blind to that effect."""
    steps = [node for node in in_order(formula) if node.op in FUNCTIONS and FUNCTIONS[node.op].is_step]
    return {node for node in in_order(*steps) if node.op == "parameter"}


def movable_features(formula: Node) -> int:
    """How many peaks, waves, kinks and steps a formula can move along x.

    Some place or frequency always suits the noise, so F does not have its usual distribution there (Davies, 1977).
    """

    def is_feature(node: Node) -> bool:
        is_square = node.op == "^" and node.args[1] is TWO
        return is_square or node.op in _TURNING or (node.op in FUNCTIONS and FUNCTIONS[node.op].is_step)

    features = filter(is_feature, in_order(formula))
    return sum(bool(leaves("parameter", node) and leaves("column", node)) for node in features)


def linear_parameters(formula: Node, parameters: Sequence[Node]) -> list[Node]:
    """Parameters in which the formula is linear all at once: none appears in the derivative by any of them."""
    linear: list[Node] = []
    in_steps = step_parameters(formula)
    for candidate in parameters:
        involved = in_steps.union(in_order(derivative(formula, candidate)))
        if candidate not in involved and involved.isdisjoint(linear):
            linear.append(candidate)
    return linear
