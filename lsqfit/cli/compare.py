from typing import Any

from lsqfit.api.outputs import Outputs
from lsqfit.cli import command
from lsqfit.cli.output import Output
from lsqfit.cli.progress import progress_bar


def compare(files: tuple[str, ...], **options: Any) -> None:
    """Set degrees and models side by side, and mark the best.

    \b
    Examples:
      lsqfit compare data.csv
      lsqfit compare data.csv --degrees 1-8 --plot
      lsqfit compare growth.csv --models line,exp,power,logistic

    All candidates are judged on the same rows, and the report says why the best was chosen. lsqfit fit --degree auto
    fits the best polynomial.
    """
    command.require_input(files)
    command.require_plot(options)
    output = Output.take(options, **{"--plot": options.get("plot")})
    from lsqfit.api.comparing import compare_into

    with Outputs() as outputs:
        with progress_bar() as progress:
            result = compare_into(outputs, files or "-", {**options, "progress": progress})
        output.deliver(result, outputs)
    output.finish(result.warnings)


COMMAND = command.Command(compare, command.files_argument())
