"""Bind the options to a table's columns, once, before any row is read."""

from collections.abc import Sequence

from lsqfit.data.columns import Choice, Chooser, named
from lsqfit.data.comparisons import with_typed_comparisons
from lsqfit.data.dataset import ROW_NUMBER, Dataset
from lsqfit.data.missing_levels import missing_levels
from lsqfit.data.table import Request
from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.evaluate import evaluate
from lsqfit.expressions.parse import parse
from lsqfit.expressions.tree import Node, column, in_order, leaves, substituted
from lsqfit.fitting.forms import Formula, Linear
from lsqfit.fitting.model_form import model_form
from lsqfit.fitting.named_forms import own_formula
from lsqfit.fitting.problem import FITTED, Problem, terms_of
from lsqfit.fitting.variables import Variables
from lsqfit.models.predictor import Weighting
from lsqfit.numerics.exact import exact_cost
from lsqfit.options import Reading, Spec, split_list
from lsqfit.results.base import Clock, Notice

# Exact arithmetic may take about as long as the float64 path spends on loading Arrow.
_EXACT_MICROSECONDS = 50_000
_ALWAYS_EXACT_ROWS = 200
_FUNCTION_MICROSECONDS = 4


def looking_for(reading: Reading, spec: Spec, formulas: Sequence[str] = ()) -> Reading:
    """Tell the reader which columns the command names, so that it can find the table that has them."""
    ys = [] if spec.y is None else [spec.y, *spec.more_y]
    columns = [*spec.x, *ys, *spec.by, *filter(None, [spec.sigma, spec.weights, spec.sigma_x])]
    wanted, mentioned = [], []
    for text in columns:
        parts = split_list(text)
        # Only the table can tell whether 'a,b' or 'mass (kg)' is one name, so those are no more than mentioned.
        if len(parts) == 1 and (text.isdecimal() or text.replace(" ", "_").isidentifier()):
            wanted.append(text)
        else:
            mentioned += [text, *parts, *(name for part in parts for name in _names_in(part))]
    for text in filter(None, [spec.model, *formulas, *spec.basis]):
        mentioned += _names_in(text) if not text.isidentifier() else []
    mentioned += _names_in(spec.where, condition=True) if spec.where else []
    stand_ins = ("x", "y", "fit", ROW_NUMBER)
    return reading._replace(
        wanted=tuple(dict.fromkeys(name for name in wanted if name != ROW_NUMBER)),
        mentioned=tuple(dict.fromkeys(name for name in mentioned if name not in stand_ins)),
    )


def _names_in(text: str, *, condition: bool = False) -> tuple[str, ...]:
    try:
        return leaves("column", parse(text, "", condition=condition))
    except UsageError:  # it may be a name; if not, `bind` says what is wrong with it
        return ()


def bind(spec: Spec, dataset: Dataset) -> Problem:
    chooser = Chooser(dataset.table())
    groups = tuple(dict.fromkeys(chooser.name(text, "--by") for text in chooser.listed(spec.by)))
    weight_option = "--sigma" if spec.sigma else "--weights"
    weight = chooser.value(text, weight_option, also=["fit"]) if (text := spec.sigma or spec.weights) else None
    sigma_x = chooser.value(spec.sigma_x, "--sigma-x") if spec.sigma_x else None
    where = chooser.checked(parse(spec.where, "--where", condition=True), "--where") if spec.where else None
    terms = [Choice(text, chooser.checked(parse(text, "--basis"), "--basis")) for text in spec.basis]
    formula = own_formula(spec, chooser)

    mentioned = leaves("column", formula, *(term.node for term in terms))
    weights = [each.label for each in (weight, sigma_x) if each and each.is_column]
    variables = Variables.of(spec, chooser, mentioned, groups, weights)
    if formula:
        variables.refuse_two_readings(formula)
    choices = [*variables.xs, *terms, *variables.ys, *filter(None, [weight, sigma_x])]
    used = leaves("column", *(each.node for each in choices), formula, where)
    clock = _clock(dataset, [name for name in used if chooser.kinds.get(name) == "date"], spec)

    def typed(node: Node, option: str) -> Node:
        return with_typed_comparisons(node, chooser, clock, option)

    def bound(choice: Choice, option: str, y: Node | None = None) -> Node:
        return choice.node if choice.is_column else typed(variables.filled(choice.node, y), option)

    xs = [x._replace(node=typed(x.node, "-x")) for x in variables.xs]
    terms = [term._replace(node=typed(variables.filled(term.node), "--basis")) for term in terms]
    model = model_form(spec, xs, terms, formula and typed(variables.filled(formula), "--model"), chooser.table.columns)
    ys = [y._replace(node=typed(y.node, "-y")) for y in variables.ys]
    inputs = _inputs(chooser, model, ys)
    y = named(_name_for_series({*inputs, *groups, *weights})) if ys[1:] else ys[0]
    problem = Problem(
        spec,
        model,
        y,
        _shown_inputs(xs, model),
        inputs,
        weight
        and Weighting("sigma" if spec.sigma else "weights", _with_fit(bound(weight, weight_option, y.node), chooser)),
        where and typed(variables.filled(where, None if ys[1:] else y.node), "--where"),
        groups,
        tuple(ys) if ys[1:] else (),
        Request(()),
        sigma_x and bound(sigma_x, "--sigma-x", y.node),
    )
    if _has_factor(*(each.node for each in (*ys, weight, sigma_x) if each), problem.where):
        raise UsageError("factor() makes an input a category, so it belongs in -x or --basis.")
    if problem.text_inputs:
        problem = problem._replace(missing_texts=missing_levels(dataset.reading))
    if spec.all_x:
        problem = problem._replace(notices=_left_out(chooser, [*groups, *leaves("label", problem.where), *used]))
    return problem._replace(request=request_for(problem, clock, exact=_is_exact(spec, model, dataset, used)))


def request_for(problem: Problem, clock: Clock | None, *, exact: bool) -> Request:
    """The columns that a problem needs."""
    nodes = (*problem.expressions, problem.where)
    numbers = [name for name in leaves("column", *nodes) if not (problem.series and name == problem.y.label)]
    series = [y.node for y in problem.series]
    labels = (*problem.group_columns, *leaves("label", *nodes, *series))
    return Request(
        tuple(dict.fromkeys([*numbers, *leaves("column", *series)])), tuple(dict.fromkeys(labels)), clock, exact
    )


def _left_out(chooser: Chooser, used: Sequence[str]) -> tuple[Notice, ...]:
    names = [quoted(name) for name, kind in chooser.kinds.items() if kind in ("text", "date") and name not in used]
    text = f"--all-x left out {listing(names)}, for holding text or dates. To fit such a column, list all with -x."
    return (Notice("columns-left-out", text),) if names else ()


def _clock(dataset: Dataset, dates: Sequence[str], spec: Spec) -> Clock | None:
    return dataset.table().clock(dates[0], spec.time_unit)._replace(columns=tuple(dates)) if dates else None


def _inputs(chooser: Chooser, model: Linear | Formula, ys: Sequence[Choice]) -> tuple[str, ...]:
    terms = terms_of(model)
    if not _columns_in(*terms):
        raise UsageError(f"The model uses no column. {chooser.inventory()}")
    for y in ys:
        if y.node in terms:
            raise UsageError(f"{quoted(y.label)} is both y and an input of the model. {chooser.inventory()}")
    _check_constants(*terms, *(y.node for y in ys))
    return leaves("column", *terms)


def _shown_inputs(xs: Sequence[Choice], model: Linear | Formula) -> tuple[Choice, ...]:
    """What the report and plots call x: as it was given, if the model reads nothing else, or else its columns."""
    read, given = _columns_in(*terms_of(model)), [x.node for x in xs]
    return tuple(xs if set(read) <= set(_columns_in(*given)) and not _has_factor(*given) else map(named, read))


def _columns_in(*nodes: Node) -> list[str]:
    return list(dict.fromkeys([*leaves("column", *nodes), *leaves("label", *nodes)]))


def _has_factor(*roots: Node | None) -> bool:
    return any(node.op == "factor" for node in in_order(*filter(None, roots)))


def _name_for_series(taken: set[str]) -> str:
    return next(name for count in range(len(taken) + 1) if (name := "y" + "_" * count) not in taken)


def _with_fit(node: Node, chooser: Chooser) -> Node:
    return node if "fit" in chooser.kinds else substituted(node, {column("fit"): FITTED})


def _check_constants(*roots: Node) -> None:
    """A part such as 9^9^9 would otherwise be blamed on the data, or vanish unnoticed."""
    constants: dict[Node, None] = {}
    for node in in_order(*roots):
        if node.op not in ("column", "parameter", "label", "text") and all(each in constants for each in node.args):
            constants[node] = None
    if not all(abs(value) < float("inf") for value in evaluate(list(constants), {})):
        raise UsageError("A constant part of the expression is undefined, or beyond 1e308.")


def _is_exact(spec: Spec, model: Linear | Formula, dataset: Dataset, used: Sequence[str]) -> bool:
    if isinstance(model, Formula):
        if spec.exact:
            raise UsageError("--exact is for linear models; a non-linear fit works in float64.")
        return False
    if any(each.needs_exact for each in dataset.table().columns if each.name in used):
        return True
    rows = None if spec.exact or dataset.reading.scheduler else dataset.rows(most=_EXACT_MICROSECONDS)
    if rows is None:
        return spec.exact
    functions = sum(bool(node.args) for node in in_order(*model.design.terms)) + len(model.logged)
    cost = exact_cost(rows, model.design.width, model.design.degree) + rows * functions * _FUNCTION_MICROSECONDS
    # Columns in memory need no Arrow, and are often fitted in loops.
    return rows <= _ALWAYS_EXACT_ROWS or cost <= _EXACT_MICROSECONDS / (1 if dataset.sources else 10)
