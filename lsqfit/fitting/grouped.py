"""Many short groups are sorted into stacks, and each stack is solved as arrays.

Any other group is streamed to the ordinary method, and so is one that float64 cannot solve to the printed digits.
Both paths are needed: the method's wide arithmetic is right at any conditioning, but costs milliseconds a group. They
share what comes before, in core/observations.py, and all that comes after `Batch.of`.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from lsqfit.core.observations import Observations, each_series
from lsqfit.core.passes import Outliers, Passes
from lsqfit.core.sample import ALL_ROWS
from lsqfit.core.solution import Batch, Method, Solved
from lsqfit.design.faults import BadRowsError
from lsqfit.design.forms import Formula
from lsqfit.design.problem import Problem
from lsqfit.fitting.batched import Stack, StackSolver, batch_of_stack, joined, solve_linear_stack
from lsqfit.linalg.arrays import Integers
from lsqfit.read.dataset import Tally
from lsqfit.read.groups import Gathered, Sorting
from lsqfit.read.spill import SpillFile
from lsqfit.read.table import Block, Labels
from lsqfit.read.threads import in_order
from lsqfit.results.base import Key

# How many groups make arrays worth it. Exact arithmetic is kept for as many as it does in a moment.
_LEAST_GROUPS, _LEAST_EXACT_GROUPS = 8, 200
_MOST_STREAMED = 128  # so few groups are cheaper to stream one by one, if they are long
_ROWS_AT_ONCE = 2_000_000  # of gathered groups that go to the method
_SHARE_ROWS = 1 << 18  # that a thread sorts into stacks at a time
_CELLS = 1 << 16  # in a stack, so that its arrays stay in the cache
_MOST_PADDING = 1.5
_GROUP = ""  # no column has this name


def fit_grouped(passes: Passes, method: Method) -> Solved:
    problem, blocks, spill = passes.problem, passes.blocks(), SpillFile()
    gathered = Gathered.of(blocks, problem.group_columns, spill, partial(_are_worth_gathering, problem))
    if not _are_worth_gathering(problem, gathered.sizes):
        # The method's first pass takes the rows that were gathered, and goes on from there.
        unread = [chain(gathered.blocks(gathered.sizes > 0), blocks)]
        del gathered, spill
        return method(passes.replaying(lambda: unread.pop() if unread else passes.blocks()))

    solved = _in_stacks(passes, gathered, spill)
    if sum(len(batch.keys) for batch in solved.batches) < len(solved.dropped):
        solved = _with_the_others(solved, passes, method, gathered, spill)
    if not problem.weighs_by_fit:
        return solved
    from lsqfit.fitting.grouped_irls import OwnWeightings

    return solved._replace(problem=problem._replace(weightings=OwnWeightings(solved)))


def _with_the_others(stacked: Solved, passes: Passes, method: Method, gathered: Gathered, spill: SpillFile) -> Solved:
    done, endings = {key for batch in stacked.batches for key in batch.keys}, _endings(passes.problem)
    is_left = np.array([any(key + ending not in done for ending in endings) for key in gathered.keys])
    batches, failures, dropped = [*stacked.batches], {**stacked.failures}, {**stacked.dropped}
    turns = np.cumsum(gathered.sizes * is_left) // _ROWS_AT_ONCE
    for turn in np.unique(turns[is_left]):
        streamed = method(passes.replaying(partial(gathered.blocks, is_left & (turns == turn))))
        batches += [_with_rows_spilled(batch, spill) for batch in streamed.batches if batch.keys[0] not in done]
        failures |= {key: error for key, error in streamed.failures.items() if key not in done}
        dropped |= streamed.dropped
    return Solved(batches, failures, dropped)


def _with_rows_spilled(batch: Batch, spill: SpillFile) -> Batch:
    kept = batch.kept_rows
    return batch._replace(kept_rows=kept.compact().mapped(spill.put)) if kept and not kept.sample.is_whole else batch


def _are_worth_gathering(problem: Problem, sizes: Integers) -> bool:
    least = _LEAST_EXACT_GROUPS if problem.request.exact else _LEAST_GROUPS
    return len(sizes) >= least and (len(sizes) > _MOST_STREAMED or sizes.mean() <= ALL_ROWS)


def _in_stacks(passes: Passes, gathered: Gathered, spill: SpillFile) -> Solved:
    """A group that the arrays did not solve is in no batch, and has not failed either."""
    problem, jobs, endings = passes.problem, passes.dataset.reading.jobs, _endings(passes.problem)
    dropped = dict.fromkeys((key + ending for key in gathered.keys for ending in endings), Tally())
    solve = _solver(problem, jobs)

    @np.errstate(all="ignore")  # each thread has its own setting
    def solved(share: range) -> list[Batch]:
        stacks = _stacks_of(passes, gathered.keys[share.start : share.stop], *gathered.rows(share), dropped, spill)
        fits = ((stack, solve(problem, stack, stack.arrays(problem.inputs))) for stack in stacks)
        return [batch for stack, fit in fits if fit and (batch := batch_of_stack(stack, fit))]

    tasks = (partial(solved, share) for share in gathered.shares(gathered.sizes <= ALL_ROWS, _SHARE_ROWS))
    batches = list(chain.from_iterable(in_order(tasks, jobs)))
    return Solved(batches if len(batches) < 2 or batches[0].objective else [joined(batches)], {}, dropped)


def _endings(problem: Problem) -> list[Key]:
    """With several y, a group has a fit for each, whose key ends in its name."""
    return [(y.label,) for y in problem.series] or [()]


def _solver(problem: Problem, jobs: int | None) -> StackSolver:
    if problem.weighs_by_fit:
        from lsqfit.fitting.grouped_irls import solve_reweighted_stack

        return partial(solve_reweighted_stack, _solver(problem.before_fit(), jobs))
    if isinstance(problem.model, Formula):
        from lsqfit.fitting.grouped_nonlinear import solve_nonlinear_stack

        return partial(solve_nonlinear_stack, jobs=jobs)
    if problem.model.response.is_transformed:
        from lsqfit.fitting.grouped_logarithmic import solve_logarithmic_stack

        return solve_logarithmic_stack
    return solve_linear_stack


def _stacks_of(
    passes: Passes, keys: Sequence[Key], block: Block, codes: Integers, dropped: dict[Key, Tally], spill: SpillFile
) -> Iterator[Stack]:
    """`block` holds whole groups, and `codes` the group of each row. Rows that lack a value are noted in `dropped`."""
    before_fit = passes.for_problem(passes.problem.before_fit())
    for ending, own in each_series(passes.problem, (), block._replace(literals={}, labels={_GROUP: Labels(codes, ())})):
        left_out = [places for key, places in (passes.outliers or {}).items() if not ending or key[-1:] == ending]
        outliers: Outliers | None = {(): np.concatenate(left_out)} if left_out else None
        observations, missing = _observed(before_fit.without(outliers), own)
        for group, rows in Sorting.of(missing.labels[_GROUP].codes, len(keys)).members():
            dropped[keys[group] + ending] = Tally.of(missing.places[rows])
        order, starts = Sorting.of(observations.block.labels[_GROUP].codes, len(keys))
        sizes = np.diff(starts)
        groups = np.flatnonzero((sizes > 0) & (sizes <= ALL_ROWS))
        groups = groups[np.argsort(sizes[groups], kind="stable")]
        for chosen in _in_even_stacks(groups, sizes[groups]):
            own_keys = [keys[group] + ending for group in chosen.tolist()]
            yield Stack(own_keys, sizes[chosen], observations, order, starts[chosen], spill)


def _observed(passes: Passes, block: Block) -> tuple[Observations, Block]:
    """The observations, and the rows that lack a value. A group with bad rows is left for the method to report."""
    while True:
        try:
            observations, missing = passes.observed((), block)
            return observations, block.take(np.isin(block.places, missing) if len(missing) else slice(0))
        except BadRowsError as bad:
            codes = block.labels[_GROUP].codes
            block = block.take(~np.isin(codes, codes[np.isin(block.places, bad.places)]))


def _in_even_stacks(groups: Integers, sizes: Integers) -> Iterator[Integers]:
    start = 0
    while start < len(groups):
        alike = int(np.searchsorted(sizes, _MOST_PADDING * sizes[start] + 2, "right"))
        stacks = -(-(alike - start) * int(sizes[start]) // _CELLS)  # of even height
        end = start + -(-(alike - start) // stacks)
        yield groups[start:end]
        start = end
