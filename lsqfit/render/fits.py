"""The report on one fit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from lsqfit.errors import counted, listing
from lsqfit.render.layout import Facts, Grid, Paragraph, Section
from lsqfit.render.numbers import beside_error, digits_beside, p_value, percent, share, shown
from lsqfit.render.predictions import About, answer_grid, missing_interval_note
from lsqfit.results.base import Input, Key
from lsqfit.results.fits import Coefficient, FitRecord, Inverse, Prediction


def how_read(source: Input) -> Section:
    return [Paragraph(f"Read with: {'; '.join(source.notes)}.", "dim")] if source.notes else []


def fit_sections(fit: FitRecord) -> Iterator[Section]:
    rows = counted(fit.n, "row") + (f", {fit.dropped:,} dropped" if fit.dropped else "")
    yield [
        Paragraph(f"{fit.model.y} = {fit.equation}", "bold", is_equation=True),
        *about_model(fit, rows),
        *how_read(fit.input),
    ]
    yield [coefficient_grid("", fit.coefficients, fit)]
    if fit.derived:
        yield [coefficient_grid("derived", fit.derived, fit)]
    yield [Facts(_facts(fit))]
    yield [Paragraph(_conditioning(fit))]
    yield from answer_sections(fit, (), ([((), each) for each in kind] for kind in (fit.predictions, fit.inverse)))


def about_model(fit: FitRecord, rows: str, kind: str | None = None) -> Section:
    model = fit.model
    kinds = {
        "line": "Line",
        "origin": "Line through the origin",
        "multiple": "Multiple regression",
        "basis": "Linear fit",
    }
    kinds["poly"] = f"Polynomial of degree {model.degree}"
    kind = kind or kinds.get(model.kind, model.formula)
    details = [f"{kind}{', fitted as ln|y|' * bool(fit.log_scale)}", rows, *filter(None, [model.weighting])]
    found: Section = [Paragraph("; ".join([*details, f"{fit.arithmetic} arithmetic."]), "dim")]
    if model.kind == "formula" or model.linearised:
        names = listing([each.name for each in fit.coefficients])
        linearised = " Errors and intervals are linearised." * model.linearised
        found.append(Paragraph(f"Columns: {listing(model.x)}. Parameters: {names}.{linearised}", "dim"))
    return found


def coefficient_grid(title: str, coefficients: Sequence[Coefficient], fit: FitRecord) -> Grid:
    rows = [
        [
            each.name,
            beside_error(each.estimate, each.std_error),
            "fixed" if each.name in fit.model.fixed else shown(each.std_error, 3),
            shown(each.low, digits_beside(each.estimate, each.std_error, 4)),
            shown(each.high, digits_beside(each.estimate, each.std_error, 4)),
            p_value(each.p),
        ]
        for each in coefficients
    ]
    return Grid(
        [title, "estimate", "std error", f"{percent(fit.level)} low", f"{percent(fit.level)} high", "p"],
        rows,
        bound=(2, 4),
    )


def _facts(fit: FitRecord) -> list[tuple[str, str]]:
    weighted = "weighted " * bool(fit.model.weighting)
    facts = [
        (f"{weighted}SSE", shown(fit.sse)),
        (f"{weighted}residual SD", shown(fit.residual_sd)),
        ("R²", share(fit.r2)),
    ]
    facts.append(
        ("R² about zero", share(fit.r2_uncentered))
        if "r2_uncentered" in fit.keys
        else ("adjusted R²", share(fit.adjusted_r2))
    )
    if fit.log_scale:
        facts += [("residual SD of ln|y|", shown(fit.log_scale.residual_sd)), ("R² of ln|y|", share(fit.log_scale.r2))]
    if "chi2" in fit.keys:
        facts += [("χ²/dof", shown(fit.reduced_chi2, 4)), ("p of χ²", p_value(fit.chi2_p))]
    raw, scaled = (
        "infinite" if value is None else shown(value, 4)
        for value in (fit.condition_number, fit.scaled_condition_number)
    )
    estimated = len(fit.coefficients) - len(fit.model.fixed)
    return [
        *facts,
        ("rank", f"{fit.rank} of {estimated}"),
        ("degrees of freedom", f"{fit.dof:,}"),
        ("condition number", raw),
        ("scaled condition", scaled),
    ]


def _conditioning(fit: FitRecord) -> str:
    if fit.condition_number is None or fit.scaled_condition_number is None:
        return "Rank-deficient: the data fixes the fitted values, but not every coefficient."
    if any(each.code == "ill-conditioned" for each in fit.warnings):
        return (
            "Ill-conditioned: small changes in the data move single coefficients a lot. The fitted values are steadier."
        )
    if fit.condition_number > 1e4:
        return "Well conditioned: only units and offsets make the condition number large, and that costs no digits."
    return "Well conditioned: the data tells the coefficients apart."


def answer_sections(
    fit: FitRecord, by: Sequence[str], kinds: Iterable[Sequence[tuple[Key, Prediction | Inverse]]]
) -> Iterator[Section]:
    """A table for each kind of answer that was asked for."""
    about = About(fit.model.y, fit.inputs, fit.level, fit.clock)
    for entries in filter(None, kinds):
        yield [answer_grid(by, entries, about), *missing_interval_note([each for _, each in entries])]
