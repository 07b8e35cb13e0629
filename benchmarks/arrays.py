"""Degree 5 on arrays that are already in memory, beside numpy.polyfit: the best of five calls each."""

import timeit

import numpy as np

import lsqfit


def seconds(rows: int) -> list[float]:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, rows)
    y = x**2 + rng.normal(size=rows)
    calls = (lambda: lsqfit.fit(x=x, y=y, degree=5).coefficients[2].estimate, lambda: np.polyfit(x, y, 5)[3])
    if abs(calls[0]() - calls[1]()) > 1e-8:
        raise SystemExit("The answers disagree.")
    return [min(timeit.repeat(call, number=1, repeat=5)) for call in calls]


if __name__ == "__main__":
    for size in (100, 10_000, 100_000, 10_000_000):
        ours, theirs = seconds(size)
        print(f"| {size:,} | {1000 * ours:.1f} ms | {1000 * theirs:.1f} ms | {theirs / ours:.2f}x |")
