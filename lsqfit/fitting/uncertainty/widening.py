"""Put the findings into a batch: its covariance, degrees of freedom, predictors and warnings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lsqfit.fitting.coefficients import Linearised
from lsqfit.fitting.problem import Problem
from lsqfit.fitting.solved import Batch
from lsqfit.fitting.uncertainty.patterns import Allowance
from lsqfit.fitting.uncertainty.rows import by_column
from lsqfit.fitting.uncertainty.wording import Cause, factor_text
from lsqfit.models.curves import Curve, FormulaCurve
from lsqfit.models.noise import Noise
from lsqfit.models.predictor import Predictor
from lsqfit.numerics.arrays import Floats
from lsqfit.numerics.either import Numbers, sandwich
from lsqfit.numerics.wide import Precision, wide
from lsqfit.results.base import Notice


class Finding(NamedTuple):
    covariance: Floats  # as in Allowance
    dof: float
    noise: Noise  # over the residual SD
    causes: Sequence[Cause]


def widened(problem: Problem, batch: Batch, findings: Mapping[int, Finding]) -> Batch:
    """Call this under the batch's precision."""
    places, demanded, textbook = np.array(list(findings)), problem.spec.errors, batch.textbook
    covariances = np.array([each.covariance for each in findings.values()])
    dof, identity = np.array([each.dof for each in findings.values()]), np.eye(covariances.shape[1])
    variances = batch.sums.variance(batch.dof)[places][:, None, None]
    # Findings are over the residual variance. The textbook's errors are too, unless the noise was given.
    scales = variances.astype(float) if problem.has_absolute_errors else np.ones(variances.shape)
    ratios = covariances * scales
    if demanded != "hc3":
        ratios = Allowance(ratios, dof).at_least(Allowance(identity, dof)).covariance
    factors = batch.parameters.factor()[places]
    gains = sandwich(factors, ratios - identity)

    covariance, all_dof, kinds = textbook.covariance.copy(), textbook.dof.copy(), list(textbook.kind)
    covariance[places] += gains if problem.has_absolute_errors else gains * variances
    all_dof[places] = np.clip(np.round(dof), 1, batch.dof[places])
    changes = {}
    for place, finding, factor, ratio, scale in zip(findings, findings.values(), factors, ratios, scales, strict=True):
        causes = "+".join(dict.fromkeys(each.kind for each in finding.causes))
        kinds[place] = causes if demanded == "auto" else demanded
        noise_factors = finding.noise.factors * scale.item() ** 0.5
        noise = finding.noise._replace(
            factors=noise_factors if len(noise_factors) > 1 else np.maximum(noise_factors, 1)
        )
        changes[place] = (factor, ratio, {"noise": noise, "dof": int(all_dof[place])})
    errors = batch.errors._replace(
        kind=kinds, covariance=covariance, dof=all_dof, predictors=_Predictors(batch, changes)
    )

    linearised = Linearised.of(batch.parameters, list(batch.coefficients.values()))
    growth = (linearised.std_errors(covariance) / linearised.std_errors(textbook.covariance))[places].astype(float)
    largest = np.fmax.reduce(growth, axis=1, initial=1)
    notices = {
        place: _notices(finding, factor if demanded == "auto" else None)
        for (place, finding), factor in zip(findings.items(), largest.tolist(), strict=True)
    }
    return batch._replace(errors=errors).with_notices(notices)


def _notices(finding: Finding, factor: float | None) -> list[Notice]:
    """Errors that were asked for by name, and so have no `factor`, need no warning."""
    causes = finding.causes
    found = [Notice("poor-fit", each.poor_fit) for each in causes if each.poor_fit]
    if factor is None:
        return found
    seen = " and ".join(each.seen for each in causes)
    effect = (
        f"the errors are up to {factor_text(factor)} times the textbook's"
        if factor >= 1.05
        else "the intervals allow for it"
    )
    advice = next((each for each in causes if each.kind == "unequal" and not causes[0].poor_fit), causes[0]).advice
    return [*found, Notice("errors-widened", f"{seen[0].upper()}{seen[1:]}, so {effect}; {advice}.")]


class _Predictors(Sequence[Predictor]):
    """Made on need: most runs over thousands of groups never predict."""

    def __init__(self, batch: Batch, changes: Mapping[int, tuple[Numbers, Floats, dict[str, Any]]]) -> None:
        self._textbook, self._model, self._changes = batch.textbook.predictors, batch.model, changes
        self._made: dict[int, Predictor] = {}

    def __len__(self) -> int:
        return len(self._textbook)

    def __getitem__(self, place: Any) -> Any:
        if place not in self._changes:
            return self._textbook[place]
        if place not in self._made:
            predictor, (factor, ratio, fields) = self._textbook[place], self._changes[place]
            self._made[place] = predictor._replace(curve=self._widened(predictor.curve, factor, ratio), **fields)
        return self._made[place]

    def _widened(self, curve: Curve, factor: Numbers, ratio: Floats) -> Curve:
        sizes, directions = np.linalg.eigh(ratio)
        root = directions * np.sqrt(np.maximum(sizes, 1e-14 * sizes[-1]))  # the curve's rank must stay as it is
        if isinstance(curve, FormulaCurve):
            return curve._replace(factor=factor.astype(float) @ root)
        with Precision(curve.bits):
            new = wide(by_column(self._model, factor)) * wide(root)
            return replace(curve, inverse=new * new.transpose())
