from typing import Any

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

    The best has the lowest BIC, corrected for small samples; lsqfit fit --degree auto fits it. All candidates are
    judged on the same rows and in y's units.
    """
    command.require_input(files)
    output = Output.take(options, **{"--plot": options.get("plot")})
    from lsqfit.api.fitting import compare

    with progress_bar() as progress:
        result = compare(files or "-", progress=progress, **options)
    output.show(result)
    output.finish(result.warnings)


COMMAND = command.Command(compare, command.files_argument())
