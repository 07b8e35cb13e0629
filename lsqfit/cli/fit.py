import sys
from typing import Any

from lsqfit.api.outputs import Outputs
from lsqfit.cli import command
from lsqfit.cli.output import Output
from lsqfit.cli.progress import progress_bar


def fit(files: tuple[str, ...], **options: Any) -> None:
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
    command.require_plot(options)
    to_stdout = options.get("residuals") == "-"
    output = Output.take(options, **{"--residuals -": to_stdout, "--plot": options.get("plot")})
    has_points = "at" in options or "at_y" in options
    command.refuse_both({"--at or --at-y": has_points, "--emit": output.emit, "--residuals -": to_stdout})
    if to_stdout:
        options["residuals"] = sys.stdout.buffer
    from lsqfit.api.fitting import fit_into

    with Outputs() as outputs:
        with progress_bar(wanted=not (to_stdout and sys.stdout.isatty())) as progress:
            result = fit_into(outputs, files or "-", {**options, "progress": progress})
        output.deliver(result, outputs, is_shown=not to_stdout)
    output.finish(result.warnings)


COMMAND = command.Command(fit, command.files_argument())
