"""Write expression trees in our own syntax, or in another language's."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from lsqfit.expressions.functions import COMPARISONS
from lsqfit.expressions.parse import NAME
from lsqfit.expressions.tree import Node, fold

_SUM, _SIGNED, _PRODUCT, _POWER, _ATOM = range(5)


def _our_text(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _our_text_comparison(node: Node, left: str, right: str) -> str:
    if all(side.op == "label" for side in node.args):  # or they would read back as numbers
        left, right = f"factor({left})", f"factor({right})"
    return f"({left} {node.op} {right})"


class Syntax(NamedTuple):
    """Templates, with the arguments as {0} and {1}, or bracketed where they need it as {a} and {b}.

    `calls` holds functions, and the operators that are written as calls.
    """

    calls: Mapping[str, str] = {sign: f"({{0}} {sign} {{1}})" for sign in COMPARISONS}
    power: str = "{0}^{1}"
    product: str = "{0}*{1}"
    brackets: str = "({0})"
    pi: str = "pi"
    number: Callable[[str], str] = str
    text: Callable[[str], str] = _our_text
    text_comparison: Callable[[Node, str, str], str] | None = _our_text_comparison  # None: as for numbers


OURS = Syntax()


def our_name(name: str) -> str:
    return name if re.fullmatch(NAME, name) and name != "pi" else f"`{name.replace('`', '``')}`"


def write(root: Node, syntax: Syntax = OURS, name: Callable[[str], str] = our_name) -> str:
    """Brackets keep the tree's own order of operations, and with it the rounding."""

    def bracketed(part: tuple[str, int], least: int) -> str:
        return part[0] if part[1] >= least else syntax.brackets.format(part[0])

    def written(node: Node, parts: list[tuple[str, int]]) -> tuple[str, int]:
        texts = [text for text, _ in parts]
        if syntax.text_comparison and node.op in COMPARISONS and node.args[0].op in ("label", "text"):
            return syntax.text_comparison(node, *texts), _ATOM
        if node.op in syntax.calls:
            atoms = {letter: bracketed(part, _ATOM) for letter, part in zip("abc", parts, strict=False)}
            return syntax.calls[node.op].format(*texts, **atoms), _POWER if node.op == "/" else _ATOM
        match node.op:
            case "number":
                text = syntax.number(node.text)
                return text, _PRODUCT if " " in text else _ATOM
            case "text":
                return syntax.text(node.text), _ATOM
            case "column" | "label" | "parameter":
                return name(node.text), _ATOM
            case "pi":
                return syntax.pi, _ATOM
            case "neg":
                return "-" + bracketed(parts[0], _PRODUCT), _SIGNED
            case "+" | "-":
                return f"{parts[0][0]} {node.op} {bracketed(parts[1], _PRODUCT)}", _SUM
            case "*" | "/":
                template = syntax.product if node.op == "*" else "{0}/{1}"
                text = template.format(bracketed(parts[0], _SIGNED), bracketed(parts[1], _POWER))
                return text, _SIGNED if parts[0][1] == _SIGNED else _PRODUCT
            case "^":
                exponent = parts[1][0] if "{{" in syntax.power else bracketed(parts[1], _ATOM)
                return syntax.power.format(bracketed(parts[0], _ATOM), exponent), _POWER
        return f"{node.op}({', '.join(texts)})", _ATOM

    return fold(root, written)[0]
