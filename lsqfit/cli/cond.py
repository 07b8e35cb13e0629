from typing import Any

from lsqfit.cli import command
from lsqfit.cli.output import Output
from lsqfit.cli.progress import progress_bar


def cond(matrix: str | None, **options: Any) -> None:
    """Find a matrix's condition number, and what it means.

    \b
    Examples:
      lsqfit cond matrix.csv
      lsqfit cond matrix.csv --norm 1 --a-error 1e-8
      lsqfit cond matrix.mtx --get condition_number

    A matrix is a table of numbers or fractions, or a Matrix Market or .npy file. With no MATRIX, or -, standard input
    is read.
    """
    command.require_input([matrix])
    output = Output.take(options)
    from lsqfit.api.systems import cond

    with progress_bar() as progress:
        result = cond(matrix or "-", progress=progress, **options)
    output.show(result)
    output.finish(result.warnings)


COMMAND = command.Command(cond, command.path_argument("matrix"))
