"""The options that shape a figure, and how several curves share one."""

import numpy as np
import pytest
from matplotlib.collections import PolyCollection
from matplotlib.dates import date2num
from matplotlib.image import imread

import lsqfit
from tests.support import SAMPLES, table
from tests.test_plots import curve, figure, points

X = np.tile([1.0, 2, 4, 8, 16], 3)
NOISE = np.sin(np.arange(15) ** 2)
LINE = {"x": X, "y": 2 * X + NOISE}


def bands(axes):
    return sum(isinstance(each, PolyCollection) for each in axes.collections)


def names(axes):
    return [text.get_text() for text in axes.get_legend().texts]


@pytest.mark.parametrize(
    ("hide", "parts"),
    [
        (None, (2, 2, 1, True)),
        ("band,residuals", (0, 1, 1, True)),
        (["prediction", "legend"], (1, 2, 0, True)),
        ("equation", (2, 2, 1, False)),
    ],
)
def test_parts_can_be_hidden(hide, parts):
    drawn = lsqfit.fit(LINE).plot(hide=hide)
    main = drawn.axes[0]
    assert (bands(main), len(drawn.axes), len(drawn.legends), bool(main.get_title("right"))) == parts
    assert drawn.axes[-1].get_xlabel() == "x"


@pytest.mark.parametrize("repeats", [1, 30_000])
def test_means_and_sds_are_of_all_rows_however_many(repeats):
    x, y = [*X, 5], [*(1e9 + 2 * X + NOISE), 1e9]
    main = figure(table(repeats=repeats, x=x, y=y), means=True, errors="classical").axes[0]
    for (at, mean), bar in zip(points(main), main.collections[0].get_segments(), strict=True):
        own = np.tile(np.array(y)[np.array(x) == at], repeats) - 1e9
        assert mean - 1e9 == pytest.approx(own.mean(), abs=1e-2)
        assert [top - mean for _, top in bar[1:]] == pytest.approx([own.std(ddof=1)] if len(own) > 1 else [], abs=1e-2)


def test_an_outlier_stays_out_of_its_mean_and_every_row_keeps_its_residual():
    main, below = figure(x=X, y=np.where(np.arange(15) == 2, 99, LINE["y"]), means=True, robust=True).axes
    assert (points(main, "x").tolist(), len(points(below))) == ([[4, 99]], 14)
    assert points(main)[2] == pytest.approx([4, LINE["y"][[7, 12]].mean()])


def test_limits_are_kept_exactly_and_the_other_axis_follows():
    main = figure(LINE, xlim="1.99:4.5").axes[0]
    assert (main.get_xlim(), set(points(main)[:, 0])) == ((1.99, 4.5), {2, 4})
    assert main.get_ylim()[1] < 12
    assert len(curve(main)) > 1000
    low, high = figure(LINE, ylim=(0.1, None), logy=True).axes[0].get_ylim()
    assert (low, 32 < high < 50) == (0.1, True)


def test_a_peak_beyond_the_limits_is_not_taken_for_the_baseline():
    x = np.linspace(0, 10, 101)
    y = 4 * np.exp(-((x - 3) ** 2)) + 2 * np.exp(-((x - 7) ** 2))
    (line,) = lsqfit.fit(x, y, model="gaussian+gaussian", xlim="4:", plot=True).picture.lines
    assert (len(line.parts), line.parts[0]) == (3, pytest.approx(0, abs=1e-6))


@pytest.mark.parametrize("xlim", ["2025-03-05:2025-04-01", "2025-03-05 00:00:2025-04-01 00:00"])
def test_limits_on_dates_are_dates(xlim):
    found = figure(SAMPLES / "disks.csv", by="host", xlim=xlim).axes[0].get_xlim()
    assert list(found) == list(date2num(np.array(["2025-03-05", "2025-04-01"], "M8[D]")))


@pytest.mark.parametrize("size", ["4x3", "10.16 x 7.62 cm", "101.6mm×76.2mm", (4, 3)])
def test_a_figure_has_the_size_that_was_asked(size):
    lsqfit.fit(SAMPLES / "disks.csv", by="host", size=size, plot_file="p.png")
    assert imread("p.png").shape[:2] == (900, 1200)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--hide bands", "one of band, prediction"),
        ("--hide band --bands", "not both"),
        ("--xlim 5:1", "low below high"),
        ("--xlim 5", "low:high"),
        ("--xlim a:b", "finite number"),
        ("--ylim nan:1", "finite number"),
        ("--xlim 100:200", "leaves out every point"),
        ("--ylim 100:", "leaves out every point"),
        ("--xlim 0:5 --logx", "above 0"),
        ("--xlim 2025-01-01:", "takes numbers here"),
        ("--size 800x600", "from 1.5 to 40 inches"),
        ("--size 6", "WxH"),
    ],
)
def test_bad_values_get_one_error_and_no_file(run, tmp_path, options, message):
    assert message in run("fit", table(**LINE), "--plot-file", "p.png", *options.split(), status=2).stderr
    assert not (tmp_path / "p.png").exists()


def test_what_cannot_be_drawn_as_asked_is_refused(run):
    assert "Add --plot-file" in run("fit", table(**LINE), "--plot", "--size", "4x3", status=2).stderr
    for data, keywords, message in [
        (SAMPLES / "disks.csv", {"by": "host", "xlim": "2025:2026"}, "takes dates"),
        (SAMPLES / "disks.csv", {"by": "host", "xlim": "2025-03-09:2025-03-02"}, "earlier date first"),
        ({"x": np.arange(6000), "y": np.arange(6000) % 7}, {"means": True}, "is for replicates"),
        (plate("ABC", 12), {"by": "well", "size": "3x3"}, "no room for 36 panels"),
    ]:
        with pytest.raises(lsqfit.UsageError, match=message):
            figure(data, **keywords)
    with pytest.raises(lsqfit.UsageError, match="Unknown option degree"):
        lsqfit.fit(LINE).plot(degree=2)


def test_the_terminal_honours_the_options(run):
    printed = run("fit", table(**LINE), "--plot", "--means", "--hide", "residuals", "--xlim", ":5").stdout
    drawing = printed[printed.index("┌") : printed.index("┘")]
    assert (drawing.count("o"), "|" in drawing, "residual against" in printed) == (3, True, False)


@pytest.mark.parametrize(("gap", "forced", "expected"), [(20, False, 2), (0.1, False, 0), (0.1, True, 2)])
def test_bands_that_overlap_are_left_off(gap, forced, expected):
    data = {"g": np.repeat(["a", "b"], 15), "x": np.tile(X, 2), "y": np.r_[LINE["y"], LINE["y"] + gap]}
    assert bands(figure(data, by="g", bands=forced).axes[0]) == expected


@pytest.mark.parametrize("last", [0.2, 0])
def test_a_curve_that_leaves_a_log_axis_does_not_run_along_its_floor(last):
    t = np.arange(9.0)
    main = figure(x=t, y=[100, 30, 10, 3, 1, 0.6, 0.4, 0.3, last], model="a*exp(-x/tau)", logy=True).axes[0]
    y = curve(main)[:, 1]
    assert y.min() < 0.3
    assert (np.diff(y[y >= main.get_ylim()[0]]) < 0).all()


@pytest.mark.parametrize("keywords", [{"by": "I", "share": "all"}, {"by": "I", "share": "km,ki"}, {}])
def test_an_input_that_steps_gives_a_family_of_curves(keywords):
    s, i = np.tile(2.0 ** np.arange(8), 7), np.repeat([0, 0.5, 1, 2, 5, 10, 20], 8)
    data = {"S": s, "I": i, "v": 9 * s / (4 * (1 + i / 3) + s)}
    fit = lsqfit.fit(data, y="v", model="vm*S/(km*(1 + I/ki) + S)", at="S=7,I=2", plot=True, **keywords)
    assert list(map(float, names(fit.plot().axes[0]))) == list(i[::8])
    for line in fit.picture.lines:
        assert line.y == pytest.approx(9 * line.x / (4 * (1 + float(line.label) / 3) + line.x), rel=1e-4)
        assert len(line.marks) == (float(line.label) == 2)


def plate(rows, columns):
    wells = [f"{row}{column}" for column in range(1, columns + 1) for row in rows]
    return {"well": np.repeat(wells, 3), "x": [1, 2, 3] * len(wells), "y": [2, 4, 7] * len(wells)}


def test_wells_lie_as_on_their_plate():
    drawn = figure(plate("BCDEFG", 12), by="well")
    places = {each.get_title(): each.get_subplotspec() for each in drawn.axes}
    assert (len(places), places["D10"].get_geometry()) == (72, (6, 12, 33, 33))


def test_a_group_that_fails_keeps_its_points():
    data = {"g": np.repeat(["a", "b"], 15), "x": np.tile(X, 2), "y": np.r_[np.exp(-X / 4) + NOISE / 99, X]}
    main = figure(data, by="g", model="decay").axes[0]
    assert (names(main), points(main, "s")[:, 1].tolist()) == (["a", "b (no fit)"], list(X))


@pytest.mark.parametrize("option", ["at", "at_y"])
@pytest.mark.parametrize(("values", "written"), [([4, 14], 2), ([4, 4.1], 0)])
def test_values_of_marks_are_not_written_over_each_other(option, values, written):
    assert len(figure(LINE, **{option: values}).axes[0].texts) == written
