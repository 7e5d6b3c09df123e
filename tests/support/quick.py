"""The option `--quick`, which keeps the tests of pure rules and of the API."""

from pathlib import Path

_TESTS = Path(__file__).parent.parent
_QUICK_FOLDERS = {
    "analysis",
    "causes",
    "domain",
    "figures",
    "ingest",
    "judge",
    "labels",
    "orgs",
    "otlp",
    "peer_imports",
    "query",
}
# A test that uses one of these needs a command, a browser, a server of its own or other people's data or programs.
_SLOW_FIXTURES = {"commands", "own_nats", "own_postgres", "real_runs", "vendor_bin", "visit"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow tests")


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "slow: takes seconds whatever its fixtures are, so --quick leaves it out"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[test for test in items if not _is_quick(test)])
        items[:] = filter(_is_quick, items)


def _is_quick(test):
    is_slow = test.get_closest_marker("slow") or _SLOW_FIXTURES.intersection(test.fixturenames)
    return test.path.relative_to(_TESTS).parts[0] in _QUICK_FOLDERS and not is_slow
