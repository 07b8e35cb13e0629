"""Every option, in one row: the commands that take it, its place and words in --help, its converter and its default.

The commands are built from these rows, and the library reads the checked values as attributes.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import IO, Any, Literal

from lsqfit.options import values
from lsqfit.options.keywords import Progress
from lsqfit.options.rows import Option, Settings, option, switch
from lsqfit.options.values import assignments, comma_list, finite, one_of, relative_size, text, texts, whole

FIT, COMPARE, PREDICT, SOLVE, COND = ("fit",), ("compare",), ("predict",), ("solve",), ("cond",)
FITS = FIT + COMPARE
TABLES = FITS + PREDICT
SYSTEMS = SOLVE + COND
ALL = TABLES + SYSTEMS

SECTIONS = (
    MAIN := "Most used",
    MODEL := "More on the model",
    ROWS := "Columns and rows",
    PARAMETERS := "Parameters",
    NOISE := "Uncertainty",
    USING := "Using the fit",
    PLOTS := "Plots",
    OUTPUT := "Output",
    READING := "Reading (worked out from the file unless given)",
    RUNNING := "Running",
)

_EXACT = "Use exact arithmetic however large the input is."
_MODELS = (
    "A formula such as 'a*exp(-x/tau)', in which every name that is not a column is a parameter. Or a name: line, "
    "exp, power, log, spline, decay, biexp, logistic, gompertz, 4pl, 5pl, dose-response, michaelis-menten, gaussian, "
    "lorentzian, voigt, sine or segmented. Names add: gaussian+gaussian+line."
)


# fmt: off
class Spec(Settings):
    """What to fit to which columns."""

    x: tuple[str, ...] = option(
        FITS, MAIN, "COLUMN", "The input: a name, a number or an expression. A comma list gives several.", texts, (),
        repeats=True)
    y: str | None = option(
        FITS, MAIN, "COLUMN", "The response, likewise. In a fit, each of several gets its own curve.", repeats=True)
    more_y: tuple[str, ...] = ()  # when -y is repeated
    degree: int | Literal["auto"] | None = option(
        FIT, MAIN, "N", "A polynomial of this degree; auto chooses it. The default is a line.",
        whole(0, values.MAX_DEGREE, or_word="auto"))
    model: str | None = option(FIT, MAIN, "MODEL", _MODELS)
    sigma: str | None = option(FITS, MAIN, "COLUMN", "Standard deviations of y; for counts, 'sqrt(fit)'.")
    by: tuple[str, ...] = option(FIT, MAIN, "COLUMN", "Fit each group of rows on its own.", texts, (), repeats=True)
    at: tuple[Mapping[str, str], ...] = option(  # the key is "" for a bare value
        FIT + PREDICT, MAIN, "X", "Predict y here: 2.5, a range FROM:TO:STEP, or a=1,b=2 for several inputs.",
        values.points, (), repeats=True)
    at_y: tuple[float, ...] = option(
        FIT + PREDICT, MAIN, "Y", "Find the x that gives this y.", values.numbers, (), repeats=True)

    basis: tuple[str, ...] = option(
        FIT, MODEL, "TERMS", "An intercept plus these terms: 'x, sin(x)'. A text column is a category.", comma_list, (),
        repeats=True)
    knots: int | None = option(
        FIT, MODEL, "N", "How many knots --model spline has; chosen from the data unless given.",
        whole(2, values.MAX_DEGREE))
    through_origin: bool = switch(FITS, MODEL, "Leave out the intercept.")
    direct: bool = switch(FIT, MODEL, "Fit exp or power to y itself, not to its logarithm.")
    robust: bool = switch(FIT, MODEL, "Find outliers, list them, and fit the other rows.")

    where: str | None = option(
        FITS, ROWS, "CONDITION", "Use only these rows: 't > 5 and site == \"a\"'.", values.conditions, repeats=True)
    all_x: bool = switch(FIT, ROWS, "Use every other numeric column as x.")
    time_unit: str = option(
        FITS, ROWS, "UNIT", "What dates are counted in: second, minute, hour, day (the default) or year.",
        one_of(values.TIME_UNITS), "day")

    start: Mapping[str, float] = option(
        FIT, PARAMETERS, "A=1,B=2", "Start values, for some or all. Rarely needed.", assignments(finite), {},
        repeats=True)
    fix: Mapping[str, float] = option(
        FIT, PARAMETERS, "C=0", "Hold parameters at these values.", assignments(finite), {}, repeats=True)
    bounds: Mapping[str, tuple[float, float]] = option(
        FIT, PARAMETERS, "A=0:10", "Keep parameters within these; A=0: is one-sided.", assignments(values.interval), {},
        repeats=True)
    share: tuple[str, ...] = option(
        FIT, PARAMETERS, "NAMES", "Parameters that all groups have in common, or all.", comma_list, (), repeats=True)
    derive: Mapping[str, str] = option(
        FIT, PARAMETERS, "NAME=FORMULA", "Report a function of them: 'half=tau*ln(2)'.", assignments(text), {},
        repeats=True)

    weights: str | None = option(FITS, NOISE, "COLUMN", "Relative weights, such as '1/conc^2'.")
    scale_errors: bool = switch(FITS, NOISE, "Take --sigma as relative, and scale errors by the scatter.")
    sigma_x: str | None = option(FIT, NOISE, "COLUMN", "Standard deviations of x. Needs --sigma.")
    errors: str = option(
        FIT, NOISE, "KIND",
        "auto (the default) widens errors where the residuals call for it; classical gives the textbook's; hc3 and "
        "correlated always allow for unequal or for correlated noise.", one_of(values.ERROR_KINDS), "auto")
    level: float = option(FIT, NOISE, "SHARE", "The confidence of intervals; the default is 0.95.", values.level, 0.95)

    logx: bool = switch(FITS, PLOTS, "Draw x on a logarithmic axis.")
    logy: bool = switch(FITS, PLOTS, "Draw y on a logarithmic axis.")
    xlabel: str | None = option(FITS, PLOTS, "TEXT", "The label of the x axis.")
    ylabel: str | None = option(FITS, PLOTS, "TEXT", "The label of the y axis.")
    title: str | None = option(FITS, PLOTS, "TEXT", "The title of the plot.")

    exact: bool = switch(FITS, RUNNING, _EXACT)


class Candidates(Settings):
    """What `compare` sets side by side."""

    degrees: tuple[int, ...] = option(
        COMPARE, MAIN, "LIST", "Polynomial degrees, such as 1,2,5. The default is 0-10.", values.degrees, (),
        repeats=True)
    models: tuple[str, ...] = option(
        COMPARE, MAIN, "LIST", "Named models or formulas, as for lsqfit fit --model.", comma_list, (), repeats=True)


class PredictSpec(Settings):
    """How `predict` uses a file of new rows."""

    inverse: bool = switch(PREDICT, MAIN, "Read y from the rows, and find x.")
    x: tuple[str, ...] = option(
        PREDICT, ROWS, "COLUMN", "The inputs' columns, if FILE names them otherwise.", texts, (), repeats=True)
    y: str | None = option(PREDICT, ROWS, "COLUMN", "The same for y, with --inverse.")
    level: float | None = option(
        PREDICT, NOISE, "SHARE", "The confidence of intervals; the default is the model's.", values.level)


class SystemSpec(Settings):
    """What `solve` and `cond` work out."""

    norm: str = option(SYSTEMS, MAIN, "NORM", "1, 2 (the default), inf or fro.", one_of(values.NORMS), "2")
    b_error: float | None = option(
        SYSTEMS, MAIN, "REL", "Bound the error in x that this relative error in b causes.", relative_size)
    a_error: float | None = option(SYSTEMS, MAIN, "REL", "The same for a relative error in A.", relative_size)
    rank_tolerance: float | None = option(
        SYSTEMS, MAIN, "REL", "Take the entries to be this uncertain when deciding the rank.", relative_size)
    check: Any = option(
        SOLVE, MAIN, "X", "Judge a solution from elsewhere: -1.01,1.01 or a file.", values.text_or_object)
    methods: bool = switch(SOLVE, MAIN, "Show what normal equations, QR and SVD give in float32 and float64.")
    inverse: bool = switch(COND, MAIN, "Print the inverse, or the pseudo-inverse.")
    exact: bool = switch(SYSTEMS, RUNNING, _EXACT)


class Products(Settings):
    """What a fit makes besides its result."""

    plot: bool = switch(FITS, MAIN, "Draw data, curve and residuals in the terminal.")
    plot_file: str | os.PathLike[str] | None = option(
        FITS, MAIN, "FILE", "Draw a figure, as .png, .svg or .pdf.", values.figure_path)
    save: str | os.PathLike[str] | None = option(
        FIT, USING, "MODEL", "Write the model to a file, for lsqfit predict.", values.text_or_object)
    residuals: str | os.PathLike[str] | IO[bytes] | None = option(
        FIT, USING, "FILE", "Write each row with its residual as CSV; - is standard output.", values.text_or_object)


class Printing(Settings):
    """What goes to standard output. These are for the command line alone."""

    emit: str | None = option(
        FIT, USING, "LANGUAGE", "Print the fitted function as python, c, excel, latex or gnuplot.",
        one_of(values.LANGUAGES))
    format: str = option(
        ALL, OUTPUT, "FORMAT", "table (the default), json or csv.", one_of(("table", "json", "csv")), "table")
    json: bool = switch(ALL, OUTPUT, "Short for --format json.")
    get: tuple[str, ...] = option(
        ALL, OUTPUT, "NAME", "Print one bare number, such as slope or sse.", texts, (), repeats=True)
    strict: bool = switch(ALL, OUTPUT, "Exit with status 1 if there is a warning.")


class Reading(Settings):
    """Overrides for what the reader would work out, and how to run it."""

    delimiter: str | None = option(ALL, READING, "CHAR", "The separator: a character, tab or space.", values.delimiter)
    decimal: str | None = option(ALL, READING, "CHAR", "The decimal mark: . or ,", values.decimal_mark)
    header: bool | None = switch(ALL, READING, "Whether the first row names the columns.", None)
    skip: int = option(ALL, READING, "LINES", "Ignore this many lines at the top.", whole(0), 0)
    encoding: str | None = option(
        ALL, READING, "NAME", "For text that is not UTF-8, UTF-16 or Windows-1252.", values.encoding)
    missing: tuple[str, ...] = option(
        TABLES, READING, "TEXT", "Another mark for a missing value.", values.cells, (), repeats=True)
    not_missing: tuple[str, ...] = option(
        TABLES, READING, "VALUE", "A value such as -999 is real.", texts, (), repeats=True)
    date_format: str | None = option(TABLES, READING, "FORMAT", "How dates are written, such as '%d/%m/%Y'.")
    sheet: str | None = option(ALL, READING, "SHEET", "A workbook's sheet, by name or number.")
    table: int | Literal["all"] | None = option(
        ALL, READING, "N", "Which of the file's tables, from 1; all reads them as one.", whole(1, or_word="all"))
    jobs: int | None = option(ALL, RUNNING, "N", "Use at most N cores.", whole(1))
    scheduler: str | None = option(FITS, RUNNING, "ADDRESS", "Have this Dask cluster read the files.")

    wanted: tuple[str, ...] = ()  # the columns that the command must find, by name or number
    mentioned: tuple[str, ...] = ()  # the names in its formulas, each of which may be a column or a parameter
    time_unit: str = "day"  # what durations are counted in
    matrix: bool = False  # fractions are numbers, and no row may be short or left out
    progress: Progress | None = None
# fmt: on


def options_of(command: str) -> dict[str, Option]:
    """A command's options, by their names as keywords."""
    classes = (Candidates, Spec, PredictSpec, SystemSpec, Products, Printing, Reading)
    return {name: row for each in classes for name, row in each.rows.items() if command in row.commands}
