"""Which model of the noise the rows support: the one under which the best candidate scores best."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lsqfit.fitting.judging.scores import MEMORIES, Refit, lowest
from lsqfit.fitting.observations import Observations
from lsqfit.fitting.solved import Batch
from lsqfit.fitting.uncertainty.evidence import scrambled
from lsqfit.numerics.arrays import EPSILON, Floats

_CONVINCING = 2  # by how much a score must fall, before plain noise is given up
_FEWEST_ROWS_FOR_MEMORY = 20
_LEAST_SPAN = 1.5  # of the largest y over the smallest. Below it, relative noise is all but constant
_MANY_ROWS = 100  # from here, one fit's residuals show whether relative noise is worth a try


class Noise(NamedTuple):
    refits: Sequence[Refit | None]  # of each candidate that can be scored
    unit: float  # what a residual of 1 amounts to in y's units; for relative noise, at y's geometric mean
    is_relative: bool = False
    memory: float | None = None  # the correlation between neighbours along x
    scores: Floats = np.empty(0)

    @staticmethod
    def of(refits: Sequence[Refit | None], unit: float, rows: int, *, is_relative: bool = False) -> Noise:
        scores = np.array([each.score() if each else math.nan for each in refits])
        return Noise(refits, unit, is_relative, None, scores + _in_y_units(unit, rows))

    @property
    def is_plain(self) -> bool:
        return not self.is_relative and self.memory is None


def supported_noise(
    candidates: Sequence[Batch], rows: Observations, sd: float, for_relative_noise: Callable[[], Sequence[Batch]]
) -> Noise:
    """`sd` is about the size of the residuals."""
    count, sizes = len(rows.y), np.abs(rows.y if rows.roots is None else rows.y * rows.roots)
    if not sd > 100 * EPSILON * sizes.max():  # float64 cannot tell what such small residuals are like
        return Noise([None] * len(candidates), sd)
    noise = Noise.of([Refit.under_constant_noise(each, rows, sd) for each in candidates], sd, count)
    if _may_be_relative(noise, rows):
        refits = [Refit.under_relative_noise(each, rows) for each in for_relative_noise()]
        relative = Noise.of(refits, math.exp(np.log(sizes).mean()), count, is_relative=True)
        if lowest(relative.scores) < lowest(noise.scores) - _CONVINCING:
            noise = relative
    x = only_input(candidates)
    if x is None or count < _FEWEST_ROWS_FOR_MEMORY or not any(noise.refits):
        return noise
    return _with_memory(noise, rows.block.numbers[x])


def only_input(candidates: Sequence[Batch]) -> str | None:
    """The column of numbers that they read, if they read nothing else."""
    predictors = [each.textbook.predictors[0] for each in candidates]
    names = {name for each in predictors for name in each.inputs}
    return None if len(names) != 1 or any(each.text_inputs or each.levels for each in predictors) else names.pop()


def _may_be_relative(constant: Noise, rows: Observations) -> bool:
    """Weights say what the noise is, and leave nothing to choose."""
    sizes = rows.y * np.sign(rows.y[0])
    if rows.roots is not None or not 0 < _LEAST_SPAN * sizes.min() < sizes.max():
        return False
    leader = constant.refits[np.argsort(constant.scores)[0]]
    if leader is None or len(sizes) < _MANY_ROWS:
        return True
    return bool(np.corrcoef(np.abs(leader.residuals), np.log(sizes))[0, 1] > 2 / math.sqrt(len(sizes)))


def _with_memory(noise: Noise, x: Floats) -> Noise:
    """Only if even the leader leaves a memory in its residuals. Otherwise any smooth curve might pass for noise."""
    order = np.lexsort((scrambled(np.arange(len(x))), x))  # replicates are shuffled, as a file may sort them by y
    unscored = np.full(len(MEMORIES), math.nan)
    table = np.array([each.scores_with_memory(order) if each else unscored for each in noise.refits])
    table += _in_y_units(noise.unit, len(x))
    leader = np.argsort(noise.scores)[0]
    if not lowest(table[leader]) < noise.scores[leader] - _CONVINCING:
        return noise
    column = int(np.nanargmin(table)) % len(MEMORIES)
    return noise._replace(memory=float(MEMORIES[column]), scores=table[:, column])


def _in_y_units(unit: float, rows: int) -> float:
    """What a score gains when its residuals are multiplied by `unit`."""
    return 2 * (rows - 1) * math.log(unit)
