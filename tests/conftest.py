import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from ketfit.cli import app

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Compiled code stays out of the cache of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KETFIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def lab_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the lab data are not distributed with ketfit, and ../shared/data is absent")
    return folder


@pytest.fixture
def james():
    return Path(__file__).resolve().parents[1] / "src" / "ketfit" / "examples" / "james2001.csv"


@pytest.fixture
def write(tmp_path):
    """Puts text or bytes in a new file and gives its path."""

    def write(content, name="counts.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def command():
    """Runs the command in this process. The result's `records` are its lines of JSON."""

    def command(*words, status=0):
        result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        result.records = [json.loads(line) for line in result.stdout.splitlines()] if "--json" in words else None
        return result

    return command
