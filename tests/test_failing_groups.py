"""What goes wrong in one group is reported for that group, wherever its rows stand."""

import numpy as np
import pytest

import lsqfit
from lsqfit.read.groups import Gathered
from lsqfit.read.spill import SpillFile
from lsqfit.read.table import Block, Labels


def test_a_bad_row_fails_its_group_however_late_it_comes(monkeypatch):
    monkeypatch.setattr("lsqfit.read.groups._HELD_NUMBERS", 1000)
    rng, rows = np.random.default_rng(0), 1_200_000
    data = {"x": rng.uniform(1, 2, rows), "y": rng.normal(size=rows), "g": np.arange(rows) % 2}
    data["x"][-1] = -1
    result = lsqfit.fit(data, x="log(x)", y="y", by="g", errors="classical")
    assert [each.fit is None for each in result.groups] == [False, True]
    assert "1200000" in result.warnings[0].message.replace(",", "")


def test_warnings_come_in_the_order_of_the_groups():
    data = {"x": [1, 2, 3, 4, 1], "y": [1, 3, None, 4, None], "g": [*"aaaab"]}
    labels = [each.message[:5] for each in lsqfit.fit(data, x="x", y="y", by="g").warnings]
    assert (labels[0], labels[-1]) == ("g = a", "g = b")


def test_a_long_group_takes_no_short_one_out_of_the_arrays(monkeypatch):
    monkeypatch.setattr("lsqfit.read.groups._LONGEST_RUN", 1)
    cells = Labels.of([*"abbbbbc"])
    blocks = [Block(np.arange(7) + start, {}, labels={"g": cells}) for start in (0, 7)]
    gathered = Gathered.of(blocks, ["g"], SpillFile(), lambda _: True)
    shares = [(share, gathered.rows(share)[1].tolist()) for share in gathered.shares(gathered.sizes <= 4, 8)]
    assert shares == [(range(1), [0, 0]), (range(2, 3), [0, 0])]


@pytest.mark.parametrize(
    ("error", "says"), [(OverflowError, "too large"), (ZeroDivisionError, "ZeroDivisionError: oops")]
)
def test_only_an_overflow_is_blamed_on_the_size_of_the_values(error, says, monkeypatch):
    def fail(*_):
        raise error("oops")

    monkeypatch.setattr("lsqfit.fitting.linear.solve_linear", fail)
    data = {"x": [1, 2, 3], "y": [1, 3, 4], "g": [*"aaa"]}
    assert says in lsqfit.fit(data, x="x", y="y", by="g").warnings[0].message
    with pytest.raises(lsqfit.FitError, match=says):
        lsqfit.fit(data, x="x", y="y")
