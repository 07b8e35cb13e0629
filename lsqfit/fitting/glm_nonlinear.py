"""Counts, whose mean is a non-linear formula. Least squares finds the basin, and the deviance has the last word."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lsqfit.core.kept_rows import KeptRows
from lsqfit.core.observations import Observations
from lsqfit.core.passes import ByGroup, Passes
from lsqfit.core.sample import Sample
from lsqfit.core.solution import Batch, Solved
from lsqfit.design.problem import Problem
from lsqfit.expressions.tree import over
from lsqfit.fitting.counts import edge_notices, refuse_impossible, with_likelihood
from lsqfit.fitting.nonlinear import Setting, batch_at_minimum, blame_rows
from lsqfit.linalg.arrays import Floats
from lsqfit.model.families import SOFTNESS, Deviances, Family
from lsqfit.optimize.deviance import PROFILED_STAGE, Counting, Deviance, deviance_profiles, least_deviance
from lsqfit.optimize.diagnose import UndefinedError
from lsqfit.optimize.problem import Objective
from lsqfit.results.base import Key


def fit_glm_nonlinear(passes: Passes) -> Solved:
    return Solved.of(passes.each_group(passes.fold(Sample.for_search), partial(_fit_group, passes)))


def _fit_group(passes: Passes, key: Key, sample: Sample) -> Batch:
    problem, family, rows = passes.problem, passes.problem.family, sample.observations()
    assert family
    setting = Setting.of(problem, rows)
    plain_of, unit = setting.objective_of, setting.unit

    def posed_as(objective_of: Callable[[Observations], Objective]) -> Setting:
        changed = setting._replace(objective=objective_of(rows).sorted(), objective_of=objective_of)
        return changed.streamed(passes, key, sample)

    deviance = posed_as(lambda part: Deviance.of(plain_of(part), Counting(family), unit)).objective
    assert isinstance(deviance, Deviance)
    try:
        deviance, found = least_deviance(deviance, setting.objective, setting.start, passes.dataset.reading.progress)
    except UndefinedError:
        blame_rows(passes, key, setting, rows)
        raise
    model = setting.objective.model._replace(low=deviance.model.low, high=deviance.model.high)

    def means(part: Observations) -> Floats:
        return np.asarray(plain_of(part).fitted(found.parameters[None])[0])

    def summed(group: Key, part: Observations) -> Deviances | None:
        return _deviances(problem, family, part, means(part)) if group == key else None

    notices = edge_notices(passes, family, rows, means(rows))
    is_held = bool(notices) or model.at_bounds(found.parameters).any()
    final = family.at_the_edge(rows.sizes, means(rows)) if is_held else family

    def working(part: Observations) -> Observations:
        return part.working(final, means(part))

    deviances = summed(key, rows) if sample.is_whole else passes.fold(summed).of(key)
    assert deviances
    at_optimum = posed_as(lambda part: plain_of(working(part))._replace(model=model))
    batch = with_likelihood(batch_at_minimum(_as_reported(problem, final), key, at_optimum, found, rows), deviances)
    if sample.is_whole:
        profiler = partial(deviance_profiles, deviance, found.parameters)
        batch = batch._replace(kept_rows=KeptRows.of(problem, working(rows)), deviance_profiles=profiler)
    return batch.with_notices({0: notices})


def fit_glm_shared(passes: Passes) -> Solved:
    from lsqfit.fitting.shared_nonlinear import fit_shared_nonlinear

    return fit_shared_nonlinear(passes, _fit_jointly)


def _fit_jointly(passes: Passes, groups: ByGroup[Observations]) -> Solved:
    from lsqfit.fitting.shared_nonlinear import joint_settings, searched_jointly, solved_at
    from lsqfit.optimize.shared import JointFit

    problem, family, counts = passes.problem, passes.problem.family, list(groups.values.values())
    assert family
    rough = searched_jointly(passes, [rows.working(family, family.first_guess(rows.y, rows.sizes)) for rows in counts])
    settings, is_shared = joint_settings(problem, counts)[0], rough.problem.is_shared
    objectives = [Deviance.of(each.objective, Counting(family), each.unit) for each in settings]
    parameters = rough.minimum.parameters
    for stage in range(len(SOFTNESS)):
        soft = [each.at_stage(stage) for each in objectives]
        parameters = JointFit.near(soft, is_shared, parameters).minimum.parameters
        if not any(each.is_beyond(own).any() for each, own in zip(soft, parameters, strict=True)):
            break
    fit = JointFit.near(objectives, is_shared, parameters)
    means = {
        key: each.objective_of(rows).fitted(own[None])[0]
        for (key, rows), each, own in zip(groups.values.items(), settings, fit.minimum.parameters, strict=True)
    }
    deviances = passes.each_group(groups, lambda key, rows: _deviances(problem, family, rows, means[key]))
    for key in deviances.failures.keys() - groups.failures.keys():
        raise deviances.failures[key]
    notices = {key: edge_notices(passes, family, rows, means[key]) for key, rows in groups.values.items()}
    is_held, final = any(notices.values()) or fit.problem.model.at_bounds(fit.minimum.parameters).any(), family
    if is_held:
        final = family.at_the_edge(Observations.joined(counts).sizes, np.concatenate(list(means.values())))
    working = {key: rows.working(final, means[key]) for key, rows in groups.values.items()}

    softer = JointFit.near([each.at_stage(PROFILED_STAGE) for each in objectives], is_shared, fit.minimum.parameters)

    def finished(batch: Batch) -> Batch:
        (key,), batch = batch.keys, batch._replace(joint_fit=softer)
        return with_likelihood(batch, deviances.values[key]).with_notices({0: notices[key]})

    return solved_at(_as_reported(problem, final), groups._replace(values=working), fit).each(finished)


def _deviances(problem: Problem, family: Family, rows: Observations, means: Floats) -> Deviances:
    refuse_impossible(family, problem.y.label, rows, means)
    return family.deviances(rows.y, rows.sizes, means)


def _as_reported(problem: Problem, family: Family) -> Problem:
    """Its y is the expression that the rows hold."""
    y = over(problem.y.node, problem.weighting.node) if problem.weighting else problem.y.node
    return problem._replace(model=problem.model._replace(response=family), y=problem.y._replace(node=y))
