"""What plots show, read back from the figure's own lines and text."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import lsqfit
from lsqfit.show.figure import figure_of
from tests.support import COMMAND, ENVIRONMENT, SAMPLES, saved

RNG = np.random.default_rng(0)


def figure(data=None, **keywords):
    return figure_of(lsqfit.fit(data, plot=True, **keywords).picture)


def points(axes, marker="o"):
    return next(line.get_xydata() for line in axes.lines if line.get_marker() == marker)


def curve(axes, *, dashed=False):
    line = next(
        each
        for each in axes.lines
        if each.get_color() != "white"
        and each.get_linewidth() >= 1.5
        and each.get_marker() == "None"
        and each.is_dashed() == dashed
    )
    return line.get_xydata()[np.isfinite(line.get_ydata())]


def texts_in(path):
    return re.findall(r">([^<]*)</text>", Path(path).read_text(encoding="utf-8"))


@pytest.mark.parametrize(("extension", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")])
def test_plot_files_take_names_as_text(extension, start):
    lsqfit.fit(saved("cost $a^{,$\\frac$ <b>\n1,2\n2,4\n3,7\n"), plot_file=f"plot.{extension}")
    assert Path(f"plot.{extension}").read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("arguments", "label"),
    [
        ("fit decay.csv --sigma err --model decay", "counts against t"),
        ("fit disks.csv --by host", "host = mail"),
        ("fit predictors.csv -x celsius,humidity -y rate", "fitted rate"),
        ("compare overfit.csv --degrees 1,3,8", "degree 3 (best)"),
    ],
)
def test_plots_name_what_they_show(run, arguments, label):
    command, sample, *options = arguments.split()
    assert label in run(command, SAMPLES / sample, *options, "--plot", "--plot-file", "plot.svg").stdout
    assert set(re.split(" against | = ", label)) <= set(texts_in("plot.svg"))


def test_thinning_keeps_every_outlier():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 1, 400_000), rng.normal(size=400_000)
    y[[5, 200_000, 399_999]] = 8, -30, 12
    (dots,) = lsqfit.fit(x=x, y=y, plot=True).picture.dots
    assert len(dots.y) < 40_000
    assert {8, -30, 12} <= set(dots.y)


def test_labels_stay_text_whatever_the_users_settings():
    saved("text.usetex: True\nsvg.fonttype: path\n", "matplotlibrc")
    path = saved("dose (mg),y\n1,2\n2,4\n3,7\n")
    arguments = ["fit", path, "-x", "1/`dose (mg)`", "--ylabel", "$a_b$", "--title", "Run #1", "--plot-file", "p.svg"]
    environment = ENVIRONMENT | {"MPLBACKEND": "one-that-only-a-notebook-has"}
    subprocess.run([*COMMAND, *arguments], env=environment, check=True, capture_output=True)
    assert {"1/dose (mg)", "$a_b$", "Run #1"} <= set(texts_in("p.svg"))
    lsqfit.fit(path, plot_file="p.pdf")
    assert b"/FontFile2" in Path("p.pdf").read_bytes()  # a TrueType font, where the default is drawn shapes


def test_x_is_drawn_as_it_was_fitted():
    kelvin = np.array([300.0, 320, 340, 360])
    axes = figure({"T": kelvin, "k": 20 - 7000 / kelvin}, x="1/T", y="k").axes[0]
    x, y = curve(axes).T
    assert points(axes)[:, 0] == pytest.approx(1 / kelvin)
    assert ([x[0], x[-1]], y) == (pytest.approx([1 / 360, 1 / 300]), pytest.approx(20 - 7000 * x))


def test_a_readings_interval_follows_x_when_x_falls_as_its_column_rises():
    fit = lsqfit.fit({"T": [1, 2, 4, 5], "k": [10.1, 4.9, 2.6, 1.9]}, x="1/T", y="k", at_y=4, plot=True)
    (marks,), (reading,) = fit.picture.lines[0].marks, fit.inverse
    assert [*marks.low, *marks.high] == pytest.approx([1 / reading.high, 1 / reading.low])


def test_a_ratio_of_two_columns_is_one_x():
    a, b = RNG.uniform(1, 5, (2, 9))
    x, y = curve(figure({"a": a, "b": b, "y": (a / b) ** 2}, x="a/b", y="y", degree=2).axes[0]).T
    assert ([x[0], x[-1]], y) == (pytest.approx([min(a / b), max(a / b)]), pytest.approx(x**2))


def test_a_zero_dose_stands_beside_the_log_axis():
    dose = np.array([0, 1e-3, 1e-2, 0.1, 1, 10])
    main, below = figure(x=dose, y=dose / (dose + 0.1), model="michaelis-menten", logx=True).axes
    zero, *others = points(main)[:, 0]
    assert (main.get_xscale(), others) == ("log", pytest.approx(dose[1:]))
    assert main.get_xlim()[0] < zero < 1e-3
    assert (below.get_xticks()[0], below.get_xticklabels()[0].get_text()) == (zero, "0")
    assert np.histogram(np.log10(curve(main)[:, 0]), 4, (-3, 1))[0].min() > 100  # smooth in every decade


def test_what_a_log_axis_cannot_show_is_counted(run):
    assert "1 point with y below 0" in run("fit", "--plot", "--logy", stdin="x,y\n1,-1\n2,4\n3,7\n").stdout
    assert "needs values above 0" in run("fit", "--plot", "--logy", stdin="x,y\n1,-1\n2,-4\n", status=2).stderr


def test_the_curve_runs_out_to_what_was_asked():
    keywords = {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.9, 11], "at": -4, "at_y": 30}
    fit, axes = lsqfit.fit(**keywords), figure(**keywords).axes[0]
    (reading,), (prediction,) = fit.inverse, fit.predictions
    assert curve(axes)[[0, -1], 0] == pytest.approx([1, 5])
    assert curve(axes, dashed=True)[[0, -1], 0] == pytest.approx([-4, reading.high])
    assert points(axes, "D")[0] == pytest.approx([reading.x, 30])
    assert axes.get_ylim()[0] < prediction.prediction_low
    assert axes.get_xlim()[1] > reading.high


def test_residuals_are_weighted_when_the_fit_is():
    x, y, sigma = np.array([[1, 2, 3, 4], [1, 3, 2, 5], [1, 2, 4, 8.0]])
    below = figure(x=x, y=y, sigma=sigma).axes[1]
    assert points(below)[:, 1] == pytest.approx((y - np.polyval(np.polyfit(x, y, 1, w=1 / sigma), x)) / sigma)
    assert below.get_ylabel() == "residual / σ"


def test_a_sum_of_peaks_shows_each_on_the_baseline():
    x = np.linspace(0, 10, 101)
    y = 1 + 0.1 * x + 4 * np.exp(-((x - 3) ** 2)) - 2 * np.exp(-((x - 7) ** 2))
    model = "c + d*x + a*exp(-(x-m)^2) - b*exp(-(x-n)^2)"
    (line,) = lsqfit.fit(x=x, y=y, model=model, start="m=3,n=7", plot=True).picture.lines
    baseline, peak, dip = line.parts
    assert baseline == pytest.approx(1 + 0.1 * line.x, abs=1e-4)
    assert (max(peak - baseline), min(dip - baseline)) == pytest.approx((4, -2), rel=1e-3)


@pytest.mark.parametrize(("groups", "panels"), [(3, 2), (8, 8), (400, 2)])
def test_groups_get_a_legend_or_panels_and_a_constant_input_is_held(groups, panels):
    subject, t = np.repeat(np.arange(1, groups + 1), 3), np.tile([1.0, 2, 4], groups)
    data = {"subject": subject, "dose": 10.0 * subject, "t": t, "y": 10 * subject * t}
    drawn = figure(data, y="y", by="subject", model="k*dose*t")
    assert len(drawn.axes) == panels
    if groups == 3:
        assert [text.get_text() for text in drawn.axes[0].get_legend().texts] == ["1", "2", "3"]
    if groups == 8:
        x, y = curve(drawn.axes[7]).T
        assert (drawn.axes[7].get_title(), y) == ("subject 8", pytest.approx(80 * x))


@pytest.mark.parametrize(("basis", "levels"), [("x, g", ["b", "b", "a", "a"]), ("x, factor(g)", [10, 10, 9, 9])])
def test_each_level_has_its_curve_and_its_own_marks(basis, levels):
    data = {"x": [0, 1, 0, 1], "g": levels, "y": [5, 7, 1, 3]}
    first, second = lsqfit.fit(data, y="y", basis=basis, at={"x": 3, "g": levels[0]}, plot=True).picture.lines
    assert (first.label, first.y, first.marks) == (str(levels[2]), pytest.approx(1 + 2 * first.x), [])
    assert (second.y, second.marks[0].y) == (pytest.approx(5 + 2 * second.x), pytest.approx([11]))


def test_errors_in_both_directions_are_bars():
    axes = figure(x=[1, 2, 3], y=[2, 4.5, 6], sigma=[1.0, 1, 1], sigma_x=[0.25, 0.25, 0.25]).axes[0]
    upright, level = (each.get_segments()[0].tolist() for each in axes.collections[:2])
    assert (upright, level) == ([[1, 1], [1, 3]], [[0.75, 2], [1.25, 2]])


def test_an_outlier_is_crossed_out():
    x = np.arange(12.0)
    axes = figure(x=x, y=np.where(x == 5, 90, x + 0.1 * np.sin(x)), robust=True).axes[0]
    assert (points(axes, "x").tolist(), len(points(axes))) == ([[5, 90]], 11)


def test_the_terminal_shows_dates_as_dates(run):
    printed = run("fit", SAMPLES / "disks.csv", "--by", "host", "--plot").stdout
    assert len(re.findall(r"2025-03-\d\d", printed.splitlines()[-4])) >= 3


@pytest.mark.parametrize(
    "keywords",
    [
        {"x": [1, 1, 1], "y": [2, 2, 2], "logx": True},
        {"x": [1e-300, 1, 1e300], "y": [1e300, -1e300, 0], "logx": True},
        {"x": [1, 2, 3], "y": [0, 5, 9], "logy": True, "at": -50, "at_y": "1e3"},
        {"x": np.arange("2026-01-01", "2026-01-04", dtype="M8[D]"), "y": [1, 2, 4], "at": "1e15", "at_y": -1e9},
        {"x": [-1, 0, 1, 2], "y": [1, 0, 1, 4], "degree": 2, "at_y": "-1,0.5"},
        {"x": [[1, 2], [2, 1], [3, 5], [4, 1]], "y": [1, 2, 4, 3], "logy": True},
    ],
)
def test_odd_data_can_be_drawn(keywords):
    assert "against" in repr(lsqfit.fit(**keywords, plot=True, plot_file="p.svg"))
    assert "y" in texts_in("p.svg")


def test_peaks_are_shaded_among_dense_points_in_a_notebook():
    x = np.linspace(0, 10, 400)
    drawn = figure(x=x, y=4 * np.exp(-((x - 3) ** 2)) + 2 * np.exp(-((x - 7) ** 2)), model="gaussian+gaussian")
    assert sum(each.get_zorder() < 1 for each in drawn.axes[0].collections) == 2
    assert drawn._repr_png_().startswith(b"\x89PNG")


def test_panels_have_the_title_and_what_was_asked():
    data = {"g": np.repeat(range(8), 3), "x": [1, 2, 3] * 8, "y": [2, 4, 6] * 8}
    drawn = figure(data, by="g", at=2.5, title="Plates")
    assert (drawn.get_suptitle(), [each.get_text() for each in drawn.axes[7].texts]) == ("Plates", ["5"])
