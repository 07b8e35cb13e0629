"""--degree auto: one pass serves every degree, and the best is kept."""

from lsqfit.fitting.choice import best_of, polynomials
from lsqfit.fitting.passes import Passes
from lsqfit.fitting.solved import Solved
from lsqfit.fitting.summary import summarise


def fit_best_degree(passes: Passes) -> Solved:
    problem = passes.problem
    summaries = passes.fold(lambda _, observations: summarise(problem, problem.linear, observations))
    return Solved.of(passes.each_group(summaries, lambda key, summary: best_of(polynomials(problem, key, summary))))
