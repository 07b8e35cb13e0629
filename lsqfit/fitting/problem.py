"""Bind the options to a table's columns, once, before any row is read."""

from collections.abc import Mapping
from typing import NamedTuple

from lsqfit.data.columns import Choice, Chooser, X, Y, named
from lsqfit.data.dataset import Dataset
from lsqfit.data.table import Request
from lsqfit.errors import UsageError, quoted
from lsqfit.expressions.evaluate import evaluate
from lsqfit.expressions.parse import parse
from lsqfit.expressions.tree import Node, column, in_order, leaves, substituted
from lsqfit.fitting.forms import Formula, Linear
from lsqfit.fitting.model_form import model_form
from lsqfit.fitting.named_forms import own_formula
from lsqfit.models.predictor import FittedModel, Predictor, Weighting
from lsqfit.numerics.exact import exact_cost
from lsqfit.options import Spec
from lsqfit.results.base import Key

# Exact arithmetic may take about as long as the float64 path spends on loading Arrow.
_EXACT_MICROSECONDS = 50_000
_ALWAYS_EXACT_ROWS = 200
_FUNCTION_MICROSECONDS = 4


class Problem(NamedTuple):
    spec: Spec
    model: Linear | Formula
    y: Choice
    x_labels: tuple[str, ...]
    inputs: tuple[str, ...]  # the columns that the model reads
    weighting: Weighting | None
    where: Node | None
    by: tuple[str, ...]
    request: Request

    @property
    def has_absolute_errors(self) -> bool:
        return self.spec.sigma is not None and not self.spec.scale_errors

    @property
    def linear(self) -> Linear:
        """The model, for the steps that are chosen only for linear ones."""
        assert isinstance(self.model, Linear)
        return self.model

    def model_of(self, predictors: Mapping[Key, Predictor], *, by: tuple[str, ...]) -> FittedModel:
        return FittedModel(self.y.label, self.spec.level, self.request.clock, by, predictors)


def bind(spec: Spec, dataset: Dataset) -> Problem:
    chooser = Chooser(dataset.table())
    by = tuple(dict.fromkeys(chooser.name(text, "--by") for text in chooser.listed(spec.by)))
    weight_text = spec.sigma or spec.weights
    weight = chooser.value(weight_text, "--sigma" if spec.sigma else "--weights") if weight_text else None
    where = chooser.checked(parse(spec.where, "--where", condition=True), "--where") if spec.where else None
    terms = [Choice(text, chooser.checked(parse(text, "--basis"), "--basis")) for text in spec.basis]
    formula = own_formula(spec, chooser)

    taken = {*by, *([weight.label] if weight and weight.is_column else [])}
    xs, y = _variables(spec, chooser, leaves("column", formula, *(term.node for term in terms)), taken)
    meanings = _Meanings(chooser, xs, is_x_given=bool(spec.x))
    y = y if y.is_column else y._replace(node=meanings.filled(y.node))
    terms = [term._replace(node=meanings.filled(term.node)) for term in terms]
    weight_node = None if weight is None else weight.node if weight.is_column else meanings.filled(weight.node, y.node)
    where = where and meanings.filled(where, y.node)

    model = model_form(spec, xs, terms, formula and meanings.filled(formula))
    read = model.design.terms if isinstance(model, Linear) else (model.formula,)
    inputs = leaves("column", *read)
    if not inputs:
        raise UsageError(f"The model uses no column. {chooser.inventory()}")
    if y.node in read or (y.is_column and y.label in inputs and not (spec.x or spec.basis)):
        raise UsageError(f"{quoted(y.label)} is both y and an input of the model. {chooser.inventory()}")
    _check_constants(*read, y.node)

    dated = [name for name in leaves("column", *read, y.node, weight_node, where) if chooser.kinds.get(name) == "date"]
    clock = dataset.table().clock(dated[0], spec.time_unit)._replace(columns=tuple(dated)) if dated else None
    where = where and chooser.condition(where, clock)
    numbers, labels = leaves("column", *read, y.node, weight_node, where), (*by, *leaves("label", where))
    request = Request(numbers, tuple(dict.fromkeys(labels)), clock, _is_exact(spec, model, dataset))
    is_all_x = set(inputs) <= set(leaves("column", *(x.node for x in xs)))
    weighting = Weighting("sigma" if spec.sigma else "weights", weight_node) if weight_node else None
    return Problem(
        spec, model, y, tuple(x.label for x in xs) if is_all_x else inputs, inputs, weighting, where, by, request
    )


class _Meanings(NamedTuple):
    """What `x` and `y` stand for in expressions."""

    chooser: Chooser
    xs: list[Choice]
    is_x_given: bool  # if so, it wins over a column that is called x

    def filled(self, node: Node, y: Node | None = None) -> Node:
        kinds, meanings = self.chooser.kinds, {}
        if len(self.xs) == 1 and (self.is_x_given or "x" not in kinds):
            meanings[X] = self.xs[0].node
        if y is not None and "y" not in kinds:
            meanings[Y] = y
        for name in leaves("column", node):
            if name in ("x", "y") and name not in kinds and column(name) not in meanings:
                raise UsageError(f"`{name}` stands for no single column here. Use a name. {self.chooser.inventory()}")
        return substituted(node, meanings)


def _variables(
    spec: Spec, chooser: Chooser, mentioned: tuple[str, ...], taken: set[str]
) -> tuple[list[Choice], Choice]:
    """x and y, as given or by default. A formula or basis that names its own columns needs no x."""
    xs = [chooser.value(text, "-x") for text in chooser.listed(spec.x)]
    for x in xs:
        chooser.checked(x.node, "-x", allowed=())
    y = chooser.value(spec.y, "-y") if spec.y is not None else None
    own = [name for name in mentioned if name != "x" or ("x" in chooser.kinds and not xs)]
    needs_x = not (xs or spec.all_x) and (not mentioned or len(own) < len(mentioned))
    given = None if needs_x else [*leaves("column", *(x.node for x in xs)), *own]
    new_x, new_y = chooser.defaults(given, y and y.node, {*taken, *own})
    y = y or named(new_y or "")
    if spec.all_x:
        others = chooser.usable({*taken, *leaves("column", y.node)})
        xs = [named(name) for name in others if chooser.kinds[name] == "number"]
        if not xs:
            raise UsageError(f"--all-x finds no other numeric column. {chooser.inventory()}")
    if new_x is not None:
        return [named(new_x)], y
    return xs or ([named(own[0])] if len(own) == 1 else []), y


def _check_constants(*roots: Node) -> None:
    """A part such as 9^9^9 would otherwise be blamed on the data, or vanish unnoticed."""
    constants: dict[Node, None] = {}
    for node in in_order(*roots):
        if node.op not in ("column", "parameter") and all(argument in constants for argument in node.args):
            constants[node] = None
    if not all(abs(value) < float("inf") for value in evaluate(list(constants), {})):
        raise UsageError("A constant part of the expression is undefined, or beyond 1e308.")


def _is_exact(spec: Spec, model: Linear | Formula, dataset: Dataset) -> bool:
    if isinstance(model, Formula):
        if spec.exact:
            raise UsageError("--exact is for linear models; a non-linear fit works in float64.")
        return False
    rows = None if spec.exact or dataset.reading.scheduler else dataset.rows(most=_EXACT_MICROSECONDS)
    if rows is None:
        return spec.exact
    functions = sum(bool(node.args) for node in in_order(*model.design.terms)) + len(model.logged)
    cost = exact_cost(rows, model.design.width, model.design.degree) + rows * functions * _FUNCTION_MICROSECONDS
    # Columns in memory need no Arrow, and are often fitted in loops.
    return rows <= _ALWAYS_EXACT_ROWS or cost <= _EXACT_MICROSECONDS / (1 if dataset.sources else 10)
