import json

import pytest
from click.testing import CliRunner

from lsqfit.cli.main import main


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """Run a command in this process, and check its exit status."""

    def run(*arguments, stdin=None, status=0, **settings):
        result = CliRunner(**settings).invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run


@pytest.fixture
def run_json(run):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return lambda *arguments, **settings: json.loads(
        run(*arguments, "--json", **settings).stdout, parse_constant=refuse
    )
