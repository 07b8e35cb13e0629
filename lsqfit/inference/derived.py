"""Functions of the coefficients, with their errors: those that --derive asks for, then a named shape's own figures."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from flint import arb

from lsqfit.core.solution import Batch, Errors
from lsqfit.design.forms import Formula, Linear
from lsqfit.design.problem import Problem
from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.parse import parse
from lsqfit.expressions.tree import Node, column, in_order, leaves, parameter, substituted
from lsqfit.expressions.write import write
from lsqfit.inference.delta import DeltaMethod, coefficient_table, linearised_intervals
from lsqfit.linalg.generic import Numbers, rounded
from lsqfit.results.base import Notice
from lsqfit.results.figures import Entries

RESIDUAL_SD = parameter("residual SD")  # no coefficient of a formula can have this name


def check_derived(problem: Problem) -> None:
    """A typo should not cost a pass over the rows."""
    if not problem.model.plan:  # or only the rows will tell what the coefficients are
        _expressions(problem, problem.model)


def units_notices(problem: Problem) -> list[Notice]:
    """A formula such as 3.3*residual_sd/slope takes it to be in y's units, which under weights it is not."""
    uses_it = any("residual_sd" in leaves("column", parse(text, "--derive")) for text in problem.spec.derive.values())
    if not (problem.weighting and uses_it) or "residual_sd" in (*problem.model.names, *problem.spec.derive):
        return []
    weighting = write(problem.weighting.node)
    if problem.weighting.kind == "sigma":
        meaning, advice = "weights each row by 1/σ², so residual_sd is the scatter as a multiple of σ", "multiply it by"
    else:
        meaning, advice = "makes residual_sd the scatter of a row of weight 1", "divide it by the square root of"
    text = (
        f"--derive: --{problem.weighting.kind} {meaning}. For the scatter in y's units at some point, "
        f"{advice} {weighting} there."
    )
    return [Notice("weighted-residual-sd", text)]


def derived_expressions(problem: Problem, batch: Batch) -> dict[str, Node]:
    """In terms of the batch's parameters, and perhaps of its residual SD."""
    known = {parameter(name): node for name, node in batch.coefficients.items()}
    return {name: substituted(node, known) for name, node in _expressions(problem, batch.model).items()}


def with_derived(problem: Problem, batch: Batch) -> Batch:
    expressions = derived_expressions(problem, batch)
    own = [name for name in expressions if name not in problem.spec.derive]
    for name in own:  # a figure that no group has, as growth has no half-life, is left out
        if not np.isfinite(rounded(DeltaMethod.of(batch.parameters, [expressions[name]]).values).astype(float)).any():
            del expressions[name]
    if not expressions:
        return batch
    source = able_to_evaluate(batch, list(expressions.values()), problem.spec.level)
    table = coefficient_table(source, expressions, problem.spec.level)
    if batch.model.response.exponentiated:
        _take_ends_from_the_rate(table, batch, expressions, own, problem.spec.level)
    return batch.with_figures(derived=table)


def _take_ends_from_the_rate(
    table: Entries, batch: Batch, expressions: Mapping[str, Node], own: Collection[str], level: float
) -> None:
    """A log fit's figures follow from its rate alone. A doubling time has no upper end if the rate may be 0."""
    ends = linearised_intervals(batch, list(map(parameter, batch.parameters.names)), level)
    for place, (name, node) in enumerate(expressions.items()):
        if name in own and leaves("parameter", node):
            found = [rounded(DeltaMethod.of(batch.parameters._replace(values=end), [node]).values) for end in ends]
            is_defined = np.isfinite(table.figures["estimate"][:, place].astype(float))
            low, high = np.where(is_defined, np.sort(np.array(found, float)[:, :, 0], axis=0), np.nan)
            for side, end in (("low", low), ("high", high)):
                # A column of objects, for figures beyond float64, marks what is undefined with None.
                table.figures[side][:, place] = np.where(np.isnan(end), np.array(None), end)


def _expressions(problem: Problem, model: Linear | Formula) -> dict[str, Node]:
    """In terms of the coefficients. One that is asked for may use the shape's figures, those before it, and columns."""
    known = {"residual_sd": RESIDUAL_SD, **model.figures}
    if model.degree == 1:
        known["slope"] = parameter(model.names[-1])
    known |= {name: parameter(name) for name in model.names}
    found = {}
    for name, text in problem.spec.derive.items():
        node = substituted(parse(text, "--derive"), {column(word): meaning for word, meaning in known.items()})
        strange = [word for word in leaves("column", node) if word not in problem.derive_columns]
        if unknown := strange or leaves("text", node):
            raise UsageError(
                f"--derive: there is no coefficient {quoted(unknown[0])}. It knows {listing([*known])}, "
                "and any column of numbers that is constant in each group."
            )
        found[name] = known[name] = node
    return found | {name: node for name, node in model.figures.items() if name not in found}


def able_to_evaluate(batch: Batch, nodes: Sequence[Node], level: float = 0.95) -> Batch:
    """If they use the residual SD, that is one more parameter: independent, with a variance of s²/(2·dof)."""
    if RESIDUAL_SD not in in_order(*nodes):
        return batch
    sd, parameters = batch.reported_sums.residual_sd(batch.dof), batch.parameters
    inflation = batch.conditioning.inflation

    def extended(errors: Errors) -> Errors:
        covariance = np.zeros(np.add(errors.covariance.shape, (0, 1, 1)), errors.covariance.dtype)
        covariance[:, :-1, :-1], covariance[:, -1, -1] = errors.covariance, sd * sd / (2 * batch.dof)
        dof = None if errors.parameter_dof is None else np.column_stack([errors.parameter_dof, batch.dof])
        return errors._replace(covariance=covariance, parameter_dof=dof, intervals=None)

    larger = batch._replace(
        parameters=parameters._replace(
            names=[*parameters.names, RESIDUAL_SD.text],
            values=np.column_stack([parameters.values, sd]),
            null_vectors=[[*vector, arb(0)] for vector in parameters.null_vectors],
        ),
        conditioning=batch.conditioning._replace(inflation=np.column_stack([inflation, inflation[:, 0] * np.nan])),
        textbook=extended(batch.textbook),
        errors=extended(batch.errors),
    )

    def intervals(nodes: Sequence[Node]) -> tuple[Numbers, Numbers]:
        """Expressions without the residual SD keep the intervals that they would have had."""
        low, high = linearised_intervals(larger, nodes, level)
        others = [place for place, node in enumerate(nodes) if RESIDUAL_SD not in in_order(node)]
        if batch.errors.intervals and others:
            low[:, others], high[:, others] = batch.errors.intervals([nodes[place] for place in others])
        return low, high

    return larger._replace(errors=larger.errors._replace(intervals=intervals))
