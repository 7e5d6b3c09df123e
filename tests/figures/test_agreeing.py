"""Figures that stand side by side are of the same slice, and are written so that they can be told apart."""

import html
import itertools
import json
import re
import shlex

import pytest

from tests.support import evaluators
from tests.support.api import ADMIN_KEY, Api, event
from tests.support.evaluator import done
from tests.support.varied import RELEASES


def text_of(page):
    assert page.status_code == 200, page.text
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.text)).split())


def link_in(page, pattern):
    return html.unescape(re.search(rf'href="([^"]*{pattern}[^"]*)"', page.text)[1])


def new_dashboard(api, filters, **display):
    definition = {"filters": {"window": "all", **filters}, "display": display}
    return (
        api.post("/v1/dashboards", json={"name": "Board", "definition": definition}).raise_for_status().json()
    )


def call(session_id, model, cost, at=1):
    return event(
        "model_response", at, session_id, model=model, cost_usd=cost, input_tokens=10, output_tokens=at
    )


def test_a_dashboard_for_one_evaluator_shows_the_spend_of_its_own_sessions(varied, signed_in):
    priced = [
        one for one in varied.sessions(evaluator="policy", evaluated="latest") if one["cost_usd"] is not None
    ]
    board = new_dashboard(varied, {"evaluator": "policy"}, featured_keys=["run/cost_usd"])

    shown = text_of(signed_in(varied).get(f"/dashboards/{board['id']}"))

    assert 0 < len(priced) < varied.read("/v1/spend")["priced_sessions"]
    assert f"${sum(one['cost_usd'] for one in priced):.2f}+ over {len(priced)} priced runs " in shown
    assert f"{len(priced)} runs · median" in shown


def test_a_trends_dots_count_only_the_failures_of_their_own_evaluator(varied, signed_in):
    board = new_dashboard(varied, {}, featured_keys=["policy/tone"])

    page = signed_in(varied).get(f"/dashboards/{board['id']}").text

    in_dots = sum(map(int, re.findall(r'aria-label="[^"]* scored, (\d+) failed\)"', page)))
    assert 0 < in_dots <= len(varied.evaluations(evaluator="policy", status="error", latest_per_session=True))


def test_versions_are_compared_explained_and_listed_by_their_own_results(varied, signed_in):
    browser, sides = signed_in(varied), {"by": "evaluator_version", "baseline": "v1", "candidate": "v2"}
    old = {
        one["session_id"]: one["scores"]["quality"]
        for one in varied.evaluations(evaluator="default", evaluator_version="v1")
    }
    page = browser.get("/compare", params={"by": "evaluator_version", "evaluator": "default"})

    explained = varied.read("/v1/explain", measure="quality", evaluator="default", **sides)
    listed = varied.sessions(
        evaluator="default", evaluator_version="v1", evaluated="newest", status="done", sort="quality"
    )

    in_prod = [old[one["session_id"]] for one in listed if one["environment"] == "prod"]
    assert explained["baseline_avg"] == pytest.approx(sum(in_prod) / len(in_prod))
    assert "It averages" in text_of(browser.get(link_in(page, r"/why\?")))
    shown = [one["evaluators"]["default"] for one in listed]
    assert [(one.get("matched") or one["latest"])["scores"]["quality"] for one in shown] == sorted(
        old.values()
    )


def test_a_partial_backfill_compares_versions_only_on_the_runs_that_both_scored(api, evaluator, signed_in):
    def scoring(version):
        return lambda call: done(ok=int("good" in call.json["session_id"])) | {"evaluator_version": version}

    evaluator.on_post = scoring("v1")
    for release, number in itertools.product(("good", "bad"), range(25)):
        fields = {"release": release, "task_id": f"task-{number}"}
        api.add(*(event(kind, 0, f"{release}-{number}", **fields) for kind in ("agent_start", "agent_end")))
    api.evaluated(50)
    evaluator.on_post = scoring("v2")
    api.post("/v1/backfills", json={"release": "bad"})
    api.evaluated(75)

    versions = api.read("/v1/evaluations/compare", by="evaluator_version", baseline="v1", candidate="v2")
    releases = api.read("/v1/evaluations/compare", by="release", baseline="good", candidate="bad")

    assert [(one["difference"], one["verdict"]) for one in versions["scores"]] == [(0, "no_clear_change")]
    assert versions["caveats"] == ["Only the 25 runs that both versions have scored are compared."]
    assert "different versions of default: v1 against v2." in releases["caveats"][0]
    assert "versions of default" in text_of(signed_in(api).get("/compare?baseline=good&candidate=bad"))


def test_the_default_versions_to_compare_are_one_evaluators(api, evaluator, second, signed_in):
    for version in ("v1", "v2"):
        evaluator.on_post = done(ok=1) | {"evaluator_version": version}
        api.add_run(version)
        api.result(version)
    second.on_post = done(tone=1) | {"evaluator_version": "p1"}
    evaluators.add(api, "policy", second)
    api.add_run("both")
    api.evaluated(4)

    page = signed_in(api).get("/compare?by=evaluator_version")

    assert re.findall(r" selected>([^<]+)", page.text) == ["v1 (default)", "v2 (default)"]


def test_a_findings_command_lists_its_runs(varied, commands):
    def run(*words):
        return commands.run(*words, runscore_url=varied.url, runscore_key=ADMIN_KEY).stdout

    options = ["quality", "--evaluator", "default", "--evaluated", "any"]
    findings = json.loads(run("explain", *options, "--json"))["findings"]
    printed = re.findall(r"runscore (sessions .*)", run("explain", *options))

    listed = [json.loads(run(*shlex.split(command), "--all", "--json"))["sessions"] for command in printed]

    in_group = json.loads(run("sessions", "--with-value", '"evaluator_version:policy":v2', "--all", "--json"))

    assert len(in_group["sessions"]) == len(varied.sessions(evaluator="policy", evaluator_version="v2"))
    assert "--with-measure" in printed[0]
    assert list(map(len, listed)) == [finding["sessions"] for finding in findings]


def test_the_side_by_side_of_two_versions_shows_one_run(varied, signed_in):
    sides = {
        "by": "evaluator_version",
        "baseline": "v1",
        "candidate": "v2",
        "agent": "bot",
        "measure": "quality",
    }
    task = next(
        one["task_id"]
        for one in varied.sessions(evaluator="default", evaluator_version="v2")
        if one["task_id"]
    )

    page = signed_in(varied).get("/compare/task", params={**sides, "task": task})

    baseline, candidate = re.findall(r'href="([^"]+)">Open the whole run', page.text)
    assert baseline == candidate


@pytest.mark.parametrize(
    ("measure", "written"), [("run/cost_usd", r"\$0\.\d+"), ("run/duration_secs", r"\d+ s")]
)
def test_a_task_that_changed_on_a_run_fact_opens_with_its_unit(varied, signed_in, measure, written):
    browser = signed_in(varied)
    sides = {"baseline": RELEASES[0], "candidate": RELEASES[1], "task_id": "task-1,task-3,task-4"}
    page = browser.get("/compare", params={**sides, "measures": measure})

    task = browser.get(link_in(page, '/compare/task[^"]*measure=' + measure.replace("/", "%2F")))

    assert len(re.findall(rf'class="badge \w+">{written}<', task.text)) == 2


def test_the_by_menu_keeps_the_filters_and_the_default_sides_obey_them(api, signed_in):
    for at, (release, environment) in enumerate([("1", "prod"), ("2", "prod"), ("3", "dev")]):
        api.add(event("agent_end", at, f"s{at}", release=release, environment=environment))
    api.evaluated(3)

    page = signed_in(api).get("/compare?environment=prod&agent_id=bot")

    assert re.findall(r'<option value="(\w+)" selected', page.text) == ["1", "2"]
    assert link_in(page, "by=agent_id") == "/default/compare?environment=prod&by=agent_id"


def test_a_breakdown_by_model_gives_each_model_its_own_part(api):
    api.add(call("both", "large", 1.0), call("one", "large", 2.0), call("unpriced", "large", 4.0))
    api.add(
        call("both", "small", 0.25, at=2),
        call("both", "small", 0.25, at=3),
        call("unpriced", "own", None, at=2),
    )

    found = api.read("/v1/breakdown", by="model", measures="run/cost_usd,run/output_tokens")
    rest = api.read("/v1/breakdown", by="model", measures="run/cost_usd", limit=1)["other"]

    assert {
        one["value"]: (one["unpriced_sessions"], *(figures["sum"] for figures in one["measures"].values()))
        for one in found["groups"]
    } == {"large": (0, 7, 3), "small": (0, 0.5, 5), "own": (1, None, 2)}
    api.add(call("comma", "acme/small, v2", 0.5))
    (group,) = api.read("/v1/breakdown", by="agent_id", measures="run/cost_usd:acme/small, v2")["groups"]
    assert group["measures"]["run/cost_usd:acme/small, v2"]["sum"] == 0.5
    assert (rest["sessions"], rest["measures"]["run/cost_usd"]["sum"]) == (2, 0.5)
    assert [one["session_id"] for one in api.sessions(model="large", sort="-run/cost_usd:large")] == [
        "unpriced",
        "one",
        "both",
    ]


def test_small_costs_and_a_median_are_written_with_enough_digits(api, signed_in):
    for number, cost in enumerate([0.0141, 0.0155, 0.0158]):
        api.add(call(f"s{number}", "large", cost), event("agent_end", 2, f"s{number}"))
    api.evaluated(3)
    board = new_dashboard(api, {}, featured_keys=["run/cost_usd", "run/duration_secs"])

    shown = text_of(signed_in(api).get(f"/dashboards/{board['id']}"))

    assert "median $0.0155 · $0.0141 to $0.0158" in shown
    assert "median 1 s · 1 s to 1 s" in shown


def test_why_says_where_an_improvement_came_from(api, evaluator, signed_in):
    evaluator.on_post = lambda call: done(ok=call.json["events"][0]["payload"]["ok"])
    for release, plan in itertools.product(("old", "new"), ("free", "pro")):
        fields = {"release": release, "tags": {"plan": plan}, "ok": (release, plan) != ("old", "free")}
        api.add(
            *(
                event(kind, 0, f"{release}-{plan}-{number}", **fields)
                for number in range(20)
                for kind in ("agent_start", "agent_end")
            )
        )
    api.evaluated(80)
    sides = {"measure": "ok", "by": "release", "baseline": "old", "candidate": "new"}

    explained = api.read("/v1/explain", **sides)

    (gain,) = explained["improvements"]
    assert explained["findings"] == []
    assert (gain["kind"], gain["baseline"]["avg"], gain["candidate"]["avg"]) == ("got_better", 0, 1)
    assert gain["interval"][0] > 0
    assert gain["filters"] == {"release": "old", "tag": "plan:free"}
    sentence = (
        "plan: free went from 0.00 to 1.00 on ok, and the rest from 1.00 to 1.00 (20 runs in the baseline)."
    )
    assert sentence in text_of(signed_in(api).get("/why", params=sides))


def test_a_dashboard_outlives_its_evaluator(api, second, signed_in):
    evaluators.add(api, "gone", second)
    alone, beside = (
        new_dashboard(api, {"evaluator": "gone"}),
        new_dashboard(api, {"evaluator": ["default", "gone"]}),
    )
    api.delete("/v1/evaluators/gone")
    api.add_run()
    api.evaluated()
    browser = signed_in(api)

    page = browser.get(f"/dashboards/{beside['id']}")

    assert "has been deleted, and scores nothing more: gone" in text_of(
        browser.get(f"/dashboards/{alone['id']}")
    )
    assert "1 session " in text_of(browser.get(link_in(page, r"/sessions\?")))


def test_a_dashboards_thresholds_turn_round_with_their_measure(api, evaluator, signed_in):
    evaluator.on_post = done(risk=0.7)
    api.add_run()
    api.evaluated()
    board = new_dashboard(api, {}, scores={"risk": {"green": 0.9, "amber": 0.6}})
    browser, path = signed_in(api), f"/dashboards/{board['id']}"

    api.patch("/v1/measures/risk", json={"lower_is_better": True})

    assert 'class="figure warn" data-average>0.70' in browser.get(path).text
    assert re.findall(
        r'name="(?:green|amber)-0"[^>]*? value="([^"]*)"', browser.get(f"{path}/edit").text
    ) == ["0.6", "0.9"]
    assert api.put(f"/v1{path}", json=board).status_code == 200


@pytest.mark.parametrize(
    "path",
    [
        "/v1/breakdown?by=task_id&measures=label/ok",
        "/v1/sessions?sort=label/ok",
        "/v1/sessions?score_filters=label/ok:1..",
        "/v1/sessions?with_measure=label/ok",
        "/v1/evaluations?score_filters=label/ok:1..",
        "/v1/evaluations/aggregate?featured_keys=label/ok",
        "/v1/evaluations/compare?by=environment&baseline=dev&candidate=prod&featured_keys=label/ok",
        "/v1/failures?measures=label/ok",
        "/v1/explain?measure=label/ok",
    ],
)
def test_labels_values_need_the_permission_to_read_labels(varied, path):
    with Api(varied.url, varied.new_key("evaluations:read")["key"]) as reader:
        refused = reader.get(path)

    assert (refused.status_code, refused.json()["required_permission"]) == (403, "labels:read")
    assert varied.get(path).status_code == 200


def test_pages_leave_out_the_labels_that_their_viewer_may_not_read(varied, signed_in):
    featuring = new_dashboard(varied, {}, featured_keys=["label/ok", "quality"])
    new_dashboard(varied, {"score_filters": "label/ok:1.."})
    reader = varied.new_key("evaluations:read", "dashboards:read")["key"]
    browser, admin = signed_in(varied, reader), signed_in(varied, ADMIN_KEY)

    for path, sign in (
        (f"/dashboards/{featuring['id']}", 'data-score="label/ok"'),
        ("/agreement?score=quality", "People say"),
    ):
        assert sign in admin.get(path).text
        assert "quality" in text_of(browser.get(path))
        assert sign not in browser.get(path).text
    assert "It filters on labels, and this key lacks labels:read" in text_of(browser.get("/dashboards"))
