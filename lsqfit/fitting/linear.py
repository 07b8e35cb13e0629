"""A model that is linear in its coefficients: one pass reduces the rows to a Gram, and one solve gives the rest.

The tangent plane of a non-linear fit is such a model too, so both end in `wide_solution`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat

from lsqfit.core.kept_rows import KeptRows, Regressors, binning_before_the_fit
from lsqfit.core.observations import Observations
from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch, ConditionNumbers, Estimates, FittedCurve, Parameters, Solved
from lsqfit.core.statistics import Sums, variance_inflation
from lsqfit.design.faults import require_finite
from lsqfit.design.forms import Linear
from lsqfit.design.problem import Problem
from lsqfit.errors import counted, listing
from lsqfit.expressions.calculus import derivative
from lsqfit.expressions.evaluate import exact_columns, float_columns
from lsqfit.expressions.tree import ONE, Node, column, leaves, times
from lsqfit.expressions.write import write
from lsqfit.linalg.arrays import Floats, Objects, Range
from lsqfit.linalg.bases import Frame
from lsqfit.linalg.conditioning import ScaledCondition, chebyshev_conditioning, condition_number, unit_conditioning
from lsqfit.linalg.exact import Exact, exact_gram
from lsqfit.linalg.generic import batch_of_one
from lsqfit.linalg.gram import ROUNDING, Gram
from lsqfit.linalg.precision import Precision, number, objects
from lsqfit.linalg.reduce import float_gram_with_residuals
from lsqfit.linalg.solve import LeastSquares, solve
from lsqfit.model.curves import Design, LinearCurve
from lsqfit.model.equation import equation_tolerance, linear_equation
from lsqfit.read.table import Block
from lsqfit.results.base import Key, Notice
from lsqfit.results.relations import spelled_out

_SAMPLE_ROWS = 256
_MANY_LEVELS = 16  # columns, from which it pays to add up the rows of each level first
_EXACT_ROOM = 8  # how many floats' room an exact number takes


class Summary(NamedTuple):
    """All that a linear fit needs from its rows."""

    gram: Gram
    ranges: Mapping[Node, Range]  # of the inputs, the terms and y
    heaviest: float  # the largest √w
    kept_rows: KeptRows | None = None  # for the checks, if there will be any

    def merged(self, other: "Summary") -> "Summary":
        ranges = {
            node: (min(low, other.ranges[node][0]), max(high, other.ranges[node][1]))
            for node, (low, high) in self.ranges.items()
        }
        kept = self.kept_rows and other.kept_rows and self.kept_rows.merged(other.kept_rows)
        return Summary(self.gram.merged(other.gram), ranges, max(self.heaviest, other.heaviest), kept)

    def compact(self) -> "Summary":
        return self._replace(kept_rows=self.kept_rows and self.kept_rows.compact())


def fit_linear(passes: Passes) -> Solved:
    problem, model = passes.problem, passes.problem.linear
    summaries = passes.fold(lambda _, observations: summarise(problem, model, observations))
    return Solved.of(passes.each_group(summaries, lambda key, summary: solve_linear(problem, model, key, summary)))


def summarise(problem: Problem, model: Linear, observations: Observations) -> Summary:
    has_many_levels = model.effects and model.design.width > _MANY_LEVELS
    if has_many_levels and (by_cell := _summary_by_cell(problem, model, observations)):
        found: list[tuple[Summary, Floats | None]] = [by_cell]
    else:
        parts = observations.slices(model.design.width * (_EXACT_ROOM if problem.request.exact else 1))
        found = [_summary(problem, model.design, part, is_spline=bool(model.knots)) for part in parts]
    summaries, misfits = zip(*found, strict=True)
    total: Summary = reduce(Summary.merged, summaries)
    if problem.spec.errors == "classical":
        return total
    regressors = Regressors.of(problem, model)
    binning = binning_before_the_fit(problem, model, regressors)
    misfit = misfits[0] if misfits[0] is None or len(misfits) == 1 else np.concatenate(misfits)
    kept = KeptRows.of(problem, observations, regressors.categories, binning, misfit, len(model.design.terms))
    return total._replace(kept_rows=kept)


def _summary_by_cell(problem: Problem, model: Linear, observations: Observations) -> tuple[Summary, Floats] | None:
    """A fit to the terms' numeric parts alone tells all that the cells' points do not."""
    from lsqfit.fitting.cells import gram_by_cell, split_terms

    terms = model.design.terms
    split = not problem.request.exact and split_terms(terms, tuple(Regressors.of(problem, model).categories))
    if not split or len(split.distinct_parts) > _MANY_LEVELS / 2:
        return None
    (narrow, ranges, heaviest, _), _ = _summary(problem, Design(split.distinct_parts, None), observations)
    if narrow.parts or not (found := gram_by_cell(split, observations)):  # with parts, some rows dwarf the others
        return None
    gram, misfit, own_ranges = found
    of_parts = dict(zip((ONE, *split.distinct_parts), narrow.rounding.inherited, strict=False))
    rounding = gram.rounding._replace(inherited=np.array([0, *map(of_parts.get, split.parts), 0]))
    gram = gram._replace(rows=narrow.rows, log_weights=narrow.log_weights, rounding=rounding)
    of_inputs = {node: ranges[node] for node in (*map(column, problem.inputs), problem.y.node)}
    return Summary(gram, dict(zip(terms, own_ranges, strict=True)) | of_inputs, heaviest), misfit


def _summary(
    problem: Problem, design: Design, observations: Observations, *, is_spline: bool = False
) -> tuple[Summary, Floats | None]:
    """With the residuals of these rows' own fit, if float64 has made one."""
    block, y, sqrt_weights = observations
    terms, degree = design
    values = float_columns(terms, block)
    named = dict(zip(terms, values, strict=True)) | {column(name): block.numbers[name] for name in problem.inputs}
    ranges = {node: _range(each, node, block) for node, each in (named | {problem.y.node: y}).items()}
    heaviest = 1.0 if sqrt_weights is None else float(sqrt_weights.max())
    if problem.request.exact:
        gram, misfit = exact_gram(exact_columns([*terms, problem.y.node], block), sqrt_weights, degree), None
    else:
        ends = [ranges[node] for node in (*terms, problem.y.node)]
        gram, misfit = float_gram_with_residuals([*values, y], sqrt_weights, degree, ends)
    # The rank of a polynomial or a spline is set by its distinct x alone.
    if degree is None and not is_spline and any(term.args for term in terms):
        inherited = _inherited_rounding(terms, block, sqrt_weights, exact=problem.request.exact)
        gram = gram._replace(rounding=gram.rounding._replace(inherited=np.array([0, *inherited, 0])))
    return Summary(gram, ranges, heaviest), misfit


def _range(values: Floats, node: Node, block: Block) -> Range:
    low, high = block.range_of(values)
    if not math.isfinite(high / 2 - low / 2):
        require_finite(values, node, block)
    return low, high


def _inherited_rounding(terms: tuple[Node, ...], block: Block, sqrt_weights: Floats | None, *, exact: bool) -> Floats:
    """`end - start` is only as precise as `end`, and sin(2*pi*x) on whole x is nothing but rounding."""
    rounded = tuple(
        name
        for name in leaves("column", *(term for term in terms if term.args))
        if not exact or Exact.of_text(block.numbers[name], block.literals.get(name)).rounding
    )
    owners, effects = _effects_of_rounding(terms, rounded)
    lengths = np.zeros(len(terms))
    if not effects:
        return lengths
    rows = slice(None, None, -(-len(block.places) // _SAMPLE_ROWS) | 1)
    sample = block.take(rows)
    scale = (
        ROUNDING
        * math.sqrt(len(block.places) / len(sample.places))
        * (1 if sqrt_weights is None else sqrt_weights[rows])
    )
    sizes = np.nan_to_num(np.array(float_columns(effects, sample)) * scale, posinf=0, neginf=0)
    np.hypot.at(lengths, owners, np.hypot.reduce(sizes, axis=1))
    return lengths


@lru_cache(maxsize=64)
def _effects_of_rounding(terms: tuple[Node, ...], rounded: tuple[str, ...]) -> tuple[list[int], list[Node]]:
    """x·∂term/∂x for each rounded column x that a term is computed from, with the places of those terms."""
    pairs = [
        (place, column(name))
        for place, term in enumerate(terms)
        for name in leaves("column", term)
        if term.args and name in rounded
    ]
    return [place for place, _ in pairs], [times(derivative(terms[place], x), x) for place, x in pairs]


def solve_linear(
    problem: Problem,
    model: Linear,
    key: Key,
    summary: Summary,
    equation_of: Callable[[LinearCurve, float], Node] | None = None,
    *,
    estimates: list[arb] | None = None,
) -> Batch:
    """`equation_of` words the curve, given its residual SD, where a sum of terms is not how users know it.

    `estimates` are those of an iteration that has ended, and wants only their errors.
    """
    gram = problem.with_complement(key, summary.gram)
    found = solve(gram.restricted(model.slots, model.fixed))
    found = found._replace(estimates=estimates or found.estimates)
    names, slots = zip(*model.free, strict=True)
    intercept = slots.index(0) if 0 in slots else None
    ranges = [summary.ranges[term] for term in model.design.terms]
    with Precision(found.bits):
        curve = curve_of(model, found, ranges)
        solution = wide_solution(
            names,
            gram,
            found,
            Sums.of(gram, gram.width, found.sse),
            lambda: curve.factor()[list(slots)],
            constant=intercept,
            x_range=ranges[0] if model.is_polynomial else None,
        )
        sd = float((found.sse / (gram.rows - found.rank)).sqrt())
        tolerance = equation_tolerance(sd, summary.heaviest, max(map(abs, summary.ranges[problem.y.node])))
        equation = equation_of(curve, sd) if equation_of else linear_equation(curve, tolerance)
        inputs = {name: summary.ranges[column(name)] for name in problem.inputs}
        batch = Batch.single(problem, key, model, solution, FittedCurve(curve, equation, inputs))
        if found.relations:
            batch = batch.with_notices({0: [_dependent_columns(_column_names(model), found, intercept, gram.rows)]})
    return batch._replace(gram=summary.gram, kept_rows=summary.kept_rows)


def wide_solution(
    names: Sequence[str],
    gram: Gram,
    found: LeastSquares,
    sums: Sums,
    factor: Callable[[], Objects],
    *,
    constant: int | None,
    x_range: Range | None = None,
) -> Estimates:
    """The wide solver's answer as a batch of one. Call this under its precision.

    `constant` is the place of an intercept among the names. `x_range` is given if the columns are the powers of x.
    """
    inverse, null_vectors = objects(found.inverse)[None], list(found.relations.values())
    if null_vectors:
        conditioning = ConditionNumbers(np.full(1, np.nan), np.full(1, np.nan), np.full(inverse.shape[:2], np.nan))
        notices: list[Notice] = []
    else:
        conditioning, notices = conditioning_of(names, found.products, found.inverse, constant, x_range)
    parameters = Parameters(names, batch_of_one(found.estimates), inverse, lambda: factor()[None], null_vectors)
    rows, log_weights = np.array([gram.rows]), np.array([gram.log_weights])
    return Estimates(parameters, sums, rows, log_weights, conditioning, {0: notices}, found.bits)


def _column_names(model: Linear) -> list[str]:
    """A formula's coefficients are not named after their columns."""
    if model.text is None and not model.restated:
        return [name for name, _ in model.free]
    columns = model.design.columns()
    return [f"({write(columns[slot])})" if columns[slot].op in "+-" else write(columns[slot]) for slot in model.slots]


def conditioning_of(
    names: Sequence[str],
    products: arb_mat,
    inverse: arb_mat,
    constant: int | None = None,
    x_range: Range | None = None,
) -> tuple[ConditionNumbers, list[Notice]]:
    """Of independent columns, with a warning if they are nearly dependent. The arguments are as in `wide_solution`."""
    if x_range is None:
        scaled = unit_conditioning(products, inverse, constant)
    else:
        low, high = x_range
        scaled = chebyshev_conditioning(products, inverse, Frame(low / 2 + high / 2, high / 2 - low / 2 or 1.0))
    numbers = ConditionNumbers(
        batch_of_one(condition_number(products, inverse)),
        batch_of_one(scaled.number),
        variance_inflation(objects(products)[None], objects(inverse)[None], constant),
    )
    return numbers, _ill_conditioned(names, scaled, is_polynomial=x_range is not None)


def curve_of(model: Linear, solution: LeastSquares, ranges: Sequence[Range]) -> LinearCurve:
    """The solution, spread over all columns of the design."""
    width, slots = model.design.width, model.slots
    coefficients, inverse, null_vectors = solution.estimates, solution.inverse, list(solution.relations.values())
    if slots != list(range(width)):
        spread = arb_mat([[int(slot == place) for place in range(width)] for slot in slots])
        coefficients, *null_vectors = (arb_mat([coefficients, *null_vectors]) * spread).tolist()
        inverse = spread.transpose() * inverse * spread
        for slot, value in model.fixed.items():
            coefficients[slot] = arb(repr(value))
    return LinearCurve(model.design, ranges, coefficients, inverse, null_vectors, solution.rank, solution.bits)


def _dependent_columns(names: Sequence[str], solution: LeastSquares, constant: int | None, rows: int) -> Notice:
    cause = (
        f"{counted(rows, 'row')} cannot determine {len(names)} coefficients"
        if rows < len(names)
        else "Columns depend on each other"
    )
    return Notice(
        "rank-deficient",
        f"{cause}: in this data, {spelled_out(names, solution.null_vectors(), constant)}. Many solutions fit "
        "equally well; this is the one of least norm, and the coefficients involved have no standard errors.",
    )


def _ill_conditioned(names: Sequence[str], conditioning: ScaledCondition, *, is_polynomial: bool) -> list[Notice]:
    if not conditioning.culprits:
        return []
    size = f"scaled condition number {number(conditioning.number):.3g}"
    if is_polynomial:
        powers = f"{names[0]} ... {names[-1]}"
        cause = f"The x values are too few or too bunched to tell {powers} apart ({size}). Try a lower degree."
    else:
        involved = listing([names[place] for place in conditioning.culprits])
        cause = f"{involved} are nearly dependent ({size}): small changes in the data move their estimates a lot."
    return [Notice("ill-conditioned", cause)]
