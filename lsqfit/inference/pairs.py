"""The error of `value - weight·reference`, for two groups of one run.

Groups that were fitted apart are independent, and each has its own variance. Shared parameters tie their estimates
together, and so do clusters that reach into both, as subjects do who were measured under each treatment.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch
from lsqfit.expressions.tree import Node
from lsqfit.inference.delta import DeltaMethod
from lsqfit.inference.derived import able_to_evaluate
from lsqfit.linalg.arrays import Floats, Integers, lengths
from lsqfit.linalg.precision import Precision, floats, wide


class Pairs(NamedTuple):
    """Groups are known by their numbers, counted through the batches."""

    batches: Sequence[Batch]
    nodes: Sequence[Sequence[Node]]  # by batch and name: what is compared; 0 where a batch lacks the name
    groups: Integers  # by pair: a group, and its reference
    shared: Sequence[str]  # the parameters that all groups have in common


class Combined(NamedTuple):
    """By weight, pair and name."""

    error: Floats
    dof: Floats
    textbook_error: Floats | None = None  # only with shared parameters


def combined_errors(passes: Passes, pairs: Pairs, errors: Floats, dof: Floats, weights: Floats) -> Combined:
    """`errors` and `dof` are by group and name, and `weights` as the result is."""
    own, other = pairs.groups.T
    parts = np.array(np.broadcast_arrays(errors[own], np.abs(weights) * errors[other]))
    size = np.hypot(*parts)
    shares = np.where(size > 0, parts / size, np.sqrt(0.5)) ** 2
    satterthwaite = np.round(1 / (shares[0] ** 2 / dof[own] + shares[1] ** 2 / dof[other]), 9)
    if not (pairs.shared or passes.problem.cluster):
        return Combined(size, satterthwaite)
    # Taken in units of `size`, no square leaves float64's range.
    multipliers = np.array([1 / size, -weights / size])
    *variances, dof = _of_correlated(passes, pairs, multipliers, satterthwaite)
    error, textbook = (np.where(size > 0, size * np.sqrt(variance), size) for variance in variances)
    return Combined(error, dof, textbook)


class _Loadings(NamedTuple):
    """How the noise moves one group's values, by name."""

    directions: Floats  # per unit of noise, in the group's orthonormal basis
    through_sd: Floats  # the error that comes from residual_sd, for values that use it

    @staticmethod
    def of(batch: Batch, nodes: Sequence[Node]) -> "_Loadings":
        with Precision(batch.bits):
            source, count = able_to_evaluate(batch, nodes), len(batch.parameters.names)
            slopes = DeltaMethod.of(source.parameters, nodes).all_slopes()[0]
            directions = floats(wide(slopes[:, :count]) * wide(batch.parameters.factor()[0]))
            sd_error = np.sqrt(source.textbook.covariance[0].diagonal()[count:])
            return _Loadings(np.nan_to_num(directions), (slopes[:, count:] * sd_error).astype(float).sum(axis=1))


def _of_correlated(passes: Passes, pairs: Pairs, multipliers: Floats, dof: Floats) -> tuple[Floats, Floats, Floats]:
    """The variance of the multiples' sum, the textbook's, and the degrees of freedom. Each batch is of one group."""
    from lsqfit.inference.joint import shared_directions

    problem, batches, first = passes.problem, pairs.batches, pairs.batches[0]
    loadings = list(map(_Loadings.of, batches, pairs.nodes))
    through_sd = multipliers * np.array([each.through_sd for each in loadings])[pairs.groups.T][:, None]
    directions = [each.directions for each in loadings]
    if not pairs.shared:
        variance, dof = _of_clusters(passes, pairs, directions, None, multipliers, dof)
        return variance + (through_sd**2).sum(axis=0), np.full_like(variance, np.nan), dof
    views = shared_directions(batches, pairs.shared)
    sd = first.residual_sd()[0]
    dof = np.where(np.isinf(dof), dof, np.minimum(dof, first.dof[0]))
    identities = [np.eye(view.shape[1]) for view in views]
    unit = 1.0 if problem.has_absolute_errors else sd
    variance = textbook = _of_shared(pairs, directions, views, identities, multipliers * unit)
    if problem.cluster:
        variance, dof = _of_clusters(passes, pairs, directions, views, multipliers, dof)
    elif first.errors.widenings and first.errors.floor is not None:
        covariances = [batch.errors.widenings[0].covariance for batch in batches]
        widened = _of_shared(pairs, directions, views, covariances, multipliers * sd)
        variance = np.maximum(widened, textbook * first.errors.floor[0] ** 2)
    return variance + through_sd.sum(axis=0) ** 2, textbook, dof


def _of_shared(
    pairs: Pairs,
    directions: Sequence[Floats],
    views: Sequence[Floats],
    covariances: Sequence[Floats],
    multipliers: Floats,
) -> Floats:
    """A value moves with the shared parameters, and in directions of its own, which no other group's noise reaches."""
    along, across, alone = [], [], []
    for loading, view, covariance in zip(directions, views, covariances, strict=True):
        along.append(loading @ view.T)
        own = loading - along[-1] @ view
        across.append(own @ covariance @ view.T)
        length = lengths(own, 1)
        alone.append(length * np.sqrt(np.vecdot(own / length[:, None] @ covariance, own / length[:, None])))

    def multiplied(by_group: Sequence[Floats]) -> Floats:
        return np.asarray(multipliers[..., None] * np.array(by_group)[pairs.groups.T][:, None])

    # What the two have in common cancels here, before it is squared.
    shared, mixed = multiplied(along).sum(axis=0), multiplied(across).sum(axis=0)
    of_shared = views[0] @ covariances[0] @ views[0].T
    of_own = (multiplied([each[:, None] for each in alone]) ** 2).sum(axis=(0, -1))
    return np.asarray(np.vecdot(shared, shared @ of_shared + 2 * mixed) + of_own)


def _of_clusters(
    passes: Passes,
    pairs: Pairs,
    directions: Sequence[Floats],
    views: Sequence[Floats] | None,
    multipliers: Floats,
    dof: Floats,
) -> tuple[Floats, Floats]:
    """CR2 on the rows of both groups or, with shared parameters, of all. A fit without residuals adds nothing."""
    from lsqfit.inference.covariance import cluster_rows
    from lsqfit.inference.joint import joint_sandwich

    batches = pairs.batches
    found = cluster_rows(passes, batches).values
    rows = [found[batch.keys[0]] for batch in batches]
    sds = [batch.residual_sd()[0] for batch in batches]
    variance, dof = np.full((2, *dof.shape), np.nan)
    every_pair = np.arange(len(pairs.groups))
    for chosen in [every_pair] if views else every_pair[:, None]:  # one sandwich for all, or one for each pair
        members = range(len(batches)) if views else pairs.groups[chosen[0]].tolist()
        nothing_shared = [np.empty((0, directions[each].shape[1])) for each in members]
        robust, embeddings = joint_sandwich([rows[each] for each in members], views or nothing_shared)
        placed = {each: sds[each] * directions[each] @ basis for each, basis in zip(members, embeddings, strict=True)}
        sides = np.array([[placed[each] for each in side] for side in pairs.groups[chosen].T.tolist()])
        contrasts = (multipliers[:, :, chosen, :, None] * sides[:, None]).sum(axis=0)
        variance[:, chosen] = np.vecdot(contrasts @ robust.covariance()[0], contrasts)
        pooled = batches[0].dof if views else sum(batches[each].dof for each in members)
        flat = contrasts.reshape(1, -1, contrasts.shape[-1])
        dof[:, chosen] = robust.dof(flat, np.asarray(pooled, float)).reshape(contrasts.shape[:-1])
    return variance, dof
