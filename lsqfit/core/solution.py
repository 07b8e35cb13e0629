"""What a method makes of the rows, before it is reported.

Groups come in batches, as arrays with a first axis for the groups: float64 for many that were solved together, and
wide numbers for one that was solved alone. A fit without --by is a single batch of one.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from lsqfit.core.linearisation import StackedLinearisation, curve_expression
from lsqfit.core.passes import ByGroup, Outliers, Passes
from lsqfit.core.statistics import Likelihood, Sums
from lsqfit.design.forms import Formula, Linear
from lsqfit.design.problem import FITTED, Problem
from lsqfit.errors import LsqfitError
from lsqfit.expressions.tree import Node, constant, in_order, parameter, substituted
from lsqfit.expressions.write import write
from lsqfit.linalg.arrays import Floats, Integers, Objects
from lsqfit.linalg.generic import Numbers
from lsqfit.linalg.gram import Gram
from lsqfit.linalg.precision import Precision, wide
from lsqfit.model.curves import Curve, FormulaCurve
from lsqfit.model.predictor import Noise, Predictor, Weighting
from lsqfit.read.dataset import Tally
from lsqfit.results.base import Key, Notice

if TYPE_CHECKING:
    from lsqfit.core.kept_rows import KeptRows
    from lsqfit.optimize.problem import Objective
    from lsqfit.optimize.shared import JointFit

Notices = Mapping[int, Sequence[Notice]]  # by the group's place in its batch; most groups have none


class Parameters(NamedTuple):
    """What was solved for: the curve's own free parameters, which `Batch.coefficients` turns into the user's."""

    names: Sequence[str]
    values: Numbers
    inverse: Numbers  # (AᵀA)⁻¹, which gives leverages whatever errors are in use
    factor: Callable[[], Numbers]  # F with F·Fᵀ = inverse, whose columns are those of the curve's `directions`
    null_vectors: Sequence[Sequence[Any]] = ()  # directions in which the data says nothing; only for a group alone
    constants: Mapping[Node, Numbers] = {}  # by group, the columns that --derive uses


class ConditionNumbers(NamedTuple):
    """NaN for a rank-deficient fit."""

    number: Numbers | Callable[[], Numbers]
    scaled: Numbers | Callable[[], Numbers]
    inflation: Numbers  # of each parameter's variance


class Estimates(NamedTuple):
    """What either solver finds: the wide one from a group's Gram, or the batched one from the QR of many groups."""

    parameters: Parameters
    sums: Sums
    rows: Integers
    log_weights: Floats  # Σ ln w
    conditioning: ConditionNumbers
    notices: Notices  # about the conditioning
    bits: int  # the precision for its wide numbers


class FittedCurve(NamedTuple):
    """One group's curve, with the textbook's covariance."""

    curve: Curve
    equation: Node  # rounded for people to read
    inputs: Mapping[str, tuple[float, float]]  # each column's range in the data


class Widening(NamedTuple):
    """How one group's errors differ from the textbook's."""

    ratio: Floats  # the covariance is s²·F·ratio·Fᵀ, for the residual SD s and the `factor` F of the parameters
    noise: Noise  # of a new reading, over s
    covariance: Floats  # as `ratio` was estimated, before it was raised to serve for a band


class Errors(NamedTuple):
    """How uncertain the parameters are."""

    kind: Sequence[str]  # what the errors allow for
    method: Sequence[str]  # as the literature names it
    covariance: Numbers
    dof: Floats  # of the curve; infinite where the noise is known
    parameter_dof: Floats | None = None  # by group and parameter, if they differ
    floor: Floats | None = None  # by group: no error is below this multiple of the textbook's; 0 if it has those
    widenings: Mapping[int, Widening] = {}  # by the group's place in its batch
    checks: Mapping[str, Any] = {}  # as Figures
    # Intervals other than value ± t·error: from expressions in the parameters, to their low and high ends.
    intervals: Callable[[Sequence[Node]], tuple[Numbers, Numbers]] | None = None


class Suspects(NamedTuple):
    """Groups of a stack that the quick tests have not cleared."""

    size: int  # of the longest
    places: Integers  # in their batch
    rows: Callable[[], StackedLinearisation]


class Batch(NamedTuple):
    """The fits of some groups to one model."""

    keys: Sequence[Key]
    model: Linear | Formula
    parameters: Parameters
    coefficients: Mapping[str, Node]  # as reported, each an expression in the parameters: a fixed one is a constant
    rank: Integers
    sums: Sums  # on the scale that was fitted
    likelihood: Likelihood
    conditioning: ConditionNumbers
    equations: Sequence[str]
    curves: Callable[[int], FittedCurve]  # by place, made on need: most runs over thousands of groups never predict
    weighting: Weighting | None  # of a new reading. In a stack, it may still name `fit`
    textbook: Errors
    errors: Errors  # in use; the textbook's until the checks replace them
    notices: Notices
    bits: int  # the precision for its wide numbers
    gram: Gram | None = None  # of a linear fit's own rows, for --share
    kept_rows: "KeptRows | None" = None  # of a single group, for the checks
    check_figures: Objects | None = None  # if the groups have been through inference/screening.py
    suspects: Sequence[Suspects] = ()
    objective: "Callable[[], Objective] | None" = None  # of a non-linear fit whose rows fit in memory, for profiles
    joint_fit: "JointFit | None" = None  # the same for all groups, where a formula shares some parameters
    # Of a fit to counts, which has no `objective`: a profiler as in inference/profile.py.
    deviance_profiles: Callable[[Integers, Sequence[Node], Floats], Floats] | None = None
    in_y_units: Sums | None = None  # if y was fitted on another scale
    figures: Mapping[str, Any] = {}  # the sections of the result that steps have added
    limits: Sequence[Mapping[str, float | None]] = ()  # of each group, from --calibration

    @staticmethod
    def of(
        problem: Problem,
        keys: Sequence[Key],
        model: Linear | Formula,
        solution: Estimates,
        curves: Callable[[int], FittedCurve],
        equations: Sequence[str],
    ) -> "Batch":
        """With the textbook's errors. Call this under the solution's precision."""
        parameters, sums, rows, log_weights, conditioning, notices, bits = solution
        rank = np.full(len(keys), len(parameters.names) - len(parameters.null_vectors))
        fixed = problem.spec.fix
        absolute = problem.has_absolute_errors
        covariance = parameters.inverse if absolute else parameters.inverse * sums.variance(rows - rank)[:, None, None]
        classical = ["classical"] * len(keys)
        errors = Errors(classical, classical, covariance, np.where(absolute, np.inf, rows - rank))
        return Batch(
            keys=keys,
            model=model,
            parameters=parameters,
            coefficients={name: constant(fixed[name]) if name in fixed else parameter(name) for name in model.names},
            rank=rank,
            sums=sums,
            likelihood=Likelihood.of(sums.residual, rows, rank, log_weights, absolute=absolute),
            conditioning=conditioning,
            equations=equations,
            curves=cache(curves),
            weighting=problem.weighting_of(keys[0]),
            textbook=errors,
            errors=errors,
            notices=notices,
            bits=bits,
        )

    @staticmethod
    def single(problem: Problem, key: Key, model: Linear | Formula, solution: Estimates, curve: FittedCurve) -> "Batch":
        return Batch.of(problem, [key], model, solution, lambda _: curve, [write(curve.equation)])

    @property
    def rows(self) -> Integers:
        return self.likelihood.rows

    @property
    def dof(self) -> Integers:
        return self.rows - self.rank

    @property
    def has_profiles(self) -> bool:
        """Whether its intervals are other than the estimate ± t errors."""
        return isinstance(self.model, Formula) or self.deviance_profiles is not None

    @property
    def misfit(self) -> Numbers:
        """What the method has minimised: the SSE or, for counts, the deviance."""
        return self.sums.residual if self.likelihood.deviance is None else self.likelihood.deviance

    @property
    def reported_sums(self) -> Sums:
        return self.in_y_units or self.sums

    def residual_sd(self, places: slice = slice(None)) -> Floats:
        """On the scale that was fitted."""
        sums = Sums._make(each[places] for each in self.sums)
        with Precision(self.bits):
            return sums.residual_sd(self.rows[places] - self.rank[places]).astype(float)

    def predictor(self, place: int = 0, *, textbook: bool = False) -> Predictor:
        """One group's, under the errors in use or the textbook's."""
        errors = self.textbook if textbook else self.errors
        curve, equation, inputs = self.curves(place)
        dof, noise = errors.dof[place], None
        sd = self.residual_sd(slice(place, place + 1)).item() if dof else None
        if widening := errors.widenings.get(place):
            noise = widening.noise._replace(is_shared=errors.method[place] in ("CR2", "AR(1)"))
            curve = _widened(curve, self.model, self.parameters.names, self.parameters.factor()[place], widening.ratio)
        found = Predictor(
            curve,
            equation,
            inputs,
            sd=1.0 if np.isinf(dof) else sd,
            dof=None if np.isinf(dof) else int(dof),
            weighting=self.weighting,
            response=self.model.response,
            noise=noise,
            levels=self.model.levels,
            limits=self.limits[place] if self.limits else None,
        )
        if self.weighting and FITTED in in_order(node := self.weighting.node):
            own = self.weighting._replace(node=substituted(node, {FITTED: curve_expression(found)}))
            return found._replace(weighting=own)
        return found

    def with_curve(self, **changes: Any) -> "Batch":
        """For a batch of one: with other fields in its FittedCurve."""
        curve = self.curves(0)._replace(**changes)
        return self._replace(curves=lambda _: curve, equations=[write(curve.equation)])

    def with_figures(self, **more: Any) -> "Batch":
        return self._replace(figures={**self.figures, **more})

    def with_notices(self, more: Notices) -> "Batch":
        joined = {place: [*self.notices.get(place, ()), *found] for place, found in more.items() if found}
        return self._replace(notices={**self.notices, **joined})


def _widened(curve: Curve, model: Linear | Formula, names: Sequence[str], factor: Numbers, ratio: Floats) -> Curve:
    """The curve with the covariance factor·ratio·factorᵀ. The factor has a row for each of `names`."""
    sizes, directions = np.linalg.eigh(ratio)
    # With few clusters the ratio is singular. `symmetric_power` would leave it so, and the curve must keep its rank.
    root = directions * np.sqrt(np.maximum(sizes, 1e-14 * sizes[-1]))
    if isinstance(curve, FormulaCurve):
        rows = [names.index(name) for name in curve.values]  # a curve that was fitted in a stack has its offset first
        return curve._replace(factor=factor[rows].astype(float) @ root)
    assert isinstance(model, Linear)
    by_column = np.zeros((curve.design.width, len(root)), factor.dtype)  # a fixed coefficient has no error
    by_column[model.slots] = factor
    with Precision(curve.bits):
        new = wide(by_column) * wide(root)
        return replace(curve, inverse=new * new.transpose())


class Solved(NamedTuple):
    """Every group of a problem, solved or failed."""

    batches: Sequence[Batch]
    failures: Mapping[Key, LsqfitError]
    dropped: Mapping[Key, Tally]  # has every group, in order of first appearance
    outliers: Outliers | None = None  # the rows that --robust set aside
    problem: Problem | None = None  # as it was solved in the end, if a step has changed it
    joint: Mapping[str, Any] = {}  # sections of the result that are about all groups together

    @staticmethod
    def of(groups: ByGroup[Batch]) -> "Solved":
        return Solved(list(groups.values.values()), groups.failures, groups.dropped)

    def each(self, change: Callable[[Batch], Batch]) -> "Solved":
        """Change every batch, under its own precision."""
        batches = []
        for batch in self.batches:
            with Precision(batch.bits):
                batches.append(change(batch))
        return self._replace(batches=batches)

    def located(self) -> dict[Key, tuple[Batch, int]]:
        """The batch of each solved group, and its place there, in the groups' order."""
        return _located(self.batches, self.dropped)

    def only(self, key: Key) -> "Solved":
        """For residuals and plots of one group: the others are no longer `located`, and have no `predictors`."""
        return self._replace(dropped={key: self.dropped[key]})

    def predictors(self, *, textbook: bool = False) -> Mapping[Key, Predictor]:
        return _Predictors(self, textbook=textbook)


Method: TypeAlias = Callable[[Passes], Solved]


def _located(batches: Iterable[Batch], order: Iterable[Key]) -> dict[Key, tuple[Batch, int]]:
    found = {key: (batch, place) for batch in batches for place, key in enumerate(batch.keys)}
    return {key: found[key] for key in order if key in found}


class _Predictors(Mapping[Key, Predictor]):
    """Each is made when it is first asked for. A result keeps these, so they let go of all that holds rows."""

    def __init__(self, solved: Solved, *, textbook: bool) -> None:
        self._order = solved.dropped
        self._textbook = textbook
        self._made: dict[Key, Predictor] = {}
        self._batches = [
            batch._replace(
                errors=batch.errors._replace(checks={}, intervals=None),
                kept_rows=None,
                suspects=(),
                objective=None,
                joint_fit=None,
                deviance_profiles=None,
                figures={},
            )
            for batch in solved.batches
        ]

    @cached_property
    def _places(self) -> dict[Key, tuple[Batch, int]]:
        return _located(self._batches, self._order)

    def __getitem__(self, key: Key) -> Predictor:
        if key not in self._made:
            batch, place = self._places[key]
            self._made[key] = batch.predictor(place, textbook=self._textbook)
        return self._made[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
