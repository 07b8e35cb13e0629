"""Any result as a report for people."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from lsqfit.render.layout import Paragraph
from lsqfit.results.base import Result
from lsqfit.results.fits import Fit, Groups


def report(result: Result, *, with_warnings: bool = False) -> RenderableType:
    """Sections, with a blank line between them."""
    sections = [section for section in _sections(result) if section]
    if picture := getattr(result, "picture", None):
        from lsqfit.render.sketch import Sketch

        sections.append([Sketch(picture)])
    if with_warnings and (warnings := getattr(result, "warnings", ())):
        sections.append([Paragraph(f"Warning: {each.message}", "yellow") for each in warnings[:20]])
    return Group(*[part for section in sections for part in (Paragraph(), *section)][1:])


def _sections(result: Result) -> Iterator[list[RenderableType]]:
    from lsqfit.render import fits

    if isinstance(result, Fit):
        return fits.fit_sections(result)
    if isinstance(result, Groups):
        return fits.group_sections(result)
    from lsqfit.render import answers, systems
    from lsqfit.results.comparison import Comparison
    from lsqfit.results.predictions import Predictions
    from lsqfit.results.systems import Conditioning, Solution

    if isinstance(result, Comparison):
        return fits.comparison_sections(result)
    if isinstance(result, Predictions):
        return answers.prediction_sections(result)
    if isinstance(result, Solution):
        return systems.solution_sections(result)
    assert isinstance(result, Conditioning)
    return systems.conditioning_sections(result)
