"""The scripts that people would write instead: `python peers.py NAME FILE [ARGUMENT]` prints the answer's numbers.

Each imports only what it needs, as a script of its own would.
"""

import sys
from collections.abc import Iterable
from typing import Any


def _xy(path: str, *more: str) -> Any:
    import polars as pl

    if path.endswith(".jsonl"):
        frame = pl.read_ndjson(path)
    else:
        frame = pl.read_csv(sys.stdin.buffer if path == "-" else path, columns=["x", "y", *more])
    return [frame[name].to_numpy() for name in ("x", "y", *more)]


def polars_polynomial(path: str, degree: str, wanted: str = "coefficients") -> Iterable[float]:
    import numpy as np

    x, y = _xy(path)
    curve = np.polynomial.Polynomial.fit(x, y, int(degree))
    return [np.sum((y - curve(x)) ** 2)] if wanted == "sse" else curve.convert().coef.tolist()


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


def polars_rows(path: str, fitted_to: str = "") -> Iterable[float]:
    """A quadratic's residuals, or the predictions of one `fitted_to` another file, in lsqfit's columns."""
    import numpy as np
    import polars as pl

    frame = pl.read_csv(path)
    x, y = frame["x"].to_numpy(), frame["y"].to_numpy()
    design = np.vander(x, 3)
    known_x, known_y = _xy(fitted_to) if fitted_to else (x, y)
    known, dof = np.vander(known_x, 3) if fitted_to else design, len(known_x) - 3
    inverse = np.linalg.inv(known.T @ known)
    coefficients = inverse @ (known.T @ known_y)
    fitted, leverage = design @ coefficients, np.einsum("ij,ij->i", design @ inverse, design)
    residual = known_y - (known @ coefficients if fitted_to else fitted)
    sd = np.linalg.norm(residual) / np.sqrt(dof)
    if not fitted_to:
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


def polars_logistic(path: str, solver: str) -> Iterable[float]:
    """With no penalty. Its default tolerance leaves the third or fourth digit wrong, so this one is tighter."""
    import polars as pl
    from sklearn.linear_model import LogisticRegression

    table = pl.read_csv(path)
    found = LogisticRegression(C=float("inf"), solver=solver, tol=1e-6)
    found.fit(table.drop("y").to_numpy(), table["y"].to_numpy())
    return [*found.intercept_, *found.coef_[0]]


def statsmodels_logistic(path: str) -> Iterable[float]:
    import pandas as pd
    import statsmodels.api as sm

    frame = pd.read_csv(path)
    return sm.Logit(frame["y"], sm.add_constant(frame.drop(columns="y"))).fit(disp=False).params


def duckdb_line(path: str) -> Iterable[float]:
    import duckdb

    return duckdb.execute("select regr_intercept(y, x), regr_slope(y, x) from read_csv(?)", [path]).fetchone() or ()


def statsmodels_polynomial(path: str, degree: str) -> Iterable[float]:
    import numpy as np
    import pandas as pd
    import statsmodels.api as sm

    frame = pd.read_csv(path)
    return sm.OLS(frame["y"], np.vander(frame["x"], int(degree) + 1, increasing=True)).fit().params


def duckdb_groups(path: str) -> Iterable[float]:
    import duckdb

    figures = "regr_intercept(y, x) intercept, regr_slope(y, x) x, regr_r2(y, x) r2, regr_count(y, x) n"
    duckdb.execute(f"copy (select g, {figures} from read_csv('{path}') group by g) to '/dev/stdout' (format csv)")
    return []


def curve_fit_groups(path: str) -> Iterable[float]:
    import numpy as np
    import polars as pl
    from scipy.optimize import curve_fit

    print("g,a,b,c,d,c_std_error")
    for (key,), group in pl.read_csv(path).group_by("g"):
        x, y = group["x"].to_numpy(), group["y"].to_numpy()
        found, covariance = curve_fit(lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b), x, y, p0=[100, 1, 1, 0])
        print(key, *found, np.sqrt(covariance[2, 2]), sep=",")
    return []


def statsmodels_levels(path: str) -> Iterable[float]:
    import pandas as pd
    from statsmodels.formula.api import ols

    intercept, *levels, slope = ols("y ~ x + site", pd.read_csv(path)).fit().params  # it puts categories first
    return intercept, slope, *levels


def odrpack_line(path: str) -> Iterable[float]:
    from scipy import odr

    x, y, x_sd, y_sd = _xy(path, "sx", "sy")
    line = odr.Model(lambda b, x: b[0] + b[1] * x)
    return odr.ODR(odr.RealData(x, y, x_sd, y_sd), line, beta0=[2, 3]).run().beta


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
