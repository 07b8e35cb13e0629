"""Counts, whose mean is a formula with shared parameters. Least squares gives the joint deviance its start."""

import numpy as np

from lsqfit.core.observations import Observations
from lsqfit.core.passes import ByGroup, Passes
from lsqfit.core.solution import Batch, Solved
from lsqfit.errors import FitError
from lsqfit.fitting.counts import as_reported, deviances_at, edge_notices, with_likelihood
from lsqfit.fitting.shared_nonlinear import fit_shared_nonlinear, joint_settings, searched_jointly, solved_at
from lsqfit.model.families import SOFTNESS
from lsqfit.optimize.deviance import PROFILED_STAGE, Counting, Deviance
from lsqfit.optimize.shared import JointFit


def fit_glm_shared(passes: Passes) -> Solved:
    return fit_shared_nonlinear(passes, _fit_jointly)


def _fit_jointly(passes: Passes, groups: ByGroup[Observations]) -> Solved:
    problem, family = passes.problem, passes.problem.family
    assert family
    counts = list(groups.values.values())
    settings, _ = joint_settings(problem, counts)
    objectives = [Deviance.of(each.objective, Counting(family), each.unit) for each in settings]
    fit = _best_of_starts(passes, counts, objectives)
    optimum = fit.minimum.parameters
    means = {
        key: each.objective_of(rows).fitted(own[None])[0]
        for (key, rows), each, own in zip(groups.values.items(), settings, optimum, strict=True)
    }
    deviances = passes.each_group(groups, lambda key, rows: deviances_at(problem, family, rows, means[key]))
    for key in deviances.failures.keys() - groups.failures.keys():
        raise deviances.failures[key]
    notices = {key: edge_notices(passes, family, rows, means[key]) for key, rows in groups.values.items()}
    final = family
    if any(notices.values()) or fit.problem.model.at_bounds(optimum).any():
        pooled = Observations.joined(counts)
        final = family.at_the_edge(pooled.y, pooled.sizes, np.concatenate(list(means.values())))
    working = {key: rows.working(final, means[key]) for key, rows in groups.values.items()}
    softer = JointFit.near([each.at_stage(PROFILED_STAGE) for each in objectives], fit.problem.is_shared, optimum)

    def finished(batch: Batch) -> Batch:
        (key,) = batch.keys
        return with_likelihood(batch._replace(joint_fit=softer), deviances.values[key]).with_notices({0: notices[key]})

    return solved_at(as_reported(problem, final), groups._replace(values=working), fit).each(finished)


def _best_of_starts(passes: Passes, counts: list[Observations], objectives: list[Deviance]) -> JointFit:
    """Least squares may see only spikes in sparse counts. So its weights are even, and it gets them smoothed too."""
    family, fits, errors = objectives[0].loss.family, list[JointFit](), list[FitError]()
    means = [family.first_guess(np.full_like(rows.y, rows.y.mean()), rows.sizes) for rows in counts]
    even = [rows.working(family, mean) for rows, mean in zip(counts, means, strict=True)]
    is_sparse = np.mean([np.mean(rows.y == 0) for rows in counts]) > 0.5
    for rows in [even, [_smoothed(each, passes.problem.inputs[0]) for each in even]] if is_sparse else [even]:
        try:
            fits.append(_least_deviance(objectives, searched_jointly(passes, rows)))
        except FitError as error:
            errors.append(error)
    if not fits:
        raise errors[0]
    return min(fits, key=lambda each: each.minimum.sse.sum())


def _smoothed(rows: Observations, x: str) -> Observations:
    """A running mean, over about the root of their number."""
    ordered, width = rows.take(np.lexsort((rows.y, rows.block.numbers[x]))), round(len(rows.y) ** 0.5)
    window = np.ones(width)
    return ordered._replace(y=np.convolve(ordered.y, window, "same") / np.convolve(ordered.y**0, window, "same"))


def _least_deviance(objectives: list[Deviance], rough: JointFit) -> JointFit:
    """Descents under an ever steeper edge, for as long as any group is past it."""
    is_shared, parameters = rough.problem.is_shared, rough.minimum.parameters
    for stage in range(len(SOFTNESS)):
        soft = [each.at_stage(stage) for each in objectives]
        parameters = JointFit.near(soft, is_shared, parameters).minimum.parameters
        if not any(each.is_beyond(own).any() for each, own in zip(soft, parameters, strict=True)):
            break
    return JointFit.near(objectives, is_shared, parameters)._replace(start_overruled=rough.start_overruled)
