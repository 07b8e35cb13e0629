"""A fitted function as code that computes what `predict` does, or the reason why there can be none."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import starmap
from typing import NamedTuple

import numpy as np

from lsqfit.errors import UsageError, counted
from lsqfit.expressions.calculus import derivative
from lsqfit.expressions.evaluate import Computed, Points, category_node, evaluate
from lsqfit.expressions.finite import without_infinities
from lsqfit.expressions.functions import DATE_PARTS
from lsqfit.expressions.tree import (
    ZERO,
    Node,
    call,
    column,
    constant,
    fold,
    in_order,
    label,
    level,
    parameter,
    plus,
    substituted,
    times,
    total,
)
from lsqfit.expressions.write import CannotWriteError, Syntax, write
from lsqfit.linalg.arrays import Floats, Integers
from lsqfit.model import languages
from lsqfit.model.curves import OFF_RELATION, FormulaCurve, LinearCurve
from lsqfit.model.equation import digits_kept, full_precision, product_with
from lsqfit.model.predictor import FittedModel, Predictor
from lsqfit.options import TIME_UNITS
from lsqfit.results.base import Clock

_LEAST_DIGITS = 8
_INSIDE = np.sin(np.arange(1, 10)) ** 2  # no round shares, which could fall on a step
_GNUPLOT_ARGUMENTS = 12
_EXCEL_NESTING = 64
_EXCEL_FIRST_DAY = date(1900, 3, 1)  # its calendar is wrong before this
_EXCEL_STRING = r'("[^"]*")'
_SLACK_MARGIN = 30  # code takes one slack for all points, and rounds more than predictions do
_U = parameter("u")
_COUNTED = {"month": ", from 1 for January", "weekday": ", from 1 for Monday", "hour": ", from 0 to 23"}
_EXCEL_PARTS = {"month": "MONTH({})", "weekday": "WEEKDAY({},2)", "hour": "HOUR({})"}


class _Blank(NamedTuple):
    """A column of empty text."""

    codes: Integers
    values: Sequence[str] = ("",)


class _Code(NamedTuple):
    name: str
    fitted: FittedModel
    predictor: Predictor
    arguments: dict[str, str]  # column → identifier
    date_parts: dict[Node, Node]  # code is given month(date) as an argument: each part → the column that stands for it
    group: str  # such as "site = north", or empty

    @property
    def texts(self) -> tuple[str, ...]:
        """The arguments that are text."""
        numbers = [*self.predictor.inputs, *(each.text for each in self.date_parts.values())]
        return tuple(name for name in self.arguments if name not in numbers)

    @property
    def remark(self) -> str:
        inputs, clock = self.predictor.inputs, self.fitted.clock
        ranges = [f"{name} from {low:.10g} to {high:.10g}" for name, (low, high) in inputs.items()]
        texts = [f"{name} as text" for name in self.texts]
        dates = [f"dates as {clock.unit}s since {clock.origin}"] if clock else []
        dates += [
            f"{self.arguments[name.text]} as {name.text}{_COUNTED[part.op]}" for part, name in self.date_parts.items()
        ]
        parts = filter(None, [self.group, *ranges, *texts, *dates])
        remark = f"{self.fitted.y}, fitted for {'; '.join(parts)}."
        if self.predictor.levels:
            remark += " An unknown level gives 0/0."
        if len(self.predictor.curve.null_vectors):
            remark += " A point that the data does not determine gives 0/0."
        return _safe_comment(remark)

    def trees(self) -> tuple[Node, Node | None]:
        """The expression, and what its shifted variable u stands for."""
        curve, response = self.predictor.curve, self.predictor.response
        tree, shift = response.function(curve)
        if isinstance(curve, LinearCurve) and not response.is_transformed:
            digits = digits_kept(curve, _inlined(tree, shift), self._points(_INSIDE))
            if digits < _LEAST_DIGITS:
                raise CannotWriteError(
                    f"the terms cancel so far that float64 keeps only {counted(digits, 'digit')}. "
                    "Drop a term, or use --save and lsqfit predict, which work with more digits"
                )
        tests = [*starmap(self._is_known, self.predictor.levels.items()), *self._keeps_relations()]
        guards = [call("/", ZERO, test) for test in tests]
        return (total([_inlined(tree, shift), *guards]), None) if guards else (tree, shift)

    def _is_known(self, name: str, texts: Sequence[str]) -> Node:
        """1 or 0. Without a test for it, an unknown level would pass for the reference."""
        if name in self.predictor.inputs or isinstance(name, Computed):
            return total(call("==", category_node(name), constant(float(text))) for text in texts)
        return total(level(name, text) for text in texts)

    def _keeps_relations(self) -> Iterator[Node]:
        """1 or 0 for each null vector: whether the point keeps its relation, as the data did. See curves.py."""
        curve = self.predictor.curve
        if isinstance(curve, FormulaCurve):
            values = {parameter(name): constant(value) for name, value in curve.values.items()}
            slopes = [substituted(derivative(curve.formula, each), values) for each in values]
            yield from (_is_within(*_relation(vector, slopes)) for vector in curve.null_vectors.tolist())
        elif curve.null_vectors:
            numbers = {leaf.text: values for leaf, values in self._points(_INSIDE).items()}
            blank = {name: _Blank(np.zeros(len(_INSIDE), int)) for name in self.predictor.text_inputs}
            slacks = _SLACK_MARGIN * np.fmax.reduce(curve.relation_slack(Points(numbers, {}, blank)), axis=2)
            for vector, (rounding, typing) in zip(curve.null_vectors, slacks.T.tolist(), strict=True):
                if curve.design.degree is None:
                    miss, slack = _relation(list(map(float, vector)), curve.design.columns())
                    slack = call("min", slack, constant(typing, 2))
                else:
                    miss, slack = _inlined(*full_precision(replace(curve, coefficients=vector))), ZERO
                yield _is_within(miss, plus(slack, constant(rounding, 2)))

    def finite(self, tree: Node) -> Node:
        """For the languages that stop at an overflow, or at a division by zero."""
        probes = {leaf: np.append(ends, 0.0) for leaf, ends in self._points(np.array([0, 1])).items()}
        texts = {label(name): "" for name in self.texts}
        return without_infinities(tree, lambda part: bool(np.any(evaluate([part], probes | texts)[0] == 0)))

    def written(self, tree: Node, syntax: Syntax, words: Mapping[str, str]) -> str:
        # Not by `substituted`, which would drop the 0/0 of a guard.
        tree = fold(tree, lambda node, args: self.date_parts.get(node) or Node(node.op, tuple(args), node.text))
        return write(tree, syntax, words.__getitem__)

    def _points(self, shares: Floats) -> dict[Node, Floats]:
        """Points at these shares of the way through each input's range."""
        inputs = self.predictor.inputs
        return {column(name): low * (1 - shares) + high * shares for name, (low, high) in inputs.items()}


def _relation(vector: Sequence[float], columns: Sequence[Node]) -> tuple[Node, Node]:
    """Σ entry·column, and how far from 0 that may be."""
    parts = [product_with(constant(entry), each) for entry, each in zip(vector, columns, strict=True) if entry]
    return total(parts), times(constant(OFF_RELATION), total(call("abs", part) for part in parts))


def _is_within(miss: Node, slack: Node) -> Node:
    return call("<=", call("abs", miss), slack)


def emit(fitted: FittedModel, language: str) -> str:
    """One function, `f`; with groups, `f1`, `f2` and so on."""
    predictors = fitted.predictors.values()
    texts = [name for each in predictors for name in each.text_inputs]
    nodes = in_order(*(term for each in predictors for term in each.terms))
    parts = {node: column(write(node)) for node in nodes if node.op in DATE_PARTS}
    arguments = languages.identifiers(dict.fromkeys([*fitted.first.inputs, *texts, *map(write, parts)]))
    functions = [
        _Code(f"f{number}" if fitted.by else "f", fitted, predictor, arguments, parts, _group(fitted.by, key))
        for number, (key, predictor) in enumerate(fitted.predictors.items(), 1)
    ]
    try:
        pieces = list(map(_WRITERS[language], functions))
    except CannotWriteError as reason:
        raise UsageError(f"--emit {language} cannot express this model: {reason}.") from None
    text = {"python": "\n\n\n", "c": "\n\n"}.get(language, "\n").join(pieces)
    return _opening(language, text) + text + "\n"


def _group(by: tuple[str, ...], key: tuple[str, ...]) -> str:
    return "; ".join(f"{name} = {text}" for name, text in zip(by, key, strict=True))


def _safe_comment(remark: str) -> str:
    """No line break, quote, backslash, backtick or comment mark may end a comment early."""
    return re.sub(r"[^\w ,;:.=()\[\]%+/^-]", "_", remark)


def _opening(language: str, code: str) -> str:
    if language == "c":
        return "#include <math.h>\n#include <string.h>\n\n" if "strcmp(" in code else "#include <math.h>\n\n"
    imports = {r"math\.\w": "import math\n", r"special\.\w+\(": "from scipy import special\n"}
    needed = "".join(line for use, line in imports.items() if language == "python" and re.search(use, code))
    return needed and needed + "\n\n"


def _inlined(tree: Node, shift: Node | None) -> Node:
    return substituted(tree, {_U: shift}) if shift else tree


def _statements(function: _Code, syntax: Syntax, prepared: Callable[[Node], Node]) -> tuple[str, str | None]:
    """The expression, and that of u. A column called u has had to take another identifier."""
    tree, shift = function.trees()
    if shift is None:
        return function.written(prepared(tree), syntax, function.arguments), None
    return write(tree, syntax, str), function.written(prepared(shift), syntax, function.arguments)


def _python(function: _Code) -> str:
    body, shift = _statements(function, languages.PYTHON, function.finite)
    lines = [f"def {function.name}({', '.join(function.arguments.values())}):", f'"""{function.remark}"""']
    return "\n    ".join([*lines, *([f"u = {shift}"] if shift else []), f"return {body}"])


def _c(function: _Code) -> str:
    body, shift = _statements(function, languages.C, lambda tree: tree)
    arguments = ", ".join(
        f"const char *{word}" if name in function.texts else f"double {word}"
        for name, word in function.arguments.items()
    )
    lines = [f"/* {function.remark} */\ndouble {function.name}({arguments})\n{{"]
    return "\n    ".join([*lines, *([f"const double u = {shift};"] if shift else []), f"return {body};"]) + "\n}"


def _gnuplot(function: _Code) -> str:
    words = dict(function.arguments)
    if len(words) > _GNUPLOT_ARGUMENTS:
        raise CannotWriteError(f"it has {len(words)} inputs, and a function there takes {_GNUPLOT_ARGUMENTS}")
    tree = function.finite(_inlined(*function.trees()))
    if any(node.op in ("/", "^") for node in in_order(tree)):
        # An argument such as 3 would be divided as a whole number.
        words |= {name: f"(1.0*{words[name]})" for name in words if name not in function.texts}
    body = function.written(tree, languages.GNUPLOT, words)
    return f"# {function.remark}\n{function.name}({', '.join(function.arguments.values())}) = {body}"


def _excel(function: _Code) -> str:
    """The inputs are read from A2, B2, ... N() of text is 0, which lets a formula carry its group's name."""
    cells = {name: f"{_column_letters(place)}2" for place, name in enumerate(function.arguments)}
    for part, stand_in in function.date_parts.items():
        if part.args[0].op != "column":
            raise CannotWriteError(f"it takes the {part.op} of a cell, and {write(part.args[0])} is none")
        cells[stand_in.text] = _EXCEL_PARTS[part.op].format(cells[part.args[0].text])
    if clock := function.fitted.clock:
        if not clock.columns:
            raise CannotWriteError("it was saved without saying which inputs are dates. Fit it again")
        cells |= {name: _excel_time(cells[name], clock) for name in clock.columns if name in cells}
    formula = "=" + function.written(function.finite(_inlined(*function.trees())), languages.EXCEL, cells)
    formula = re.sub(f"{_EXCEL_STRING}| ", r"\1", formula)
    if function.group:
        formula += f'+N("{_safe_comment(function.group)[: languages.EXCEL_TEXT]}")'
    if len(formula) > languages.EXCEL_CHARACTERS:
        raise CannotWriteError(f"it takes {len(formula):,} characters, and a cell holds {languages.EXCEL_CHARACTERS:,}")
    if _nested_calls(formula) > _EXCEL_NESTING:
        raise CannotWriteError(f"it nests more than Excel's {_EXCEL_NESTING} functions")
    return formula


def _excel_time(cell: str, clock: Clock) -> str:
    """A cell that holds a date or a time, which Excel counts in days, as a number on the fit's clock."""
    days, nanoseconds = divmod(clock.nanoseconds, TIME_UNITS["day"] * 10**9)
    elapsed = cell
    if "-" in clock.origin:  # or it is a time of day alone
        day = date(1970, 1, 1) + timedelta(days)
        if day < _EXCEL_FIRST_DAY:
            raise CannotWriteError(f"its dates start at {clock.origin}, and Excel's at {_EXCEL_FIRST_DAY}")
        if clock.unit == "month":
            if day.day > 1 or nanoseconds:
                raise CannotWriteError(
                    f"it counts months only from a 1st, not {clock.origin}. Take another --time-unit"
                )
            part = f"({cell}-EOMONTH({cell},-1)-1)/DAY(EOMONTH({cell},0))"
            return f"(12*(YEAR({cell})-{day.year})+MONTH({cell})-{day.month}+{part})"
        elapsed += f"-DATE({day.year},{day.month},{day.day})"
    if nanoseconds:
        elapsed += f"-{nanoseconds / 1e9:.15G}/86400"
    return f"({elapsed})" if clock.unit == "day" else f"(({elapsed})*86400/{TIME_UNITS[clock.unit]})"


def _nested_calls(formula: str) -> int:
    is_call: list[bool] = []  # for each bracket that is open
    deepest = 0
    for bracket in re.findall(r"[A-Z\d]?\(|\)", re.sub(_EXCEL_STRING, "", formula)):
        if bracket == ")":
            is_call.pop()
        else:
            is_call.append(bracket != "(")
            deepest = max(deepest, sum(is_call))
    return deepest


def _column_letters(place: int) -> str:
    return (_column_letters(place // 26 - 1) if place >= 26 else "") + chr(ord("A") + place % 26)


def _latex(function: _Code) -> str:
    fitted, name = function.fitted, languages.latex_name
    equation = f"{name(fitted.y)} = {write(function.predictor.equation, languages.LATEX, name)}"
    return f"% {function.remark}\n{equation}" if fitted.by or fitted.clock else equation


_WRITERS: dict[str, Callable[[_Code], str]] = {
    "python": _python,
    "c": _c,
    "excel": _excel,
    "latex": _latex,
    "gnuplot": _gnuplot,
}
