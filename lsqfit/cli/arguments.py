"""A click command built from the table of options, with help that opens with examples and groups its options."""

import os
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import click

from lsqfit.errors import UsageError, quoted
from lsqfit.options import SECTIONS, Option, flag_of, options_of
from lsqfit.options.values import PLOT_FORMATS

_ELSEWHERE_CALLED = {
    "--xerr": "--sigma-x",
    "--yerr": "--sigma",
    "--order": "--degree",
    "--export": "--emit",
    "--group": "--by",
    "--p0": "--start",
    "--sep": "--delimiter",
}


class Command(click.Command):
    """Its function gets the options that were given, as text, as a Python caller would give them."""

    def __init__(self, function: Callable[..., None], *arguments: click.Argument) -> None:
        self._rows = options_of(function.__name__)
        self._sections = {
            section: [_click_option(name, row) for name, row in self._rows.items() if row.section == section]
            for section in SECTIONS
        }
        options = [each for section in self._sections.values() for each in section]
        brief = click.Option(
            ["-h"], is_flag=True, is_eager=True, expose_value=False, callback=_show_brief, help="The most used options."
        )
        super().__init__(
            function.__name__,
            {"help_option_names": ["--help"]},
            callback=function,
            params=[*arguments, *options, brief],
            help=function.__doc__,
        )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ours = {name for each in self.params for name in each.opts}
        for argument, following in pairwise([*args, ""]):
            if argument == "--plot" and following.lower().endswith(tuple(f".{each}" for each in PLOT_FORMATS)):
                raise click.UsageError(f"To draw into a file, write --plot-file {following}.", ctx)
            if _ELSEWHERE_CALLED.get(argument) in ours:
                raise click.UsageError(f"There is no {argument}. Did you mean {_ELSEWHERE_CALLED[argument]}?", ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        for name, row in self._rows.items():
            if given := ctx.params.pop(name):
                ctx.params[name] = given if row.repeats and len(given) > 1 else _only(given, flag_of(name))
                row.convert(ctx.params[name], flag_of(name))  # a wrong value is refused before anything is loaded
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, options in self._sections.items():
            if options:
                with formatter.section(title):
                    formatter.write_dl([record for each in options if (record := each.get_help_record(ctx))])


def _show_brief(ctx: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given:
        from lsqfit.cli.brief import brief_help

        click.echo(brief_help(ctx))
        ctx.exit()


def _click_option(name: str, row: Option) -> click.Option:
    """Each collects all its values, since click would silently keep the last."""
    flag, is_switch = flag_of(name), row.metavar is None
    if is_switch and row.default is None:
        flag += "/--no-" + name
    help = f"{row.help} Repeats." if row.repeats else row.help
    return click.Option([flag], help=help, metavar=row.metavar, is_flag=is_switch, multiple=True, default=())


def _only(values: Sequence[Any], flag: str) -> Any:
    first, *others = dict.fromkeys(values)
    if others and isinstance(first, bool):
        raise UsageError(f"Give {flag} or --no-{flag[2:]}, not both.")
    if others:
        raise UsageError(f"{flag} is given twice, as {quoted(first)} and {quoted(others[0])}. It takes one value.")
    return first


def files_argument() -> click.Argument:
    return click.Argument(["files"], nargs=-1, metavar="[FILE]...", type=click.Path(), callback=_expanded)


def _expanded(_: click.Context, __: click.Parameter, paths: tuple[str, ...]) -> tuple[str, ...]:
    """Windows' shells leave *.csv to the program. click would expand every argument, a formula such as a*x too."""
    if sys.platform != "win32":
        return paths
    import glob

    matches = ([path] if os.path.exists(path) else sorted(glob.glob(path)) or [path] for path in paths)
    return tuple(path for found in matches for path in found)


def path_argument(name: str, *, required: bool = False) -> click.Argument:
    return click.Argument([name], required=required, type=click.Path())
