from typing import Any

from lsqfit.cli import command
from lsqfit.cli.command import option
from lsqfit.cli.output import Output, progress_bar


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
    output = Output.take(options, **{"--plot": options["plot"]})
    from lsqfit.api.fitting import compare

    with progress_bar() as progress:
        result = compare(files or "-", progress=progress, **options)
    output.show(result)
    output.finish(result.warnings)


COMMAND = command.Command(
    "compare",
    compare,
    [command.files_argument()],
    {
        "Candidates (degrees 0 to 10 unless given)": [
            option("--degrees", metavar="LIST", multiple=True, help="Polynomial degrees, such as 0-10 or 1,2,5."),
            option(
                "--models", metavar="LIST", multiple=True, help="Named models or formulas, as for lsqfit fit --model."
            ),
            option("--through-origin", help="Leave out the intercept."),
        ],
        "Columns and rows": command.column_options(),
        "Output": [*command.plot_options(), *command.output_options()],
        command.READING: command.reading_options(),
        "Running": command.running_options(cluster=True),
    },
)
