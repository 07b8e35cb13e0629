"""The commands. Each checks what concerns only the command line, calls the API and prints the result.

The API is imported once the options have passed, so that --help and a usage error need no numpy.
"""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

from lsqfit import __version__
from lsqfit.api.files import FULL_DISK, Outputs, cannot_write, is_closed_pipe
from lsqfit.cli.arguments import Command, files_argument, path_argument
from lsqfit.cli.output import Output, complain, progress_bar, refuse_both
from lsqfit.errors import LsqfitError, UsageError
from lsqfit.options import PLOTS, Spec, flag_of

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports these signals


def fit(files: tuple[str, ...], **options: Any) -> None:
    """Fit a model to the columns of a table.

    \b
    Examples:
      lsqfit fit overfit.csv --degree 3 --plot
      lsqfit fit soils.csv -x dose,soil -y height --at dose=3,soil=loam
      lsqfit fit decay.csv -y counts --sigma err --model 'A*exp(-t/tau)+B'
      lsqfit fit nitrate.csv --calibration --at-y 0.25
      lsqfit fit elisa.csv --model 4pl --weights '1/fit^2' --calibration --save curve.json
      lsqfit fit visitors.csv --time-unit month --basis 'date, factor(month(date))' --at 2025-01:2025-12:1
      cat disks.csv | lsqfit fit --by host --at-y 1000

    With no FILE, or -, standard input is read. Several files with the same columns are one data set. By default, x and
    y are the columns of those names, or the two columns that hold numbers.

    In an expression, x is the -x column. Put a name with spaces or signs in backticks: '1/`dose (mg)`^2'. factor()
    makes a category, and month(), weekday() and hour() take the parts of a date. Monday is 1.
    """
    _require_input(files)
    _require_plot(options)
    to_stdout = options.get("residuals") == "-"
    output = Output.take(options, **{"--residuals -": to_stdout, "--plot": options.get("plot")})
    has_points = "at" in options or "at_y" in options
    refuse_both({"--at or --at-y": has_points, "--emit": output.emit, "--residuals -": to_stdout})
    if to_stdout:
        options["residuals"] = sys.stdout.buffer
    from lsqfit.api.call import Call
    from lsqfit.api.fitting import fit_into

    with Outputs() as outputs:
        with progress_bar(wanted=not (to_stdout and sys.stdout.isatty())) as progress:
            result = fit_into(outputs, Call.of("fit", files or "-", None, {**options, "progress": progress}))
        output.deliver(result, outputs, is_shown=not to_stdout)
    output.finish(result.warnings)


def compare(files: tuple[str, ...], **options: Any) -> None:
    """Set degrees and models side by side, and mark the best.

    \b
    Examples:
      lsqfit compare overfit.csv
      lsqfit compare overfit.csv --degrees 1-8 --plot
      lsqfit compare growth.csv --models line,exp,power,logistic

    All candidates are judged on the same rows, and the report says why the best was chosen. lsqfit fit --degree auto
    fits the best polynomial.
    """
    _require_input(files)
    _require_plot(options)
    output = Output.take(options, **{"--plot": options.get("plot")})
    from lsqfit.api.call import Call
    from lsqfit.api.fitting import compare_into

    with Outputs() as outputs:
        with progress_bar() as progress:
            result = compare_into(outputs, Call.of("compare", files or "-", None, {**options, "progress": progress}))
        output.deliver(result, outputs)
    output.finish(result.warnings)


def predict(model: str, file: str | None, **options: Any) -> None:
    """Use a saved model: y from x, or x from y.

    \b
    Examples:
      lsqfit predict curve.json --at 2.5 --at 7
      lsqfit predict curve.json elisa.csv --format csv > predicted.csv
      lsqfit predict curve.json sera.csv --inverse --pool serum --times dilution

    MODEL comes from lsqfit fit --save. FILE, or standard input, holds new rows under the model's column names. Each
    row is printed with its answer.

    A * marks a value outside the range that was fitted. If the fit had --calibration, an x below the decision limit
    is marked undetected, and one below the quantitation limit is marked unquantified.
    """
    has_points = "at" in options or "at_y" in options
    if not has_points:
        _require_input([file])
    output = Output.take(options)
    from lsqfit.api.models import forecast, load
    from lsqfit.results.base import MadeBy

    loaded = load(model)
    if has_points or output.get:
        result = loaded.predict(file if has_points else file or "-", **options)
        output.show(result)
        output.finish(result.warnings)
    with (
        progress_bar(wanted=not sys.stdout.isatty()) as progress,
        forecast(
            loaded._model, file or "-", {**options, "progress": progress}, raw_cells=output.format != "json"
        ) as rows,
    ):
        output.stream(rows, MadeBy.of("predict", options))
    output.finish(rows.warnings)


def solve(matrix: str | None, vector: str | None, **options: Any) -> None:
    """Solve Ax = b, whatever its shape.

    \b
    Examples:
      lsqfit solve touchy.csv touchy_b.csv
      echo 30,10,400 | lsqfit solve
      lsqfit solve touchy.csv touchy_b.csv --b-error 1e-4 --methods

    A matrix is a table of numbers or fractions, or a Matrix Market or .npy file. b is a row or a column; without
    VECTOR it is the last column of MATRIX. Either may be - for standard input.
    """
    _require_input([matrix])
    output = Output.take(options)
    from lsqfit.api.systems import solve

    with progress_bar() as progress:
        result = solve(matrix or "-", vector, progress=progress, **options)
    output.show(result)
    output.finish(result.warnings)


def cond(matrix: str | None, **options: Any) -> None:
    """Find a matrix's condition number, and what it means.

    \b
    Examples:
      lsqfit cond touchy.csv
      lsqfit cond touchy.csv --norm 1 --a-error 1e-8
      lsqfit cond hilbert20.csv --get condition_number

    A matrix is a table of numbers or fractions, or a Matrix Market or .npy file. With no MATRIX, or -, standard input
    is read.
    """
    _require_input([matrix])
    output = Output.take(options)
    from lsqfit.api.systems import cond

    with progress_bar() as progress:
        result = cond(matrix or "-", progress=progress, **options)
    output.show(result)
    output.finish(result.warnings)


def _require_input(paths: Sequence[str | None]) -> None:
    """With no file and a terminal on standard input, show the usage instead of waiting."""
    if not any(paths) and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("Give a file, or pipe the data in.", click.get_current_context())


def _require_plot(options: Mapping[str, object]) -> None:
    """In Python these options may wait for `Fit.plot`; here they would do nothing."""
    styling = [flag_of(name) for name, row in Spec.rows.items() if row.section == PLOTS and name in options]
    if styling and not ("plot" in options or "plot_file" in options):
        raise UsageError(f"{styling[0]} is for a plot. Add --plot, or --plot-file plot.png.")
    if (for_figures := [each for each in styling if each in ("--size", "--bands")]) and "plot_file" not in options:
        raise UsageError(f"{for_figures[0]} is for a figure. Add --plot-file plot.png.")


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
        except MemoryError:
            complain("Error", "Out of memory.")
            ctx.exit(1)
        except OSError as error:  # the reader and Outputs name their own files, which leaves standard output
            if is_closed_pipe(error):
                ctx.exit(_PIPE_CLOSED)
            is_full = error.errno in FULL_DISK
            message = cannot_write("standard output", error) if is_full else f"{error.strerror or error}."
            click.echo(f"Error: {message}", err=True)  # `complain` would flush standard output, and fail again
            ctx.exit(1)


@click.group(
    "lsqfit",
    cls=_Commands,
    commands=[
        Command(fit, files_argument()),
        Command(compare, files_argument()),
        Command(predict, path_argument("model", required=True), path_argument("file")),
        Command(solve, path_argument("matrix"), path_argument("vector")),
        Command(cond, path_argument("matrix")),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="lsqfit %(version)s")
def main() -> None:
    """Least-squares fits, with their uncertainty and conditioning.

    \b
    Examples:
      lsqfit fit overfit.csv --degree 3 --plot
      lsqfit compare overfit.csv
      lsqfit cond touchy.csv

    The examples' files are in the project's sample_data folder. After a command, -h shows its most used options, and
    --help shows them all.

    The exit status is 0 for a result, 1 if the data cannot be used, 2 for a wrong command line, and 3 if no
    trustworthy fit was found.
    """
