"""How often `--degree auto` finds the true degree of a noisy polynomial.

x is uniform on [-1, 1], each Chebyshev coefficient is between 0.5 and 1.5 in size, and the noise has SD 0.1.
"""

import numpy as np

import lsqfit

TRIALS = 400  # for each degree and size


def is_found(rng: np.random.Generator, degree: int, rows: int) -> bool:
    x = rng.uniform(-1, 1, rows)
    coefficients = rng.uniform(0.5, 1.5, degree + 1) * rng.choice([-1, 1], degree + 1)
    y = np.polynomial.chebyshev.chebval(x, coefficients) + rng.normal(0, 0.1, rows)
    return lsqfit.fit(x=x.round(4), y=y.round(4), degree="auto").model.degree == degree


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    for size in (12, 15, 20, 30, 50, 100, 500, 2000):
        found = [is_found(generator, degree, size) for degree in range(1, 5) for _ in range(TRIALS)]
        print(f"n = {size}: {np.mean(found):.0%}", flush=True)
