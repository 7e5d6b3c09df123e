import csv
import re
from contextlib import closing

import pytest

import runscore
from tests.support.api import ADMIN_KEY, Api, event, eventually, shared
from tests.support.clock import move_clock
from tests.support.evaluator import done
from tests.support.labelled import label, post, score_sessions
from tests.support.servers import dump_as_text, sql


def test_the_published_verdicts_give_the_published_agreement(api, evaluator, commands):
    path = shared("runs/people-and-judge.csv")
    score_sessions(
        api,
        evaluator,
        {row["session_id"]: int(row["judge"]) for row in csv.DictReader(path.read_text().splitlines())},
    )
    where = {"runscore_url": api.url, "runscore_key": ADMIN_KEY}
    imported = commands.run(
        "labels", "import", path, "--column", "people", "--key", "ok", "--random", **where
    )
    assert imported.stdout == "Imported 1,098 label(s); refused 0; 0 left blank.\n"
    found = api.read("/v1/agreement", score="quality", label="ok", threshold=0.5)
    assert found["counts"] == {"both_pass": 351, "score_only": 64, "label_only": 50, "both_fail": 633}
    figures = found["agreement"], found["kappa"], found["score_rate"], found["corrected"]["rate"]
    assert [round(one, 4) for one in figures] == [0.8962, 0.7777, 0.378, 0.3652]
    assert (
        "89.62% of 1,098 runs; kappa 0.7777"
        in commands.run("agreement", "quality", "--label", "ok", **where).stdout
    )


def test_a_label_is_no_event_and_an_event_is_no_label(api, evaluator, settings):
    api.add_run(ok=True, label="ok")
    api.add(
        event("label", 5, "own", key="ok", value=True), event("feedback", 6, "own", key="ok", value=False)
    )
    api.result()
    before = api.read("/v1/sessions/s1"), api.export().content
    assert post(api, label("s1", True, comment="Fine"), label("not-yet", 0)) == {
        "accepted": 2,
        "skipped": 0,
        "errors": [],
    }
    move_clock(settings["database_url"], minutes=5)
    api.add_run("later")
    api.result("later")
    assert (api.read("/v1/sessions/s1"), api.export().content) == before
    assert [call.json["session_id"] for call in evaluator.posts] == ["s1", "later"]
    assert sorted(one["session_id"] for one in api.walk("/v1/labels", "labels", limit=1)) == ["not-yet", "s1"]
    assert api.get("/v1/sessions/not-yet").status_code == 404


def test_a_bad_label_costs_only_itself_and_a_label_replaces_its_authors_own(start):
    api = start("query")
    bad = [
        label("s", None),
        label("", 1),
        label("s", [1]),
        label("s", 1, key="a,b"),
        label("s", 1, colour=1),
        7,
    ]
    bad += [label("s\0", 1), label("s", 1, random=True, slice={"relase": "1"})]
    receipt = post(api, label(17, 0), *bad, label("17", 1), label("17", True, author="other"))
    assert (receipt["accepted"], [one["line"] for one in receipt["errors"]]) == (3, list(range(2, 10)))
    assert [(one["author"], one["value"], one["source"]) for one in api.read("/v1/labels")["labels"]] == [
        ("admin", 1, "import"),
        ("other", True, "import"),
    ]
    assert api.delete("/v1/labels").status_code == api.delete("/v1/labels?key=ok&author=").status_code == 400
    assert api.delete("/v1/labels?key=ok&author=other").json() == {"deleted": 1}


def test_a_key_that_only_sends_events_posts_feedback_that_replaces_nobody_elses(start):
    api = start("query")
    post(api, label("s", True, author="reviewer", source="reviewer"))
    key = api.new_key("events:add")["key"]
    with closing(Api(api.url, key)) as agent:
        receipt = post(
            agent,
            label("s", False, author="reviewer"),
            label("s", 1, author="u", source="reviewer", random=True),
        )
    assert (receipt["accepted"], receipt["errors"][0]["line"]) == (1, 1)
    with runscore.Client(api.url, key) as client:
        client.feedback("s", True, user_id="u1")
        client.feedback("s", False, user_id="u1", comment="Wrong order")
        client.feedback("s", None)
    stored = [
        (one["key"], one["author"], one["value"], one["source"], one["random"])
        for one in api.read("/v1/labels")["labels"]
    ]
    assert stored == [
        ("ok", "reviewer", True, "reviewer", False),
        ("ok", "u", 1, "user", False),
        ("thumbs", "u1", False, "user", False),
    ]
    assert client.dropped == 1
    with closing(Api(api.url, api.new_key("labels:read")["key"])) as reader:
        assert reader.post("/v1/labels", json={"labels": []}).json()["required_permission"] == "labels:add"


def test_only_random_labels_of_a_slice_that_holds_this_one_correct_its_rate(api, evaluator, signed_in):
    score_sessions(api, evaluator, {f"a{n}": n % 4 > 0 for n in range(60)}, release="a")
    score_sessions(api, evaluator, {f"b{n}": 1 for n in range(30)}, release="b")

    def corrected(**filters):
        return api.read("/v1/agreement", score="quality", label="ok", **filters)["corrected"]

    drawn = [label(f"a{n}", n % 4 > 1, random=True, slice={"release": "a"}) for n in range(24)]
    post(api, *drawn[:19])
    assert corrected(release="a") is None
    post(api, *drawn)
    first = corrected(release="a")
    assert (first["rate"], first["labels"]) == (pytest.approx(0.5), 24)
    assert (corrected(), corrected(release="a,b"), corrected(release="a", environment="dev")) == (
        None,
        None,
        first,
    )

    post(api, *(label(f"a{n}", True) for n in range(60)))
    post(api, *(label(f"a{n}", False, author="u", source="user", random=True) for n in range(60)))
    assert post(api, label("a1", 5, author="grades"))["skipped"] == 1
    assert corrected(release="a") == first

    browser, board = (
        signed_in(api),
        {"name": "d", "definition": {"filters": {"window": "all", "release": ["a"]}}},
    )
    path = f"/dashboards/{api.post('/v1/dashboards', json=board).json()['id']}"
    assert "Never checked against people" in browser.get(path).text
    api.put("/v1/agreement", json={"score": "quality", "label": "ok"}).raise_for_status()
    assert re.search(r"People would pass <b>50%</b> .* the score passes 75%", browser.get(path).text)


def test_each_version_of_an_evaluator_has_its_own_agreement_and_people_have_theirs(api, evaluator):
    score_sessions(api, evaluator, dict.fromkeys("abcd", 1))
    evaluator.on_post = lambda call: (
        done(quality=call.json["session_id"] in "ab") | {"evaluator_version": "2"}
    )
    api.post("/v1/backfills")
    api.evaluated(8)
    post(api, *(label(name, name in "ab", author="one") for name in "abcd"))
    post(
        api,
        label("a", True, author="two"),
        label("c", False, author="two"),
        label("d", 0, author="u", source="user"),
    )
    found = [
        api.read("/v1/agreement", score="quality", label="ok", evaluator_version=one)
        for one in ("1", "2", "")
    ]
    assert [(one["agreement"], one["evaluator_versions"]) for one in found] == [
        (0.5, {"1": 4}),
        (1, {"2": 4}),
        (1, {"2": 4}),
    ]
    assert (found[2]["between_people"]["pairs"], found[2]["between_people"]["kappa"]) == (2, 1)


def test_a_label_is_a_measure_wherever_one_is_taken(start):
    api = start("ingest", "query")
    api.add(*(event("agent_end", n, f"s{n}", release=str(n // 30), tags={}) for n in range(61)))
    post(
        api,
        *(label(f"s{n}", n < 30) for n in range(60)),
        label("s0", 0, author="other"),
        label("s60", "text", key="reason"),
    )
    name = "label/ok"
    assert [one["session_id"] for one in api.sessions(score_filters=f"{name}:0.1..0.9")] == ["s0"]
    assert [one["session_id"] for one in api.sessions(sort=f"-{name}")][29::31] == ["s0", "s60"]
    groups = api.read("/v1/breakdown", by="release", measures=name)["groups"]
    assert [one["measures"][name]["avg"] for one in groups] == [pytest.approx(29.5 / 30), 0, None]
    sides = {"by": "release", "baseline": "0", "candidate": "1"}
    assert api.read("/v1/evaluations/compare", **sides, measures=name)["scores"][0]["verdict"] == "worse"
    assert api.read("/v1/evaluations/aggregate", featured_keys=name)["score_stats"][0]["count"] == 60
    assert api.read("/v1/explain", measure=name)["findings"][0]["filters"]["release"] == "1"
    assert name in [one["name"] for one in api.read("/v1/measures")["measures"]]
    assert api.get("/v1/sessions", params={"sort": "label/none"}).status_code == 400


def test_labels_are_masked_go_with_their_sessions_and_keep_a_reviewed_one_from_pruning(start, settings):
    api = start("ingest", "query", "scheduler", evaluator_endpoint=None)
    api.patch("/v1/orgs/default", json={"redact": ["email"]})
    api.add(*(event("agent_start", 0, name) for name in ("reviewed", "imported", "deleted")))
    post(
        api,
        label("reviewed", 1, source="reviewer", comment="pat@example.org"),
        *(label(one, 1) for one in ("imported", "deleted", "stray")),
    )
    assert "pat@example.org" not in dump_as_text(settings["database_url"])
    api.delete("/v1/sessions/deleted")
    # Pruning passes over a session that the scheduler is looking at, and says that it remains.
    eventually(lambda: api.post("/v1/prune?before=2999-01-01").json()["remaining"] == 0)
    assert [one["session_id"] for one in api.read("/v1/labels")["labels"]] == ["reviewed", "stray"]
    eventually(lambda: api.post("/v1/prune?before=2999-01-01&reviewed=true").json()["deleted"] == 1)
    move_clock(settings["database_url"], days=2)
    api.patch("/v1/orgs/default", json={"retention_days": 1})
    eventually(lambda: not sql(settings["database_url"], "SELECT FROM labels"))


def test_a_trial_is_held_against_labels_and_shows_nothing_of_those_kept_aside(api, evaluator):
    names = [f"s{n}" for n in range(30)]
    score_sessions(api, evaluator, dict.fromkeys(names, 1))
    post(api, *(label(name, n % 4 == 0) for n, name in enumerate(names)))
    evaluator.on_post = lambda call: done(quality=int(call.json["session_id"][1:]) % 4 == 0)
    tuning, aside = (
        api.post(
            "/v1/evaluators/try",
            json={"name": "default", "against": {"score": "quality", "label": "ok", "kept_aside": kept}},
        ).json()
        for kept in (False, True)
    )
    figures = [one["against_labels"] for one in (tuning, aside)]
    assert [(one["after"]["agreement"], one["broke"]) for one in figures] == [(1, 0)] * 2
    assert (sum(one["mended"] for one in figures), sum(one["after"]["pairs"] for one in figures)) == (22, 30)
    assert (len(tuning["results"]), aside["results"], len(api.evaluations())) == (
        figures[0]["after"]["pairs"],
        [],
        30,
    )


@pytest.mark.parametrize("threshold", [0.5, 0.5037, 0.51])
def test_a_scores_pass_rate_is_exact_where_the_threshold_lies_between_close_values(api, evaluator, threshold):
    qualities = {f"s{number}": 0.495 + number / 2000 for number in range(40)}
    score_sessions(api, evaluator, qualities)
    post(api, label("s1", True))
    wanted = sum(value >= threshold for value in qualities.values()) / 40
    for within in ({}, {"agent_id": "bot"}):
        found = api.read("/v1/agreement", score="quality", label="ok", threshold=threshold, **within)
        assert found["score_rate"] == pytest.approx(wanted)


def test_an_end_users_address_is_hashed_as_an_author_and_found_and_erased_in_both_forms(start, settings):
    api, address = start("query"), "pat@example.org"
    post(api, *(label(name, True, author=address, source="user") for name in ("s1", "s2")))
    api.patch("/v1/orgs/default", json={"redact": ["email"]})
    post(
        api, label("s1", False, author=address, source="user"), label("s3", True, author="u7", source="user")
    )
    found = api.read("/v1/labels", author=address)["labels"]
    assert [(one["value"], one["author"][:4]) for one in found] == [(False, "user"), (True, "pat@")]

    post(api, label("s4", True, author="ann@example.org", random=True, slice={"user_id": address}))
    api.delete("/v1/labels?session_id=s2")
    assert address not in dump_as_text(settings["database_url"])
    api.post("/v1/prune", params={"user_id": address}).raise_for_status()
    assert [one["author"] for one in api.read("/v1/labels")["labels"]] == ["u7", "ann@example.org"]
