"""Shared parameters of a formula: find the joint minimum, and take each group's errors from the Jacobian there."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from lsqfit.core.kept_rows import KeptRows
from lsqfit.core.observations import Observations
from lsqfit.core.passes import ByGroup, Passes
from lsqfit.core.sample import ALL_ROWS
from lsqfit.core.solution import Solved
from lsqfit.design.problem import Problem
from lsqfit.expressions.tree import constant
from lsqfit.fitting.nonlinear import (
    Setting,
    Tangent,
    batch_at_minimum,
    blame_rows,
    inputs_of,
    move_for,
    range_of_x,
    unit_of,
)
from lsqfit.fitting.shared import PartitionedGram, require_determined, schur_complements, shared_names
from lsqfit.optimize.diagnose import UndefinedError
from lsqfit.optimize.minimum import Minimum
from lsqfit.optimize.reparameterize import ORIGIN, origin_of
from lsqfit.optimize.shared import JointFit
from lsqfit.results.base import Key, Notice

_LOOSE = Notice(
    "loose-parameters",
    "The data does not pin down this group's own parameters, as with a flat response or too few rows. "
    "Their estimates and standard errors mean little.",
)


def _by_least_squares(passes: Passes, groups: ByGroup[Observations]) -> Solved:
    return solved_at(passes.problem, groups, searched_jointly(passes, list(groups.values.values())))


def fit_shared_nonlinear(
    passes: Passes, method: Callable[[Passes, ByGroup[Observations]], Solved] = _by_least_squares
) -> Solved:
    """`method` is given the rows of all groups."""
    groups = passes.each_group(passes.fold(lambda _, rows: [rows.bare()]), lambda _, parts: Observations.joined(parts))

    def defined(key: Key, rows: Observations) -> Observations:
        blame_rows(passes, key, Setting.of(passes.problem, rows), rows)
        return rows

    def jointly(chosen: ByGroup[Observations]) -> Solved:
        if not chosen.values:
            raise next(iter(chosen.failures.values()))
        return method(passes, chosen)

    try:
        return jointly(groups)
    except UndefinedError:  # a group that has rows at fault fails alone
        others = passes.each_group(groups, defined)
        if len(others.values) == len(groups.values):
            raise
        return jointly(others)


def searched_jointly(passes: Passes, groups: Sequence[Observations]) -> JointFit:
    settings, _ = joint_settings(passes.problem, groups)
    first = settings[0]
    shared = shared_names(passes.problem, passes.problem.model)
    is_shared = np.isin([each.text for each in first.objective.model.parameters], shared)
    objectives = [each.objective for each in settings]
    return JointFit.of(objectives, is_shared, first.unit, first.start, passes.dataset.reading.progress)


def solved_at(problem: Problem, groups: ByGroup[Observations], fit: JointFit) -> Solved:
    joint, own = joint_settings(problem, list(groups.values.values()))
    is_shared = fit.problem.is_shared
    own_slots, shared_slots = ((1 + np.flatnonzero(mask)).tolist() for mask in (~is_shared, is_shared))
    columns = {
        key: PartitionedGram(Tangent.of(parameters, each.unit, each.objective).gram, own_slots, shared_slots)
        for key, parameters, each in zip(groups.values, fit.minimum.parameters, joint, strict=True)
    }
    problem = problem._replace(complements=schur_complements(columns, of_residuals=True))
    batches = []
    for place, (key, rows) in enumerate(groups.values.items()):
        found = Minimum(fit.minimum.parameters[place], start_overruled=fit.start_overruled)
        batch = batch_at_minimum(problem, key, own[place], found, rows)
        if len(rows.y) <= ALL_ROWS:
            batch = batch._replace(kept_rows=KeptRows.of(problem, rows))
        batches.append(batch._replace(joint_fit=fit, notices={0: [_LOOSE]} if fit.is_loose[place] else batch.notices))
    return require_determined(Solved(batches, groups.failures, groups.dropped), shared_names(problem, problem.model))


def joint_settings(problem: Problem, groups: Sequence[Observations]) -> tuple[list[Setting], list[Setting]]:
    """Each group's setting for the search, where all have one formula, and for its own report.

    Runs that lie far apart each need an origin of their own. For the search that is one more input.
    """
    low, high = np.array([range_of_x(problem, rows) for rows in groups]).T
    move = move_for(problem, low, high)
    pooled = Observations.joined(groups)
    inputs, unit = inputs_of(problem, pooled), unit_of(pooled)
    origins = map(origin_of, low.tolist(), high.tolist())
    joint, own = [], []
    for rows, origin in zip(groups, origins, strict=True):
        own.append(Setting.about(problem, rows, move.at(origin), inputs, unit))
        joint.append(
            Setting.about(problem, rows, move, inputs | {ORIGIN: constant(origin)}, unit) if move.back else own[-1]
        )
    return joint, own
