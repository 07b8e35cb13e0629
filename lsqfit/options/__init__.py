"""Every option, in one row: the commands that take it, its place and words in --help, its converter and its default.

The commands, the check of Python's keywords and their types in keywords.pyi are all made from these rows. The library
reads the checked values as attributes.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import IO, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias, TypeVar

from lsqfit.errors import UsageError, listing
from lsqfit.options import values
from lsqfit.options.values import MAX_DEGREE as MAX_DEGREE
from lsqfit.options.values import assignments, comma_list, finite, one_of, relative_size, text, texts, whole
from lsqfit.options.values import split_list as split_list

Progress: TypeAlias = Callable[[str, float | None], None]  # what is under way, and the share done if that is known
_Function = TypeVar("_Function", bound=Callable[..., Any])

MAX_TERMS = 500
TIME_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "month": 2629800, "year": 31557600}
NORMS = ("1", "2", "inf", "fro")
ERROR_KINDS = ("auto", "classical", "profile", "hc3", "correlated")
MEASURES = ("sigma", "weights", "sigma_x", "trials", "exposure")  # the options that give each row a number
LANGUAGES = ("python", "c", "excel", "latex", "gnuplot")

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
    COUNTS := "Counts and yes-or-no data",
    USING := "Using the fit",
    PLOTS := "Plots",
    OUTPUT := "Output",
    READING := "Reading (worked out from the file unless given)",
    RUNNING := "Running",
)

# Results get passed around, and these tell of a machine: its paths, its streams, an address that may hold a password.
_NOT_RECORDED = ("save", "residuals", "plot_file", "check", "scheduler", "jobs")
_MOST_POINTS_RECORDED = 20

_NO_LIMITS = (-float("inf"), float("inf"))
_ARRAY = "Any"  # a name, a number or an expression; without `data`, an array
_EXACT = "Use exact arithmetic however large the input is."
_FAMILY_WEIGHS = (
    "--family sets the weights, so it takes no --sigma or --weights. Give a row's size as --trials or --exposure."
)
_MODELS = (
    "A formula such as 'a*exp(-x/tau)', in which every name that is not a column is a parameter. Or a name: line, "
    "exp, power, log, spline, decay, biexp, logistic, gompertz, 4pl, 5pl, dose-response, michaelis-menten, gaussian, "
    "lorentzian, voigt, sine or segmented. 4pl takes doses, and dose-response their log10. "
    "Names can be added: gaussian+gaussian+line."
)


class Option(NamedTuple):
    commands: tuple[str, ...]
    section: str  # of --help
    metavar: str | None  # None for a switch
    help: str
    convert: values.Converter
    default: Any
    repeats: bool = False
    accepts: str | None = None  # the type of the Python keyword, if it is not that of the checked value


def option(
    commands: tuple[str, ...],
    section: str,
    metavar: str,
    help: str,
    convert: values.Converter = text,
    default: Any = None,
    *,
    repeats: bool = False,
    accepts: str | None = None,
) -> Any:
    """Typed as Any, since Settings puts the value in the row's place."""
    return Option(commands, section, metavar, help, convert, default, repeats, accepts)


def switch(commands: tuple[str, ...], section: str, help: str, default: bool | None = False) -> Any:
    """One whose default is None has a --no- form too."""
    return Option(commands, section, None, help, values.as_given, default)


def flag_of(name: str) -> str:
    return "-" + name if len(name) == 1 else "--" + name.replace("_", "-")


class Settings:
    """Checked values as attributes. These are not dataclasses, which would take 5 ms of every run to define."""

    rows: ClassVar[dict[str, Option]] = {}

    def __init_subclass__(cls) -> None:
        cls.rows = cls.rows | {name: row for name, row in vars(cls).items() if isinstance(row, Option)}
        for name, row in cls.rows.items():
            setattr(cls, name, row.default)

    def __init__(self, **values: Any) -> None:
        if unknown := [name for name in values if not hasattr(self, name)]:
            raise TypeError(f"{type(self).__name__} has no {unknown[0]}")
        vars(self).update(values)

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """The keywords that belong to this class, each checked by its converter."""
        given = {name: value for name, value in keywords.items() if value is not None and hasattr(cls, name)}
        checked = {name: row.convert(given[name], flag_of(name)) for name, row in cls.rows.items() if name in given}
        return cls(**given | checked)

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)


# fmt: off
class Spec(Settings):
    """What to fit to which columns."""

    x: tuple[str, ...] = option(
        FITS, MAIN, "COLUMN", "The input: a column's name, its number, or an expression. a,b gives several.", texts, (),
        repeats=True, accepts=_ARRAY)
    y: str | None = option(
        FITS, MAIN, "COLUMN", "The response. With a,b, fit gives each column its own curve.", repeats=True,
        accepts=_ARRAY)
    more_y: tuple[str, ...] = ()  # when -y is repeated
    degree: int | Literal["auto"] | None = option(
        FIT, MAIN, "N", "A polynomial of this degree; auto chooses it. The default is a line.",
        whole(0, MAX_DEGREE, or_word="auto"))
    model: str | None = option(FIT, MAIN, "MODEL", _MODELS)
    sigma: str | None = option(
        FITS, MAIN, "COLUMN", "Standard deviations of y. For counts, give 'sqrt(fit)'.", accepts=_ARRAY)
    by: tuple[str, ...] = option(FIT, MAIN, "COLUMN", "Fit each group of rows on its own.", texts, (), repeats=True)
    at: tuple[Mapping[str, str], ...] = option(  # the key is "" for a bare value
        FIT + PREDICT, MAIN, "X",
        "Predict y here: 2.5, a range FROM:TO:STEP, or a=1,b=2 for several inputs. Dates step in --time-unit.",
        values.points, (), repeats=True, accepts="Any")
    at_y: tuple[float, ...] = option(
        FIT + PREDICT, MAIN, "Y", "Find the x that gives this y. Set any other inputs with --at.", values.numbers, (),
        repeats=True, accepts="float | Sequence[float]")

    basis: tuple[str, ...] = option(
        FIT, MODEL, "TERMS", "An intercept plus these terms: 'x, sin(x)'. A text column is a category.", comma_list, (),
        repeats=True)
    knots: int | None = option(
        FIT, MODEL, "N", "How many knots --model spline has. By default the data decides.",
        whole(2, MAX_DEGREE))
    through_origin: bool = switch(FITS, MODEL, "Leave out the intercept.")
    direct: bool = switch(FIT, MODEL, "Fit exp or power to y itself, not to its logarithm.")
    robust: bool = switch(FIT, MODEL, "Find outliers, list them, and fit the other rows.")

    where: str | None = option(
        FITS, ROWS, "CONDITION", "Use only these rows: 't > 5 and site == \"a\"'.", values.conditions, repeats=True,
        accepts="Texts | None")
    all_x: bool = switch(FIT, ROWS, "Use every other numeric column as x.")
    time_unit: str = option(
        FITS, ROWS, "UNIT", "What dates are counted in: second, minute, hour, day (the default), month or year.",
        one_of(TIME_UNITS), "day")

    start: Mapping[str, float] = option(
        FIT, PARAMETERS, "A=1,B=2", "Start the search from these values. Rarely needed.", assignments(finite), {},
        repeats=True)
    fix: Mapping[str, float] = option(
        FIT, PARAMETERS, "C=0", "Hold parameters at these values.", assignments(finite), {}, repeats=True)
    bounds: Mapping[str, tuple[float, float]] = option(
        FIT, PARAMETERS, "A=0:10", "Keep parameters in a range. A=0: has no upper end.", assignments(values.interval),
        {}, repeats=True, accepts="Texts | Mapping[str, tuple[float | None, float | None]]")
    share: tuple[str, ...] = option(
        FIT, PARAMETERS, "NAMES", "Make these parameters the same in every group: a,d or all.", comma_list, (),
        repeats=True)
    derive: Mapping[str, str] = option(
        FIT, PARAMETERS, "NAME=FORMULA", "Report a function of the parameters, with its error: 'half=tau*ln(2)'. It "
        "may use a column that is constant in each group.", assignments(text), {}, repeats=True)
    reference: tuple[str, ...] = option(
        FIT, PARAMETERS, "GROUP", "Compare the other groups with this one, by differences and ratios.", texts, (),
        repeats=True, accepts="Any")

    weights: str | None = option(
        FITS, NOISE, "COLUMN", "Relative weights, such as '1/conc^2'. '1/fit^2' suits noise in proportion to y.",
        accepts=_ARRAY)
    scale_errors: bool = switch(FITS, NOISE, "Take --sigma as relative, and scale errors by the scatter.")
    sigma_x: str | None = option(FIT, NOISE, "COLUMN", "Standard deviations of x. Needs --sigma.", accepts=_ARRAY)
    cluster: str | None = option(
        FIT, NOISE, "COLUMN", "Allow for noise that the rows of one subject or batch share.", accepts=_ARRAY)
    errors: str = option(
        FIT, NOISE, "KIND",
        "auto (the default) widens errors if the residuals call for it. classical gives the textbook's. profile adds "
        "profile intervals to those. hc3 always allows for unequal noise, and correlated for correlated noise.",
        one_of(ERROR_KINDS), "auto", accepts=f"Literal{list(ERROR_KINDS)}")
    level: float = option(FIT, NOISE, "SHARE", "The confidence of intervals; the default is 0.95.", values.level, 0.95)

    calibration: bool = switch(
        FIT, USING, "Add each standard's recovery, and the limits of decision, detection and quantitation.")

    family: str | None = option(
        FITS, COUNTS, "FAMILY",
        "binomial for yes-or-no data (logistic regression), or poisson for counts. A line or other terms then give the "
        "log of the odds or of the count. A formula gives the probability or the count itself. Of two words, the "
        "later in the alphabet counts as 1.",
        one_of(("binomial", "poisson")), accepts='Literal["binomial", "poisson"] | None')
    trials: str | None = option(
        FITS, COUNTS, "COLUMN", "For binomial: y counts the successes out of this many trials.", accepts=_ARRAY)
    exposure: str | None = option(
        FITS, COUNTS, "COLUMN", "For poisson: the time or size over which y was counted. The curve is then a rate.",
        accepts=_ARRAY)

    logx: bool = switch(FITS, PLOTS, "Draw x on a logarithmic axis.")
    logy: bool = switch(FITS, PLOTS, "Draw y on a logarithmic axis.")
    xlabel: str | None = option(FITS, PLOTS, "TEXT", "The label of the x axis.")
    ylabel: str | None = option(FITS, PLOTS, "TEXT", "The label of the y axis.")
    title: str | None = option(FITS, PLOTS, "TEXT", "The title of the plot.")
    xlim: tuple[float | str, float | str] = option(
        FITS, PLOTS, "A:B", "Where the x axis starts and ends, as numbers or dates. Either may be empty.",
        values.limits, _NO_LIMITS, accepts="str | tuple[Any, Any]")
    ylim: tuple[float | str, float | str] = option(
        FITS, PLOTS, "A:B", "The same for the y axis.", values.limits, _NO_LIMITS, accepts="str | tuple[Any, Any]")
    means: bool = switch(FITS, PLOTS, "Draw replicates as mean ± SD. The fit still uses every row.")
    hide: tuple[str, ...] = option(
        FITS, PLOTS, "PARTS", "Leave out: band (all bands), prediction (that band), residuals, legend, equation.",
        values.some_of(("band", "prediction", "residuals", "legend", "equation")), (), repeats=True)
    bands: bool = switch(FIT, PLOTS, "Draw the groups' confidence bands even if they overlap.")
    size: tuple[float, float] | None = option(
        FITS, PLOTS, "WxH", "The figure's size in inches, as 6x4; or 9x7cm, or 90x70mm.", values.figure_size,
        accepts="str | tuple[float, float] | None")

    exact: bool = switch(FITS, RUNNING, _EXACT)


class Candidates(Settings):
    """What `compare` sets side by side."""

    degrees: tuple[int, ...] = option(
        COMPARE, MAIN, "LIST", "Polynomial degrees, such as 1,2,5. The default is 0-10.", values.degrees, (),
        repeats=True, accepts="str | int | Iterable[int]")
    models: tuple[str, ...] = option(
        COMPARE, MAIN, "LIST", "Named models or formulas, as for lsqfit fit --model.", comma_list, (), repeats=True)


class PredictSpec(Settings):
    """How `predict` uses a file of new rows."""

    inverse: bool = switch(PREDICT, MAIN, "Read y from the rows, and find x.")
    pool: tuple[str, ...] = option(
        PREDICT, MAIN, "COLUMN", "With --inverse: average the readings of each sample that this column names.",
        texts, (), repeats=True)
    times: str | None = option(
        PREDICT, MAIN, "COLUMN", "With --inverse: multiply each answer by this dilution, or by a number such as 10.0.")
    x: tuple[str, ...] = option(
        PREDICT, ROWS, "COLUMN", "The inputs' columns, if FILE names them otherwise.", texts, (), repeats=True)
    y: str | None = option(
        PREDICT, ROWS, "COLUMN", "With --inverse: the column of readings. With --pool, a,b are averaged.")
    level: float | None = option(
        PREDICT, NOISE, "SHARE", "The confidence of intervals; the default is the model's.", values.level)


class SystemSpec(Settings):
    """What `solve` and `cond` work out."""

    norm: str = option(
        SYSTEMS, MAIN, "NORM", "1, 2 (the default), inf or fro.", one_of(NORMS), "2", accepts="str | float")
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
        one_of(LANGUAGES))
    format: str = option(
        ALL, OUTPUT, "FORMAT", "table (the default), markdown, json or csv.",
        one_of(("table", "markdown", "json", "csv")), "table")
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
        TABLES, READING, "VALUE", "Keep a value such as -999, or a row named Total.", texts, (), repeats=True)
    date_format: str | None = option(TABLES, READING, "FORMAT", "How dates are written, such as '%d/%m/%Y'.")
    sheet: str | None = option(ALL, READING, "SHEET", "A workbook's sheet, by name or number.",
        accepts="str | int | None")
    table: int | Literal["all"] | None = option(
        ALL, READING, "N", "Read the Nth table in the file, or all of them as one.", whole(1, or_word="all"))
    jobs: int | None = option(ALL, RUNNING, "N", "Use at most N cores.", whole(1))
    scheduler: str | None = option(FITS, RUNNING, "ADDRESS", "Have the workers of this Dask scheduler read the files.")

    wanted: tuple[str, ...] = ()  # the columns that the command must find, by name or number
    mentioned: tuple[str, ...] = ()  # the names in its formulas, each of which may be a column or a parameter
    time_unit: str = "day"  # what durations are counted in
    matrix: bool = False  # fractions are numbers, and no row may be short or left out
    progress: Progress | None = None
# fmt: on


SETTINGS = (Candidates, Spec, PredictSpec, SystemSpec, Products, Printing, Reading)


def options_of(command: str) -> dict[str, Option]:
    """A command's options, by their names as keywords."""
    return {name: row for each in SETTINGS for name, row in each.rows.items() if command in row.commands}


def keywords_of(command: str) -> dict[str, Option]:
    """Those that its function in Python takes."""
    return {name: row for name, row in options_of(command).items() if name not in Printing.rows}


def with_keyword_help(function: _Function) -> _Function:
    """List the options of the command of its name in a function's docstring, for `help` and notebooks."""
    lines = [f"\n    {name}: {row.help}" for name, row in keywords_of(function.__name__).items()]
    function.__doc__ = "".join([(function.__doc__ or "").rstrip(), "\n", *lines])
    return function


def given_to(command: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a Python caller's keywords that are set. One that the command lacks is refused."""
    known = {*keywords_of(command), "progress"}
    if unknown := sorted(keywords.keys() - known):
        raise UsageError(f"Unknown option {listing(unknown)}. There are {listing(sorted(known), most=len(known))}.")
    return {name: value for name, value in keywords.items() if value is not None}


def options_to_record(command: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The checked options as JSON can hold them, in a form that the command's function would take again."""
    found = {}
    for name, row in keywords_of(command).items():
        if name not in given or name in _NOT_RECORDED or (name in ("at", "at_y") and _is_data(given[name])):
            continue
        if name == "y" and row.repeats:  # one y is recorded as a name, and several as a list
            names = texts(given[name], "-y")
            value: Any = names[0] if len(names) == 1 else names
        else:
            value = row.convert(bool(given[name]) if row.metavar is None else given[name], flag_of(name))
        if value not in ((), {}, None):
            found[name] = values.as_json(value)
    return found


def _is_data(points: Any) -> bool:
    return bool(getattr(points, "shape", ())) or len(values.several(points)) > _MOST_POINTS_RECORDED


def spec_from(keywords: Mapping[str, Any]) -> Spec:
    responses = texts(keywords["y"], "-y") if keywords.get("y") is not None else ()
    spec = Spec.of({**keywords, "y": responses[0] if responses else None, "more_y": responses[1:]})
    _refuse_conflicts(spec)
    return spec


def _refuse_conflicts(spec: Spec) -> None:
    conflicts = [
        (spec.sigma and spec.weights, "Give --sigma or --weights, not both."),
        (spec.scale_errors and not spec.sigma, "--scale-errors applies to --sigma; other errors are always scaled."),
        (spec.sigma_x and not spec.sigma, "--sigma-x needs --sigma: the fit weighs errors in x against those in y."),
        (spec.cluster and spec.errors != "auto", "Give --cluster or --errors, not both: each names the errors."),
        (spec.bands and "band" in spec.hide, "Give --bands or --hide band, not both."),
        (spec.trials and spec.family != "binomial", "--trials goes with --family binomial."),
        (spec.exposure and spec.family != "poisson", "--exposure goes with --family poisson."),
        (spec.family and (spec.sigma or spec.weights), _FAMILY_WEIGHS),
        (spec.family and spec.robust, "--robust does not go with --family. Find outliers in --residuals instead."),
        (spec.family and spec.exact, "--exact does not go with --family, whose fit works in float64."),
        (spec.all_x and spec.x, "Give -x or --all-x, not both."),
        (spec.basis and spec.degree is not None, "Give --basis or --degree; powers of x can go into the basis."),
        (spec.basis and spec.model, "Give --basis or --model, not both."),
        (spec.degree is not None and spec.model not in (None, "poly", "origin"), "--degree is for polynomials only."),
        (spec.model == "poly" and spec.degree is None, "--model poly needs --degree N or --degree auto."),
        (spec.knots is not None and spec.model != "spline", "--knots applies to --model spline."),
        (spec.direct and spec.model not in ("exp", "power"), "--direct applies to --model exp and --model power."),
        (spec.degree == "auto" and spec.fix, "--fix needs a known --degree, not auto."),
        (spec.degree == "auto" and spec.robust, "--robust needs a known --degree, not auto."),
        (spec.degree == "auto" and spec.share, "--share needs a known --degree, not auto."),
        (spec.fix.keys() & {*spec.start, *spec.bounds}, "A parameter under --fix takes no --start or --bounds."),
    ]
    for present, message in conflicts:
        if present:
            raise UsageError(message)
