import pytest

from tests.support.varied import varied_runs


@pytest.fixture(scope="session")
def varied(new_settings):
    """Tests may add dashboards and keys to it, and must change nothing else."""
    with varied_runs(new_settings()) as api:
        yield api
