"""Evaluate expression trees on columns, in float64 or in wide arithmetic."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from flint import arb

from lsqfit.expressions.functions import COMPARISONS, FUNCTIONS
from lsqfit.expressions.tree import Node, column, in_order, label, leaves
from lsqfit.linalg.arrays import Floats, Integers, Mask, Objects
from lsqfit.linalg.exact import FUNCTION_BITS, Exact
from lsqfit.linalg.precision import Precision


class Coded(Protocol):
    """A column of text: row i holds values[codes[i]]."""

    @property
    def codes(self) -> Integers: ...

    @property
    def values(self) -> Sequence[str]: ...

    def _replace(self, *, codes: Integers) -> Self: ...


class Columns(Protocol):
    @property
    def numbers(self) -> Mapping[str, Floats]: ...

    @property
    def literals(self) -> Mapping[str, Objects]:
        """The decimal text of the columns that kept it."""

    @property
    def labels(self) -> Mapping[str, Coded]: ...


class Points(NamedTuple):
    numbers: Mapping[str, Floats]
    literals: Mapping[str, Objects] = {}
    labels: Mapping[str, Coded] = {}


class Computed(str):
    """The name of a category or a grouping that is no column, such as month(date), with its expression."""

    node: Node

    @staticmethod
    def of(name: str, node: Node) -> "Computed":
        computed = Computed(name)
        computed.node = node
        return computed


def category_node(name: str) -> Node:
    """What gives the levels of a category of numbers."""
    return name.node if isinstance(name, Computed) else column(name)


def row_count(points: Columns) -> int:
    return len(next(iter([*points.numbers.values(), *(each.codes for each in points.labels.values())])))


def some_rows(points: Columns, rows: Mask | Integers | slice) -> Points:
    return Points(
        {name: values[rows] for name, values in points.numbers.items()},
        {name: texts[rows] for name, texts in points.literals.items()},
        {name: each._replace(codes=each.codes[rows]) for name, each in points.labels.items()},
    )


def _float_power(base: Any, exponent: Any) -> Any:
    """numpy's power is far slower than multiplying for bases of 0 or below, and splines are made of such cubes."""
    return base * base * base if np.ndim(exponent) == 0 and exponent == 3 else base**exponent


_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "neg": operator.neg,
    # These join the parts of a condition, and give masks. An undefined comparison does not hold.
    "not": np.logical_not,
    "and": lambda *parts: reduce(np.logical_and, [part == 1 for part in parts]),
    "or": lambda *parts: reduce(np.logical_or, parts),
}
_FLOAT = {name: row.value for name, row in FUNCTIONS.items()} | _OPERATORS
_FLOAT |= {"^": _float_power, "pi": lambda: np.float64(np.pi)}
_WIDE = {name: np.frompyfunc(row.wide, row.arity, 1) for name, row in FUNCTIONS.items()} | _OPERATORS | {"pi": arb.pi}


def _texts_compared(sign: str, left: Any, right: Any, number: type) -> Any:
    """1 or 0 for each row. Quoted text is compared with each distinct value of a column, not with each row."""
    if sign == "==" and isinstance(right, str) and hasattr(left, "codes") and number is np.float64:
        # The term of a level, of which there may be hundreds.
        return (left.codes == (left.values.index(right) if right in left.values else -1)).astype(float)
    outcomes = np.array([number(0), number(1)])
    columns = [side for side in (left, right) if hasattr(side, "codes")]

    def texts(side: Any) -> Any:
        if not hasattr(side, "codes"):
            return side
        distinct = np.array(side.values, object)
        return distinct if len(columns) == 1 else distinct[side.codes]

    found = outcomes[np.asarray(COMPARISONS[sign](texts(left), texts(right)), np.intp)]
    return found.take(columns[0].codes) if len(columns) == 1 else found


@lru_cache(maxsize=1024)
def _steps(roots: tuple[Node, ...]) -> list[tuple[Node, list[Node]]]:
    """Each node in turn, with those of its arguments that no later one needs."""
    nodes, wanted = in_order(*roots), set(roots)
    last_user = {argument: node for node in nodes for argument in node.args if argument not in wanted}
    return [(node, [each for each in set(node.args) if last_user.get(each) is node]) for node in nodes]


def _run(roots: Sequence[Node], values: Mapping[Node, Any], functions: Mapping[str, Any], number: type) -> list[Any]:
    results = dict(values)
    for node, spent in _steps(tuple(roots)):
        if node in results:
            continue
        if node.op in ("number", "text"):
            results[node] = number(node.text) if node.op == "number" else node.text
        elif node.op in COMPARISONS and node.args[0].op in ("label", "text"):
            results[node] = _texts_compared(node.op, results[node.args[0]], results[node.args[1]], number)
        else:
            results[node] = functions[node.op](*[results[argument] for argument in node.args])
        for argument in spent:  # or a spline would hold a dozen arrays for each of its columns
            del results[argument]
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
    return {column(name): values for name, values in points.numbers.items()} | _label_values(points)


def _label_values(points: Columns) -> dict[Node, Any]:
    return {label(name): texts for name, texts in points.labels.items()}


def float_columns(roots: Sequence[Node], points: Columns, parameters: Mapping[Node, Any] | None = None) -> list[Floats]:
    if all(root.op == "column" for root in roots):
        return [points.numbers[root.text] for root in roots]
    results = evaluate(roots, {**leaf_values(points), **(parameters or {})})
    return [result if np.ndim(result) else np.full(row_count(points), result) for result in results]


def exact_columns(roots: Sequence[Node], points: Columns) -> list[Exact]:
    """Columns as they were typed, and functions of them to 77 digits. Every row must be finite in float64."""
    typed = {name: Exact.of_text(points.numbers[name], points.literals.get(name)) for name in leaves("column", *roots)}
    # These are decided in float64, so that they pick the same rows here as in --where and in predictions.
    tests = [node for node in in_order(*roots) if _is_decided_in_floats(node)]
    outcomes = dict(zip(tests, (each.astype(np.intp) for each in float_columns(tests, points)), strict=True))
    found = {column(name): exact for name, exact in typed.items()}
    found |= {root: Exact(outcomes[root].tolist(), 1) for root in roots if root in outcomes}
    if computed := [root for root in roots if root not in found]:
        with Precision(FUNCTION_BITS):
            balls = {
                column(name): np.array(list(map(arb, typed[name].integers)), object) / arb(typed[name].denominator)
                for name in leaves("column", *computed)
            }
            balls |= {node: np.array([arb(0), arb(1)])[holds] for node, holds in outcomes.items()}
            wide_columns = evaluate_wide(computed, balls | _label_values(points))
            for root, wide, rough in zip(computed, wide_columns, float_columns(computed, points), strict=True):
                # A ball that touches the edge of a domain, as in sqrt(x - 0.1), gives no number.
                pairs = zip(np.broadcast_to(np.array(wide, object), rough.shape), rough.tolist(), strict=True)
                found[root] = Exact.of_wide([ball if ball.is_finite() else arb(value) for ball, value in pairs], rough)
    return [found[root] for root in roots]


def _is_decided_in_floats(node: Node) -> bool:
    """Whether it compares columns, numbers or text as they stand, or tests for a number, as a category's term does."""
    if node.op == "==" and all(part.op in ("neg", "number") for part in in_order(node.args[1])):
        return True
    return node.op in COMPARISONS and all(part.op == "neg" or not part.args for part in in_order(*node.args))
