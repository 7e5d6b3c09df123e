import re

import pytest

from runscore_domain.errors import SettingsError
from runscore_runtime.settings import Settings, load_settings
from tests.support.api import ROOT


def test_the_defaults_are_those_in_the_docs():
    rows = re.findall(
        r"^\| `([A-Z_]+)` \| (\S+) \|", (ROOT / "docs/reference/settings.md").read_text(), re.MULTILINE
    )
    documented = {name.lower(): default.strip("`") for name, default in rows}
    for name, field in Settings.model_fields.items():
        assert documented[name] == ("unset" if field.default is None else str(field.default)), name


def test_an_empty_variable_is_unset(monkeypatch):
    for name in Settings.model_fields:
        monkeypatch.setenv(name.upper(), "")
    assert load_settings() == Settings.model_construct()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("EVALUATOR_WORKERS", "0"),
        ("EVALUATOR_MAX_ATTEMPTS", "many"),
        ("EVALUATOR_POLL_IDLE_SECS", "nan"),
        ("EVALUATOR_CATCH_UP_SECS", "-1"),
        ("EVALUATOR_ENDPOINT", "localhost:9000"),
        ("EVALUATOR_ENDPOINT", "http://user:hunter2@localhost"),
        ("EVALUATOR_ENDPOINT", "http://localhost:port"),
        ("EVALUATOR_TOKEN", "hunter2\nX-Other: 1"),
        ("DATABASE_URL", "mysql://user:hunter2@localhost/db"),
        ("DATABASE_URL", "postgres://user:hunter2/x@localhost/db"),
        ("NATS_URL", "nats://localhost,http://hunter2@localhost"),
    ],
)
def test_a_bad_value_is_one_line_that_names_the_variable_and_not_the_value(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SettingsError, match=rf"\A{name}: [^\n]+\Z") as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "line"),
    [({}, "DATABASE_URL is not set"), ({"evaluator_workers": "x"}, "EVALUATOR_WORKERS: ")],
)
def test_a_bad_or_missing_setting_stops_the_start(commands, settings, line):
    stopped = commands.run("serve", "dispatcher", "--port", 0, **settings)
    assert (stopped.returncode, len(stopped.stderr.splitlines())) == (2, 1)
    assert line in stopped.stderr


def test_of_several_nats_urls_one_that_answers_is_enough(start, settings, own_nats):
    own_nats.stop()
    stopped = settings["nats_url"].rpartition(":")[0] + ":" + own_nats.url.rpartition(":")[2]
    api = start(nats_url=f"{stopped}, {settings['nats_url']}")
    api.add_run()
    assert api.result()["status"] == "done"
