"""Orthogonal distance regression (--sigma-x), of which York's line is the simplest case.

The search minimises the rows' distances from the curve, starting from ordinary fits. The rows are then moved to their
nearest points, where an ordinary fit to them has the same optimum, and gives the errors.
"""

from functools import partial

from lsqfit.core.kept_rows import KeptRows
from lsqfit.core.linearisation import on_the_curve, sigma_x_of
from lsqfit.core.observations import Observations
from lsqfit.core.passes import Passes
from lsqfit.core.sample import Sample
from lsqfit.core.solution import Batch, Solved
from lsqfit.core.statistics import Sums
from lsqfit.design.faults import require_finite
from lsqfit.design.forms import Formula, Linear
from lsqfit.design.problem import Problem
from lsqfit.errors import UsageError, listing
from lsqfit.expressions.calculus import step_parameters
from lsqfit.expressions.evaluate import float_columns
from lsqfit.expressions.tree import constant, minus, over, parameter, times, total
from lsqfit.expressions.write import write
from lsqfit.fitting.linear import Summary, solve_linear, summarise
from lsqfit.fitting.nonlinear import Setting, batch_at_minimum, blaming_rows, inputs_of, unit_of
from lsqfit.linalg.gram import Gram
from lsqfit.linalg.precision import Precision
from lsqfit.linalg.reduce import float_gram
from lsqfit.optimize.orthogonal import Distances, least_distances
from lsqfit.optimize.reparameterize import Moved
from lsqfit.results.base import Key


def check_x_errors(problem: Problem) -> None:
    spec, model, inputs = problem.spec, problem.model, [*problem.inputs, *problem.text_inputs]
    x = problem.xs[0].node
    conflicts = [
        (
            len(inputs) > 1 or problem.text_inputs,
            f"is for a curve of one numeric input, and this model reads {listing(inputs)}. Put categories in --by.",
        ),
        (
            x.op != "column",
            f"could mean the σ of {write(x)} or that of {inputs[0]}. Give it for {inputs[0]}, with -x {inputs[0]}, "
            f"and write {write(x)} into --basis or --model.",
        ),
        (
            model.response.is_transformed,
            f"does not go with the fit of ln y that --model {model.kind} makes. Add --direct.",
        ),
        (model.plan, "needs a known curve. Give --degree N, --basis or a formula."),
        (
            isinstance(model, Formula) and step_parameters(model.formula),
            "needs a curve without a step. Try a steep one in its place, such as --model logistic.",
        ),
        (spec.degree == "auto", "needs a known --degree, not auto."),
        (spec.exact, "makes a fit non-linear, which works in float64. Leave out --exact."),
        (spec.robust, "does not go with --robust. Find the outliers in --residuals, and leave them out with --where."),
    ]
    for present, message in conflicts:
        if present:
            raise UsageError(f"--sigma-x {message}")


def fit_with_x_errors(passes: Passes) -> Solved:
    problem = passes.problem.with_arithmetic(exact=False)
    passes = passes.for_problem(problem)
    return Solved.of(passes.each_group(passes.fold(_measured), partial(_fitted, passes)))._replace(problem=problem)


def _measured(key: Key, observations: Observations) -> tuple[Sample, Gram]:
    """The Gram is of 1 and y."""
    return Sample.for_search(key, observations), float_gram([observations.y], observations.sqrt_weights)


def _fitted(passes: Passes, key: Key, measured: tuple[Sample, Gram]) -> Batch:
    problem, (sample, gram) = passes.problem, measured
    rows = sample.observations()
    setting = Setting.of(problem, rows) if isinstance(problem.model, Formula) else _linear_setting(problem, rows)
    model, plain_of, unit = setting.objective.model, setting.objective_of, setting.unit

    def distances_of(part: Observations) -> Distances:
        return Distances.of(plain_of(part), sigma_x_of(problem, part.block), unit)

    distances = setting.posed_as(distances_of, rows).streamed(passes, key, sample).objective
    with blaming_rows(passes, key, setting, rows):
        found = least_distances(distances, setting.objective, setting.start, passes.dataset.reading.progress)
    moved = partial(on_the_curve, problem, model.formula, model.named(found.parameters))

    def summarised(part: Observations) -> Summary:
        return summarise(problem, problem.linear, moved(part))

    if isinstance(problem.model, Linear):
        summary = summarised(rows) if sample.is_whole else passes.fold_one(key, summarised)
        batch = solve_linear(problem, problem.model, key, summary)
    else:
        on_curve = setting.posed_as(lambda part: plain_of(moved(part)), rows).streamed(passes, key, sample)
        batch = batch_at_minimum(problem, key, on_curve, found, rows)
        if sample.is_whole:
            batch = batch._replace(kept_rows=KeptRows.of(problem, moved(rows)), objective=distances.in_memory)
    return _about_the_measured_rows(problem, batch, rows, gram)


def _about_the_measured_rows(problem: Problem, batch: Batch, rows: Observations, gram: Gram) -> Batch:
    """R² compares χ² with that of a constant, to which errors in x make no difference."""
    ranges = {name: (float(x.min()), float(x.max())) for name in problem.inputs for x in [rows.block.numbers[name]]}
    with Precision(batch.bits):
        return batch.with_curve(inputs=ranges)._replace(sums=Sums.of(gram, 1, batch.sums.residual[0]))


def _linear_setting(problem: Problem, rows: Observations) -> Setting:
    """A formula that spans the same curves as the model. Its terms are centred if that leaves those as they are."""
    model = problem.linear
    terms, degree = model.design
    centred = []
    for term, values in zip(terms, float_columns(terms, rows.block), strict=True):
        require_finite(values, term, rows.block)
        low, high = float(values.min()), float(values.max())
        centred.append(over(minus(term, constant(low / 2 + high / 2)), constant(high / 2 - low / 2 or 1.0)))
    may_centre = 0 in model.slots if degree is None else sorted(model.slots) == list(range(len(model.slots)))
    free = (model.design._replace(terms=tuple(centred)) if may_centre else model.design).columns()
    parts = [times(parameter(name), free[slot]) for name, slot in model.free]
    formula = total([*parts, *model.fixed_terms()])
    return Setting.about(problem, rows, Moved(formula, {}), inputs_of(problem, rows), unit_of(rows))._replace(start={})
