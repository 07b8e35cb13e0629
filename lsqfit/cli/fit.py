import sys
from typing import Any

import click

from lsqfit.cli import command
from lsqfit.cli.command import option
from lsqfit.cli.output import Output, progress_bar, write
from lsqfit.options import LANGUAGES


def fit(files: tuple[str, ...], emit: str | None, residuals: str | None, **options: Any) -> None:
    """Fit a model to the columns of a table.

    \b
    Examples:
      lsqfit fit data.csv --degree 5
      lsqfit fit cars.csv -x weight,power -y mpg --at weight=3,power=150
      lsqfit fit decay.csv -y counts --sigma err --model 'A*exp(-t/tau)+B'
      lsqfit fit standards.csv --weights '1/conc^2' --at-y 2488
      cat log.csv | lsqfit fit -x time -y used --by host

    With no FILE, or -, standard input is read. Several files with the same columns are one data set. x and y default
    to the columns of those names, or to the two columns that hold numbers. In an expression, x stands for the
    -x column, and a name with spaces or signs goes in backticks: '1/`dose (mg)`^2'.
    """
    command.require_input(files)
    to_stdout = residuals == "-"
    output = Output.take(options, **{"--emit": emit, "--residuals -": to_stdout, "--plot": options["plot"]})
    command.refuse_both(
        {"--at or --at-y": options["at"] or options["at_y"], "--emit": emit, "--residuals -": to_stdout}
    )
    from lsqfit.api.fitting import fit

    with progress_bar(wanted=not (to_stdout and sys.stdout.isatty())) as progress:
        result = fit(
            files or "-", residuals=sys.stdout.buffer if to_stdout else residuals, progress=progress, **options
        )
    if emit:
        write(result.emit(emit))
    elif not to_stdout:
        output.show(result)
    output.finish(result.warnings)


COMMAND = command.Command(
    "fit",
    fit,
    [command.files_argument()],
    {
        "Model (a line unless given)": [
            option("--degree", metavar="N", help="A polynomial of this degree; auto chooses it."),
            option("--basis", metavar="TERMS", multiple=True, help="An intercept plus these terms: 'x, sin(x)'."),
            option(
                "--model",
                metavar="MODEL",
                help="A formula, in which every name that is not a column is a parameter; or line, origin, poly, exp, "
                "power, log, gaussian, lorentzian, sine, decay, logistic, 4pl or michaelis-menten.",
            ),
            option("--through-origin", help="Leave out the intercept."),
            option("--direct", help="Fit exp or power to y itself, not to its logarithm."),
            option("--robust", help="Find outliers, list them, and fit the other rows."),
        ],
        "Columns and rows": [
            *command.column_options(),
            option("--all-x", help="Use every other numeric column as x."),
            option("--by", metavar="COLUMN", multiple=True, help="Fit each group of rows on its own. Repeats."),
        ],
        "Parameters": [
            option("--start", metavar="A=1,B=2", multiple=True, help="Start values, for some or all. Rarely needed."),
            option("--fix", metavar="C=0", multiple=True, help="Hold parameters at these values."),
            option(
                "--bounds", metavar="A=0:10", multiple=True, help="Keep parameters within these; A=0: is one-sided."
            ),
            option(
                "--derive", metavar="NAME=FORMULA", multiple=True, help="Report a function of them: 'half=tau*ln(2)'."
            ),
        ],
        "Using the fit": [
            *command.point_options(),
            option("--level", metavar="SHARE", help="The confidence of intervals; the default is 0.95."),
            option("--save", metavar="MODEL", help="Write the model to a file, for lsqfit predict."),
            option(
                "--residuals", metavar="FILE", help="Write each row with its residual as CSV; - is standard output."
            ),
            *command.plot_options(),
            option("--emit", type=click.Choice(LANGUAGES), help="Print the fitted function as code."),
        ],
        "Output": command.output_options(),
        command.READING: command.reading_options(),
        "Running": command.running_options(cluster=True),
    },
)
