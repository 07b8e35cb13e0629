"""What every result can do: show itself, and become a dictionary or a DataFrame.

Each kind of result is one frozen dataclass, which supplies its report and its table. Writers load on need.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, fields
from typing import TYPE_CHECKING, Any, ClassVar

from lsqfit.results.base import Input, Notice, plain
from lsqfit.show.layout import Paragraph, Section

if TYPE_CHECKING:
    from pandas import DataFrame

    from lsqfit.show.terminal import Report

_WIDTH = 100
_MOST_WARNINGS = 20


class Result(ABC):
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @abstractmethod
    def to_sections(self) -> Iterator[Section]:
        """The report for people, without its plot and warnings."""

    @abstractmethod
    def to_columns(self) -> Mapping[str, Any]:
        """What `--format csv` prints, as a sequence or an array for each name."""

    def to_document(self) -> dict[str, Any]:
        """As `to_dict`, but a long list may be an iterator. The keys are the fields that do not have `repr=False`."""
        return {each.name: plain(getattr(self, each.name)) for each in fields(self) if each.repr}

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {key: list(value) if isinstance(value, Iterator) else value for key, value in self.to_document().items()}

    def to_frame(self) -> DataFrame:
        """What `--format csv` prints."""
        import pandas as pd

        return pd.DataFrame(self.to_columns())

    def to_markdown(self) -> str:
        """What `--format markdown` prints."""
        from lsqfit.show.markdown import as_markdown

        return as_markdown(self.to_sections())

    def __rich__(self) -> Report:
        from lsqfit.show.terminal import Report

        return Report(_report_with_warnings(self))

    def __repr__(self) -> str:
        from lsqfit.show.terminal import Report

        return Report(_report_with_warnings(self)).text(_WIDTH).rstrip("\n")

    def _repr_html_(self) -> str:
        from lsqfit.show.html import as_html

        return as_html(_report_with_warnings(self))


def report(result: Result) -> list[Section]:
    """With the plot, if one was asked for."""
    picture = getattr(result, "picture", None)
    return [*result.to_sections(), [picture] if picture else []]


def _report_with_warnings(result: Result) -> list[Section]:
    """Python has no standard error to put them on."""
    warnings: Sequence[Notice] = getattr(result, "warnings", ())
    texts = [f"Warning: {each.message}" for each in warnings[:_MOST_WARNINGS]]
    if len(warnings) > _MOST_WARNINGS:
        texts.append(f"... and {len(warnings) - _MOST_WARNINGS:,} more, in `warnings`.")
    return [*report(result), [Paragraph(text, "yellow") for text in texts]]


def how_read(source: Input) -> Section:
    return [Paragraph(f"Read with: {'; '.join(source.notes)}.", "dim")] if source.notes else []


def columns_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """A row that lacks a name has None there."""
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}


def side_by_side(*parts: Mapping[str, Any]) -> dict[str, Any]:
    """One mapping with the values of all, whether or not their names clash."""
    names = distinct_names([], [name for part in parts for name in part])
    return dict(zip(names, (value for part in parts for value in part.values()), strict=True))


def distinct_names(taken: Sequence[str], names: Sequence[str]) -> list[str]:
    """`names`, with a number after any that is taken."""
    used, found = set(taken), []
    for name in names:
        new, number = name, 1
        while new in used:
            number += 1
            new = f"{name}_{number}"
        used.add(new)
        found.append(new)
    return found
