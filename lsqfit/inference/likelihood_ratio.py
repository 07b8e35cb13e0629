"""What only a fit to counts has: a choice among models by their deviances, and odds or rate ratios."""

from collections.abc import Sequence

import numpy as np

from lsqfit.core.solution import Batch
from lsqfit.design.forms import Linear
from lsqfit.design.problem import Problem
from lsqfit.inference.delta import coefficient_table
from lsqfit.linalg.arrays import Floats
from lsqfit.linalg.distributions import chi2_p
from lsqfit.results.figures import Entries
from lsqfit.results.fits import Ratio

_PATIENCE = 3  # larger models that are tried past the best
_PLAIN = 0.01  # the p below which counts are taken to be overdispersed


def dispersion(fits: Sequence[Batch]) -> float:
    """The least that any candidate leaves."""
    spare = [(float(each.sums.residual[0]), int(each.dof[0])) for each in fits if each.dof[0] > 0]
    return dispersion_of(fits[0], *min(spare, key=lambda each: each[0] / each[1], default=(0.0, 0)))


def dispersion_of(fit: Batch, chi2: float, dof: int) -> float:
    """How many times the family's variance the fit's rows have, or 1 if that may be. Single trials can have no more."""
    is_binary = fit.likelihood.log[0] == -fit.misfit[0] / 2  # a curve through every row is then certain
    return chi2 / dof if dof and chi2_p(chi2, dof) < _PLAIN and not is_binary else 1.0


def likelihood_scores(fits: Sequence[Batch]) -> Floats:
    """BIC but for a constant, with the deviance scaled by the dispersion (Lebreton and others, 1992)."""
    deviances, ranks = np.array([(each.misfit[0], each.rank[0]) for each in fits], float).T
    return np.asarray(deviances / dispersion(fits) + ranks * np.log(max(fits[0].rows[0], np.e**2)))


def best_by_likelihood(fits: Sequence[Batch]) -> int:
    return int(likelihood_scores(fits).round(1).argmin())


def has_peaked(fits: Sequence[Batch]) -> bool:
    """Whether a search through ever larger models can end: the last few were no better, or left no row to spare."""
    return len(fits) > best_by_likelihood(fits) + _PATIENCE or fits[-1].dof[0] <= 1


@np.errstate(over="ignore")
def with_ratios(problem: Problem, batch: Batch) -> Batch:
    """The exponential of each slope and each level's difference. Those of powers and of a spline would mean nothing."""
    model = batch.model
    if not (isinstance(model, Linear) and model.response.is_transformed) or model.knots or (model.degree or 0) > 1:
        return batch
    slopes = {name: node for name, node in batch.coefficients.items() if name != "intercept"}
    if not slopes:
        return batch
    table = coefficient_table(batch, slopes, problem.spec.level).figures
    figures = {name: np.exp(table[name].astype(float)) for name in Ratio._fields[1:]}
    return batch.with_figures(ratios=Entries(Ratio, tuple(slopes), figures))
