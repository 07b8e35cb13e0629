"""Write expression trees in our own syntax, or in another language's."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from lsqfit.expressions.functions import COMPARISONS, DATE_PARTS
from lsqfit.expressions.parse import NAME
from lsqfit.expressions.tree import Node, fold

_SUM, _SIGNED, _PRODUCT, _POWER, _ATOM = range(5)
_OUR_COMPARISONS = {sign: f"({{0}} {sign} {{1}})" for sign in COMPARISONS}
_MOST_CHARACTERS = 10**7  # a template that repeats its argument doubles the text at each level of nesting


class CannotWriteError(Exception):
    """Carries the reason why a language cannot hold an expression."""


def doubled_quotes(text: str, quote: str = '"') -> str:
    return quote + text.replace(quote, 2 * quote) + quote


def _our_text_comparison(node: Node, left: str, right: str) -> str:
    if all(side.op == "label" for side in node.args):  # or they would read back as numbers
        left, right = f"factor({left})", f"factor({right})"
    return f"({left} {node.op} {right})"


class Syntax(NamedTuple):
    """Templates, with the arguments as {0} and {1}, or in `calls` bracketed where they need it as {a} and {b}.

    `calls` holds the operators that are written as calls, and the functions: None for one that the language lacks.
    """

    calls: Mapping[str, str | None] = _OUR_COMPARISONS
    power: str = "{0}^{1}"
    fractional_power: str | None = None  # a call, if `power` is only for whole exponents
    whole_exponents: bool = False  # whether they are written without a decimal point
    product: str = "{0}*{1}"
    brackets: str = "({0})"
    pi: str = "pi"
    number: Callable[[str], str] = str
    text: Callable[[str], str] = doubled_quotes
    text_comparison: Callable[[Node, str, str], str] | None = _our_text_comparison  # None: as for numbers


OURS = Syntax(_OUR_COMPARISONS | {name: f"{name}({{0}})" for name in DATE_PARTS})
IN_FULL = Syntax()  # to be read back: the parts of a date keep the arguments that name their clock


class _Phrase(NamedTuple):
    text: str
    binding: int  # how tightly it holds together, from _SUM to _ATOM


def our_name(name: str) -> str:
    return name if re.fullmatch(NAME, name) and name != "pi" else doubled_quotes(name, "`")


def write(root: Node, syntax: Syntax = OURS, name: Callable[[str], str] = our_name) -> str:
    """Brackets keep the tree's own order of operations, and with it the rounding."""

    def written(node: Node, parts: list[_Phrase]) -> _Phrase:
        if node.op in ("column", "label", "parameter"):
            return _Phrase(name(node.text), _ATOM)
        if sum(len(part.text) for part in parts) > _MOST_CHARACTERS:
            raise CannotWriteError(f"it would take over {_MOST_CHARACTERS:,} characters")
        return _call(node, parts, syntax) if node.op in syntax.calls else _operation(node, parts, syntax)

    return fold(root, written).text


def _bracketed(part: _Phrase, least: int, syntax: Syntax) -> str:
    return part.text if part.binding >= least else syntax.brackets.format(part.text)


def _call(node: Node, parts: list[_Phrase], syntax: Syntax) -> _Phrase:
    texts, template = [part.text for part in parts], syntax.calls[node.op]
    if syntax.text_comparison and node.args[0].op in ("label", "text"):
        return _Phrase(syntax.text_comparison(node, *texts), _ATOM)
    if template is None:
        raise CannotWriteError(f"that language has no {node.op}(). --emit python has every function")
    atoms = {letter: _bracketed(part, _ATOM, syntax) for letter, part in zip("abc", parts, strict=False)}
    return _Phrase(template.format(*texts, **atoms), _POWER if node.op == "/" else _ATOM)


def _operation(node: Node, parts: list[_Phrase], syntax: Syntax) -> _Phrase:
    match node.op:
        case "number":
            text = syntax.number(node.text)
            return _Phrase(text, _PRODUCT if " " in text else _ATOM)
        case "text":
            return _Phrase(syntax.text(node.text), _ATOM)
        case "pi":
            return _Phrase(syntax.pi, _ATOM)
        case "neg":
            return _Phrase("-" + _bracketed(parts[0], _PRODUCT, syntax), _SIGNED)
        case "+" | "-":
            return _Phrase(f"{parts[0].text} {node.op} {_bracketed(parts[1], _PRODUCT, syntax)}", _SUM)
        case "*" | "/":
            template = syntax.product if node.op == "*" else "{0}/{1}"
            text = template.format(_bracketed(parts[0], _SIGNED, syntax), _bracketed(parts[1], _POWER, syntax))
            return _Phrase(text, _SIGNED if parts[0].binding == _SIGNED else _PRODUCT)
        case "^":
            return _power(node.args[1], *parts, syntax=syntax)
    return _Phrase(f"{node.op}({', '.join(part.text for part in parts)})", _ATOM)


def _power(exponent: Node, base: _Phrase, written: _Phrase, *, syntax: Syntax) -> _Phrase:
    size = exponent.args[0] if exponent.op == "neg" else exponent
    is_whole = size.op == "number" and float(size.text).is_integer()
    if syntax.fractional_power and not is_whole:
        return _Phrase(syntax.fractional_power.format(base.text, written.text), _ATOM)
    if syntax.whole_exponents and is_whole:
        written = written._replace(text=written.text.removesuffix(".0"))
    raised = written.text if "{{" in syntax.power else _bracketed(written, _ATOM, syntax)
    return _Phrase(syntax.power.format(_bracketed(base, _ATOM, syntax), raised), _POWER)
