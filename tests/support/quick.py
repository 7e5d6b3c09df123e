"""The option `--quick`, which keeps the tests of pure rules and of the API."""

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
        config.hook.pytest_deselected(items=[test for test in items if _is_slow(test)])
        items[:] = [test for test in items if not _is_slow(test)]


def _is_slow(test):
    return bool(test.get_closest_marker("slow") or _SLOW_FIXTURES.intersection(test.fixturenames))
