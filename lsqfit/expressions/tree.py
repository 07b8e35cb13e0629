"""Expression trees, and arithmetic on them that drops zeros and ones."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import lru_cache, reduce
from typing import Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

_T = TypeVar("_T")


class Node:
    """An operator with arguments, or a leaf with text: a number, column, label, parameter or quoted text.

    Equal trees are the same object, so comparing is instant and shared parts are computed once.
    """

    __slots__ = ("__weakref__", "args", "op", "text")
    _known: ClassVar[WeakValueDictionary[Any, Node]] = WeakValueDictionary()
    _lock: ClassVar[threading.Lock] = threading.Lock()
    op: str
    args: tuple[Node, ...]
    text: str

    def __new__(cls, op: str, args: tuple[Node, ...] = (), text: str = "") -> Node:
        node = super().__new__(cls)
        node.op, node.args, node.text = op, args, text
        with cls._lock:
            return cls._known.setdefault((op, args, text), node)

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.op, self.args, self.text)


def column(name: str) -> Node:
    return Node("column", text=name)


def label(name: str) -> Node:
    """A column that is read as text."""
    return Node("label", text=name)


@lru_cache(maxsize=1024)
def parameter(name: str) -> Node:
    return Node("parameter", text=name)


def constant(value: float | Decimal, digits: int | None = None) -> Node:
    """A number, rounded to `digits` or else in full."""
    text = f"{abs(value):.{digits}g}" if digits else str(abs(value)).lower().removesuffix(".0")
    node = Node("number", text=text)
    return negative(node) if value < 0 else node


ZERO, ONE, TWO = (Node("number", text=text) for text in "012")


def call(function: str, *arguments: Node) -> Node:
    return Node(function, arguments)


def level(name: str, text: str) -> Node:
    """1 in the rows where a column holds this text, and 0 in the others."""
    return call("==", label(name), Node("text", text=text))


def negative(a: Node) -> Node:
    return a if a is ZERO else a.args[0] if a.op == "neg" else Node("neg", (a,))


def plus(a: Node, b: Node) -> Node:
    if a is ZERO or b is ZERO:
        return b if a is ZERO else a
    return Node("-", (a, b.args[0])) if b.op == "neg" else Node("+", (a, b))


def minus(a: Node, b: Node) -> Node:
    return plus(a, negative(b))


def times(a: Node, b: Node) -> Node:
    if a.op == "neg" or b.op == "neg":
        return negative(times(negative(a), b) if a.op == "neg" else times(a, negative(b)))
    if a is ZERO or b is ZERO:
        return ZERO
    return b if a is ONE else a if b is ONE else Node("*", (a, b))


def over(a: Node, b: Node) -> Node:
    if a.op == "neg" or b.op == "neg":
        return negative(over(negative(a), b) if a.op == "neg" else over(a, negative(b)))
    return a if a is ZERO or b is ONE else Node("/", (a, b))


def power(a: Node, b: Node) -> Node:
    return ONE if b is ZERO else a if b is ONE else Node("^", (a, b))


def total(terms: Iterable[Node]) -> Node:
    return reduce(plus, terms, ZERO)


_BUILDERS: dict[str, Callable[..., Node]] = {"+": plus, "-": minus, "*": times, "/": over, "^": power, "neg": negative}


@lru_cache(maxsize=1024)
def in_order(*roots: Node) -> tuple[Node, ...]:
    """Each distinct node once, after its arguments and from left to right. A long sum is too deep to recurse on."""
    done: dict[Node, None] = {}
    stack = list(reversed(roots))
    while stack:
        waiting = [argument for argument in stack[-1].args if argument not in done]
        if waiting:
            stack += reversed(waiting)
        else:
            done[stack.pop()] = None
    return tuple(done)


def fold(root: Node, combine: Callable[[Node, list[_T]], _T]) -> _T:
    results: dict[Node, _T] = {}
    for node in in_order(root):
        results[node] = combine(node, [results[argument] for argument in node.args])
    return results[root]


@lru_cache(maxsize=4096)
def leaves(op: str, *roots: Node | None) -> tuple[str, ...]:
    """The names of one kind, in order of first use."""
    return tuple(node.text for node in in_order(*filter(None, roots)) if node.op == op)


def substituted(root: Node, replacements: Mapping[Node, Node]) -> Node:
    def rebuilt(node: Node, args: list[Node]) -> Node:
        if node in replacements or tuple(args) == node.args:
            return replacements.get(node, node)
        return _BUILDERS[node.op](*args) if node.op in _BUILDERS else Node(node.op, tuple(args))

    return fold(root, rebuilt)


def summands(root: Node) -> list[tuple[int, Node]]:
    """The terms of a sum, each with its sign."""
    return _flattened(root, "+", "-", through_sign=True)


def factors(root: Node) -> list[tuple[int, Node]]:
    """The factors of a product, each with 1 or, for a divisor, -1."""
    return _flattened(root, "*", "/", through_sign=False)


def _flattened(root: Node, same: str, opposite: str, *, through_sign: bool) -> list[tuple[int, Node]]:
    found, stack = [], [(1, root)]
    while stack:
        sign, node = stack.pop()
        if node.op in (same, opposite):
            stack += [(sign if node.op == same else -sign, node.args[1]), (sign, node.args[0])]
        elif node.op == "neg" and through_sign:
            stack.append((-sign, node.args[0]))
        elif node.op == "neg" and node is not negative(ONE):
            stack += [(sign, node.args[0]), (1, negative(ONE))]
        else:
            found.append((sign, node))
    return found
