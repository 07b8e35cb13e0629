"""Covariances other than the textbook's: find the one that each fit calls for, and put it in the fit's errors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import compress
from typing import NamedTuple

import numpy as np

from lsqfit.core.linearisation import linearise
from lsqfit.core.observations import Observations
from lsqfit.core.passes import ByGroup, Passes
from lsqfit.core.sample import ALL_ROWS
from lsqfit.core.solution import Batch, Solved, Widening
from lsqfit.design.faults import BadRowsError
from lsqfit.design.problem import Problem
from lsqfit.errors import DataError, quoted
from lsqfit.inference.assessment import Assessment, Diagnosis
from lsqfit.inference.delta import DeltaMethod, standard_errors
from lsqfit.inference.messages import Cause, errors_notice, one_cluster, unmet_request
from lsqfit.inference.noise import raised, upper_bound
from lsqfit.inference.residuals import contrasts_of, dot, taken
from lsqfit.inference.sandwich import ClusterRows, Sandwich
from lsqfit.inference.screening import FEWEST_DOF
from lsqfit.inference.series import Correlated
from lsqfit.linalg.arrays import Floats
from lsqfit.linalg.generic import sandwich
from lsqfit.linalg.precision import Precision
from lsqfit.linalg.small import symmetric_power
from lsqfit.model.curves import usable_slopes
from lsqfit.model.predictor import Noise, Predictor
from lsqfit.read.labels import lacks_level
from lsqfit.read.table import Block
from lsqfit.results.base import Key, Notice

_FROM_ONE_CLUSTER = 0.2  # a share of a variance, from which it is worth a warning


class RobustCovariance(NamedTuple):
    """Of one fit, in the units of `Residuals`."""

    method: str  # as the literature names it
    matrix: Floats
    dof: Floats  # of each parameter's variance


def with_robust_errors(passes: Passes, solved: Solved, assessments: Sequence[Assessment]) -> Solved:
    problem = passes.problem
    if problem.cluster:
        clusters = cluster_rows(passes, solved.batches)
        assessments = [each for each in assessments if each.batch.keys[0] in clusters.values]
        found = [_cr2(problem, each, clusters.values[each.batch.keys[0]]) for each in assessments]
        solved = solved._replace(failures={**clusters.failures, **solved.failures})
    else:
        found = covariances_of(passes, assessments)
    batches = []
    for assessment, covariances in zip(assessments, found, strict=True):
        batch, is_scattered = assessment.checked_batch(), assessment.is_scattered()
        diagnoses = assessment.diagnoses
        for place in np.flatnonzero(is_scattered).tolist():
            diagnoses[place].causes.append(assessment.wording.scatter(assessment.excess[place]))
            if requested_option(problem) is None:
                covariances.setdefault(place, scaled_to_scatter(batch, place))
        batch, growths = with_covariances(problem, batch, covariances, diagnoses)
        places = range(len(batch.keys)) if requested_option(problem) else growths
        dof = batch.dof
        notices = {at: warnings_about(problem, dof[at], diagnoses.get(at), growths.get(at)) for at in places}
        batches.append(batch.with_notices(notices))
    return solved._replace(batches=batches)


def requested_option(problem: Problem) -> str | None:
    """The option that names the errors, whatever the checks say."""
    if problem.cluster:
        return "--cluster"
    return f"--errors {problem.spec.errors}" if problem.spec.errors in ("hc3", "correlated") else None


def scaled_to_scatter(batch: Batch, place: int) -> RobustCovariance:
    _, parameters, rank = batch.parameters.factor().shape
    return RobustCovariance("scaled", np.eye(rank), np.full(parameters, float(batch.dof[place])))


def covariances_of(passes: Passes, assessments: Sequence[Assessment]) -> list[dict[int, RobustCovariance]]:
    """For each batch, by place: those of the fits that fail a check, or of all if --errors names them."""
    errors = passes.problem.spec.errors
    found = []
    sampled = {}  # by key, the long fits that need a pass, each with the covariances of its batch
    for assessment in assessments:
        covariances: dict[int, RobustCovariance] = {}
        found.append(covariances)
        diagnoses, batch = assessment.diagnoses, assessment.batch
        is_wanted = np.full(len(batch.keys), errors == "hc3") & (batch.dof > 0)
        for place, each in diagnoses.items():
            is_wanted[place] |= bool(each.series or (each.causes and errors != "correlated"))
        for rows in assessment.each_rows() if is_wanted.any() else ():
            if not is_wanted[rows.groups].any():
                continue
            rows = taken(rows, is_wanted[rows.groups])
            robust, pooled_dof = Sandwich(rows.influence, rows.values, rows.counts), batch.dof[rows.groups] * 1.0
            contrasts = assessment.contrasts[rows.groups]
            if errors == "hc3":
                method, dof = "HC3", np.broadcast_to(pooled_dof[:, None], contrasts.shape[:2])
            else:
                method, dof = "HC2", robust.dof(contrasts, pooled_dof)
            for place, *own in zip(rows.groups.tolist(), robust.covariance(hc3=errors == "hc3"), dof, strict=True):
                covariances[place] = RobustCovariance(method, *own)
            # HC3 is asked for to the digit, and a sample has too few rows of each of many levels.
            if rows.long and (errors == "hc3" or batch.model.effects):
                sampled[batch.keys[0]] = batch, covariances
    for key, meat in _meats(passes, {key: batch for key, (batch, _) in sampled.items()}).items():
        _, covariances = sampled[key]
        covariances[0] = covariances[0]._replace(matrix=meat)
    if errors == "hc3":
        return found
    for assessment, covariances in zip(assessments, found, strict=True):
        for place, hc2 in covariances.items():
            diagnosis, is_binned = assessment.diagnoses[place], assessment.batch.rows[place] > ALL_ROWS
            if diagnosis.series:
                covariances[place] = _of_series(
                    diagnosis.series, hc2, is_whitened=diagnosis.has("unequal") and not is_binned
                )
    return found


def _of_series(series: Correlated, hc2: RobustCovariance, *, is_whitened: bool) -> RobustCovariance:
    """Never less than the sandwich. Where unequal noise was taken out first, the sandwich puts it back."""
    matrix, independent = series.covariance, hc2.matrix[None]
    if is_whitened:
        root = symmetric_power(upper_bound(independent, np.eye(len(hc2.matrix))[None]), 0.5)
        matrix = root @ matrix @ root
    return RobustCovariance("AR(1)", upper_bound(matrix, independent)[0], np.clip(hc2.dof, 1, round(series.dof[0])))


class _Linearising(NamedTuple):
    """What a pass needs to put one fit's rows in the units of `Residuals`, here or on another machine."""

    problem: Problem
    predictor: Predictor
    sd: float
    columns: int

    @staticmethod
    def of(problem: Problem, batch: Batch) -> _Linearising:
        return _Linearising(
            problem, batch.predictor(textbook=True), batch.residual_sd()[0], len(batch.parameters.names)
        )

    def parts(self, observations: Observations) -> Iterator[tuple[Block, Floats, Floats]]:
        """The rows, their influence and their residuals, a slice at a time."""
        for part in observations.slices(2 * self.columns):  # twice as many arrays are alive as in the fit
            rows = linearise(self.problem, self.predictor, part)
            yield part.block, usable_slopes(rows.influence), np.nan_to_num(rows.residuals / self.sd)


def _meats(passes: Passes, batches: Mapping[Key, Batch]) -> Mapping[Key, Floats]:
    """The sandwiches of some long fits, from all their rows."""
    problem = passes.problem
    fits = {key: _Linearising.of(problem, batch) for key, batch in batches.items()}

    def meat(key: Key, observations: Observations) -> Floats | None:
        if key not in fits:
            return None
        parts = (Sandwich(influence[None], values[None]) for _, influence, values in fits[key].parts(observations))
        return np.asarray(sum(each.covariance(hc3=problem.spec.errors == "hc3")[0] for each in parts))

    return passes.fold(meat).values if fits else {}


def cluster_rows(passes: Passes, batches: Sequence[Batch]) -> ByGroup[ClusterRows]:
    """One pass. Each batch is of one group."""
    from hashlib import blake2b

    problem, name = passes.problem, passes.problem.cluster or ""
    fits = {batch.keys[0]: _Linearising.of(problem, batch) for batch in batches}

    def rotated(key: Key, observations: Observations) -> ClusterRows | None:
        if key not in fits:
            return None
        labels = observations.block.labels[name]
        if (is_missing := lacks_level(labels, problem.missing_texts)).any():
            complaint = (
                f"{quoted(name)} is missing, and --cluster needs it. Fill it in, or leave such rows out with --where."
            )
            raise BadRowsError(observations.block.places[is_missing], complaint)
        # A hash numbers the clusters alike in every block, and on every machine.
        digests = (blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest() for text in labels.values)
        numbers = np.frombuffer(b"".join(digests), np.int64)
        parts = (
            ClusterRows(numbers[block.labels[name].codes], influence.T, values).rotated()
            for block, influence, values in fits[key].parts(observations)
        )
        return reduce(ClusterRows.merged, parts)

    found = passes.fold(rotated)
    if problem.shares_some:  # the clusters of all groups count together
        return found
    return passes.each_group(found, lambda _, rows: several_clusters(name, rows))


def several_clusters(name: str, rows: ClusterRows) -> ClusterRows:
    if (rows.clusters == rows.clusters[0]).all():
        raise DataError(
            f"--cluster: {quoted(name)} is the same in every row that is fitted, and errors from the scatter between "
            "clusters need at least two. Name another column, or leave --cluster out."
        )
    return rows


def _cr2(problem: Problem, assessment: Assessment, rows: ClusterRows) -> dict[int, RobustCovariance]:
    if not np.isfinite(assessment.figures.values["sse"][0]) or not assessment.batch.dof[0]:  # there are no residuals
        return {}
    robust, batch = rows.sandwich(), assessment.batch
    is_unseen = dot(assessment.contrasts @ robust.unseen(), assessment.contrasts)[0] > _FROM_ONE_CLUSTER
    # Where the model has a level for each cluster, those coefficients are about their own clusters, and are right.
    if is_unseen.all() or (is_unseen.any() and problem.cluster not in batch.model.levels):
        assessment.diagnoses[0].notices.append(one_cluster(list(compress(batch.parameters.names, is_unseen))))
    dof = robust.dof(assessment.contrasts, assessment.batch.dof * 1.0)
    return {0: RobustCovariance("CR2", robust.covariance()[0], dof[0])}


def with_covariances(
    problem: Problem, batch: Batch, covariances: Mapping[int, RobustCovariance], diagnoses: Mapping[int, Diagnosis]
) -> tuple[Batch, dict[int, float]]:
    """The batch with these errors; and for each fit that has them, the most that one exceeds the textbook's."""
    if not covariances:
        return batch, {}
    with Precision(batch.bits):
        changed = _with_widenings(problem, batch, covariances, diagnoses)
        delta = DeltaMethod.of(batch.parameters, list(batch.coefficients.values()))
        ratios = standard_errors(changed, delta)[0] / delta.std_errors(batch.textbook.covariance)
    growths = np.fmax.reduce(ratios.astype(float), axis=1, initial=1)
    return batch if problem.spec.errors == "profile" else changed, {at: float(growths[at]) for at in covariances}


def warnings_about(problem: Problem, dof: int, diagnosis: Diagnosis | None, growth: float | None) -> list[Notice]:
    """`growth` is None for a fit that got no covariance. Errors that were asked for, and given, need no warning."""
    if option := requested_option(problem):
        fewest_dof = FEWEST_DOF if problem.spec.errors == "correlated" else 1
        return [unmet_request(option, int(dof), fewest_dof)] if growth is None else []
    return errors_notice(diagnosis.causes if diagnosis else [], growth or 1, is_applied=problem.spec.errors == "auto")


def _with_widenings(
    problem: Problem, batch: Batch, covariances: Mapping[int, RobustCovariance], diagnoses: Mapping[int, Diagnosis]
) -> Batch:
    errors, places = batch.errors, np.array(list(covariances))
    matrices = np.array([each.matrix for each in covariances.values()])
    dof = np.array([each.dof for each in covariances.values()])
    own = [diagnoses.get(place) or Diagnosis() for place in covariances]
    # The textbook's errors, in units of the residual SD. Given σ are 1/SD of those, unless the scatter belies them.
    sd, pooled_dof = batch.residual_sd()[places], batch.dof[places]
    keeps_sigma = problem.has_absolute_errors & ~np.array([each.has("scatter") for each in own])
    is_scaled = problem.has_absolute_errors & ~keeps_sigma & (sd >= 1)
    usual = np.where(problem.has_absolute_errors & ~is_scaled, 1 / sd, 1)
    has_floor = not problem.cluster and problem.spec.errors != "hc3"
    covariance, parameter_dof = errors.covariance.copy(), np.repeat(errors.dof[:, None], dof.shape[1], axis=1)
    factor, floor = batch.parameters.factor()[places], np.zeros(len(batch.keys))
    covariance[places] = sandwich(factor, matrices) * batch.sums.variance(batch.dof)[places][:, None, None]
    parameter_dof[places] = np.minimum(dof, pooled_dof[:, None])
    if has_floor:
        floor[places] = np.where(is_scaled, sd, 1)  # exactly 1, by which `floor_dof` knows the textbook's
    errors = errors._replace(covariance=covariance, parameter_dof=parameter_dof, floor=floor)

    # A curve has one number of degrees of freedom for all its points: the harmonic mean of its parameters'.
    delta = DeltaMethod(batch.parameters.values, None, np.ones(dof.shape[1], bool))
    dof, curve_dof = standard_errors(batch._replace(errors=errors), delta)[1][places], errors.dof.copy()
    curve_dof[places] = np.clip(np.round(1 / (1 / dof).mean(axis=1)), 1, pooled_dof)
    if has_floor:
        matrices = _for_a_band(matrices, usual**2, contrasts_of(factor), raised(dof, curve_dof[places, None]))

    kinds, methods, widenings = list(errors.kind), list(errors.method), {}
    requested = "cluster" if problem.cluster else problem.spec.errors
    for each, (place, diagnosis) in enumerate(zip(covariances, own, strict=True)):
        kinds[place] = _kind_of(diagnosis.causes) if requested == "auto" else requested
        methods[place] = covariances[place].method
        noise = diagnosis.noise
        if noise is None or (len(noise.factors) == 1 and noise.factors[0] < usual[each]):
            noise = Noise.constant(usual[each], None if keeps_sigma[each] else int(pooled_dof[each]))
        widenings[place] = Widening(matrices[each], noise, covariances[place].matrix)
    return batch._replace(errors=errors._replace(kind=kinds, method=methods, dof=curve_dof, widenings=widenings))


def _for_a_band(matrices: Floats, least: Floats, contrasts: Floats, factors: Floats) -> Floats:
    """At least the textbook's in every direction, and stretched until each parameter's variance has its factor.

    So a band is as wide as it should be where it rests on a few noisy rows, which have fewer degrees of freedom.
    """
    wanted = np.maximum(dot(contrasts @ matrices, contrasts), least[:, None]) * factors
    for place in np.flatnonzero((factors > 1.02).any(axis=0)):
        along = matrices @ contrasts[:, place, :, None]
        variance = dot(contrasts[:, place], along[..., 0])
        stretch = np.fmax((wanted[:, place] - variance) / variance**2, 0) * (factors[:, place] > 1.02)
        matrices = matrices + np.nan_to_num(stretch, posinf=0)[:, None, None] * along * along.mT
    return upper_bound(matrices, np.eye(matrices.shape[1]) * least[:, None, None])


def _kind_of(causes: Sequence[Cause]) -> str:
    present = {cause.kind for cause in causes}
    return "+".join(kind for kind in ("missed-curve", "correlated", "unequal", "scatter") if kind in present)
