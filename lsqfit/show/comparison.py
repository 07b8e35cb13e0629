"""A comparison of models, and its report."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from lsqfit.errors import counted, listing
from lsqfit.results.base import Input, MadeBy, Notice, Number
from lsqfit.show.layout import Grid, Paragraph, Section, p_value, share, shown
from lsqfit.show.result import Result, columns_of, how_read

if TYPE_CHECKING:
    from lsqfit.results.picture import Picture

_NOISES = {
    "constant": "Noise: constant",
    "relative": "Noise: relative to {y}",
    "given": "Noise: as the weights or error bars give it",
    "binomial": "Noise: binomial",
    "poisson": "Noise: Poisson",
}
_REASONS = {
    "swings": "the curve is free to swing between the points",
    "predicts badly": "the CV error is over twice the lowest",
    "outdone": "another fits closer with no more coefficients",
}


class Candidate(NamedTuple):
    """Every figure is None for a model that could not be fitted; a warning says why."""

    name: str
    degree: int | None
    sse: Number | None = None
    residual_sd: Number | None = None
    adjusted_r2: Number | None = None
    aic: Number | None = None
    bic: Number | None = None
    bic_corrected: float | None = None
    cv_rmse: Number | None = None
    equation: str | None = None
    score: float | None = None  # under the comparison's noise; lower is better
    ruled_out: str | None = None  # "swings", "predicts badly" or "outdone"
    relative_sd: float | None = None  # under relative noise: the residual SD and CV error of ln|y|, fitted for that
    relative_cv: float | None = None
    log_fit: bool | None = None  # for exp and power: whether ln|y| was fitted, or y itself as by --direct
    aicc: float | None = None
    f: float | None = None  # the textbook's test against the candidate `f_against`, which is nested in this one
    f_dof: tuple[int, int | None] | None = None  # the denominator's is None where the noise is known
    f_p: float | None = None
    f_against: str | None = None
    deviance: float | None = None  # of counts


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """What `compare` gives."""

    candidates: tuple[Candidate, ...]
    best: Candidate
    chosen_by: str  # "score" or "perfect fit"
    noise: str  # "constant", "relative", "given" by --sigma or --weights, or a family's name
    noise_correlation: float | None  # between neighbours along x, if the scores allow for one
    dispersion: float | None  # of counts: the factor on the family's variance that the scores allow for
    scored_rows: int  # fewer than n if the scores rest on a sample
    cross_validation: str | None
    x: tuple[str, ...]
    y: str
    n: int
    dropped: int
    input: Input
    warnings: tuple[Notice, ...]
    made_by: MadeBy | None = field(default=None, compare=False)
    picture: "Picture | None" = field(default=None, repr=False, compare=False)

    def to_sections(self) -> Iterator[Section]:
        title = f"{self.y} against {listing(self.x)}: {counted(self.n, 'row')}"
        yield [Paragraph(title, "bold"), *how_read(self.input)]
        yield [_table(self)]
        yield _textbook_criteria(self)
        yield [*map(Paragraph, _verdict(self)), Paragraph(f"{self.y} = {self.best.equation}", "bold", True)]
        yield [Paragraph(_noise(self)), Paragraph(_legend(self), "dim")]

    def to_columns(self) -> dict[str, list[Any]]:
        columns = columns_of([each._asdict() | {"best": each is self.best} for each in self.candidates])
        dofs = [each or (None, None) for each in columns.pop("f_dof")]
        later = {name: columns.pop(name) for name in ("aicc", "f", "f_p", "f_against", "deviance")}
        return columns | later | {"f_dof_1": [each[0] for each in dofs], "f_dof_2": [each[1] for each in dofs]}


def _legend(result: Comparison) -> str:
    if result.dispersion:
        return "The score is the deviance, over any overdispersion, plus BIC's charge for each coefficient."
    method = "leave-one-out" if result.noise == "relative" else result.cross_validation
    legend = (
        "The score weighs the misfit against the number of coefficients. "
        f"CV error is the RMS miss on rows left out of the fit ({method})."
    )
    if result.noise_correlation:
        legend += " It flatters flexible curves here, which follow the noise that a row shares with its neighbours."
    if result.chosen_by == "score" and any(each.equation and each.score is None for each in result.candidates):
        needs = "two spare rows, and a curve of y's sign" if result.noise == "relative" else "two spare rows"
        legend += f" A score needs {needs}."
    return legend


def _table(result: Comparison) -> Grid:
    """Under relative noise, sums of squares in y's units say little beyond the largest rows, and are left out."""
    is_relative = result.noise == "relative"

    def figures(each: Candidate) -> list[str]:
        if result.dispersion:
            return [shown(each.deviance, 5), shown(each.sse, 5), shown(each.aic, 5)]
        if is_relative:
            return [_percent(each.relative_sd), _percent(each.relative_cv)]
        return [shown(each.sse, 5), shown(each.residual_sd, 4), share(each.adjusted_r2), shown(each.cv_rmse, 4)]

    marks = {each.name: "out" for each in _passed_over(result)} | {result.best.name: "best"}
    rows = [
        [each.name, marks.get(each.name, ""), *figures(each), "-" if each.score is None else f"{each.score:.1f}"]
        for each in result.candidates
    ]
    if result.dispersion:
        titles = ["deviance", "Pearson's χ²", "AIC"]
    elif is_relative:
        titles = ["relative SD", "CV error"]
    else:
        titles = ["SSE", "residual SD", "adjusted R²", "CV error"]
    header = ["model", "", *titles, "score"]
    best = result.candidates.index(result.best)
    return Grid(header, rows, keys=2, marked=best, spare=() if is_relative else (4, 2))


def _textbook_criteria(result: Comparison) -> Section:
    """They would favour flexible curves under any other noise than they assume, and are then not shown."""
    if result.noise == "relative" or result.noise_correlation:
        return [Paragraph("AICc and F tests are left out, since they assume constant and independent noise.", "dim")]

    def test(each: Candidate) -> list[str]:
        if each.f_dof is None or each.f_against is None:
            return [""] * 4
        dofs = ", ".join("∞" if dof is None else str(dof) for dof in each.f_dof)
        return [each.f_against, shown(each.f, 4), dofs, p_value(each.f_p)]

    header = ["model", "AICc"]
    if any(each.f_dof for each in result.candidates):
        header += ["against", "F", "dof", "p"]
    rows = [
        [each.name, "-" if each.aicc is None else f"{each.aicc:.1f}", *test(each)][: len(header)]
        for each in result.candidates
    ]
    return [Grid(header, rows, bound=(3, 4, 5))] if any(each.aicc or each.f_dof for each in result.candidates) else []


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{shown(100 * value, 3)}%" if value < 9.99 else ">999%"


def _passed_over(result: Comparison) -> list[Candidate]:
    """Those that seem to beat the best in a column that the verdict rests on, and were ruled out."""

    def beats_the_best(each: Candidate) -> bool:
        error = "relative_cv" if result.noise == "relative" else "cv_rmse"
        pairs = ((getattr(each, name), getattr(result.best, name)) for name in ("score", error))
        return any(own is not None and best is not None and own <= best for own, best in pairs)

    return [each for each in result.candidates if each.ruled_out and beats_the_best(each)]


def _verdict(result: Comparison) -> Iterator[str]:
    if result.chosen_by == "perfect fit":
        yield f"Best: {result.best.name}, the simplest perfect fit."
        return
    passed_over = _passed_over(result)
    for code, reason in _REASONS.items():
        if names := [each.name for each in passed_over if each.ruled_out == code]:
            yield f"Out: {listing(names)}, as {reason}."
    yield f"Best: {result.best.name}, with the lowest score{' of the rest' if passed_over else ''}."


def _noise(result: Comparison) -> str:
    text = _NOISES[result.noise].format(y=result.y)
    if result.noise_correlation:
        text += f", with a correlation of about {shown(result.noise_correlation, 2)} between neighbours"
    if result.dispersion and result.dispersion > 1:
        text += f", with {shown(result.dispersion, 2)} times the variance"
    sample = f", on a sample of {result.scored_rows:,} rows" if result.scored_rows < result.n else ""
    text += f". Every model is scored under that{sample}."
    if direct := [each.name for each in result.candidates if each.log_fit is False]:
        text += f" So {listing(direct)} {'are' if direct[1:] else 'is'} fitted as by --direct."
    if result.noise == "relative" and not result.best.log_fit:
        text += " The equation is the plain fit; for one that suits this noise, give lsqfit fit --weights '1/fit^2'."
    return text
