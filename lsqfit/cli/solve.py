from typing import Any

from lsqfit.cli import command
from lsqfit.cli.output import Output
from lsqfit.cli.progress import progress_bar


def solve(matrix: str | None, vector: str | None, **options: Any) -> None:
    """Solve Ax = b, whatever its shape.

    \b
    Examples:
      lsqfit solve A.csv b.csv
      echo 30,10,400 | lsqfit solve
      lsqfit solve A.csv b.csv --b-error 1e-4 --methods

    A matrix is a table of numbers or fractions, or a Matrix Market or .npy file. b is a row or a column; without
    VECTOR it is the last column of MATRIX. Either may be - for standard input.
    """
    command.require_input([matrix])
    output = Output.take(options)
    from lsqfit.api.systems import solve

    with progress_bar() as progress:
        result = solve(matrix or "-", vector, progress=progress, **options)
    output.show(result)
    output.finish(result.warnings)


COMMAND = command.Command(solve, command.path_argument("matrix"), command.path_argument("vector"))
