"""`compare` for counts. The family says what the noise is, so the candidates' deviances decide."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lsqfit.core.passes import Passes
from lsqfit.core.sample import SampleByValue
from lsqfit.core.solution import Batch
from lsqfit.design.bind import bind
from lsqfit.design.forms import AUTO_DEGREE, has_intercept
from lsqfit.design.problem import Problem
from lsqfit.errors import DataError, FitError, UsageError
from lsqfit.fitting.compare import Compared, candidate_of, compare, on_the_rows_of, spec_of_model, warnings_of
from lsqfit.fitting.nested import nested_tests
from lsqfit.fitting.pipeline import estimate
from lsqfit.inference.likelihood_ratio import best_by_likelihood, dispersion, has_peaked, likelihood_scores
from lsqfit.options import Spec
from lsqfit.read.dataset import Dataset
from lsqfit.show.comparison import Candidate, Comparison


@np.errstate(all="ignore")
def compare_counts(
    dataset: Dataset, spec: Spec, degrees: Sequence[int], models: Sequence[str], *, rereads: bool
) -> Compared:
    """With neither degrees nor models, the degrees that `--degree auto` tries."""
    spec = spec._replace(errors="classical")
    is_unasked = not (degrees or models)
    problems = dict(_problems(dataset, spec, range(AUTO_DEGREE + 1) if is_unasked else degrees, models))
    rivals = list(problems.values())
    first = rivals[0]
    if first.family is None:  # `fit` in --sigma is a column
        return compare(dataset, spec, degrees, models, rereads=rereads)
    if first.series:
        raise UsageError("compare takes one y.")
    dataset.keep_blocks()
    passes = Passes(dataset, on_the_rows_of(rivals, first), rereads=True)
    samples = passes.fold(lambda _, rows: SampleByValue.of(rows))
    fits, failures = _fitted(passes, problems, stops_early=is_unasked)
    solved = list(fits.values())
    tests = nested_tests(fits, problems.__getitem__, samples.values[()].observations())
    candidates = {name: Candidate(name, None) for name in problems if name in fits or name in failures}
    for (name, fit), score in zip(fits.items(), likelihood_scores(solved).tolist(), strict=True):
        figures = {figure: fit.figures[figure].item() for figure in ("deviance", "adjusted_r2")}
        figures = {figure: value if np.isfinite(value) else None for figure, value in figures.items()}
        test = tests[name]._asdict() if name in tests else {}
        candidates[name] = candidate_of(name, fit)._replace(score=score, **figures, **test)
    rows, dropped = int(solved[0].rows[0]), samples.dropped[()]
    result = Comparison(
        candidates=tuple(candidates.values()),
        best=candidates[list(fits)[best_by_likelihood(solved)]],
        chosen_by="score",
        noise=first.family.name,
        noise_correlation=None,
        dispersion=dispersion(solved),
        scored_rows=rows,
        cross_validation=None,
        x=first.x_labels,
        y=first.y_label,
        n=rows,
        dropped=dropped.rows,
        input=dataset.describe(passes.problem.request),
        warnings=warnings_of(passes, dropped, failures),
    )
    return Compared(result, passes, fits)


def _fitted(
    passes: Passes, problems: Mapping[str, Problem], *, stops_early: bool
) -> tuple[dict[str, Batch], dict[str, DataError | FitError]]:
    """The fits, and why the others failed. `stops_early` is for rising degrees, which end once they gain nothing."""
    rivals = list(problems.values())
    fits: dict[str, Batch] = {}
    failures: dict[str, DataError | FitError] = {}
    for name, problem in problems.items():
        try:
            fits[name] = estimate(passes.for_problem(on_the_rows_of(rivals, problem))).batches[0]
        except (DataError, FitError) as error:
            if stops_early and name == "degree 1":  # a constant would hide that x tells all
                raise
            if stops_early and fits:
                break
            failures[name] = error
        if stops_early and fits and has_peaked(list(fits.values())):
            break
    if not fits:
        raise next(iter(failures.values()))
    return fits, failures


def _problems(
    dataset: Dataset, spec: Spec, degrees: Sequence[int], models: Sequence[str]
) -> Iterator[tuple[str, Problem]]:
    """A constant alone needs an intercept, and one x."""
    has_constant = 0 in degrees and has_intercept(spec) and bind(spec, dataset).linear.degree == 1
    for degree in (each for each in degrees if each or has_constant):
        yield f"degree {degree}", bind(spec._replace(degree=degree), dataset)
    for name in models:
        yield name, bind(spec_of_model(spec, name), dataset)
