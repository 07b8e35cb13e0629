"""What is timed. In commands, {} is the input, PEER runs peers.py, and PYTHON is this interpreter."""

from typing import NamedTuple

MILLION = 1_000_000
SIZES = (100, 10_000, 100_000, 10 * MILLION)


class Job(NamedTuple):
    name: str
    input: str
    ours: str
    peers: dict[str, str]
    answer: str | None = "coefficients"  # the JSON key that the peers' numbers must match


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
_PARSE = "PEER arrow_parse_only {}"

HEADLINE = [
    _polynomial(10 * MILLION, 5, parsing_alone=_PARSE, **_OTHERS),
    Job(
        "20 predictors, 1,000,000 rows",
        f"x20-{MILLION}.csv",
        "lsqfit fit {} -y y --all-x",
        {"polars + numpy": "PEER polars_multiple {}", "parsing alone": _PARSE},
    ),
    Job(
        "line, 10,000,000 rows",
        f"curve-{10 * MILLION}.csv",
        "lsqfit fit {}",
        {"DuckDB": "PEER duckdb_line {}", "polars + numpy": "PEER polars_polynomial {} 1"},
    ),
    _polynomial(100, 5, gnuplot=_GNUPLOT, **_OTHERS),
]

LONG = [
    Job(f"degree 5, {rows:,} rows", f"curve-{rows}.csv", "lsqfit fit {} --degree 5", {})
    for rows in (10 * MILLION, 100 * MILLION)
]

_SAVE = "lsqfit fit {folder}/curve-100.csv --degree 2 --save {folder}/model.json"
TASKS = [
    Job(
        "compare --degrees 0-10",
        f"curve-{10 * MILLION}.csv",
        "lsqfit compare {} --degrees 0-10",
        {"one degree-10 fit": "lsqfit fit {} --degree 10"},
        None,
    ),
    Job(
        "--residuals, 10,000,000 rows",
        f"curve-{10 * MILLION}.csv",
        "lsqfit fit {} --degree 2 --residuals -",
        {"polars + numpy": "PEER polars_rows {} residuals"},
        None,
    ),
    Job(
        "predict, 10,000,000 rows",
        f"curve-{10 * MILLION}.csv",
        "lsqfit predict {folder}/model.json {} --format csv",
        {"polars + numpy": "PEER polars_rows {} predict"},
        None,
    ),
    Job(
        "10,000 groups, 1,000,000 rows",
        f"groups-{MILLION}.csv",
        "lsqfit fit {} --by g",
        {"pandas + statsmodels": "PEER statsmodels_groups {}"},
        "groups",
    ),
    Job(
        "decay, 1,000,000 rows",
        f"decay-{MILLION}.csv",
        "lsqfit fit {} --model decay",
        {"polars + curve_fit": "PEER polars_curve_fit {}"},
    ),
    Job(
        "cond, 2,000 × 2,000",
        "square-2000.csv",
        "lsqfit cond {}",
        {"numpy.loadtxt": "PEER numpy_cond {}"},
        "condition_number",
    ),
    Job("solve, 2,000 × 2,000", "system-2000.csv", "lsqfit solve {}", {"numpy.loadtxt": "PEER numpy_solve {}"}, "x"),
    Job(
        "solve, 1,000,000 × 20",
        f"x20-{MILLION}.csv",
        "lsqfit solve {}",
        {"numpy.loadtxt": "PEER numpy_solve {} 1"},
        "x",
    ),
    Job("cond, 5 × 5", "square-5.csv", "lsqfit cond {}", {"a small fit": "lsqfit fit {folder}/curve-100.csv"}, None),
]
SETUP = ("curve-100.csv", _SAVE)

_FORMS = [
    "curve",
    "tabs",
    "crlf",
    "semicolons",
    "aligned",
    "quoted",
    "missing",
    "iso",
    "multiline",
    "utf16",
    "currency",
    "fortran",
    "dayfirst",
]
FORMS = [Job(kind, f"{kind}-{2 * MILLION}.csv", "lsqfit fit {} -x x -y y", {}) for kind in _FORMS]
FORMS += [
    Job(extension, f"curve-{2 * MILLION}.{extension}", "lsqfit fit {}", {}) for extension in ("csv.gz", "parquet")
]


def _features(rows: int) -> list[Job]:
    def job(
        name: str, kind: str, options: str, peer: str | None, answer: str | None = "coefficients", size: int = rows
    ) -> Job:
        peers = {"polars + numpy": f"PEER {peer}"} if peer else {}
        return Job(f"{name}, {size:,} rows", f"{kind}-{size}.csv", f"lsqfit {options}", peers, answer)

    few = min(max(rows, 1000), 100_000)
    python = """PYTHON -c 'import lsqfit; lsqfit.fit("{}", degree=5)'"""
    return [
        _polynomial(rows, 5),
        _polynomial(rows, 5)._replace(
            name=f"from a pipe, {rows:,} rows",
            ours="cat {} | lsqfit fit --degree 5",
            peers={"polars + numpy": "cat {} | PEER polars_polynomial - 5"},
        ),
        _polynomial(rows, 5)._replace(name=f"from Python, {rows:,} rows", ours=python, answer=None),
        _polynomial(rows, 20)._replace(answer=None),
        job("17-digit cells", "long", "fit {} --degree 5", "polars_polynomial {} 5"),
        job("sorted timestamps", "sorted", "fit {} --degree 5", "polars_polynomial {} 5", None),
        job("weights", "weighted", "fit {} --degree 2 --weights w", "polars_weighted {}"),
        job("basis", "curve", "fit {} --basis 'x, sin(x), log(x)'", "polars_basis {}"),
        job("log fit", "curve", "fit {} --model exp", "polars_exp {}"),
        job("compare", "curve", "compare {}", None),
        job("residuals", "curve", "fit {} --degree 2 --residuals -", "polars_rows {} residuals", None),
        job("predict", "curve", "predict {folder}/model.json {} --format csv", "polars_rows {} predict", None),
        job("groups", "groups", "fit {} --by g", None),
        job("plot file", "curve", "fit {} --plot-file {folder}/plot.png", None),
        job("robust", "curve", "fit {} --degree 2 --robust", None),
        job("decay", "decay", "fit {} --model decay", "polars_curve_fit {}"),
        *[
            job("200 predictors", "x200", "fit {} -y y --all-x", "polars_multiple {}", size=few),
            job("2 columns of 200", "x200", "fit {} -x x7 -y y", "polars_multiple {} x7,y", size=few),
        ]
        * (rows <= 100_000),
    ]


FEATURES = sorted((job for rows in SIZES for job in _features(rows)), key=lambda job: job.name.split(",")[0])
SWITCH = [_polynomial(rows, 5) for rows in (1000, 3000, 6000, 8000, 9000, 10_000, 12_000, 20_000, 50_000)]
SUITES = {"headline": HEADLINE, "long": LONG, "tasks": TASKS, "forms": FORMS, "features": FEATURES, "switch": SWITCH}
