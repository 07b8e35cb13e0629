"""The scripts that people would write instead: `python peers.py NAME FILE [ARGUMENT]` prints the answer's numbers.

Each imports only what it needs, as a script of its own would.
"""

import sys
from collections.abc import Iterable
from typing import Any


def _xy(path: str, *more: str) -> Any:
    import polars as pl

    read = pl.read_parquet if path.endswith(".parquet") else pl.read_csv
    frame = read(sys.stdin.buffer if path == "-" else path, columns=["x", "y", *more])
    return [frame[name].to_numpy() for name in ("x", "y", *more)]


def polars_polynomial(path: str, degree: str) -> Iterable[float]:
    import numpy as np

    return np.polynomial.Polynomial.fit(*_xy(path), int(degree)).convert().coef.tolist()


def polars_weighted(path: str) -> Iterable[float]:
    import numpy as np

    x, y, weights = _xy(path, "w")
    return np.polyfit(x, y, 2, w=np.sqrt(weights))[::-1]


def polars_basis(path: str) -> Iterable[float]:
    import numpy as np

    x, y = _xy(path)
    return np.linalg.lstsq(np.column_stack([np.ones(len(x)), x, np.sin(x), np.log(x)]), y)[0]


def polars_exp(path: str) -> Iterable[float]:
    import numpy as np

    x, y = _xy(path)
    slope, intercept = np.polyfit(x, np.log(y), 1)
    return np.exp(intercept), slope


def polars_multiple(path: str, columns: str = "") -> Iterable[float]:
    import numpy as np
    import polars as pl

    table = pl.read_csv(path, columns=columns.split(",") if columns else None).to_numpy()
    return np.linalg.lstsq(np.column_stack([np.ones(len(table)), table[:, :-1]]), table[:, -1])[0]


def polars_rows(path: str, kind: str) -> Iterable[float]:
    """A quadratic's residuals or predictions, with the columns that lsqfit writes."""
    import numpy as np
    import polars as pl

    frame = pl.read_csv(path)
    x, y = frame["x"].to_numpy(), frame["y"].to_numpy()
    design, dof = np.vander(x, 3), len(x) - 3
    known = slice(None) if kind == "residuals" else slice(100)  # a saved model costs no fit
    inverse = np.linalg.inv(design[known].T @ design[known])
    fitted = design @ (inverse @ (design[known].T @ y[known]))
    leverage, residual = np.einsum("ij,ij->i", design @ inverse, design), y - fitted
    sd = np.linalg.norm(residual[known]) / np.sqrt(len(x[known]) - 3)
    if kind == "residuals":
        internal = residual / (sd * np.sqrt(1 - leverage))
        external, cooks = (
            internal * np.sqrt((dof - 1) / (dof - internal**2)),
            internal**2 * leverage / (1 - leverage) / 3,
        )
        frame = frame.with_columns(
            fitted=fitted, residual=residual, leverage=leverage, studentized=external, cooks=cooks
        )
    else:
        error, total = sd * np.sqrt(leverage), sd * np.sqrt(1 + leverage)
        ends = {"cl": fitted - 2 * error, "ch": fitted + 2 * error, "pl": fitted - 2 * total, "ph": fitted + 2 * total}
        frame = frame.with_columns(fit=fitted, std_error=error, **ends, extrapolated=(x < 0.2) | (x > 9.9))
    frame.write_csv(sys.stdout.buffer)
    return []


def polars_curve_fit(path: str) -> Iterable[float]:
    import numpy as np
    from scipy.optimize import curve_fit

    return curve_fit(lambda x, a, tau, c: a * np.exp(-x / tau) + c, *_xy(path), p0=[900, 20, 30])[0]


def duckdb_line(path: str) -> Iterable[float]:
    import duckdb

    return duckdb.execute("select regr_intercept(y, x), regr_slope(y, x) from read_csv(?)", [path]).fetchone() or ()


def statsmodels_polynomial(path: str, degree: str) -> Iterable[float]:
    import numpy as np
    import pandas as pd
    import statsmodels.api as sm

    frame = pd.read_csv(path)
    return sm.OLS(frame["y"], np.vander(frame["x"], int(degree) + 1, increasing=True)).fit().params


def statsmodels_groups(path: str) -> Iterable[float]:
    import pandas as pd
    import statsmodels.api as sm

    rows = []
    for _, group in pd.read_csv(path).groupby("g", sort=False):
        fit = sm.OLS(group["y"], sm.add_constant(group["x"])).fit()
        rows.append([*fit.params, *fit.bse, fit.ssr, fit.rsquared])
    return rows[0][:2]


def numpy_cond(path: str) -> Iterable[float]:
    import numpy as np

    a = np.loadtxt(path, delimiter=",")
    values, inverse = (
        np.linalg.svd(a, compute_uv=False),
        np.linalg.pinv(a) if len(a) != a.shape[1] else np.linalg.inv(a),
    )
    others = [np.linalg.norm(a, order) * np.linalg.norm(inverse, order) for order in (1, np.inf, "fro")]
    return values[0] / values[-1], *others, np.linalg.cond(a / np.linalg.norm(a, axis=0))


def numpy_solve(path: str, header_lines: str = "0") -> Iterable[float]:
    import numpy as np

    table = np.loadtxt(path, delimiter=",", skiprows=int(header_lines))
    a, b = table[:, :-1], table[:, -1]
    if len(a) != a.shape[1]:
        return np.linalg.lstsq(a, b)[0]
    np.linalg.cond(a)
    return np.linalg.solve(a, b)


def arrow_parse_only(path: str) -> Iterable[float]:
    """The limit to approach: it starts, and turns the text into floats on all cores."""
    import numpy  # noqa: F401
    import pyarrow.csv

    pyarrow.csv.read_csv(path)
    return []


if __name__ == "__main__":
    if numbers := list(globals()[sys.argv[1]](*sys.argv[2:])):
        print(*map(float, numbers))
