"""The errors of a fit with shared parameters, by the same rule as for any other.

Each group is checked on its own rows. Its noise reaches its own parameters directly, and every group's through the
shared ones. So a group's covariance is its own part of the meat, plus the other groups' parts in the shared directions.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch
from lsqfit.errors import UsageError
from lsqfit.inference.assessment import Assessment, Diagnosis
from lsqfit.inference.covariance import (
    RobustCovariance,
    cluster_rows,
    covariances_of,
    requested_option,
    several_clusters,
    warnings_about,
    with_covariances,
)
from lsqfit.inference.diagnostics import chi2_tail
from lsqfit.inference.errors import assessment_of, assessments_of
from lsqfit.inference.messages import Cause, in_groups, noisy_groups
from lsqfit.inference.residuals import dot
from lsqfit.inference.sandwich import ClusterRows, Sandwich
from lsqfit.linalg.arrays import Floats
from lsqfit.linalg.conditioning import cholesky
from lsqfit.linalg.distributions import chi2_p, f_p
from lsqfit.linalg.precision import Precision, floats, wide
from lsqfit.model.predictor import Noise
from lsqfit.results.base import Key, Notice, group_label

_FALSE_ALARM = 0.01
_CLEAN_FAILURES = 0.03  # the share of clean groups in which some check fails
_MOST_CLUSTERED = 2000  # parameters in all


@np.errstate(all="ignore")
def with_joint_errors(
    passes: Passes, batches: Sequence[Batch], shared: Sequence[str], informations: Sequence[Floats]
) -> tuple[list[Batch], list[Notice]]:
    """The groups' batches, and warnings about all. `informations` are the products of each group's influence."""
    problem, sd, dof = passes.problem, float(batches[0].residual_sd()[0]), float(batches[0].dof[0])
    assessments = _assessments(passes, batches)
    batches = [each.checked_batch() for each in assessments]
    sse, own_dof = np.hstack([each.figures.get("sse", "dof") for each in assessments])
    together = Diagnosis()
    if (
        problem.has_absolute_errors
        and sd > 1
        and chi2_tail(np.nansum(sse, keepdims=True) * sd**2 / dof, np.nansum(own_dof)) < _FALSE_ALARM
    ):
        together.causes.append(assessments[0].wording.scatter(sd))
    usual = 1 / sd**2 if problem.has_absolute_errors and not together.causes else 1.0
    # A group that merely differs in what is shared is no noisier about its separate fit.
    separate = np.hstack([each.figures.get("variance", "tested_dof") for each in assessments])
    if is_unequal := _bartlett_p(*np.where(np.isnan(separate), [sse / own_dof, own_dof], separate)) < _FALSE_ALARM:
        together.causes.append(noisy_groups())
    diagnoses = [each.diagnoses.get(0) or Diagnosis() for each in assessments]
    together.causes += _located_causes(
        problem.by, {batch.keys[0]: each for batch, each in zip(batches, diagnoses, strict=True)}
    )
    if not (together.causes or requested_option(problem)):
        return batches, []
    joint: Sequence[RobustCovariance | None] = [None] * len(batches)
    if problem.cluster:
        found = _cr2(passes, assessments, shared_directions(batches, shared))
        joint = found if np.isfinite(sse).any() else joint
    else:
        parts = [each.get(0) for each in covariances_of(passes, assessments)]
        for group in np.flatnonzero((own_dof >= 1) & (sse > usual * own_dof) & is_unequal).tolist():
            variance, own = sse[group] / own_dof[group], np.full(len(batches[group].parameters.names), own_dof[group])
            parts[group] = parts[group] or RobustCovariance("Welch", variance * informations[group], own)
            diagnoses[group].noise = diagnoses[group].noise or Noise.constant(variance**0.5, round(own_dof[group]))
        if any(parts) or not requested_option(problem):
            joint = _combined(assessments, shared, parts, informations, usual)
    changed, growths = [], list[float]()
    for batch, covariance, diagnosis in zip(batches, joint, diagnoses, strict=True):
        diagnosis.causes = together.causes
        found_batch, growth = with_covariances(problem, batch, {0: covariance} if covariance else {}, {0: diagnosis})
        changed.append(found_batch)
        growths += growth.values()
    return changed, warnings_about(problem, int(dof), together, max(growths, default=None))


def _located_causes(by: Sequence[str], diagnoses: Mapping[Key, Diagnosis]) -> list[Cause]:
    """One of each kind, in the words of the first group that has it."""
    found = defaultdict[str, dict[Key, Cause]](dict)
    for key, diagnosis in diagnoses.items():
        for cause in diagnosis.causes:
            found[cause.kind].setdefault(key, cause)
    return [
        in_groups(cause, group_label(by, key), len(others)) for (key, cause), *others in map(dict.items, found.values())
    ]


def _assessments(passes: Passes, batches: Sequence[Batch]) -> list[Assessment]:
    """Among many groups some fail by chance. Unless more do than that explains, each must fail for all to count."""
    found = assessments_of(passes, batches)
    failed = sum(bool(each.diagnoses) for each in found)
    passed = len(found) - failed + 1
    # The binomial chance of so many, as the F distribution gives it.
    if not failed or f_p(failed / passed * (1 / _CLEAN_FAILURES - 1), 2 * passed, 2 * failed) < _FALSE_ALARM:
        return found
    return [assessment_of(passes, each.batch, len(found)) if each.diagnoses else each for each in found]


def _bartlett_p(variances: Floats, dof: Floats) -> float:
    """Whether the groups may all have one variance."""
    has_noise = (dof >= 1) & (variances > 0)
    variances, dof = variances[has_noise], dof[has_noise]
    if len(dof) < 2:
        return 1.0
    correction = 1 + (np.sum(1 / dof) - 1 / dof.sum()) / (3 * (len(dof) - 1))
    statistic = -dof @ np.log(variances / np.average(variances, weights=dof)) / correction
    return chi2_p(max(0.0, float(statistic)), len(dof) - 1)


def _places(batch: Batch, names: Sequence[str]) -> list[int]:
    return [list(batch.parameters.names).index(name) for name in names]


def shared_directions(batches: Sequence[Batch], shared: Sequence[str]) -> list[Floats]:
    """For each group, the same independent errors of the shared parameters, as orthonormal rows in its own basis."""
    with Precision(max(batch.bits for batch in batches)):
        places = _places(batches[0], shared)
        root = wide(cholesky(wide(batches[0].parameters.inverse[0][np.ix_(places, places)]), len(shared)))
        factors = (wide(batch.parameters.factor()[0][_places(batch, shared)]) for batch in batches)
        return [floats(root.solve(factor, algorithm="approx")) for factor in factors]


def _combined(
    assessments: Sequence[Assessment],
    shared: Sequence[str],
    parts: Sequence[RobustCovariance | None],
    informations: Sequence[Floats],
    usual: float,
) -> list[RobustCovariance]:
    """A group without a part of its own has the `usual` variance. Degrees of freedom are Satterthwaite's."""
    batches = [each.batch for each in assessments]
    views, pooled_dof = shared_directions(batches, shared), float(batches[0].dof[0])
    methods = {part.method for part in parts if part}
    method = next((each for each in ("HC3", "AR(1)", "HC2", "Welch") if each in methods), "scaled")
    excesses = [part.matrix - usual * own if part else 0 * own for part, own in zip(parts, informations, strict=True)]
    in_shared = [view @ excess @ view.T for view, excess in zip(views, excesses, strict=True)]
    total = np.sum(in_shared, axis=0)
    # By group and parameter: the variance that comes from its own part, and that squared over its degrees of freedom.
    contrasts = [each.contrasts[0] for each in assessments]
    own = [dot(c @ part.matrix, c) if part else np.zeros(len(c)) for c, part in zip(contrasts, parts, strict=True)]
    doubts = [variances**2 / part.dof if part else variances for variances, part in zip(own, parts, strict=True)]
    places = [_places(batch, shared) for batch in batches]
    from_parts, doubt = (sum(each[at] for each, at in zip(table, places, strict=True)) for table in (own, doubts))
    directions = contrasts[0][places[0]] @ views[0].T
    variances = usual + dot(directions @ total, directions)
    shared_dof = variances**2 / (doubt + (variances - from_parts) ** 2 / pooled_dof)
    found = []
    for group, view in enumerate(views):
        matrix = usual * np.eye(view.shape[1]) + excesses[group] + view.T @ (total - in_shared[group]) @ view
        variances, overlap = dot(contrasts[group] @ matrix, contrasts[group]), contrasts[group] @ view.T
        through_shared = np.minimum(
            dot(overlap @ (usual * np.eye(len(total)) + total), overlap), variances - own[group]
        )
        rest = variances - own[group] - through_shared
        dof = variances**2 / (doubts[group] + through_shared**2 / shared_dof.min() + rest**2 / pooled_dof)
        dof[places[group]] = shared_dof
        dof = np.full(len(dof), pooled_dof) if method == "HC3" else np.fmax(np.fmin(dof, pooled_dof), 1)
        found.append(RobustCovariance(method, matrix, dof))
    return found


def joint_sandwich(groups: Sequence[ClusterRows], views: Sequence[Floats]) -> tuple[Sandwich, list[Floats]]:
    """A cluster may reach across groups, so rows are put in one basis: the shared directions, then each group's.

    Beside the sandwich come the matrices that take each group's basis into that one.
    """
    shared, embeddings, parts = len(views[0]), [], []
    ends = np.cumsum([shared, *(view.shape[1] - shared for view in views)])
    for group, (rows, view) in enumerate(zip(map(ClusterRows.rotated, groups), views, strict=True)):
        embedding = np.zeros((view.shape[1], ends[-1]))
        embedding[:, :shared], embedding[:, ends[group] : ends[group + 1]] = view.T, np.linalg.svd(view)[2][shared:].T
        embeddings.append(embedding)
        parts.append(rows._replace(influence=rows.influence @ embedding))
    return ClusterRows.joined(parts).sandwich(), embeddings


def _cr2(passes: Passes, assessments: Sequence[Assessment], views: Sequence[Floats]) -> list[RobustCovariance]:
    batches, shared = [each.batch for each in assessments], len(views[0])
    if (count := shared + sum(view.shape[1] - shared for view in views)) > _MOST_CLUSTERED:
        raise UsageError(
            f"--cluster with --share takes at most {_MOST_CLUSTERED:,} parameters, and these are {count:,}."
        )
    found = cluster_rows(passes, batches)
    for error in (found.failures.get(batch.keys[0]) for batch in batches):
        if error:
            raise error
    rows = [found.values[batch.keys[0]] for batch in batches]
    several_clusters(
        passes.problem.cluster or "", rows[0]._replace(clusters=np.hstack([each.clusters for each in rows]))
    )
    robust, embeddings = joint_sandwich(rows, views)
    contrasts = [each.contrasts[0] @ embedding for each, embedding in zip(assessments, embeddings, strict=True)]
    dof = robust.dof(np.concatenate(contrasts)[None], batches[0].dof * 1.0)[0]
    (covariance,), each_dof = robust.covariance(), np.split(dof, np.cumsum([len(each) for each in contrasts])[:-1])
    return [
        RobustCovariance("CR2", each @ covariance @ each.T, own) for each, own in zip(embeddings, each_dof, strict=True)
    ]
