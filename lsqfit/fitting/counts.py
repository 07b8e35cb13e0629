"""What all methods for counts end with. At the optimum the rows are those of a weighted least-squares fit, which
gives the errors, and whose SSE is Pearson's χ². The likelihood's own figures are added here."""

import numpy as np
from flint import arb

from lsqfit.core.observations import Observations
from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch
from lsqfit.design.faults import BadRowsError
from lsqfit.design.problem import Problem
from lsqfit.errors import quoted
from lsqfit.expressions.tree import over
from lsqfit.linalg.arrays import Floats
from lsqfit.linalg.precision import Precision
from lsqfit.model.families import Deviances, Family
from lsqfit.read.dataset import Tally
from lsqfit.results.base import Notice


def refuse_impossible(family: Family, y_label: str, rows: Observations, values: Floats) -> None:
    """After a fit, in which the model has done all that it can for each row."""
    for seen, mean, limit in zip(
        family.outcomes(rows.y), family.means(values), ("0 or less", "1 or more"), strict=False
    ):
        if (is_impossible := (seen > 0) & (mean <= 0)).any():
            raise BadRowsError(
                rows.block.places[is_impossible],
                f"the model is {limit} here, which rules out this {quoted(y_label)}. Give it a constant term, such as "
                "a background, or leave such rows out with --where.",
            )


def deviances_at(problem: Problem, family: Family, rows: Observations, values: Floats) -> Deviances:
    refuse_impossible(family, problem.y.label, rows, values)
    return family.deviances(rows.y, rows.sizes, values)


def as_reported(problem: Problem, family: Family) -> Problem:
    """Its y is the expression that the rows hold."""
    y = over(problem.y.node, problem.weighting.node) if problem.weighting else problem.y.node
    return problem._replace(model=problem.model._replace(response=family), y=problem.y._replace(node=y))


def with_likelihood(batch: Batch, deviances: Deviances) -> Batch:
    """The sum about the mean is set so that F, against a constant, is the likelihood-ratio test."""
    family, equation = batch.model.response.family, batch.curves(0).equation
    assert family
    with Precision(batch.bits):
        flat = batch.sums.residual + arb(deviances.null - deviances.fitted)
        sums = batch.sums._replace(about_mean=flat, about_zero=flat * np.nan)
    likelihood = batch.likelihood._replace(
        log=np.array([deviances.log_likelihood]), parameters=batch.rank, deviance=np.array([deviances.fitted])
    )
    batch = batch._replace(sums=sums, likelihood=likelihood).with_curve(equation=family.in_y_units(equation))
    return batch.with_figures(**deviances.figures(batch.rows[0], batch.dof[0]))


def edge_notices(passes: Passes, family: Family, rows: Observations, values: Floats) -> list[Notice]:
    return [
        Notice(
            "bound-active",
            f"{Tally.of(rows.block.places[mean < 0]).where(passes.dataset)}: the fit stops where its curve reaches "
            f"{end}, since a mean can go no further. Standard errors take no account of that.",
        )
        for end, mean in enumerate(family.means(values))
        if (mean < 0).any()
    ]
