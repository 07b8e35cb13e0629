"""Results to standard output; progress, warnings and errors to standard error. A writer is loaded when it is used."""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from lsqfit.api.files import Outputs, escaped_if_terminal
from lsqfit.errors import UsageError
from lsqfit.options import Printing, Progress
from lsqfit.show.layout import Section, escape_for_terminal

if TYPE_CHECKING:
    from lsqfit.predicting.forecast import Forecast
    from lsqfit.results.base import MadeBy, Notice

_QUIET_SECONDS = 0.5  # before a progress bar appears
_LIST_ENTRY = "\n  "  # the one line break that a message may have, as in a list of tables
_WARNINGS_OF_A_KIND = 20
_FEWER = {"rival-minimum": 3}  # what the formula causes would be said for every group


class Output(Printing):
    @staticmethod
    def take(options: dict[str, Any], **rivals: object) -> Output:
        """Remove the output options from `options`. `rivals` are the command's other claims on standard output."""
        given = Output.of({name: options.pop(name) for name in Output.rows if name in options})
        has_format = given.format != "table" and not (given.json and given.format == "json")
        claims = {"--json": given.json, f"--format {given.format}": has_format, "--get": given.get}
        refuse_both(claims | {"--emit": given.emit} | rivals)
        return given._replace(format="json") if given.json else given

    def deliver(self, result: Any, outputs: Outputs, *, is_shown: bool = True) -> None:
        """Print a result while its files are still drafts, so that a failure here replaces none of them."""
        if self.strict and result.warnings:
            outputs.discard()
        if is_shown:
            self.show(result)
        sys.stdout.flush()

    def show(self, result: Any) -> None:
        if self.emit:
            write([result.emit(self.emit).encode(errors="replace")])
        elif self.get:
            from lsqfit.show.get import bare_values

            write([bare_values(result, self.get).encode(errors="replace")])
        elif self.format == "json":
            from lsqfit.show.json import json_pieces

            write(json_pieces(result.to_document().items()))
        elif self.format == "csv":
            from lsqfit.show.csv import csv_pieces

            write(csv_pieces(result.to_columns()))
        elif self.format == "markdown":
            write([result.to_markdown().encode()])
        else:
            from lsqfit.show.result import report

            _display(report(result))

    def stream(self, rows: Forecast, made_by: MadeBy) -> None:
        """Print predictions a block at a time."""
        if self.format == "json":
            _stream_json(rows, made_by)
        elif self.format == "csv":
            _stream_csv(rows)
        else:
            _stream_table(rows, is_markdown=self.format == "markdown")

    def finish(self, warnings: Sequence[Notice]) -> None:
        seen: Counter[str] = Counter()
        for code, message in warnings:
            seen[code] += 1
            if seen[code] <= _FEWER.get(code, _WARNINGS_OF_A_KIND):
                complain("Warning", message)
        for code, count in seen.items():
            if (more := count - _FEWER.get(code, _WARNINGS_OF_A_KIND)) > 0:
                complain("Warning", f"{more:,} more of the kind {code}; --json lists them all.")
        status = 3 if "group-failed" in seen else int(self.strict and bool(seen))
        click.get_current_context().exit(status)


def refuse_both(settings: Mapping[str, object]) -> None:
    """Of options that all claim standard output."""
    if len(given := [name for name, value in settings.items() if value]) > 1:
        raise UsageError(f"{given[0]} and {given[1]} both take standard output. Give one of them.")


def _stream_csv(rows: Forecast) -> None:
    from lsqfit.show.csv import csv_block, csv_header

    for number, (names, block) in enumerate(rows.map(lambda _, each: (list(each.columns), csv_block(each)))):
        write([block] if number else [csv_header(rows.titles, names), block])


def _stream_json(rows: Forecast, made_by: MadeBy) -> None:
    from lsqfit.results.base import plain
    from lsqfit.show.json import json_pieces

    def members() -> Iterator[tuple[str, Any]]:
        blocks = (result.to_dict() for result in rows.map(lambda result, _: result))
        first = next(blocks)
        key = next(iter(first))
        yield key, (entry for block in chain([first], blocks) for entry in block[key])
        yield "level", first["level"]
        yield "warnings", plain(rows.warnings)  # complete only now
        yield "made_by", plain(made_by)

    write(json_pieces(members()))


def _stream_table(rows: Forecast, *, is_markdown: bool) -> None:
    from lsqfit.show.markdown import as_markdown
    from lsqfit.show.predictions import annotated_section

    for section in rows.map(lambda result, block: annotated_section(result, block, rows.titles)):
        if is_markdown:
            write([as_markdown([section]).encode(), b"\n"])
        else:
            _display([section])


def write(pieces: Iterable[bytes]) -> None:
    stream = escaped_if_terminal(sys.stdout.buffer)
    for piece in pieces:
        stream.write(piece)


def _display(sections: Iterable[Section]) -> None:
    from lsqfit.show.terminal import Report

    Report(sections).show()


def complain(label: str, message: str) -> None:
    """In a log, a message is not wrapped. Only a terminal, which would break lines within words, needs rich."""
    message = _LIST_ENTRY.join(map(escape_for_terminal, message.split(_LIST_ENTRY)))
    sys.stdout.flush()
    if sys.stderr.isatty():
        from rich.text import Text

        from lsqfit.show.terminal import screen

        style = "bold red" if label == "Error" else "bold yellow"
        screen(stderr=True).print(Text.assemble((f"{label}:", style), " ", message))
    else:
        click.echo(f"{label}: {message}", err=True)


@contextmanager
def progress_bar(*, wanted: bool = True) -> Iterator[Progress | None]:
    """On a terminal, a bar that appears once the work has taken a while, and leaves no trace."""
    started = time.monotonic()

    @cache
    def bar() -> Any:
        from rich import progress

        from lsqfit.show.terminal import screen

        label = progress.TextColumn("{task.description}", markup=False)
        columns = (label, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn())
        shown = progress.Progress(*columns, console=screen(stderr=True), transient=True, redirect_stdout=False)
        shown.add_task("", total=None)
        return stack.enter_context(shown)

    def update(label: str, share: float | None) -> None:
        if time.monotonic() - started >= _QUIET_SECONDS:
            done, total = min(share or 0, 0.999), None if share is None else 1
            bar().update(bar().task_ids[0], description=escape_for_terminal(label), completed=done, total=total)

    with ExitStack() as stack:
        yield update if wanted and sys.stderr.isatty() else None
