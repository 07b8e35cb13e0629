"""Users' expressions to trees: parsed by `ast` against a whitelist, and never run as Python."""

import ast
import math
import re
import unicodedata
from functools import partial, reduce
from typing import NamedTuple

from lsqfit.errors import UsageError, counted, quoted
from lsqfit.expressions.functions import DATE_PARTS, FUNCTIONS, PUBLIC
from lsqfit.expressions.tree import ZERO, Node, call, column, label, times

MAX_TOKENS = 5000
MAX_NESTING = 60
NAME = r"[^\W\d][\w.]*"
COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}

_DATE = r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[T ][0-9]{1,2}:[0-9:.]+(?:Z|[-+][0-9:]{4,5})?)?(?![\w.])"
_TOKEN = (
    rf"\s*(?:(?P<date>{_DATE})|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<function>{NAME})(?=\s*\()|(?P<name>{NAME})|`(?P<column>(?:[^`]|``)+)`"
    r"""|(?P<text>"(?:[^"]|"")*"|'(?:[^']|'')*')|(?P<sign>\*\*|[<>=!]=|[-+*/^(),<>=−×])|(?P<other>\S))"""
)
_SPELLINGS = {"^": "**", "−": "-", "×": "*", "=": "=="}
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_BACKTICKS = "A name with spaces or signs goes in backticks, as in `mass (kg)`; x stands for the -x column"
_ADVICE = {"&": "Write 'and'", "|": "Write 'or'", "!": "Write 'not'", "~": "For y ~ a + b, give -y y -x a,b"}
_LOGIC = ("and", "or", "not")


class _NotAllowedError(Exception):
    """Carries the reason."""


def parse(text: str, option: str, *, condition: bool = False, is_ours: bool = False) -> Node:
    """Every name becomes a column; the caller decides which are parameters. `option` is for messages.

    Text that `is_ours`, such as a saved equation, may be longer and deeper than what a user may write.
    """
    tokens, depth = (20 * MAX_TOKENS, -2 * MAX_NESTING) if is_ours else (MAX_TOKENS, 0)
    try:
        source, stand_ins = _as_python(text, tokens, depth, condition=condition, is_ours=is_ours)
        try:
            body = ast.parse(source, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise _NotAllowedError(
                f"it is incomplete, or an operator is missing, as in 2x for 2*x. {_BACKTICKS}"
            ) from None
        reader = _Reader(stand_ins, is_ours)
        return reader.condition(body, depth) if condition else reader.value(body, depth)
    except _NotAllowedError as reason:
        raise UsageError(f"{option} {quoted(text)} cannot be read: {reason}.") from None


def _as_python(
    text: str, most_tokens: int, depth: int, *, condition: bool, is_ours: bool
) -> tuple[str, dict[str, Node]]:
    """Swap leaves for stand-ins: `ast` would reject `lambda`, rewrite `µ` and round numbers."""
    words: list[str] = []
    stand_ins: dict[str, Node] = {}
    outermost = depth
    for count, match in enumerate(re.finditer(_TOKEN, text.strip())):
        kind = match.lastgroup or "other"
        word = match[kind]
        if kind == "sign":
            depth += (word == "(") - (word == ")")
            if word == "=" and depth == outermost and not condition:
                raise _NotAllowedError("'=' has no place here; give the right-hand side alone, or compare with '=='")
        if count >= most_tokens or depth > MAX_NESTING:
            raise _NotAllowedError(f"the limits are {MAX_TOKENS:,} symbols and {MAX_NESTING} levels of nesting")
        if kind == "sign" or (condition and kind in ("name", "function") and word in _LOGIC):
            words.append(_SPELLINGS.get(word, word))
        else:
            words.append(f"_{count}")
            stand_ins[words[-1]] = _function(word, is_ours=is_ours) if kind == "function" else _leaf(kind, word)
    return " ".join(words), stand_ins


def _function(word: str, *, is_ours: bool) -> Node:
    name = "log" if word == "ln" else word
    if name == "in":
        raise _NotAllowedError("there is no 'in'. Write it out, as in 'run == 1 or run == 3'")
    known = ("ln", *PUBLIC, *DATE_PARTS, "factor")
    if name not in known and not (is_ours and name in FUNCTIONS):
        raise _NotAllowedError(f"{quoted(word)} is not one of the functions {', '.join(known)}. {_BACKTICKS}")
    return Node("function", text=name)


def _leaf(kind: str, word: str) -> Node:
    if kind == "other":
        raise _NotAllowedError(f"{quoted(word)} is not allowed. {_ADVICE.get(word, _BACKTICKS)}")
    if kind == "number":
        if math.isinf(float(word)) or len(word) > 400:
            raise _NotAllowedError(f"{quoted(word)} is too large")
        return Node("number", text=word if float(word) else "0")
    if kind == "date":
        return Node("text", text=word)
    if kind == "text":
        quote = word[0]
        return Node("text", text=unicodedata.normalize("NFC", word[1:-1].replace(2 * quote, quote).strip()))
    return Node("pi") if (kind, word) == ("name", "pi") else column(word.replace("``", "`"))


def _check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise _NotAllowedError(f"the limit is {MAX_NESTING} levels of nesting")


class _Reader(NamedTuple):
    """From Python's tree to ours."""

    stand_ins: dict[str, Node]
    is_ours: bool

    def condition(self, node: ast.expr, depth: int) -> Node:
        _check_nesting(depth)
        match node:
            case ast.BoolOp(op, values):
                parts = [self.condition(value, depth + 1) for value in values]
                return call("and" if isinstance(op, ast.And) else "or", *parts)
            case ast.UnaryOp(ast.Not(), operand):
                return call("not", self.condition(operand, depth + 1))
            case ast.Compare():
                return call("and", *self._comparisons(node, depth))
        raise _NotAllowedError("it must compare something, as in 'x > 0 and site == \"north\"'")

    def value(self, node: ast.expr, depth: int) -> Node:
        _check_nesting(depth)
        # A long sum is a deep tree but no deep nesting, so its spine is walked in a loop.
        terms = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            terms.append((_ARITHMETIC[type(node.op)], self.value(node.right, depth + 1)))
            node = node.left
        result = self._term(node, depth)
        for sign, term in reversed(terms):
            result = call(sign, result, term)
        return result

    def _term(self, node: ast.expr, depth: int) -> Node:
        inner = partial(self.value, depth=depth + 1)
        match node:
            case ast.Name(id=name) if self.stand_ins[name].op == "text":
                text = quoted(self.stand_ins[name].text)
                raise _NotAllowedError(f"{text} is text or a date, which can only be compared with a column")
            case ast.Name(id=name):
                return self.stand_ins[name]
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return call(_ARITHMETIC[type(op)], inner(left), inner(right))
            case ast.UnaryOp(ast.USub(), operand):
                return call("neg", inner(operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return inner(operand)
            case ast.Call(ast.Name(id=name), arguments, []) if self.stand_ins[name].op == "function":
                return _applied(self.stand_ins[name].text, list(map(inner, arguments)), is_ours=self.is_ours)
            case ast.Compare():
                return reduce(times, self._comparisons(node, depth))
        raise _NotAllowedError(f"use numbers, names, + - * / ^, comparisons and functions. {_BACKTICKS}")

    def _comparisons(self, node: ast.Compare, depth: int) -> list[Node]:
        """Each link of a chain such as 0 < x <= 1."""
        sides = [
            self.stand_ins[side.id] if isinstance(side, ast.Name) else self.value(side, depth + 1)
            for side in (node.left, *node.comparators)
        ]
        links = []
        for op, *pair in zip(node.ops, sides, sides[1:], strict=False):
            is_text = any(side.op in ("text", "factor") for side in pair)
            # What we wrote had been bound to a table, so its dates are numbers already.
            links.append(call(COMPARISONS[type(op)], *(map(_as_label, pair) if is_text and self.is_ours else pair)))
        return links


def _as_label(side: Node) -> Node:
    return side if side.op == "text" else label((side.args[0] if side.op == "factor" else side).text)


def _applied(name: str, arguments: list[Node], *, is_ours: bool) -> Node:
    if name in ("min", "max") and len(arguments) > 2:
        return reduce(partial(call, name), arguments)
    clock = [ZERO, ZERO] if name in DATE_PARTS and not is_ours else []  # stand-ins, until it is bound to a table
    arity = 1 if name == "factor" else FUNCTIONS[name].arity - len(clock)
    if len(arguments) != arity:
        raise _NotAllowedError(f"{name} takes {counted(arity, 'argument')}, not {len(arguments)}")
    return call(name, *arguments, *clock)
