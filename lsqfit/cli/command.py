"""Commands whose help opens with examples and groups its options, and the options that they share."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import click

from lsqfit.errors import UsageError
from lsqfit.options import PLOT_FORMATS

_ELSEWHERE_CALLED = {
    "--yerr": "--sigma",
    "--order": "--degree",
    "--export": "--emit",
    "--group": "--by",
    "--p0": "--start",
    "--sep": "--delimiter",
}


def option(*names: str, help: str, metavar: str | None = None, **settings: Any) -> click.Option:
    """Values stay text here: lsqfit.options checks them, for the command line and for Python alike."""
    is_flag = metavar is None and "type" not in settings
    return click.Option(names, help=help, metavar=metavar, **({"is_flag": True} if is_flag else {}), **settings)


class Command(click.Command):
    def __init__(
        self,
        name: str,
        callback: Callable[..., None],
        arguments: Iterable[click.Argument],
        groups: Mapping[str, Sequence[click.Option]],
    ) -> None:
        options = [each for group in groups.values() for each in group]
        super().__init__(name, callback=callback, params=[*arguments, *options], help=callback.__doc__)
        self._groups = groups

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ours = {name for each in self.params for name in each.opts}
        for argument, following in pairwise([*args, ""]):
            if argument == "--plot" and following.lower().endswith(tuple(f".{each}" for each in PLOT_FORMATS)):
                raise click.UsageError(f"To draw into a file, write --plot-file {following}.", ctx)
            if _ELSEWHERE_CALLED.get(argument) in ours:
                raise click.UsageError(f"There is no {argument}. Did you mean {_ELSEWHERE_CALLED[argument]}?", ctx)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, options in self._groups.items():
            with formatter.section(title):
                formatter.write_dl([record for each in options if (record := each.get_help_record(ctx))])


def require_input(paths: Sequence[str | None]) -> None:
    """With no file and a terminal on standard input, show the usage instead of waiting."""
    if not any(paths) and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("Give a file, or pipe the data in.", click.get_current_context())


def refuse_both(settings: Mapping[str, object]) -> None:
    """Of options that all claim standard output."""
    if len(given := [name for name, value in settings.items() if value]) > 1:
        raise UsageError(f"{given[0]} and {given[1]} both take standard output. Give one of them.")


def files_argument() -> click.Argument:
    return click.Argument(["files"], nargs=-1, metavar="[FILE]...", type=click.Path())


def column_options() -> list[click.Option]:
    return [
        option(
            "-x",
            metavar="COLUMN",
            multiple=True,
            help="The input: a name, a number or an expression. Repeat it, or give a comma list, for several.",
        ),
        option("-y", metavar="COLUMN", help="The response, likewise."),
        option("--sigma", metavar="COLUMN", help="Standard deviations of y, taken as absolute."),
        option("--scale-errors", help="Take --sigma as relative, and scale errors by the scatter."),
        option("--weights", metavar="COLUMN", help="Relative weights, such as '1/conc^2'."),
        option("--where", metavar="CONDITION", help="Use only these rows: 't > 5 and site == \"a\"'."),
        option(
            "--time-unit",
            metavar="UNIT",
            help="What dates are counted in: second, minute, hour, day (the default) or year.",
        ),
    ]


def point_options() -> list[click.Option]:
    return [
        option("--at", metavar="X", multiple=True, help="Predict y here; a=1,b=2 for several inputs. Repeats."),
        option(
            "--at-y", metavar="Y", multiple=True, help="Find the x that gives this y. Repeats, or takes a comma list."
        ),
    ]


def plot_options() -> list[click.Option]:
    return [
        option("--plot", help="Draw data, curve and residuals in the terminal."),
        option("--plot-file", metavar="FILE", help="Draw a figure, as .png, .svg or .pdf."),
    ]


def output_options() -> list[click.Option]:
    return [
        option("--format", type=click.Choice(["table", "json", "csv"]), help="The default is table."),
        option("--json", help="Short for --format json."),
        option("--get", metavar="NAME", help="Print one bare number, such as slope or sse."),
        option("--strict", help="Exit with status 1 if there is a warning."),
    ]


def reading_options(*, dates: bool = True) -> list[click.Option]:
    return [
        option("--delimiter", metavar="CHAR", help="The separator: a character, tab or space."),
        option("--decimal", metavar="CHAR", help="The decimal mark: . or ,"),
        option("--header/--no-header", default=None, help="Whether the first row names the columns."),
        option("--skip", metavar="LINES", help="Ignore this many lines at the top."),
        option("--encoding", metavar="NAME", help="For text that is not UTF-8, UTF-16 or Windows-1252."),
        *[
            option("--missing", metavar="TEXT", multiple=True, help="Another mark for a missing value. Repeats."),
            option("--not-missing", metavar="VALUE", multiple=True, help="A value such as -999 is real. Repeats."),
            option("--date-format", metavar="FORMAT", help="How dates are written, such as '%d/%m/%Y'."),
        ]
        * dates,
        option("--sheet", metavar="SHEET", help="A workbook's sheet, by name or number."),
        option("--table", metavar="N", help="Which of the file's tables, from 1; all reads them as one."),
    ]


def running_options(*, exact: bool = True, cluster: bool = False) -> list[click.Option]:
    return [
        *[option("--exact", help="Use exact arithmetic however large the input is.")] * exact,
        option("--jobs", metavar="N", help="Use at most N cores."),
        *[option("--scheduler", metavar="ADDRESS", help="Have this Dask cluster read the files.")] * cluster,
    ]


def bound_options() -> list[click.Option]:
    return [
        option("--norm", metavar="NORM", help="1, 2 (the default), inf or fro."),
        option("--b-error", metavar="REL", help="Bound the error in x that this relative error in b causes."),
        option("--a-error", metavar="REL", help="The same for a relative error in A."),
        option("--rank-tolerance", metavar="REL", help="Take the entries to be this uncertain when deciding the rank."),
    ]


READING = "Reading (worked out from the file unless given)"
