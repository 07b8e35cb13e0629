"""The report on a comparison of models."""

from collections.abc import Iterator

from lsqfit.errors import counted, listing
from lsqfit.render.fits import how_read
from lsqfit.render.layout import Grid, Paragraph, Section
from lsqfit.render.numbers import share, shown
from lsqfit.results.comparison import ComparisonRecord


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
