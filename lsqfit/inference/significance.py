"""Tests of a fit as a whole: χ² against the σ that were given, and Wald's F for all terms or for a category."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from flint import arb_mat

from lsqfit.core.solution import Batch
from lsqfit.core.statistics import FTest
from lsqfit.design.forms import Effect, Linear
from lsqfit.design.problem import Problem
from lsqfit.errors import listing
from lsqfit.expressions.tree import Node, leaves, parameter, substituted
from lsqfit.inference.delta import DeltaMethod, degrees_of_freedom, floor_dof
from lsqfit.linalg.arrays import Floats, Integers, lengths
from lsqfit.linalg.distributions import chi2_p
from lsqfit.linalg.generic import Numbers, rounded
from lsqfit.linalg.precision import floats, objects, wide
from lsqfit.linalg.small import least_squares, symmetric_power
from lsqfit.linalg.symmetric import FLOATS_SUFFICE, MANY_COLUMNS, rounded_factor
from lsqfit.results.base import Notice
from lsqfit.results.figures import ByName
from lsqfit.results.fits import Factor


def with_chi2(problem: Problem, batch: Batch) -> Batch:
    chi2, reduced = batch.sums.residual, batch.sums.variance(batch.dof)
    pairs = list(zip(chi2.astype(float).tolist(), batch.dof.tolist(), strict=True))

    def p_values() -> Floats:
        return np.array([chi2_p(each, dof) if dof else np.nan for each, dof in pairs])

    notices = {}
    # Only where the errors are off by a good margin, and chance is out of the question.
    for place in np.flatnonzero((reduced.astype(float) > 2) & problem.has_absolute_errors).tolist():
        is_said = any(each.code == "poor-fit" for each in batch.notices.get(place, ()))
        if batch.dof[place] and not is_said and chi2_p(*pairs[place]) <= 1e-6:
            is_allowed_for = batch.errors.kind[place] != "classical"
            notices[place] = [_poor_fit(float(reduced[place]) ** 0.5, is_allowed_for=is_allowed_for)]
    return batch.with_figures(chi2=rounded(chi2), reduced_chi2=rounded(reduced), chi2_p=p_values).with_notices(notices)


def _poor_fit(excess: float, *, is_allowed_for: bool) -> Notice:
    if is_allowed_for:
        return Notice("poor-fit", "χ² is far larger than chance allows: the model is wrong, or the σ are too small.")
    text = f"The scatter is {excess:.3g} times what --sigma allows, so the errors given are too small"
    return Notice("poor-fit", f"{text}. Check the model and the σ values, or give --scale-errors.")


def widened_overall_test(batch: Batch, textbook: FTest, constant: int | None) -> FTest:
    """The test of a flat curve under the errors in use. `constant` is the place of a linear model's intercept.

    It is worked out in the fit's orthonormal basis, where the textbook's covariance is the identity.
    """
    errors, places = batch.errors, np.array(list(batch.errors.widenings))
    covariances = np.array([each.covariance for each in errors.widenings.values()])
    count, dofs = textbook.constraints[places], errors.parameter_dof
    assert dofs is not None
    if isinstance(batch.model, Linear):
        f = _wald_of_flatness(batch, places, constant, covariances) / count
        dofs = np.delete(dofs, [] if constant is None else constant, axis=1)
    else:  # no coefficients are 0 when a curve is flat, so F is cut by as much as the variance grew in any direction
        scaled = FTest.of(batch.sums.about_mean, batch.sums, textbook.constraints, batch.dof * 1.0)
        f = scaled.f[places] / np.linalg.eigvalsh(np.nan_to_num(covariances))[:, -1]
    found = _under_errors_in_use(batch, places, FTest(f, count, _harmonic_mean(dofs[places])), textbook.f[places])
    f, dof = textbook.f.copy(), textbook.dof.copy()
    f[places], dof[places] = np.where(np.isnan(f[places]), np.nan, found.f), found.dof
    return FTest(f, textbook.constraints, dof)


def _wald_of_flatness(batch: Batch, places: Integers, constant: int | None, covariances: Floats) -> Floats:
    """For the fitted values or, if there is an intercept, for the part of them that is orthogonal to it."""
    fitted, ones = _coordinates(batch, places, constant)
    if constant is not None:
        unit = ones / np.sqrt((ones * ones).sum(axis=1, keepdims=True))
        fitted = fitted - unit * (unit * fitted).sum(axis=1, keepdims=True)
        across = np.eye(unit.shape[1]) - unit.astype(float)[:, :, None] * unit.astype(float)[:, None]
        covariances = across @ covariances @ across
    fitted = (fitted / batch.sums.residual_sd(batch.dof)[places, None]).astype(float)
    return np.asarray(np.vecdot(fitted, (symmetric_power(covariances, -1) @ fitted[..., None])[..., 0]))


def _coordinates(batch: Batch, places: Integers, constant: int | None) -> tuple[Numbers, Numbers]:
    """Of the fitted values and of the intercept's column. A Gram gives them in wide numbers, at any conditioning."""
    factor, gram = batch.parameters.factor()[places], batch.gram
    if gram and isinstance(batch.model, Linear):
        products = [[gram.products[slot, each] for slot in batch.model.slots] for each in (gram.width, 0)]
        fitted, ones = objects(arb_mat(products) * wide(factor[0]) / gram.denominator)
        return fitted[None], ones[None]
    factor, values = factor.astype(float), batch.parameters.values[places].astype(float)
    sizes, is_constant = np.abs(factor).max(axis=2), np.arange(values.shape[1]) == constant
    columns = (factor / sizes[:, :, None]).mT
    return least_squares(columns, values / sizes), least_squares(columns, is_constant / sizes)


def with_factor_tests(batch: Batch) -> Batch:
    """Whether all of a category's differences may be 0, under the errors in use.

    With the textbook's errors, this is the F test against the model without the category. One that has others nested
    in it makes no difference beside those, so it is tested before them, as in a sequential analysis of variance.
    """
    if not batch.model.effects:
        return batch
    known = {parameter(name): node for name, node in batch.coefficients.items()}
    effects = [
        each._replace(contrasts=tuple(substituted(node, known) for node in each.contrasts))
        for each in batch.model.effects
    ]
    found: list[list[Factor]] = [[] for _ in batch.keys]
    nested: dict[str, list[Effect]] = {}
    for effect in effects:
        inner = _finer_categories(batch, effect, effects)
        test = _wald_test(batch, effect.contrasts)
        if inner and not test.constraints[0] and (test := _outer_test(batch, effect, inner)).constraints[0]:
            nested[effect.name] = inner
        for factors, f, count, p in zip(
            found, test.f.tolist(), test.constraints.tolist(), test.p().tolist(), strict=True
        ):
            f, p = (f, p) if math.isfinite(f) else (None, None)
            factors.append(Factor(effect.name, effect.levels, effect.reference, f, count, p))
    batch = batch.with_figures(factors=list(map(ByName, found)))
    return _as_nested(batch, effects, nested) if nested else batch


def _terms_of(*effects: Effect) -> set[str]:
    return set(leaves("parameter", *(node for effect in effects for node in effect.contrasts)))


def _dependencies(batch: Batch) -> list[set[str]]:
    """The terms in each relation among the columns."""
    names, vectors = batch.parameters.names, batch.parameters.null_vectors
    return [{name for name, entry in zip(names, vector, strict=True) if not entry.is_zero()} for vector in vectors]


def _finer_categories(batch: Batch, outer: Effect, effects: Sequence[Effect]) -> list[Effect]:
    """Those with more levels whose terms depend on the outer one's, directly or through each other."""
    finer, relations = [each for each in effects if len(each.levels) > len(outer.levels) > 0], _dependencies(batch)
    found: list[Effect] = []
    for _ in finer:
        terms = _terms_of(outer, *found)
        linked = set[str]().union(*(relation for relation in relations if relation & terms))
        found = [each for each in finer if linked & _terms_of(each)]
    return found


def _outer_test(batch: Batch, outer: Effect, inner: Sequence[Effect]) -> FTest:
    inner_terms = _terms_of(*inner)
    own = [node for node in outer.contrasts if inner_terms.isdisjoint(leaves("parameter", node))]
    ignored = list(dict.fromkeys(node for each in inner for node in each.contrasts))
    return _wald_test(batch, [*own, *ignored], ignored)


def _as_nested(batch: Batch, effects: Sequence[Effect], nested: Mapping[str, Sequence[Effect]]) -> Batch:
    """Without the terms for pairs of levels that cannot occur, and with the nesting named in place of its relations."""
    involved = [each for each in effects if each.name in nested or any(each in inner for inner in nested.values())]
    terms, relations = _terms_of(*involved), _dependencies(batch)
    empty = {name for relation in relations if len(relation) == 1 for name in relation & terms}
    batch = batch._replace(coefficients={name: node for name, node in batch.coefficients.items() if name not in empty})
    if not all(relation & terms for relation in relations):
        return batch
    pairs = [
        f"{min(inner, key=lambda each: len(each.levels)).name} is nested in {name}" for name, inner in nested.items()
    ]
    text = (
        f"{listing(pairs)}, so the data does not determine each level's own coefficient, and these are the ones of "
        "least norm. The F tests hold: the outer category is tested first, and the inner one within it."
    )
    notices = [each._replace(message=text) if each.code == "rank-deficient" else each for each in batch.notices[0]]
    return batch._replace(notices={0: notices})


def _wald_test(batch: Batch, contrasts: Sequence[Node], ignored: Sequence[Node] = ()) -> FTest:
    """That all the contrasts are 0. Of them, the part that is correlated with the `ignored` ones is left out."""
    errors, delta = batch.errors, DeltaMethod.of(batch.parameters, contrasts)
    values, slopes = delta.values, delta.all_slopes()
    untested = np.array(batch.parameters.null_vectors, float).reshape(-1, slopes.shape[2])
    if ignored:
        of_ignored = DeltaMethod.of(batch.parameters, ignored).all_slopes()[0].astype(float)
        covariances = _testable(of_ignored, untested) @ of_ignored @ batch.parameters.inverse[0].astype(float)
        untested = np.vstack([untested, covariances / np.abs(covariances).max(axis=1, keepdims=True)])
    testable, places = _testable(slopes[0].astype(float), untested), np.arange(len(values))
    count = len(testable)

    def wald(place: int, of_parameters: Numbers) -> float:
        return _wald_chi2(testable, values[place], slopes[place], of_parameters[place]) / count if count else math.nan

    f = np.array([wald(place, errors.covariance) for place in places.tolist()])
    textbook = (
        f if errors.floor is None else np.array([wald(place, batch.textbook.covariance) for place in places.tolist()])
    )
    test = FTest(f, np.full(len(f), count), _harmonic_mean(degrees_of_freedom(errors, delta)))
    return _under_errors_in_use(batch, places, test, textbook)


def _wald_chi2(testable: Floats, values: Numbers, slopes: Numbers, of_parameters: Numbers) -> float:
    """dᵀV⁻¹d, for the testable combinations d of the values. Many are tried in float64 first."""
    differences = wide(testable) * wide(values[:, None])
    if len(testable) > MANY_COLUMNS:
        rough = slopes.astype(float)
        used = np.flatnonzero(rough.any(axis=0))
        factor = rounded_factor(wide(of_parameters[np.ix_(used, used)]), len(used), FLOATS_SUFFICE)
        if factor is not None and (np.abs(np.log10(np.abs(factor).max(axis=1))) < 140).all():  # squares are in range
            root = testable @ rough[:, used] @ factor  # of V, so the shortest z with root·z = d has |z|² = dᵀV⁻¹d
            sizes = lengths(root, 1)[:, None]
            shortest = np.linalg.lstsq(root / sizes, floats(differences) / sizes)[0]
            return float((shortest**2).sum())
    outer = wide(testable) * wide(slopes)
    covariance = outer * wide(of_parameters) * outer.transpose()
    solved = covariance.mid().solve(differences.mid(), nonstop=True, algorithm="approx")
    return float((differences.transpose() * solved)[0, 0])


def _harmonic_mean(dofs: Floats) -> Floats:
    return np.asarray(np.round(1 / (1 / dofs).mean(axis=1), 6))


def _under_errors_in_use(batch: Batch, places: Integers, wald: FTest, textbook_f: Floats) -> FTest:
    """A sandwich estimates many variances, not one. The `dof` that comes in is that of a single contrast."""
    (f, count, dof), methods = wald, np.array(batch.errors.method)[places]
    # Hotelling's T², as in Tipton and Pustejovsky (2015), and Welch's (1951) analysis of variance.
    cases = [methods == "CR2", np.isin(methods, ["HC2", "Welch"])]
    hotelling = np.where(dof > count - 1, f * (dof - count + 1) / dof, np.nan)
    f = np.select(cases, [hotelling, f / (1 + 2 * (count - 1) / (count + 2) / dof)], f)
    dof = np.minimum(np.select(cases, [dof - count + 1, dof * (count + 2) / 3], dof), batch.textbook.dof[places])
    test = FTest(np.where(np.isfinite(f), f, np.nan), count, dof)
    if batch.errors.floor is None:
        return test
    # No surer than the textbook, as for a coefficient.
    least = FTest(textbook_f / batch.errors.floor[places] ** 2, count, floor_dof(batch)[places])
    stands = np.isfinite(least.f) & ~(_as_chi2(test) <= _as_chi2(least))
    return FTest(np.where(stands, least.f, test.f), count, np.where(stands, least.dof, test.dof))


def _as_chi2(test: FTest) -> Floats:
    """The χ² with about the same p, by Bartlett's approximation. It ranks tests far more cheaply than p does."""
    f, count, dof = test
    return np.where(np.isinf(dof), count * f, (dof + count / 2 - 1) * np.log1p(count * f / dof))


def _testable(slopes: Floats, untested: Floats) -> Floats:
    """As rows, the combinations of the contrasts that --fix does not hold, and no `untested` direction changes."""
    rows = np.eye(len(slopes))[slopes.any(axis=1)]
    if len(untested) and len(rows):
        blind = rows @ slopes @ untested.T
        rows = np.linalg.svd(blind)[0].T[np.linalg.matrix_rank(blind) :] @ rows
    return rows
