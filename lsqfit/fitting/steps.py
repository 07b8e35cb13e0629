"""Every step that a fit can take, and when it takes it. A new capability is a new file and a row here.

A step is named as "module:function", and loaded only when it is taken, which keeps a plain fit's start quick.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from lsqfit.fitting.forms import Formula
from lsqfit.fitting.problem import Problem


class Step(NamedTuple):
    name: str
    is_wanted: Callable[[Problem], object]
    rereads: Callable[[Problem], object] | bool = False  # whether it adds a pass over the rows

    def load(self) -> Any:
        module, function = self.name.split(":")
        return getattr(import_module(f"lsqfit.fitting.{module}"), function)


# (passes) -> Solved. The first that is wanted does the fit.
METHODS = [
    Step("methods.nonlinear:fit_nonlinear", lambda problem: isinstance(problem.model, Formula), rereads=True),
    Step("methods.logarithmic:fit_logarithmic", lambda problem: problem.model.logged, rereads=True),
    Step("methods.auto_degree:fit_best_degree", lambda problem: problem.spec.degree == "auto"),
    Step("methods.linear:fit_linear", lambda _: True),
]

# (passes, method) -> Solved. Each calls the method with other rows, weights or terms. The first is the outermost.
WRAPPERS = [
    Step("methods.robust:fit_robustly", lambda problem: problem.spec.robust, rereads=True),
    Step("methods.reweighted:fit_reweighted", lambda problem: problem.weighs_by_fit, rereads=True),
]

# (passes, solved) -> Solved, with other errors.
ADJUSTMENTS: list[Step] = []

# (problem, batch) -> Batch, with more figures and warnings.
EXTRAS = [
    Step("extras.chi2:with_chi2", lambda problem: problem.spec.sigma),
    Step("extras.derived:with_derived", lambda problem: problem.spec.derive),
    Step("extras.at:with_answers", lambda problem: problem.spec.at or problem.spec.at_y),
]


class Steps(NamedTuple):
    """Those that one problem takes."""

    method: Step
    wrappers: Sequence[Step]
    adjustments: Sequence[Step]
    extras: Sequence[Step]

    @staticmethod
    def of(problem: Problem) -> "Steps":
        method = next(step for step in METHODS if step.is_wanted(problem))
        others = ([step for step in steps if step.is_wanted(problem)] for steps in (WRAPPERS, ADJUSTMENTS, EXTRAS))
        return Steps(method, *others)

    def rereads(self, problem: Problem) -> bool:
        steps = (self.method, *self.wrappers, *self.adjustments)
        return any(step.rereads(problem) if callable(step.rereads) else step.rereads for step in steps)
