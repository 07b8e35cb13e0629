"""What is timed. In commands, {} is the input, PEER runs peers.py, and PYTHON is this interpreter."""

from collections.abc import Mapping
from typing import NamedTuple

from answers import Reader, column, groups, json_key, printed, sse

MILLION = 1_000_000
SIZES = (100, 100_000, 10 * MILLION)


class Job(NamedTuple):
    name: str
    input: str
    ours: str
    peers: Mapping[str, str] = {}
    answer: Reader = json_key("coefficients")  # what the peers must agree on
    yardsticks: Mapping[str, str] = {}  # timed like peers, but they do another job


def _polynomial(rows: int, degree: int, kind: str = "curve", **more: str) -> Job:
    peers = {"polars + numpy": f"PEER polars_polynomial {{}} {degree}"} | {
        name.replace("_", " "): each for name, each in more.items()
    }
    return Job(f"degree {degree}, {rows:,} rows", f"{kind}-{rows}.csv", f"lsqfit fit {{}} --degree {degree}", peers)


_R = """Rscript -e 'd <- data.table::fread("{}"); cat(lm.fit(outer(d$x, 0:5, "^"), d$y)$coefficients)'"""
_GNUPLOT = (
    """gnuplot -e 'set datafile separator ","; set fit quiet nolog limit 1e-12; set print "-"; """
    """fit a+x*(b+x*(c+x*(d+x*(e+x*f)))) "{}" skip 1 using 1:2 via a,b,c,d,e,f; print a,b,c,d,e,f'"""
)
_OTHERS = {"statsmodels": "PEER statsmodels_polynomial {} 5", "R": _R}
_R_LEVELS = """Rscript -e 'd <- data.table::fread("{}"); cat(format(coef(lm(y ~ x + site, d)), digits=15))'"""


def _yardsticks(options: str) -> dict[str, str]:
    return {
        "parsing alone": "PEER arrow_parse_only {}",
        "--errors classical": f"lsqfit fit {{}} {options} --errors classical",
    }


HEADLINE = [
    _polynomial(10 * MILLION, 5, **_OTHERS)._replace(yardsticks=_yardsticks("--degree 5")),
    Job(
        "20 predictors, 1,000,000 rows",
        f"x20-{MILLION}.csv",
        "lsqfit fit {} -y y --all-x",
        {"polars + numpy": "PEER polars_multiple {}"},
        yardsticks=_yardsticks("-y y --all-x"),
    ),
    Job(
        "line, 10,000,000 rows",
        f"curve-{10 * MILLION}.csv",
        "lsqfit fit {}",
        {"DuckDB": "PEER duckdb_line {}", "polars + numpy": "PEER polars_polynomial {} 1"},
        yardsticks=_yardsticks(""),
    ),
    _polynomial(100, 5, gnuplot=_GNUPLOT, **_OTHERS),
]

LONG = [
    Job("degree 5, 100,000,000 rows", f"curve-{100 * MILLION}.csv", "lsqfit fit {} --degree 5"),
    Job("robust, 10,000,000 rows", f"curve-{10 * MILLION}.csv", "lsqfit fit {} --degree 2 --robust"),
]


def _beside_classical(job: Job) -> Job:
    """The peers check nothing, and compute the textbook's errors at most."""
    return job._replace(yardsticks={"--errors classical": f"{job.ours} --errors classical"})


_BY_GROUP = "lsqfit fit {} --by g --format csv"


def _lines(count: int, rows: int, kind: str = "lines", about: str = "") -> Job:
    return Job(
        f"lines, {count:,} groups{about} in {rows:,} rows",
        f"{kind}{count}-{rows}.csv",
        _BY_GROUP,
        {"DuckDB": "PEER duckdb_groups {}"},
        groups("intercept", "x", "r2"),
    )


MANY = [
    _beside_classical(job)
    for job in (
        _lines(10_000, MILLION),
        _lines(100, 10 * MILLION),
        _lines(100_000, MILLION),
        _lines(1000, 10 * MILLION),
        _lines(10_000, MILLION, "uneven", " of unequal size"),
        _lines(10_000, MILLION, "fanning", " with unequal noise"),
        Job(
            "4pl, 2,000 groups of 20 rows",
            "doses-40000.csv",
            "lsqfit fit {} --by g --model 4pl --format csv",
            {"curve_fit in a loop": "PEER curve_fit_groups {}"},
            groups("c", "b"),
        ),
        *(
            Job(f"{option}, {count:,} groups of 100 rows", f"lines{count}-{100 * count}.csv", f"{_BY_GROUP} {option}")
            for option, count in (("--model exp", 10_000), ("--weights '1/fit^2'", 10_000), ("--robust", 1000))
        ),
        Job(
            "200 predictors, 100,000 rows",
            "x200-100000.csv",
            "lsqfit fit {} -y y --all-x",
            {"polars + numpy": "PEER polars_multiple {}"},
        ),
    )
]

EXPERIMENTS = [
    Job(
        "a category of 50 levels, 1,000,000 rows",
        f"levels-{MILLION}.csv",
        "lsqfit fit {} -x x,site -y y",
        {"statsmodels": "PEER statsmodels_levels {}", "R": _R_LEVELS},
    ),
    Job("a category of 400 levels, 200,000 rows", "levels400-200000.csv", "lsqfit fit {} -x x,site -y y"),
    Job(
        "20 y columns, 1,000,000 rows",
        f"series-{MILLION}.csv",
        f"lsqfit fit {{}} -x x -y {','.join(f'y{number}' for number in range(1, 21))}",
        yardsticks={"20 predictors": "lsqfit fit {} -y x --all-x"},
    ),
    Job(
        "errors in x, 100,000 rows",
        "uncertain-100000.csv",
        "lsqfit fit {} --sigma sy --sigma-x sx",
        {"ODRPACK": "PEER odrpack_line {}"},
    ),
    Job("4pl with shared ends, 500 groups", "doses-10000.csv", "lsqfit fit {} --by g --model 4pl --share a,d"),
]

_R_GLM = """Rscript -e 'd <- data.table::fread("{}"); cat(format(coef(glm(y ~ ., binomial, d)), digits=15))'"""
COUNTS = [
    Job(
        f"logistic regression, {inputs} in {rows:,} rows",
        f"outcomes{inputs.split()[0]}-{rows}.csv",
        "lsqfit fit {} -y y --all-x --family binomial",
        {
            **{
                f"polars + scikit-learn, {each}": f"PEER polars_logistic {{}} {each}"
                for each in ("lbfgs", "newton-cholesky")
            },
            "statsmodels": "PEER statsmodels_logistic {}",
            "R": _R_GLM,
        },
    )
    for inputs, rows in (("10 inputs", MILLION), ("1 input", 10 * MILLION))
]

TASKS = [
    Job(
        "compare --degrees 0-10",
        f"curve-{10 * MILLION}.csv",
        "lsqfit compare {} --degrees 0-10",
        yardsticks={"one degree-10 fit": "lsqfit fit {} --degree 10"},
    ),
    Job(
        "cond, 2,000 × 2,000",
        "square-2000.csv",
        "lsqfit cond {}",
        {"numpy.loadtxt": "PEER numpy_cond {}"},
        json_key("condition_number"),
    ),
    Job(
        "solve, 2,000 × 2,000",
        "system-2000.csv",
        "lsqfit solve {}",
        {"numpy.loadtxt": "PEER numpy_solve {}"},
        json_key("x"),
    ),
    Job(
        "solve, 1,000,000 × 20",
        f"x20-{MILLION}.csv",
        "lsqfit solve {}",
        {"numpy.loadtxt": "PEER numpy_solve {} 1"},
        json_key("x"),
    ),
]
SETUP = {"curve-100.csv": "lsqfit fit {} --degree 2 --save {folder}/model.json"}

_FORMS = [
    "curve",
    "tabs",
    "crlf",
    "semicolons",
    "aligned",
    "words",
    "quoted",
    "missing",
    "iso",
    "multiline",
    "utf16",
    "currency",
    "fortran",
    "dayfirst",
]
FORMS = [Job(kind, f"{kind}-{2 * MILLION}.csv", "lsqfit fit {} -x x -y y") for kind in _FORMS]
FORMS += [Job(ending, f"curve-{2 * MILLION}.{ending}", "lsqfit fit {}") for ending in ("csv.gz", "parquet")]
FORMS += [
    Job("jsonl", f"curve-{2 * MILLION}.jsonl", "lsqfit fit {}", {"polars + numpy": "PEER polars_polynomial {} 1"})
]


def _features(rows: int) -> list[Job]:
    def job(name: str, kind: str, options: str, peer: str = "", answer: Reader | None = None) -> Job:
        peers = {"a script": f"PEER {peer}"} if peer else {}
        made = Job(f"{name}, {rows:,} rows", f"{kind}-{rows}.csv", f"lsqfit {options}", peers)
        return made._replace(answer=answer or made.answer)

    quintic = job("", "curve", "fit {} --degree 5", "polars_polynomial {} 5")
    python = """PYTHON -c 'import lsqfit; print(*lsqfit.fit("{}", degree=5).params.values())'"""
    return [
        quintic._replace(
            name=f"from a pipe, {rows:,} rows",
            ours="cat {} | lsqfit fit --degree 5",
            peers={"a script": "cat {} | PEER polars_polynomial - 5"},
        ),
        quintic._replace(name=f"from Python, {rows:,} rows", ours=python, answer=printed),
        job("degree 20", "curve", "fit {} --degree 20", "polars_polynomial {} 20", sse),
        job("17-digit cells", "long", "fit {} --degree 5", "polars_polynomial {} 5"),
        job("sorted timestamps", "sorted", "fit {} --degree 5", "polars_polynomial {} 5", sse),
        job("weights", "weighted", "fit {} --degree 2 --weights w", "polars_weighted {}"),
        job("basis", "curve", "fit {} --basis 'x, sin(x), log(x)'", "polars_basis {}"),
        job("log fit", "curve", "fit {} --model exp", "polars_exp {}"),
        job("decay", "decay", "fit {} --model decay", "polars_curve_fit {}"),
        job("residuals", "curve", "fit {} --degree 2 --residuals -", "polars_rows {}", column("studentized")),
        job(
            "predict",
            "curve",
            "predict {folder}/model.json {} --format csv",
            "polars_rows {} {folder}/curve-100.csv",
            column("fit"),
        ),
        job("compare", "curve", "compare {}"),
        job("degree auto", "curve", "fit {} --degree auto"),
        job("spline", "decay", "fit {} --model spline"),
        job("weights from the fit", "curve", "fit {} --degree 2 --sigma 'sqrt(fit)'"),
        job("robust", "curve", "fit {} --degree 2 --robust"),
        job("plot file", "curve", "fit {} --plot-file {folder}/plot.png"),
    ]


FEATURES = sorted((job for rows in SIZES for job in _features(rows)), key=lambda job: job.name.split(",")[0])
SWITCH = [_polynomial(rows, 5) for rows in (1000, 3000, 6000, 8000, 9000, 10_000, 12_000, 20_000, 50_000)]
SUITES = {
    "headline": HEADLINE,
    "long": LONG,
    "many": MANY,
    "experiments": EXPERIMENTS,
    "counts": COUNTS,
    "tasks": TASKS,
    "forms": FORMS,
    "features": FEATURES,
    "switch": SWITCH,
}
