"""Which parameters are places or widths, such as a peak's centre or an EC50. A test against 0 says nothing of those."""

from collections.abc import Collection

from lsqfit.expressions.tree import Node, factors, fold, in_order, leaves, summands

_COMPARING = ("+", "-", "<", "<=", ">", ">=", "min", "max")
_LOGARITHMS = ("log", "log10", "log2")


def places_and_widths(formula: Node) -> set[str]:
    """A place stands beside an input, as m does in (x - m)^2 and in x > m. A width divides, as in exp(-x/tau)."""
    found: list[Node] = []
    for node in in_order(*(term for _, term in summands(formula))):  # the b of y = x + b is an intercept
        if node.op in _COMPARING:
            pairs = zip(node.args, node.args[::-1], strict=True)
            found += [one for one, other in pairs if leaves("column", other) and not leaves("parameter", other)]
        elif node.op == "/":
            found += [part.args[0] if part.op == "^" else part for sign, part in factors(node) if sign < 0]
        elif node.op in _LOGARITHMS:
            found += node.args
        elif node.op == "voigt":
            found += node.args[1:]
    return {node.text for node in found if node.op == "parameter"}


def may_be_zero(expression: Node, untested: Collection[str]) -> bool:
    """False for such as ln(2)/k and 10^b, and for a multiple of an `untested` parameter."""

    def combine(node: Node, of_arguments: list[bool]) -> bool:
        if not node.args:
            return node.op == "parameter" and node.text not in untested
        if node.op in ("/", "^", "neg", "abs", "sqrt"):
            return of_arguments[0]
        return any(of_arguments) if node.op == "*" else node.op != "exp" and bool(leaves("parameter", node))

    return fold(expression, combine)
