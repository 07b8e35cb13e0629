"""Counts, whose mean is a non-linear formula. Least squares finds the basin, and the deviance has the last word."""

from functools import partial

import numpy as np

from lsqfit.core.kept_rows import KeptRows
from lsqfit.core.observations import Observations
from lsqfit.core.passes import Passes
from lsqfit.core.sample import Sample
from lsqfit.core.solution import Batch, Solved
from lsqfit.fitting.counts import as_reported, deviances_at, edge_notices, with_likelihood
from lsqfit.fitting.nonlinear import Setting, batch_at_minimum, blaming_rows
from lsqfit.linalg.arrays import Floats
from lsqfit.model.families import Deviances
from lsqfit.optimize.deviance import Counting, Deviance, deviance_profiles, least_deviance
from lsqfit.optimize.problem import Objective
from lsqfit.results.base import Key


def fit_glm_nonlinear(passes: Passes) -> Solved:
    return Solved.of(passes.each_group(passes.fold(Sample.for_search), partial(_fit_group, passes)))


def _fit_group(passes: Passes, key: Key, sample: Sample) -> Batch:
    problem, family, rows = passes.problem, passes.problem.family, sample.observations()
    assert family
    setting = Setting.of(problem, rows)
    plain_of, unit = setting.objective_of, setting.unit

    def deviance_of(part: Observations) -> Deviance:
        return Deviance.of(plain_of(part), Counting(family), unit)

    deviance = setting.posed_as(deviance_of, rows).streamed(passes, key, sample).objective
    assert isinstance(deviance, Deviance)
    with blaming_rows(passes, key, setting, rows):
        deviance, found = least_deviance(deviance, setting.objective, setting.start, passes.dataset.reading.progress)
    model = setting.objective.model._replace(low=deviance.model.low, high=deviance.model.high)

    def means(part: Observations) -> Floats:
        return np.asarray(plain_of(part).fitted(found.parameters[None])[0])

    def summed(part: Observations) -> Deviances:
        return deviances_at(problem, family, part, means(part))

    notices = edge_notices(passes, family, rows, means(rows))
    is_held = bool(notices) or model.at_bounds(found.parameters).any()
    final = family.at_the_edge(rows.y, rows.sizes, means(rows)) if is_held else family

    def working(part: Observations) -> Observations:
        return part.working(final, means(part))

    def working_objective(part: Observations) -> Objective:
        return plain_of(working(part))._replace(model=model)

    deviances = summed(rows) if sample.is_whole else passes.fold_one(key, summed)
    at_optimum = setting.posed_as(working_objective, rows).streamed(passes, key, sample)
    batch = with_likelihood(batch_at_minimum(as_reported(problem, final), key, at_optimum, found, rows), deviances)
    if sample.is_whole:
        profiler = partial(deviance_profiles, deviance, found.parameters)
        batch = batch._replace(kept_rows=KeptRows.of(problem, working(rows)), deviance_profiles=profiler)
    return batch.with_notices({0: notices})
