"""Users' expressions to trees: parsed by `ast` against a whitelist, and never run as Python."""

import ast
import math
import re
import unicodedata

from lsqfit.errors import UsageError, quoted
from lsqfit.expressions.tree import Node, column

MAX_TOKENS = 5000
MAX_NESTING = 60
_TRIGONOMETRIC = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")
FUNCTIONS = ("log", "ln", "log10", "log2", "exp", "sqrt", "abs", *_TRIGONOMETRIC, "erf")
NAME = r"[^\W\d][\w.]*"
COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}

_TOKEN = (
    rf"\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<function>{NAME})(?=\s*\()|(?P<name>{NAME})"
    r"""|`(?P<column>(?:[^`]|``)+)`|(?P<text>"[^"]*"|'[^']*')|(?P<sign>\*\*|[<>=!]=|[-+*/^()<>=−×])|(?P<other>\S))"""
)
_SPELLINGS = {"^": "**", "−": "-", "×": "*", "=": "=="}
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_BACKTICKS = "A name with spaces or signs goes in backticks, as in `mass (kg)`; x stands for the -x column"
_LOGIC = ("and", "or", "not")


class _NotAllowedError(Exception):
    """Carries the reason."""


def parse(text: str, option: str, *, condition: bool = False, is_ours: bool = False) -> Node:
    """Every name becomes a column; the caller decides which are parameters. `option` is for messages.

    Text that `is_ours`, such as a saved equation, may be longer and deeper than what a user may write.
    """
    tokens, depth = (20 * MAX_TOKENS, -2 * MAX_NESTING) if is_ours else (MAX_TOKENS, 0)
    try:
        source, stand_ins = _as_python(text, tokens, depth, condition=condition)
        try:
            body = ast.parse(source, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise _NotAllowedError(
                f"it is incomplete, or an operator is missing, as in 2x for 2*x. {_BACKTICKS}"
            ) from None
        return _condition(body, stand_ins, depth) if condition else _value(body, stand_ins, depth)
    except _NotAllowedError as reason:
        raise UsageError(f"{option} {quoted(text)} cannot be read: {reason}.") from None


def _as_python(text: str, most_tokens: int, depth: int, *, condition: bool) -> tuple[str, dict[str, Node]]:
    """Swap leaves for stand-ins: `ast` would reject `lambda`, rewrite `µ` and round numbers."""
    words: list[str] = []
    stand_ins: dict[str, Node] = {}
    for count, match in enumerate(re.finditer(_TOKEN, text.strip())):
        kind = match.lastgroup or "other"
        word = match[kind]
        depth += (word == "(") - (word == ")")
        if count >= most_tokens or depth > MAX_NESTING:
            raise _NotAllowedError(f"the limits are {MAX_TOKENS:,} symbols and {MAX_NESTING} levels of nesting")
        if kind == "sign" or (condition and kind in ("name", "function") and word in _LOGIC):
            words.append(_SPELLINGS.get(word, word))
        else:
            words.append(f"_{count}")
            stand_ins[words[-1]] = _leaf(kind, word)
    return " ".join(words), stand_ins


def _leaf(kind: str, word: str) -> Node:
    if kind == "other":
        raise _NotAllowedError(f"{quoted(word)} is not allowed. {_BACKTICKS}")
    if kind == "function":
        if word not in FUNCTIONS:
            raise _NotAllowedError(f"{quoted(word)} is not one of the functions {', '.join(FUNCTIONS)}. {_BACKTICKS}")
        return Node("log" if word == "ln" else word)
    if kind == "number":
        if math.isinf(float(word)) or len(word) > 400:
            raise _NotAllowedError(f"{quoted(word)} is too large")
        return Node("number", text=word if float(word) else "0")
    if kind == "text":
        return Node("text", text=unicodedata.normalize("NFC", word[1:-1].strip()))
    return Node("pi") if (kind, word) == ("name", "pi") else column(word.replace("``", "`"))


def _value(node: ast.expr, stand_ins: dict[str, Node], depth: int, *, text_allowed: bool = False) -> Node:
    if depth > MAX_NESTING:
        raise _NotAllowedError(f"the limit is {MAX_NESTING} levels of nesting")
    # A long sum is a deep tree but no deep nesting, so its spine is walked in a loop.
    terms = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        terms.append((_ARITHMETIC[type(node.op)], _value(node.right, stand_ins, depth + 1)))
        node = node.left
    match node:
        case ast.Name(id=name) if stand_ins[name].op != "text" or (text_allowed and not terms):
            result = stand_ins[name]
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            result = Node(_ARITHMETIC[type(op)], tuple(_value(side, stand_ins, depth + 1) for side in (left, right)))
        case ast.UnaryOp(ast.USub() | ast.UAdd() as op, operand):
            result = _value(operand, stand_ins, depth + 1)
            result = Node("neg", (result,)) if isinstance(op, ast.USub) else result
        case ast.Call(ast.Name(id=name), [argument], []) if stand_ins[name].op in FUNCTIONS:
            result = Node(stand_ins[name].op, (_value(argument, stand_ins, depth + 1),))
        case ast.Compare():
            raise _NotAllowedError("'=' and comparisons have no place here; give the right-hand side alone")
        case _:
            raise _NotAllowedError(f"use numbers, names, + - * / ^ and functions of one argument. {_BACKTICKS}")
    for op_text, term in reversed(terms):
        result = Node(op_text, (result, term))
    return result


def _condition(node: ast.expr, stand_ins: dict[str, Node], depth: int) -> Node:
    if depth > MAX_NESTING:
        raise _NotAllowedError(f"the limit is {MAX_NESTING} levels of nesting")
    match node:
        case ast.BoolOp(op, values):
            parts = tuple(_condition(value, stand_ins, depth + 1) for value in values)
            return Node("and" if isinstance(op, ast.And) else "or", parts)
        case ast.UnaryOp(ast.Not(), operand):
            return Node("not", (_condition(operand, stand_ins, depth + 1),))
        case ast.Compare(left, ops, rest):
            sides = [_value(side, stand_ins, depth + 1, text_allowed=True) for side in (left, *rest)]
            pairs = zip(ops, sides, sides[1:], strict=False)
            return Node("and", tuple(Node(COMPARISONS[type(op)], (a, b)) for op, a, b in pairs))
    raise _NotAllowedError("it must compare something, as in 'x > 0 and site == \"north\"'")
