"""Reports on fits, groups and comparisons."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from lsqfit.errors import counted, listing
from lsqfit.render.layout import Facts, Grid, Paragraph, Section
from lsqfit.render.numbers import beside_error, digits_beside, p_value, percent, share, shown
from lsqfit.render.predictions import About, answer_grid, missing_interval_note
from lsqfit.results.base import Input
from lsqfit.results.fits import Coefficient, FitRecord, GroupsRecord

if TYPE_CHECKING:
    from lsqfit.results.comparison import ComparisonRecord


def how_read(source: Input) -> Section:
    return [Paragraph(f"Read with: {'; '.join(source.notes)}.", "dim")] if source.notes else []


def fit_sections(fit: FitRecord) -> Iterator[Section]:
    rows = counted(fit.n, "row") + (f", {fit.dropped:,} dropped" if fit.dropped else "")
    yield [
        Paragraph(f"{fit.model.y} = {fit.equation}", "bold", is_equation=True),
        *_about(fit, rows),
        *how_read(fit.input),
    ]
    yield [_coefficients("", fit.coefficients, fit)]
    if fit.derived:
        yield [_coefficients("derived", fit.derived, fit)]
    yield [Facts(_facts(fit))]
    yield [Paragraph(_conditioning(fit))]
    yield from _answers([((), fit)], ())


def _about(fit: FitRecord, rows: str, kind: str | None = None) -> Section:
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


def _coefficients(title: str, coefficients: Sequence[Coefficient], fit: FitRecord) -> Grid:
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
    return Grid([title, "estimate", "std error", f"{percent(fit.level)} low", f"{percent(fit.level)} high", "p"], rows)


def _facts(fit: FitRecord) -> list[tuple[str, str]]:
    weighted = "weighted " * bool(fit.model.weighting)
    facts = [
        (f"{weighted}SSE", shown(fit.sse)),
        (f"{weighted}residual SD", shown(fit.residual_sd)),
        ("R²", share(fit.r2)),
    ]
    facts.append(
        ("R² about zero", share(fit.r2_uncentered))
        if "r2_uncentered" in fit.extras
        else ("adjusted R²", share(fit.adjusted_r2))
    )
    if fit.log_scale:
        facts += [("residual SD of ln|y|", shown(fit.log_scale.residual_sd)), ("R² of ln|y|", share(fit.log_scale.r2))]
    if "chi2" in fit.extras:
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


def _answers(fits: Sequence[tuple[Sequence[str], FitRecord]], by: Sequence[str]) -> Iterator[Section]:
    first = fits[0][1]
    about = About(first.model.y, first.inputs, first.level, first.clock)
    for entries in (
        [(key, each) for key, fit in fits for each in getattr(fit, kind)] for kind in ("predictions", "inverse")
    ):
        if entries:
            yield [answer_grid(by, entries, about), *missing_interval_note([each for _, each in entries])]


def group_sections(result: GroupsRecord) -> Iterator[Section]:
    fits = [(list(each.group.values()), each.fit) for each in result.groups if each.fit]
    by = list(result.groups[0].group)
    if not fits:
        yield [Paragraph(f"None of the {len(result.groups):,} groups could be fitted.")]
        return
    widest = max((fit for _, fit in fits), key=lambda fit: len(fit.coefficients))
    groups = f"{counted(len(result.groups), 'group')}, {counted(sum(fit.n for _, fit in fits), 'row')}"
    title = f"{widest.model.y} against {listing(widest.model.x)}, by {listing(by)}"
    has_degrees = len({fit.model.degree for _, fit in fits}) > 1
    about = _about(widest, groups, "Polynomials, each of the degree that suits it" if has_degrees else None)
    yield [Paragraph(title, "bold"), *about, *how_read(result.input)]
    names = [each.name for each in (*widest.coefficients, *widest.derived)]
    titles = list(names)
    if widest.model.kind == "line":
        titles[1] = f"slope per {result.input.time_unit}" if result.input.time_unit else "slope"
    scatter = "χ²/dof" if "chi2" in widest.extras else "weighted SD" if widest.model.weighting else "resid SD"
    header = ["n", *(cell for each in titles for cell in (each, "±")), scatter, "R²"]
    failed = ["failed", *[""] * (len(header) - 1)]
    rows = [[*each.group.values(), *(_group_cells(each.fit, names) if each.fit else failed)] for each in result.groups]
    yield [Grid([*by, *header], rows, keys=len(by))]
    yield from _answers(fits, by)


def _group_cells(fit: FitRecord, names: Sequence[str]) -> list[str]:
    named = {each.name: each for each in (*fit.coefficients, *fit.derived)}
    cells = [f"{fit.n:,}"]
    for each in map(named.get, names):
        cells += [beside_error(each.estimate, each.std_error, 5), shown(each.std_error, 2)] if each else ["", ""]
    return [*cells, shown(fit.reduced_chi2 if "chi2" in fit.extras else fit.residual_sd, 3), shown(fit.r2, 4)]


def comparison_sections(result: ComparisonRecord) -> Iterator[Section]:
    title = f"{result.y} against {listing(result.x)}: {counted(result.n, 'row')}"
    yield [Paragraph(title, "bold"), *how_read(result.input)]
    rows = [
        [
            each.name,
            shown(each.sse, 5),
            shown(each.residual_sd, 4),
            share(each.adjusted_r2),
            shown(each.cv_rmse, 4),
            "-" if each.bic_corrected is None else f"{each.bic_corrected:.1f}",
            "best" if each is result.best else "",
        ]
        for each in result.candidates
    ]
    header = ["model", "SSE", "residual SD", "adjusted R²", "CV error", "corrected BIC", ""]
    yield [Grid(header, rows, marked=result.candidates.index(result.best))]
    reason = "the lowest corrected BIC" if result.chosen_by == "bic_corrected" else "the simplest perfect fit"
    yield [
        Paragraph(f"Best: {result.best.name}, {'with ' * (result.chosen_by == 'bic_corrected')}{reason}."),
        Paragraph(f"{result.y} = {result.best.equation}", "bold", is_equation=True),
    ]
    yield [
        Paragraph(
            f"CV error is the RMS miss on rows left out of the fit ({result.cross_validation}). "
            "Where it rises while SSE falls, the model is fitting noise.",
            "dim",
        )
    ]
