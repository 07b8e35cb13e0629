"""Results to standard output; warnings and progress to standard error."""

from __future__ import annotations

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from lsqfit.cli.command import refuse_both
from lsqfit.options.table import Printing

if TYPE_CHECKING:
    from lsqfit.options import Progress
    from lsqfit.render.terminal import Report
    from lsqfit.results.base import Notice, Record

_QUIET_SECONDS = 0.5
_WARNINGS_OF_A_KIND = 20


class Output(Printing):
    @staticmethod
    def take(options: dict[str, Any], **rivals: object) -> Output:
        """Remove the output options from `options`. `rivals` are the command's other claims on standard output."""
        given = Output.of(options)
        for name in vars(given):
            options.pop(name, None)
        has_format = given.format != "table" and not (given.json and given.format == "json")
        claims = {
            "--json": given.json,
            f"--format {given.format}": has_format,
            "--get": given.get,
            "--emit": given.emit,
        }
        refuse_both(claims | rivals)
        return given._replace(format="json") if given.json else given

    def show(self, result: Record) -> None:
        if self.format == "table" and not self.get:
            from lsqfit.render.terminal import report

            display(report(result))
            return
        from lsqfit.render import machine

        if self.get:
            write("".join(machine.bare_values(result, name) for name in self.get))
        else:
            write(machine.as_json(result.to_dict()) if self.format == "json" else machine.as_csv(result))

    def finish(self, warnings: Sequence[Notice]) -> None:
        seen: Counter[str] = Counter()
        for code, message in warnings:
            seen[code] += 1
            if seen[code] <= _WARNINGS_OF_A_KIND:
                complain("Warning", message)
        for code, count in seen.items():
            if count > _WARNINGS_OF_A_KIND:
                complain("Warning", f"{count - _WARNINGS_OF_A_KIND:,} more of the kind {code}; --json lists them all.")
        status = 3 if "group-failed" in seen else int(self.strict and bool(seen))
        click.get_current_context().exit(status)


def write(text: str) -> None:
    """Text for programs is UTF-8 whatever the terminal's encoding."""
    sys.stdout.buffer.write(text.encode(errors="replace"))


def display(report: Report) -> None:
    if sys.stdout.isatty() or "FORCE_COLOR" in os.environ:
        from rich.console import Console

        Console().print(report, crop=False)
    else:
        from lsqfit.render.layout import Page

        columns = os.environ.get("COLUMNS", "")
        sys.stdout.write(report.plain(Page(int(columns) if columns.isdecimal() else 80, sys.stdout.encoding.lower())))


def complain(label: str, message: str) -> None:
    from lsqfit.render.numbers import encodable, printable

    sys.stdout.flush()
    text = encodable(printable(message), sys.stderr.encoding or "utf-8")
    if sys.stderr.isatty():  # a terminal would break lines within words
        import shutil
        import textwrap

        width, indent = shutil.get_terminal_size().columns, " " * (len(label) + 2)
        text = textwrap.fill(
            text, width, initial_indent=indent, break_long_words=False, break_on_hyphens=False
        ).lstrip()
    click.echo(f"{click.style(label + ':', fg='red' if label == 'Error' else 'yellow', bold=True)} {text}", err=True)


@contextmanager
def progress_bar(*, wanted: bool = True) -> Iterator[Progress | None]:
    """On a terminal, a bar that appears once the work has taken a while, and leaves no trace."""
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    started = time.monotonic()
    bars: list[Any] = []

    def update(label: str, share: float | None) -> None:
        if time.monotonic() - started < _QUIET_SECONDS:
            return
        from rich import progress
        from rich.console import Console

        from lsqfit.render.numbers import printable

        if not bars:
            columns = (
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
            )
            bars.append(
                progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            )
            bars[0].add_task("", total=None)
            bars[0].start()
        bars[0].update(
            bars[0].task_ids[0],
            description=printable(label),
            completed=min(share or 0, 0.999),
            total=None if share is None else 1,
        )

    try:
        yield update
    finally:
        for bar in bars:
            bar.stop()
