"""Any result as a report for people."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from lsqfit.render.layout import Line, Page, Paragraph, Section
from lsqfit.results.base import Record
from lsqfit.results.fits import FitRecord, GroupsRecord

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderResult


class Report:
    """Sections with a blank line between them: styled by rich, or as plain text without loading it."""

    def __init__(self, sections: Iterable[Section]) -> None:
        self._parts = [part for section in sections if section for part in (Paragraph(), *section)][1:]

    def plain(self, page: Page) -> str:
        return "".join("".join(text for text, _ in line) + "\n" for line in self._lines(page))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        from rich.segment import Segment
        from rich.style import Style

        for line in self._lines(Page(options.max_width, options.encoding, console.is_terminal)):
            yield from (Segment(text, Style.parse(style) if style else None) for text, style in line)
            yield Segment.line()

    def _lines(self, page: Page) -> Iterator[Line]:
        return (line for part in self._parts for line in part.lines(page))


def report(result: Record, *, with_warnings: bool = False) -> Report:
    sections = list(_sections(result))
    if picture := getattr(result, "picture", None):
        from lsqfit.render.sketch import Sketch

        sections.append([Sketch(picture)])
    if with_warnings:
        sections.append(
            [Paragraph(f"Warning: {each.message}", "yellow") for each in getattr(result, "warnings", ())[:20]]
        )
    return Report(sections)


def _sections(result: Record) -> Iterator[Section]:
    from lsqfit.render import fits

    if isinstance(result, FitRecord):
        return fits.fit_sections(result)
    if isinstance(result, GroupsRecord):
        return fits.group_sections(result)
    from lsqfit.render import predictions, systems
    from lsqfit.results.comparison import ComparisonRecord
    from lsqfit.results.predictions import PredictionsRecord
    from lsqfit.results.systems import ConditioningRecord, SolutionRecord

    if isinstance(result, ComparisonRecord):
        return fits.comparison_sections(result)
    if isinstance(result, PredictionsRecord):
        return predictions.prediction_sections(result)
    if isinstance(result, SolutionRecord):
        return systems.solution_sections(result)
    assert isinstance(result, ConditioningRecord)
    return systems.conditioning_sections(result)
