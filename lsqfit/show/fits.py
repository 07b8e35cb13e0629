"""One fit, and its report."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, Unpack

from lsqfit.errors import UsageError, counted, listing
from lsqfit.options import PLOTS, Spec
from lsqfit.results.base import Clock, Input, Key, MadeBy, Notice, Number, plain
from lsqfit.results.figures import NOTHING, ByName
from lsqfit.results.fits import (
    Coefficient,
    Contrast,
    Description,
    Discounted,
    Factor,
    Inverse,
    LogScale,
    Prediction,
    Ratio,
)
from lsqfit.show.layout import (
    GAP,
    Facts,
    Grid,
    Paragraph,
    Section,
    beside_error,
    digits_beside,
    p_value,
    percent,
    screen_width,
    share,
    shown,
)
from lsqfit.show.result import Result, columns_of, how_read

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from lsqfit.options.keywords import PlotKeywords, PredictKeywords
    from lsqfit.results.calibration import Calibration
    from lsqfit.results.picture import Picture
    from lsqfit.show.predictions import Predictions

_KINDS = {
    "line": "Line",
    "origin": "Line through the origin",
    "poly": "Polynomial of degree {degree}",
    "multiple": "Multiple regression",
    "basis": "Linear fit",
    "surface": "Surface of degree {degree}",
    "spline": "Natural cubic spline with {knots} knots",
}
_LONGEST_EQUATION = 240  # with a term for each knot or level; the table of coefficients says the same more clearly
_INTERVALS = {
    "linear": "",
    "linearised": "Errors and intervals are linearised.",
    "profile": "Intervals are from the profile.",
}
_FAMILIES = {
    ("binomial", "logit"): "logistic regression, on the log of the odds",
    ("poisson", "log"): "Poisson regression, on the log of the mean",
    ("binomial", "identity"): "binomial likelihood",
    ("poisson", "identity"): "Poisson likelihood",
}
_RATIOS = {"logit": "odds ratio", "log": "rate ratio"}
_METHODS = {
    "HC2": "Each error is the larger of the HC2 sandwich's and the textbook's, on {} (Bell and McCaffrey).",
    "HC3": "The errors are the HC3 sandwich's, on {}.",
    "CR2": "The errors are the cluster-robust CR2 sandwich's, on {} (Bell and McCaffrey).",
    "AR(1)": "The errors allow for AR(1) noise over white noise, on {}.",
    "Welch": "The errors allow each group its own variance, on {} (Welch and Satterthwaite).",
    "scaled": "The errors are scaled by the root of χ²/dof (the Birge ratio), on {}.",
}
# The variance inflation from which overlap is mentioned. Powers of x, and a curve's parameters, always have some.
_NOTABLE, _NOTABLE_BY_NATURE = 10, 100**2
_MOST_NAMED = 4

_T = TypeVar("_T")


class Actions(Protocol):
    """What needs the fitted model or its rows. A result reaches neither, so `api` hands it these."""

    def predict(self, data: Any = None, **keywords: Unpack[PredictKeywords]) -> Predictions: ...
    def save(self, path: str | os.PathLike[str]) -> None: ...
    def emit(self, language: str) -> str: ...
    def residuals(self) -> DataFrame: ...
    def plot(self, equation: str | None, settings: Mapping[str, Any]) -> Figure: ...
    def of_group(self, key: Key) -> Actions: ...


NO_ACTIONS: Any = None  # until `api` supplies them


class FitMethods(Result):
    """What Fit and Groups can both do."""

    _actions: Actions

    def predict(self, data: Any = None, **keywords: Unpack[PredictKeywords]) -> Predictions:
        """As `lsqfit predict`. `data` is a path, a DataFrame, a mapping of columns, or the values of a single input."""
        return self._actions.predict(data, **keywords)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, for `lsqfit.load` and `lsqfit predict`."""
        self._actions.save(path)

    def emit(self, language: str) -> str:
        """The fitted function in 'python', 'c', 'excel', 'latex' or 'gnuplot'."""
        return self._actions.emit(language)

    def residuals(self) -> DataFrame:
        """Every input row with its fitted value and residual, as `--residuals` writes them."""
        return self._actions.residuals()

    def plot(self, **keywords: Unpack[PlotKeywords]) -> Figure:
        """The figure that `--plot-file` draws. What is not given here is as it was given to `fit`."""
        known = [name for name, row in Spec.rows.items() if row.section == PLOTS]
        if unknown := sorted(keywords.keys() - set(known)):
            raise UsageError(f"Unknown option {listing(unknown)}. There are {listing(known, most=len(known))}.")
        given = {name: value for name, value in keywords.items() if value is not None}
        return self._actions.plot(getattr(self, "equation", None), given)


@dataclass(frozen=True, repr=False)
class Fit(FitMethods):
    """What `fit` gives. docs/statistics.md defines each figure."""

    model: Description
    equation: str
    coefficients: ByName[Coefficient]
    covariance: tuple[tuple[Number | None, ...], ...]
    level: float
    errors: str  # the kind in use
    errors_method: str  # as the literature names it
    errors_dof: float | None  # of the t distribution behind p and the intervals; None where the noise is known
    checks: dict[str, dict[str, float | str | None] | None]
    n: int
    dropped: int
    rank: int
    dof: float  # whole, but for a group with shared parameters
    sse: Number
    residual_sd: Number | None
    r2: Number | None
    adjusted_r2: Number | None
    log_likelihood: Number | None
    sigma_ml: Number | None
    aic: Number | None
    bic: Number | None
    condition_number: Number | None
    scaled_condition_number: Number | None
    arithmetic: str
    input: Input
    warnings: tuple[Notice, ...]
    inputs: tuple[str, ...] = field(repr=False)  # the columns that the model reads
    clock: Clock | None = field(repr=False)
    _json_keys: tuple[str, ...] = field(repr=False)  # the fields above, and those below that were asked for
    r2_uncentered: Number | None = None
    f: float | None = None  # against a constant; a group with shared parameters has no test of its own
    f_dof: Sequence[float | None] = (None, None)  # the denominator's is None where the noise is known
    f_p: float | None = None
    log_scale: LogScale | None = None
    chi2: Number | None = None
    reduced_chi2: Number | None = None
    chi2_p: float | None = None
    deviance: float | None = None
    null_deviance: float | None = None
    ratios: ByName[Ratio] = NOTHING
    factors: ByName[Factor] = NOTHING
    knots: tuple[float, ...] = ()
    derived: ByName[Coefficient] = NOTHING
    calibration: Calibration | None = None
    contrasts: ByName[Contrast] = NOTHING  # of a group, against the reference
    predictions: tuple[Prediction, ...] = ()
    inverse: tuple[Inverse, ...] = ()
    discounted: tuple[Discounted, ...] = ()
    made_by: MadeBy | None = field(default=None, compare=False)  # None for one group among several
    picture: Picture | None = field(default=None, repr=False, compare=False)  # for the terminal plot
    _actions: Actions = field(default=NO_ACTIONS, repr=False, compare=False)

    @classmethod
    def of(cls, figures: Mapping[str, Any], inputs: tuple[str, ...], clock: Clock | None, **more: Any) -> Self:
        return cls(**figures, inputs=inputs, clock=clock, _json_keys=tuple(figures), **more)

    @property
    def params(self) -> dict[str, Number | None]:
        """Each coefficient's estimate, by name."""
        return {each.name: each.estimate for each in self.coefficients}

    def to_document(self) -> dict[str, Any]:
        names = (*self._json_keys, "made_by") if self.made_by else self._json_keys
        return {name: plain(getattr(self, name)) for name in names}

    def to_columns(self) -> dict[str, list[Any]]:
        if self.predictions or self.inverse:
            from lsqfit.show.predictions import answer_rows

            return columns_of(answer_rows(self.predictions, self.inverse, self.clock))
        if self.calibration:
            from lsqfit.show.calibration import calibration_rows

            return columns_of(calibration_rows(self.calibration))
        return columns_of([each._asdict() for each in (*self.coefficients, *self.derived)])

    def to_sections(self) -> Iterator[Section]:
        rows = counted(self.n, "row") + (f", {self.dropped:,} dropped" if self.dropped else "")
        # What each parameter means is said in the table if there is room, and otherwise above it.
        explained = coefficient_grid("", self.coefficients, self, with_meanings=True)
        is_tight = bool(self.model.meanings) and _width(explained) > screen_width()
        yield [*_headline(self), *about_model(self, rows, with_meanings=is_tight), *how_read(self.input)]
        yield [coefficient_grid("", self.coefficients, self) if is_tight else explained, *about_errors(self)]
        if self.ratios:
            yield [ratio_grid((), _ungrouped(self.ratios), self)]
        if self.factors:
            yield [factor_grid((), _ungrouped(self.factors))]
        if self.derived:
            yield [coefficient_grid("derived", self.derived, self)]
        yield [Facts(_facts(self))]
        yield _about_conditioning(self)
        if self.calibration:
            from lsqfit.show.calibration import calibration_sections

            yield from calibration_sections(self.inputs[0], self.level, (), _ungrouped([self.calibration]))
        yield from answer_sections(self, (), [_ungrouped(self.predictions), _ungrouped(self.inverse)])


def _ungrouped(entries: Iterable[_T]) -> list[tuple[Key, _T]]:
    """The tables serve groups too, and so take each entry with its group's key."""
    return [((), each) for each in entries]


def _headline(fit: Fit) -> Section:
    if (fit.knots or fit.factors) and len(fit.equation) > _LONGEST_EQUATION:
        note = "The equation is long: --get equation prints it, and --emit gives it as code."
        return [Paragraph(f"{fit.model.y} against {listing(fit.model.x)}", "bold"), Paragraph(note, "dim")]
    return [Paragraph(f"{fit.model.y} = {fit.equation}", "bold", is_equation=True)]


def about_model(fit: Fit, rows: str, kind: str | None = None, *, with_meanings: bool = False) -> Section:
    model = fit.model
    if kind is None and model.kind in _KINDS:
        kind = _KINDS[model.kind].format(degree=model.degree, knots=len(fit.knots))
    kind = kind or model.formula
    noise = _FAMILIES[model.family, model.link] if model.family and model.link else model.weighting
    details = [f"{kind}, fitted as ln|y|" if fit.log_scale else kind, rows, noise, f"{fit.arithmetic} arithmetic."]
    found: Section = [Paragraph("; ".join(filter(None, details)), "dim")]
    if model.family and model.formula is None:
        found.append(Paragraph(_INTERVALS[model.intervals], "dim"))
    elif model.kind == "formula" or model.intervals != "linear":
        parameters = [_explained(each.name, fit) if with_meanings else each.name for each in fit.coefficients]
        names = f"Columns: {listing(model.x)}. Parameters: {listing(parameters)}."
        found.append(Paragraph(f"{names} {_INTERVALS[model.intervals]}".strip(), "dim"))
    return found


def _width(grid: Grid) -> int:
    return sum(max(map(len, cells)) + GAP for cells in zip(grid.header or (), *grid.rows, strict=True)) - GAP


def _explained(name: str, fit: Fit) -> str:
    return f"{name} ({meaning})" if (meaning := fit.model.meanings.get(name)) else name


def coefficient_grid(title: str, coefficients: Sequence[Coefficient], fit: Fit, *, with_meanings: bool = False) -> Grid:
    """The textbook's errors stand beside those in use, if the two differ."""
    has_textbook = fit.errors_method != "classical"
    level = percent(fit.level)

    def end(value: Number | None, each: Coefficient) -> str:
        is_open = value is None and each.std_error is not None
        return "open" if is_open else shown(value, digits_beside(each.estimate, each.std_error, 4))

    names = [_explained(each.name, fit) if with_meanings else each.name for each in coefficients]
    columns = {
        "estimate": [beside_error(each.estimate, each.std_error) for each in coefficients],
        "std error": ["fixed" if each.name in fit.model.fixed else shown(each.std_error, 3) for each in coefficients],
    }
    if has_textbook:
        columns["textbook"] = [shown(each.classical_std_error, 3) for each in coefficients]
    columns[f"{level} low"] = [end(each.low, each) for each in coefficients]
    columns[f"{level} high"] = [end(each.high, each) for each in coefficients]
    bound = (2, len(columns))  # the error stays with the estimate, and the high end with the low
    if any(each.p is not None for each in coefficients):
        columns["p"] = [p_value(each.p) for each in coefficients]
    rows = list(zip(names, *columns.values(), strict=True))
    return Grid([title, *columns], rows, bound=bound, spare=[3] if has_textbook else [])


def ratio_grid(by: Sequence[str], ratios: Sequence[tuple[Key, Ratio]], fit: Fit) -> Grid:
    def cells(each: Ratio) -> list[str]:
        """A ratio near 1 needs the digits of its distance from that."""
        error = (each.high - each.low) / 4 if each.high and each.low else None
        return [shown(value, digits_beside(each.estimate, error, 4)) for value in each[1:]]

    level, title = percent(fit.level), _RATIOS[fit.model.link or ""]
    rows = [[*key, each.name, *cells(each)] for key, each in ratios]
    return Grid([*by, "", title, f"{level} low", f"{level} high"], rows, keys=len(by) + 1)


def factor_grid(by: Sequence[str], factors: Sequence[tuple[Key, Factor]]) -> Grid:
    rows = [
        [*key, each.name, each.reference or "", shown(each.f, 4), str(each.dof), p_value(each.p)]
        for key, each in factors
    ]
    return Grid([*by, "as a whole", "reference level", "F", "dof", "p"], rows, keys=len(by) + 1)


def about_errors(fit: Fit) -> Section:
    if fit.errors_method == "classical":
        return []
    dofs = [each.dof for each in fit.coefficients if each.dof] or [fit.errors_dof or 0]
    fewest, most = (f"{dof:.2g}" if dof < 9.95 else f"{dof:,.0f}" for dof in (min(dofs), max(dofs)))
    amount = most if fewest == most else f"{fewest} to {most}"
    freedom = f"{amount} degree of freedom" if most == "1" else f"{amount} degrees of freedom"
    text = _METHODS[fit.errors_method].format(freedom) + " --errors classical gives the textbook's, as R does."
    return [Paragraph(text, "dim")]


def _likelihood_facts(fit: Fit) -> list[tuple[str, str]]:
    return [
        ("deviance", shown(fit.deviance)),
        ("deviance of a constant", shown(fit.null_deviance)),
        ("Pearson's χ²", shown(fit.sse)),
        ("AIC", shown(fit.aic)),
    ]


def _scatter_facts(fit: Fit) -> list[tuple[str, str]]:
    weighted = "weighted " if fit.model.weighting else ""
    facts = [
        (f"{weighted}SSE", shown(fit.sse)),
        (f"{weighted}residual SD", shown(fit.residual_sd)),
        ("R²", share(fit.r2)),
    ]
    if fit.r2_uncentered is None:
        facts.append(("adjusted R²", share(fit.adjusted_r2)))
    else:
        facts.append(("R² about zero", share(fit.r2_uncentered)))
    if fit.log_scale:
        facts += [("residual SD of ln|y|", shown(fit.log_scale.residual_sd)), ("R² of ln|y|", share(fit.log_scale.r2))]
    return facts


def _overall_test(fit: Fit, f: float) -> tuple[str, str]:
    constraints, within = fit.f_dof
    p = "" if fit.f_p is None else f", p {p_value(fit.f_p)}"
    if fit.model.family and within is None:  # the likelihood-ratio test, as it is usually quoted
        return f"χ²({constraints:g}) of the model", shown(float(f) * (constraints or 0), 4) + p
    dofs = ", ".join("∞" if dof is None else f"{round(dof, 1):.12g}" for dof in fit.f_dof)
    return f"F({dofs})" if fit.r2_uncentered is None else f"F({dofs}) against 0", shown(f, 4) + p


def _facts(fit: Fit) -> list[tuple[str, str]]:
    facts = _likelihood_facts(fit) if fit.model.family else _scatter_facts(fit)
    if fit.chi2 is not None:
        facts += [("χ²/dof", shown(fit.reduced_chi2, 4)), ("p of χ²", p_value(fit.chi2_p))]
    if fit.f is not None:
        facts.append(_overall_test(fit, fit.f))
    raw, scaled = (
        "infinite" if value is None else shown(value, 4)
        for value in (fit.condition_number, fit.scaled_condition_number)
    )
    estimated = len(fit.coefficients) - len(fit.model.fixed)
    return [
        *facts,
        ("rank", f"{fit.rank} of {estimated}"),
        ("degrees of freedom", f"{round(fit.dof, 2):,}"),
        ("condition number", raw),
        ("scaled condition", scaled),
    ]


def _about_conditioning(fit: Fit) -> Section:
    """Only if it matters. A standard error is √VIF times what it would be if its column overlapped with no other."""
    if fit.condition_number is None or fit.scaled_condition_number is None:
        return [Paragraph("Rank-deficient: the data fixes the fitted values, but not every coefficient.")]
    is_ill = any(each.code == "ill-conditioned" for each in fit.warnings)
    has_powers = (fit.model.degree or 0) > 1
    notable = _NOTABLE_BY_NATURE if has_powers or fit.model.intervals != "linear" else _NOTABLE
    inflated = sorted(((each.vif, each.name) for each in fit.coefficients if each.vif), key=lambda pair: -pair[0])
    if len(inflated) < 2 or not (is_ill or inflated[0][0] >= notable):
        return []
    worst, growth = inflated[0][1], _times(inflated[0][0])
    if has_powers and len(fit.model.x) == 1 and not is_ill:
        steadiness = f"In the curve itself, errors grow at most {shown(fit.scaled_condition_number, 2)} times."
        return [
            Paragraph(f"The powers overlap, which widens their errors up to {growth} times ({worst}). {steadiness}")
        ]
    named = [f"{_times(vif)} times for {name}" for vif, name in inflated if vif >= _NOTABLE] or [f"{growth} times"]
    opening = "Ill-conditioned: overlap" if is_ill else "Overlap"
    widening = f"{opening} between terms widens the errors {listing(named, most=_MOST_NAMED)}."
    return [Paragraph(f"{widening} The fitted values are steadier.")]


def _times(inflation: float | Decimal) -> str:
    root = inflation.sqrt() if isinstance(inflation, Decimal) else inflation**0.5
    return f"{root:,.0f}" if 10 <= root < 1e6 else shown(root, 2)


def answer_sections(
    fit: Fit, by: Sequence[str], kinds: Iterable[Sequence[tuple[Key, Prediction | Inverse]]]
) -> Iterator[Section]:
    """A table for each kind of answer that was asked for."""
    if not (tables := list(filter(None, kinds))):
        return
    from lsqfit.show.predictions import About, answer_grid, missing_interval_note

    about = About(fit.model.y, fit.inputs, fit.level, fit.clock, fit.model.family)
    note = missing_interval_note([each for entries in tables for _, each in entries], about)
    for entries in tables:
        yield [answer_grid(by, entries, about), *(note if entries is tables[-1] else [])]
