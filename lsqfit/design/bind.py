"""Bind the options to a table's columns, once, before any row is read."""

from collections.abc import Sequence
from typing import NamedTuple

from lsqfit.design.choice import is_of_counts, model_form, own_formula, with_slope_named
from lsqfit.design.forms import Formula, Linear
from lsqfit.design.problem import FITTED, Problem, terms_of
from lsqfit.design.variables import Variables
from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.evaluate import Computed, evaluate
from lsqfit.expressions.parse import parse
from lsqfit.expressions.tree import Node, column, in_order, leaves, substituted
from lsqfit.linalg.exact import exact_cost
from lsqfit.model.predictor import Weighting
from lsqfit.options import MEASURES, Spec, flag_of
from lsqfit.read.columns import Choice, Chooser, named, with_typed_comparisons
from lsqfit.read.dataset import Dataset
from lsqfit.read.labels import missing_levels
from lsqfit.read.table import Request
from lsqfit.results.base import Clock, Notice

# Exact arithmetic may take about as long as the float64 path spends on loading Arrow.
_EXACT_MICROSECONDS = 50_000
_ALWAYS_EXACT_ROWS = 200
_TIME_NAMES = ("time", "t", "year", "date", "timestamp")
_FUNCTION_MICROSECONDS = 4


class _Written(NamedTuple):
    """The expressions among the options, parsed, with x and y not yet filled in."""

    by: list[Choice]
    terms: list[Choice]
    formula: Node | None
    weight: Choice | None
    sigma_x: Choice | None
    where: Node | None

    @staticmethod
    def of(spec: Spec, chooser: Chooser) -> "_Written":
        by = {each.label: each for each in (chooser.value(text, "--by") for text in chooser.listed(spec.by))}
        for each in by.values():
            if not each.is_column:
                chooser.checked(each.node, "--by", allowed=())
        weight = getattr(spec, _weighting_option(spec))
        return _Written(
            list(by.values()),
            [Choice(text, chooser.checked(parse(text, "--basis"), "--basis")) for text in spec.basis],
            own_formula(spec, chooser),
            chooser.value(weight, f"--{_weighting_option(spec)}", also=["fit"]) if weight else None,
            chooser.value(spec.sigma_x, "--sigma-x") if spec.sigma_x else None,
            chooser.checked(parse(spec.where, "--where", condition=True), "--where") if spec.where else None,
        )

    @property
    def model_columns(self) -> tuple[str, ...]:
        return leaves("column", self.formula, *(term.node for term in self.terms))

    @property
    def weights(self) -> list[Choice]:
        return list(filter(None, [self.weight, self.sigma_x]))


def bind(spec: Spec, dataset: Dataset) -> Problem:
    chooser = Chooser(dataset.table())
    written = _Written.of(spec, chooser)
    cluster = spec.cluster and chooser.name(spec.cluster, "--cluster")
    variables = _variables(spec, chooser, written, cluster)
    used = _used_columns(variables, written)
    dates = [name for name in used if chooser.kinds.get(name) == "date"]
    clock = chooser.table.clock(dates[0], spec.time_unit) if dates else None
    problem = _problem(spec, variables, written, clock)
    if is_of_counts(spec):
        from lsqfit.design.counts import with_family

        problem = with_family(problem, dataset)
    if any(chooser.kinds.get(y.label) == "text" for y in variables.ys):
        from lsqfit.design.counts import with_words_counted

        problem = with_words_counted(problem, dataset, clock)
    problem = problem._replace(cluster=cluster, times=_time_columns(spec, chooser, variables.ys))
    request = _request(problem, clock, dates, exact=_is_exact(spec, problem.model, dataset, used))
    factors = tuple(name for name in _declared_factors(variables, written) if name in request.numbers)
    may_read_text = problem.text_inputs or problem.series or cluster
    if spec.all_x:
        notices = _left_out(chooser, [*problem.group_columns, *used])
    else:
        notices = _bare_date_parts(written.terms or variables.xs)
    return problem._replace(
        request=request._replace(levels=factors),
        missing_texts=missing_levels(dataset.reading) if may_read_text else frozenset(),
        derive_columns=_derive_columns(spec, chooser, problem.model),
        notices=notices,
    )


def _variables(spec: Spec, chooser: Chooser, written: _Written, cluster: str | None) -> Variables:
    """The x and y that were meant. A column of weights or of clusters is neither by default, unless it is so called."""
    spoken_for = [each.label for each in written.weights if each.is_column]
    if cluster:
        spoken_for.append(cluster)
    groups = tuple(each.label for each in written.by)
    variables = Variables.of(spec, chooser, written.model_columns, groups, spoken_for)
    if written.formula:
        variables.refuse_two_readings(written.formula)
    for name in MEASURES:
        variables.refuse_number_or_column(getattr(spec, name), flag_of(name))
    if _has_factor(*_outside_the_model(variables, written)):
        raise UsageError("factor() makes an input a category, so it belongs in -x or --basis.")
    return variables


def _outside_the_model(variables: Variables, written: _Written) -> list[Node | None]:
    computed_groups = [each.node for each in written.by if not each.is_column]
    return [*(each.node for each in (*variables.ys, *written.weights)), written.where, *computed_groups]


def _used_columns(variables: Variables, written: _Written) -> tuple[str, ...]:
    """Those of x come first, since the first column of dates sets the clock."""
    in_x = leaves("column", *(x.node for x in variables.xs))
    in_others = leaves("column", *_outside_the_model(variables, written))
    return tuple(dict.fromkeys([*in_x, *written.model_columns, *in_others]))


def _declared_factors(variables: Variables, written: _Written) -> list[str]:
    """The columns that stand alone in a factor()."""
    nodes = in_order(*(each.node for each in (*variables.xs, *written.terms)))
    arguments = (variables.filled(node.args[0]) for node in nodes if node.op == "factor")
    return list(dict.fromkeys(node.text for node in arguments if node.op == "column"))


def _group_column(by: Choice, chooser: Chooser, clock: Clock | None) -> str:
    if by.is_column:
        return chooser.name(by.label, "--by")
    if not _columns_in(by.node):
        raise chooser.unknown(by.label, "--by")
    return Computed.of(by.label, with_typed_comparisons(by.node, chooser, clock, "--by"))


def _problem(spec: Spec, variables: Variables, written: _Written, clock: Clock | None) -> Problem:
    """Without its request, which follows from the rest."""
    chooser = variables.chooser
    groups = tuple(_group_column(each, chooser, clock) for each in written.by)

    def typed(node: Node, option: str) -> Node:
        return with_typed_comparisons(node, chooser, clock, option)

    def bound(node: Node, option: str, y: Node | None = None) -> Node:
        return typed(variables.filled(node, y), option)

    xs = [x._replace(node=typed(x.node, "-x")) for x in variables.xs]
    ys = [y._replace(node=typed(y.node, "-y")) for y in variables.ys]
    terms = [term._replace(node=bound(term.node, "--basis")) for term in written.terms]
    spec = with_slope_named(spec, xs)
    model = model_form(spec, xs, terms, written.formula and bound(written.formula, "--model"), chooser.table)
    inputs = _inputs(chooser, model, ys)
    series = tuple(ys) if len(ys) > 1 else ()
    y = named(_name_for_series({*inputs, *groups, *(each.label for each in written.weights)})) if series else ys[0]

    def measure(choice: Choice | None, option: str) -> Node | None:
        if choice is None:
            return None
        return choice.node if choice.is_column else bound(choice.node, option, y.node)

    weight = measure(written.weight, f"--{_weighting_option(spec)}")
    sigma_x = measure(written.sigma_x, "--sigma-x")
    return Problem(
        spec=spec,
        model=model,
        y=y,
        xs=_shown_inputs(xs, model),
        inputs=inputs,
        weighting=Weighting("sigma" if spec.sigma else "weights", _with_fit(weight, chooser)) if weight else None,
        where=written.where and bound(written.where, "--where", None if series else y.node),
        group_columns=groups,
        series=series,
        request=Request(()),
        sigma_x=sigma_x,
    )


def _weighting_option(spec: Spec) -> str:
    """Trials and exposures are weights, of the share or the rate that is fitted."""
    return next((name for name in ("sigma", "trials", "exposure") if getattr(spec, name)), "weights")


def _request(problem: Problem, clock: Clock | None, dates: Sequence[str], *, exact: bool) -> Request:
    """The columns that a problem needs. Dates that are only a category, as in factor(day), need no clock."""
    by = [name.node for name in problem.group_columns if isinstance(name, Computed)]
    nodes = (*problem.expressions, problem.where, *by)
    series = [y.node for y in problem.series]
    stand_in = problem.y.label if series else None
    numbers = [*(name for name in leaves("column", *nodes) if name != stand_in), *leaves("column", *series)]
    labels = (*problem.group_columns, *leaves("label", *nodes, *series), *filter(None, [problem.cluster]))
    dated = tuple(name for name in dates if name in numbers)
    clock = clock._replace(columns=dated) if clock and dated else None
    unused_times = tuple(name for name in problem.times if name not in problem.inputs)
    return Request(tuple(dict.fromkeys(numbers)), tuple(dict.fromkeys(labels)), clock, exact, optional=unused_times)


def _time_columns(spec: Spec, chooser: Chooser, ys: Sequence[Choice]) -> tuple[str, ...]:
    """Those that the rows may be a series along, if they are to be checked."""
    if spec.errors == "classical":
        return ()
    in_y = leaves("column", *(y.node for y in ys))
    return tuple(
        each.name
        for each in chooser.table.columns
        if each.name not in in_y
        and (each.kind == "date" or (each.kind in ("number", "margin") and each.bare_name in _TIME_NAMES))
    )


def _derive_columns(spec: Spec, chooser: Chooser, model: Linear | Formula) -> tuple[str, ...]:
    names = leaves("column", *(parse(text, "--derive") for text in spec.derive.values()))
    return tuple(name for name in names if chooser.kinds.get(name) not in (None, "date") and name not in model.names)


def _left_out(chooser: Chooser, used: Sequence[str]) -> tuple[Notice, ...]:
    names = [quoted(name) for name, kind in chooser.kinds.items() if kind in ("text", "date") and name not in used]
    text = f"--all-x left out {listing(names)}, for holding text or dates. To fit such a column, list all with -x."
    return (Notice("columns-left-out", text),) if names else ()


def _bare_date_parts(terms: Sequence[Choice]) -> tuple[Notice, ...]:
    """Among other terms, these are nearly always meant as categories. An hour may well have a slope."""
    parts = [term.label for term in terms if term.node.op in ("month", "weekday") and len(terms) > 1]
    text = "{0} is fitted as a number, with one slope. For an effect of each, write factor({0})."
    return tuple(Notice("date-part-as-number", text.format(part)) for part in parts)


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
    read = _columns_in(*terms_of(model))
    given = [x.node for x in xs]
    return tuple(xs if set(read) <= set(_columns_in(*given)) and not _has_factor(*given) else map(named, read))


def _columns_in(*nodes: Node) -> list[str]:
    return list(dict.fromkeys([*leaves("column", *nodes), *leaves("label", *nodes)]))


def _has_factor(*roots: Node | None) -> bool:
    return any(node.op == "factor" for node in in_order(*filter(None, roots)))


def _name_for_series(taken: set[str]) -> str:
    name = "y"
    while name in taken:
        name += "_"
    return name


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
    if model.response.family:
        return False
    if any(each.needs_exact for each in dataset.table().columns if each.name in used):
        return True
    rows = None if spec.exact or dataset.reading.scheduler else dataset.rows(most=_EXACT_MICROSECONDS)
    if rows is None:
        return spec.exact
    functions = sum(bool(node.args) for node in in_order(*model.design.terms)) + model.response.is_transformed
    cost = exact_cost(rows, model.design.width, model.design.degree) + rows * functions * _FUNCTION_MICROSECONDS
    # Columns in memory need no Arrow, and are often fitted in loops.
    return rows <= _ALWAYS_EXACT_ROWS or cost <= _EXACT_MICROSECONDS / (1 if dataset.sources else 10)
