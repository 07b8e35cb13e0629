"""Rewrite an expression so that it needs no infinity on the way to a finite value.

We compute 1/(1 + exp(1000)) as 1/∞ = 0, where Python, gnuplot and Excel stop with an error. So inside anything that can
tame an infinity, a part is held just short of one. Values that were finite all the way are not changed.
"""

import math
from collections.abc import Callable

from lsqfit.expressions.evaluate import evaluate
from lsqfit.expressions.tree import ZERO, Node, call, constant, fold, in_order, plus, times

_LARGEST_LOG = 709.7827  # of a float64
_TINY = 1e-300
_STEEP = 10  # a lower power overflows only beyond 1e30
_TAMERS = ("exp", "expm1", "tanh", "atan", "erf", "erfc", "min", "max")


def without_infinities(root: Node, reaches_zero: Callable[[Node], bool]) -> Node:
    """`reaches_zero` tells which divisors, and arguments of logarithms, to keep off 0."""
    tamed = set(in_order(*(part for node in in_order(root) for part in _tamed_parts(node))))
    varying = _varying(root)

    def rebuilt(node: Node, args: list[Node]) -> Node:
        if node in tamed and node in varying:
            if node.op == "^":
                return _held_power(node, args, varying)
            if node.op in ("exp", "expm1"):
                args = [_at_most(args[0], _LARGEST_LOG)]
            elif node.op in ("cosh", "sinh"):
                args = [call("max", _at_most(args[0], _LARGEST_LOG), constant(-_LARGEST_LOG))]
            elif node.op in ("/", "log", "log2", "log10") and reaches_zero(node.args[-1]):
                args[-1] = plus(args[-1], times(constant(_TINY), call("==", args[-1], ZERO)))
        return Node(node.op, tuple(args), node.text)

    return fold(root, rebuilt)


def _tamed_parts(node: Node) -> tuple[Node, ...]:
    if node.op == "/":
        return node.args[1:]
    if node.op == "^":
        return () if node.args[1].op == "number" else node.args
    return node.args if node.op in _TAMERS else ()


def _varying(root: Node) -> set[Node]:
    found: set[Node] = set()
    for node in in_order(root):
        if node.op in ("column", "label") or not found.isdisjoint(node.args):
            found.add(node)
    return found


def _held_power(node: Node, args: list[Node], varying: set[Node]) -> Node:
    base, exponent = args
    if node.args[1] not in varying:
        (order,) = evaluate([exponent], {})
        if order < 0 and not order.is_integer():
            # A negative base becomes 0, and so stays an error.
            least = max(_TINY, math.exp(_LARGEST_LOG / order))
            base = call("max", base, times(constant(least), call(">=", base, ZERO)))
        elif order > _STEEP or (order > 1 and base is not node.args[0]):
            base = _at_most(base, math.exp(_LARGEST_LOG / order))
    elif node.args[0] not in varying:
        (value,) = evaluate([base], {})
        if value > 0 and value != 1:
            exponent = call("min" if value > 1 else "max", exponent, constant(_LARGEST_LOG / math.log(value)))
    return call("^", base, exponent)


def _at_most(node: Node, limit: float) -> Node:
    return call("min", node, constant(limit))
