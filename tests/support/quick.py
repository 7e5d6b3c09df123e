"""The option `--quick`, which keeps the tests of pure rules and of the API, and the order in which the files run."""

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
    # The files that take longest run first, so that no worker is left alone with one of them at the end.
    slow_files = {test.path for test in items if _takes_seconds(test)}
    items.sort(key=lambda test: (test.path not in slow_files, _folder(test) == "domain"))
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[test for test in items if not _is_quick(test)])
        items[:] = filter(_is_quick, items)


def _folder(test):
    return test.path.relative_to(_TESTS).parts[0]


def _takes_seconds(test):
    return bool(test.get_closest_marker("slow") or _SLOW_FIXTURES.intersection(test.fixturenames))


def _is_quick(test):
    return _folder(test) in _QUICK_FOLDERS and not _takes_seconds(test)
