"""Exact derivatives of expression trees, and what they reveal about a formula."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from lsqfit.expressions.tree import (
    ONE,
    TWO,
    ZERO,
    Node,
    call,
    constant,
    fold,
    in_order,
    minus,
    negative,
    over,
    plus,
    power,
    times,
)


def _square(u: Node) -> Node:
    return power(u, TWO)


_SLOPES: dict[str, Callable[[Node], Node]] = {
    "exp": lambda u: call("exp", u),
    "log": lambda u: over(ONE, u),
    "log10": lambda u: over(ONE, times(u, call("log", constant(10)))),
    "log2": lambda u: over(ONE, times(u, call("log", TWO))),
    "sqrt": lambda u: over(ONE, times(TWO, call("sqrt", u))),
    "abs": lambda u: over(u, call("abs", u)),
    "sin": lambda u: call("cos", u),
    "cos": lambda u: negative(call("sin", u)),
    "tan": lambda u: over(ONE, _square(call("cos", u))),
    "asin": lambda u: over(ONE, call("sqrt", minus(ONE, _square(u)))),
    "acos": lambda u: negative(over(ONE, call("sqrt", minus(ONE, _square(u))))),
    "atan": lambda u: over(ONE, plus(ONE, _square(u))),
    "sinh": lambda u: call("cosh", u),
    "cosh": lambda u: call("sinh", u),
    "tanh": lambda u: over(ONE, _square(call("cosh", u))),
    "erf": lambda u: times(over(TWO, call("sqrt", Node("pi"))), call("exp", negative(_square(u)))),
}


@lru_cache(maxsize=4096)
def derivative(root: Node, leaf: Node) -> Node:
    def slope(node: Node, slopes: list[Node]) -> Node:
        if all(inner is ZERO for inner in slopes):
            return ONE if node is leaf else ZERO
        if len(slopes) == 1:
            return negative(slopes[0]) if node.op == "neg" else times(_SLOPES[node.op](node.args[0]), slopes[0])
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
        return plus(times(times(b, power(a, lower)), da), times(times(node, call("log", a)), db))

    return fold(root, slope)


def linear_parameters(formula: Node, parameters: Sequence[Node]) -> list[Node]:
    """Parameters in which the formula is linear all at once: none appears in the derivative by any of them."""
    linear: list[Node] = []
    for candidate in parameters:
        involved = set(in_order(derivative(formula, candidate)))
        if candidate not in involved and involved.isdisjoint(linear):
            linear.append(candidate)
    return linear
