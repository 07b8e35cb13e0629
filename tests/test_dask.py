"""Every Dask scheduler here is started by the test, on loopback."""

import logging
import os
import socket

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import lsqfit
from tests.support import close, estimates, saved


def local_dask():
    settings = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "silence_logs": logging.CRITICAL}
    return LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **settings
    )


@pytest.fixture(scope="module")
def address():
    with local_dask() as dask:
        yield dask.scheduler_address


@pytest.fixture
def files():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, 60_000).round(4)
    frame = pd.DataFrame({"g": rng.choice(["a", "b"], len(x)), "x": x, "y": (x**2 + rng.uniform(size=len(x))).round(4)})
    frame[:30_000].to_parquet("0.parquet", row_group_size=5000)
    for number in range(1, 7):
        frame[25_000 + 5000 * number :][:5000].to_csv(f"{number}.csv", index=False)
    return ["0.parquet", *(f"{number}.csv" for number in range(1, 7))]


def test_dask_gives_the_local_answer(address, files):
    for options in ({"degree": 3}, {"model": "power"}, {"model": "a*x^b+c"}):
        there, here = (lsqfit.fit(files, scheduler=where, **options) for where in (address, None))
        assert (estimates(there), there.sse, there.n) == (
            close(estimates(here), digits=13),
            close(here.sse, digits=12),
            60_000,
        )
    there, here = (lsqfit.fit(files, by="g", scheduler=where).groups for where in (address, None))
    assert [(each.group, close(each.fit.sse, digits=12)) for each in there] == [
        (each.group, each.fit.sse) for each in here
    ]
    there, here = (lsqfit.compare(files, degrees="1-3", scheduler=where).best for where in (address, None))
    assert (there.degree, there.cv_rmse) == (2, close(here.cv_rmse, digits=12))

    with pytest.raises(lsqfit.DataError, match=r"bad\.csv, line 3, column 'y': 'oops'"):
        lsqfit.fit([*files, saved("g,x,y\na,1,2\nb,2,oops\na,3,4\n", "bad.csv")], scheduler=address)


@pytest.mark.parametrize("options", [{}, {"model": "michaelis-menten"}, {"by": "g", "share": "slope"}])
def test_counts_on_dask_give_the_local_answer(address, files, options):
    asked = {"x": "x", "y": "y - x^2 < x/(x + 3)", "family": "binomial", **options}
    there, here = (lsqfit.fit(files, scheduler=where, **asked) for where in (address, None))
    assert there.deviance == close(here.deviance, digits=11)
    there, here = (each.groups[0].fit if options.get("by") else each for each in (there, here))
    assert there.coefficients[1][1:3] == close(here.coefficients[1][1:3], digits=7)


def test_a_lost_worker_changes_nothing(files):
    def die_on_the_second_task():
        from lsqfit.core import dask

        tasks, real = [], dask.Dataset

        def rows(*arguments, **settings):
            tasks.append(arguments)
            if len(tasks) == 2:
                open(marker, "w").close()
                os._exit(1)
            return real(*arguments, **settings)

        dask.Dataset = rows

    marker = os.path.abspath("died")
    with local_dask() as dask, Client(dask) as client:
        client.run(die_on_the_second_task, workers=[next(iter(client.nthreads()))])
        fit = lsqfit.fit(files, degree=2, scheduler=dask.scheduler_address)
    assert os.path.exists(marker)
    assert (estimates(fit), fit.n) == (close(estimates(lsqfit.fit(files, degree=2)), digits=13), 60_000)


@pytest.mark.parametrize(("version", "message"), [("0.0.9", "has lsqfit 0.0.9"), (None, "has no lsqfit")])
def test_a_worker_or_scheduler_without_our_version_is_named(address, monkeypatch, version, message):
    def pretend(version):
        import lsqfit

        lsqfit.__version__ = version
        if version is None:
            del lsqfit.__version__

    path, ours = saved("x,y\n1,2\n2,4\n"), lsqfit.__version__
    with Client(address, set_as_default=False) as client:
        worker = next(iter(client.nthreads()))
        client.run(pretend, version, workers=[worker])
        with pytest.raises(lsqfit.DataError, match=f"worker at {worker} {message}"):
            lsqfit.fit(path, scheduler=address)
        client.run(pretend, ours)
    monkeypatch.setattr(lsqfit, "__version__", ours)  # to be put back
    pretend(version)  # the scheduler runs in this process
    with pytest.raises(lsqfit.DataError, match=f"scheduler at {address} {message}"):
        lsqfit.fit(path, scheduler=address)


@pytest.fixture
def deaf_address():
    """A port of our own that takes no connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{held.getsockname()[1]}"


def test_an_unreachable_scheduler_is_a_clear_error(deaf_address, monkeypatch):
    monkeypatch.setattr("lsqfit.core.dask._CONNECT_SECONDS", 0.3)
    with pytest.raises(lsqfit.DataError, match="cannot be reached"):
        lsqfit.fit(saved("x,y\n1,2\n2,4\n"), scheduler=deaf_address)


@pytest.mark.parametrize("options", [{"residuals": "rows.csv"}, {"plot": True}])
def test_other_work_says_that_it_does_not_run_there(deaf_address, options):
    with pytest.raises(lsqfit.UsageError, match="--scheduler"):
        lsqfit.fit(saved("x,y\n1,2\n2,4\n"), scheduler=deaf_address, **options)


def test_a_folder_of_parquet_is_shared_out_with_its_partition_columns(address):
    x = np.arange(3000) / 10
    frame = pd.DataFrame({"g": np.repeat(["a", "b", "c"], 1000), "x": x, "y": np.sin(x) + x})
    frame.to_parquet("folder", partition_cols=["g"], row_group_size=400)
    there, here = (lsqfit.fit("folder", by="g", scheduler=where).groups for where in (address, None))
    assert [(each.name, each.n, close(each.sse, digits=12)) for each in there] == [
        (name, 1000, here[name].sse) for name in "abc"
    ]
