"""The `lsqfit` command."""

import io
import os
import sys
from typing import Any

import click

from lsqfit import __version__
from lsqfit.api.streams import is_closed_pipe
from lsqfit.cli import compare, cond, fit, predict, solve
from lsqfit.cli.output import complain
from lsqfit.errors import LsqfitError

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports these signals


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # Windows would give a file an encoding that lacks χ²
                stream.reconfigure(
                    encoding=None if "PYTHONIOENCODING" in os.environ else "utf-8", errors="backslashreplace"
                )
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except LsqfitError as error:
            complain("Error", str(error))
            ctx.exit(error.status)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except (OSError, MemoryError) as error:  # such as a full disk behind standard output
            if is_closed_pipe(error):
                ctx.exit(_PIPE_CLOSED)
            click.echo(f"Error: {getattr(error, 'strerror', None) or 'Out of memory'}.", err=True)
            ctx.exit(1)


@click.group(
    "lsqfit",
    cls=_Commands,
    commands=[module.COMMAND for module in (fit, compare, predict, solve, cond)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="lsqfit %(version)s")
def main() -> None:
    """Least-squares fits, with their uncertainty and conditioning.

    \b
    Examples:
      lsqfit fit data.csv --degree 5 --plot
      lsqfit compare data.csv
      lsqfit cond matrix.csv

    Each command has its own --help. The exit status is 0 for a result, 1 if the data cannot be used, 2 for a wrong
    command line, and 3 if no trustworthy fit was found.
    """
