"""--at and --at-y: predictions, and readings off the curve."""

from lsqfit.fitting.problem import Problem
from lsqfit.fitting.solved import Batch
from lsqfit.predicting.points import answers


def with_answers(problem: Problem, batch: Batch) -> Batch:
    at, at_y = problem.spec.at, problem.spec.at_y
    found = [answers(problem.model_of({(): predictor}, by=()), at, at_y) for predictor in batch.errors.predictors]
    figures = {name: [sections[name] for sections, _ in found] for name in found[0][0]}
    return batch.with_figures(**figures).with_notices({place: notices for place, (_, notices) in enumerate(found)})
