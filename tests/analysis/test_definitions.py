import re

import pytest

from runscore_contracts.measures import RUN_FACTS
from tests.support.api import ADMIN_KEY, event, eventually
from tests.support.evaluator import done
from tests.support.evaluators import add
from tests.support.releases import FAILS, obey, release


def verdict(api, **more):
    (score,) = api.read("/v1/evaluations/compare", by="release", baseline="old", candidate="new", **more)[
        "scores"
    ]
    return score["verdict"], score["direction_assumed"]


def test_a_persons_definition_wins_over_the_evaluators_and_no_dashboard_counts(start, evaluator):
    obey(evaluator)
    api = start(evaluator_config_refresh_secs=0.2)
    release(api, "old", [done(**{"a/cost": 1})] * 20)
    release(api, "new", [done(**{"a/cost": 2})] * 20)
    display = {"scores": {"a/cost": {"lower_is_better": True}}}
    api.post("/v1/dashboards", json={"name": "d", "definition": {"display": display}})
    assert (verdict(api), verdict(api, lower_is_better="a/cost")) == (("better", True), ("worse", False))

    evaluator.on_config = {
        "scores": {"a/cost": {"lower_is_better": True, "low": 0, "high": 5}, "bad": {"low": "x"}}
    }
    eventually(lambda: verdict(api) == ("worse", False))
    defined = api.put("/v1/measures/a/cost", json={"lower_is_better": False}).json()
    assert (defined["high"], defined["defined_by"], verdict(api)) == (5, "person", ("better", False))
    assert api.read("/v1/measures")["measures"][0] == defined
    assert api.put("/v1/measures/a/cost", json={}).json()["defined_by"] == "evaluator"


@pytest.mark.parametrize(
    "body", [{"low": 1}, {"low": 1, "high": 1}, {"green": 0.2, "amber": 0.6}, {"lower_is_beter": True}]
)
def test_a_definition_that_makes_no_sense_is_refused(api, body):
    assert api.put("/v1/measures/tone", json=body).status_code in (400, 422)
    assert [one["name"] for one in api.read("/v1/measures")["measures"]] == sorted(RUN_FACTS)


@pytest.mark.parametrize("key", ["tone", ' a, "b"'])
def test_sessions_are_sorted_by_a_measure_and_paged_exactly(api, evaluator, key):
    obey(evaluator)
    values = [0.1 + 0.2, 0.3, -1.7e308, 0.3, 5, 0.3, 0]
    release(api, "r", [*(done(**{key: value}) for value in values), done(other=1), FAILS])

    def listed(sort, **filters):
        found, more = [], {}
        while True:
            page = api.read("/v1/sessions", sort=sort, limit=2, **filters, **more)
            found += [int(row["session_id"][2:]) for row in page["sessions"]]
            if not page["next_cursor"]:
                return found
            more = {"cursor": page["next_cursor"]}

    assert (listed(key), listed(f"-{key}")) == ([2, 6, 5, 3, 1, 0, 4, 8, 7], [4, 0, 5, 3, 1, 6, 2, 8, 7])
    assert api.get("/v1/sessions?sort=mistyped").status_code == 400

    add(api, "late", evaluator)
    assert listed(key, evaluated="not_yet") == listed(key)
    assert listed(f"-{key}", evaluated="not_yet", evaluator="late") == listed(f"-{key}")
    api.add(*(event("step", at, f"s-{at}") for at in (20, 21, 22)))
    assert listed(key, evaluated="not_yet", evaluator="default") == [22, 21, 20]
    assert listed(key, status="error") == [8]


def test_the_command_line_defines_a_measure_and_draws_it_on_its_scale(api, evaluator, commands):
    obey(evaluator)
    release(api, "r", [done(stars=4)])

    def run(*arguments):
        return commands.run(*arguments, runscore_url=api.url, runscore_key=ADMIN_KEY).stdout

    assert "█" not in run("sessions")
    assert re.search(
        r"stars +lower +1.0 +6.0", run("measures", "stars", "--lower-is-better", "--low=1", "--high=6")
    )
    assert "██████░░░░ 4 stars" in run("sessions")
    assert "higher (assumed)" in run("measures", "stars", "--clear")
