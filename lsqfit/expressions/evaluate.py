"""Evaluate expression trees on columns, in float64 or in wide arithmetic."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np
from flint import arb

from lsqfit.expressions.parse import FUNCTIONS
from lsqfit.expressions.tree import Node, column, in_order, leaves
from lsqfit.numerics.arrays import Floats, Objects
from lsqfit.numerics.exact import FUNCTION_BITS, Exact
from lsqfit.numerics.wide import Precision


class Columns(Protocol):
    @property
    def numbers(self) -> Mapping[str, Floats]: ...

    @property
    def literals(self) -> Mapping[str, Objects]:
        """The decimal text of the columns that kept it."""


class Points(NamedTuple):
    numbers: Mapping[str, Floats]
    literals: Mapping[str, Objects] = {}


def _erf(values: Any) -> Any:
    from scipy.special import erf

    return erf(values)


_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "neg": operator.neg,
    "abs": abs,
    "not": np.logical_not,
    "and": lambda *parts: reduce(np.logical_and, parts),
    "or": lambda *parts: reduce(np.logical_or, parts),
}
_FLOAT = (
    {name: getattr(np, name, None) for name in FUNCTIONS} | _OPERATORS | {"erf": _erf, "pi": lambda: np.float64(np.pi)}
)
_WIDE = {
    **{name: np.frompyfunc(operator.methodcaller(name), 1, 1) for name in FUNCTIONS},
    **{f"log{base}": np.frompyfunc(operator.methodcaller("log_base", base), 1, 1) for base in (2, 10)},
    **_OPERATORS,
    "pi": arb.pi,
}


@lru_cache(maxsize=1024)
def _steps(roots: tuple[Node, ...]) -> list[Node]:
    return in_order(*roots)


def _run(roots: Sequence[Node], values: Mapping[Node, Any], functions: Mapping[str, Any], number: type) -> list[Any]:
    results = dict(values)
    for node in _steps(tuple(roots)):
        if node.op in ("number", "text"):
            results[node] = number(node.text) if node.op == "number" else node.text
        elif node not in results:
            results[node] = functions[node.op](*[results[argument] for argument in node.args])
    return [results[root] for root in roots]


def evaluate(roots: Sequence[Node], values: Mapping[Node, Any]) -> list[Any]:
    """`values` holds numpy values for the leaves, which broadcast. What is undefined comes out as NaN or infinite."""
    with np.errstate(all="ignore"):
        return _run(roots, values, _FLOAT, np.float64)


def evaluate_wide(roots: Sequence[Node], values: Mapping[Node, Any]) -> list[Any]:
    """The same on arb numbers, or arrays of them, at the caller's precision."""
    with np.errstate(all="ignore"):
        return _run(roots, values, _WIDE, arb)


def leaf_values(points: Columns) -> dict[Node, Any]:
    return {column(name): values for name, values in points.numbers.items()}


def float_columns(roots: Sequence[Node], points: Columns, parameters: Mapping[Node, Any] | None = None) -> list[Floats]:
    if all(root.op == "column" for root in roots):
        return [points.numbers[root.text] for root in roots]
    rows = len(next(iter(points.numbers.values())))
    results = evaluate(roots, {**leaf_values(points), **(parameters or {})})
    return [result if np.ndim(result) else np.full(rows, result) for result in results]


def exact_columns(roots: Sequence[Node], points: Columns) -> list[Exact]:
    """Columns as they were typed, and functions of them to 77 digits. Every row must be finite in float64."""
    typed = {name: Exact.of_text(points.numbers[name], points.literals.get(name)) for name in leaves("column", *roots)}
    computed = [root for root in roots if root.op != "column"]
    found = {column(name): exact for name, exact in typed.items()}
    if computed:
        with Precision(FUNCTION_BITS):
            balls = {
                column(name): np.array(list(map(arb, typed[name].integers)), object) / arb(typed[name].denominator)
                for name in leaves("column", *computed)
            }
            for root, wide, rough in zip(
                computed, evaluate_wide(computed, balls), float_columns(computed, points), strict=True
            ):
                # A ball that touches the edge of a domain, as in sqrt(x - 0.1), gives no number.
                pairs = zip(np.broadcast_to(np.array(wide, object), rough.shape), rough.tolist(), strict=True)
                found[root] = Exact.of_wide([ball if ball.is_finite() else arb(value) for ball, value in pairs], rough)
    return [found[root] for root in roots]
