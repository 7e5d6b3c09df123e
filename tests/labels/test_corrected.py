"""The corrected rate through the API, while evaluators change under the labels. The runs are simulated."""

import os
import random
import re

import pytest

from tests.support import evaluators
from tests.support.api import ADMIN_KEY, event, eventually
from tests.support.evaluator import Answer, done
from tests.support.labelled import answer_review, label, post, start_review

TRIALS = int(os.environ.get("LABEL_TRIALS", "1"))


def number(session_id):
    return int(session_id[1:])


def scoring(version, passes, fails=lambda session_id: False):
    def answer(call):
        session_id = call.json["session_id"]
        if fails(session_id):
            return Answer({"error": "too long"}, 400)
        return done(ok=passes(session_id)) | {"evaluator_version": version}

    return answer


def add_scored(api, prefix, count, at=0, **fields):
    """Only the evaluator `judge` scores in these tests."""
    api.add(*(event("agent_end", at, f"{prefix}{one}", **fields) for one in range(count)))
    eventually(lambda: len(api.evaluations(session_id=[f"{prefix}{one}" for one in range(count)])) == count)


def backfill(api, **filters):
    started = api.post("/v1/backfills", json={"evaluator": "judge", **filters}).raise_for_status().json()
    eventually(lambda: api.read(f"/v1/backfills/{started['id']}")["status"] == "done")


def agreement(api, **filters):
    return api.read("/v1/agreement", score="judge/ok", **filters)


@pytest.fixture
def api(start, second):
    api = start(evaluator_endpoint=None)
    second.on_post = scoring("1", lambda session_id: number(session_id) % 4 > 0)
    evaluators.add(api, "judge", second, filters={"agent_id": ["bot"]})
    return api


def test_each_version_is_corrected_by_its_own_results_and_a_failed_one_drops_no_run(
    api, second, signed_in, commands
):
    add_scored(api, "a", 60)
    post(api, *(label(f"a{one}", one % 4 > 1, random=True) for one in range(28)))
    assert agreement(api)["corrected"]["rate"] == pytest.approx(0.5)

    second.on_post = scoring("2", lambda one: number(one) % 4 > 1, fails=lambda one: one in ("a1", "a5"))
    backfill(api, score_filters="label/ok:..")

    found = agreement(api)
    assert [tuple(one.values()) for one in found["by_version"]] == [
        ("1", 32, 0.75, 28, pytest.approx(0.5)),
        ("2", 26, pytest.approx(14 / 26), 26, pytest.approx(14 / 26)),
    ]
    assert found["corrected"]["rate"] == pytest.approx(30 / 58)
    assert (found["pairs"], found["counts"]["score_only"], found["failed_labelled"]) == (28, 2, 2)
    assert agreement(api, evaluator="judge", evaluated="latest")["corrected"] == found["corrected"]
    named = agreement(api, evaluator_version="2")
    assert (named["pairs"], named["failed_labelled"]) == (26, 2)
    browser = signed_in(api)
    link = re.search(
        r'data-failed.*?href="([^"]+)" data-count="2"', browser.get("/agreement?score=judge/ok").text
    )
    listed = browser.get(link[1].replace("&amp;", "&")).text
    assert set(re.findall(r"/sessions/(a\d+)", listed)) == {"a1", "a5"}

    second.on_post = scoring("3", lambda session_id: True)
    add_scored(api, "b", 3)
    assert agreement(api)["corrected"]["interval"][1] > found["corrected"]["interval"][1]
    add_scored(api, "c", 20)
    unchecked = agreement(api)
    assert (unchecked["corrected"], unchecked["uncorrected"]["reason"]) == (None, "unchecked_version")
    printed = commands.run("agreement", "judge/ok", runscore_url=api.url, runscore_key=ADMIN_KEY).stdout
    for shown in (printed, browser.get("/agreement?score=judge/ok").text, browser.get("/agreement").text):
        assert "28% of the scores are by version 3" in shown


def test_a_review_keeps_the_evaluators_filters_and_says_nothing_of_what_it_scores_later(api, signed_in):
    add_scored(api, "a", 24)
    browser = signed_in(api)
    review = start_review(browser, score="judge/ok")
    evaluators.change(api, "judge", filters={})
    answer_review(browser, review, lambda session_id: "skip" if number(session_id) < 3 else "y")

    assert [one["slice"] for one in api.read("/v1/labels")["labels"]] == [{"agent_id": ["bot"]}] * 21
    before = agreement(api)
    assert (before["corrected"]["rate"], before["skipped_runs"]) == (1, 3)
    assert before["corrected"]["interval"][0] < 21 / 24

    add_scored(api, "b", 8, agent_id="other")
    widened = agreement(api)
    assert (widened["corrected"], widened["uncorrected"]["reason"]) == (None, "narrower_draw")
    assert widened["other_draws"] == [{"agent_id": ["bot"]}]
    assert agreement(api, agent_id="bot")["corrected"] == before["corrected"]


def test_an_import_drawn_from_all_runs_counts_once_its_own_runs_of_every_kind_are_scored(api):
    add_scored(api, "a", 20)
    api.add(*(event("agent_end", 0, f"b{one}", agent_id="other") for one in range(4)))
    names = [f"a{one}" for one in range(20)] + [f"b{one}" for one in range(4)]
    post(api, *(label(name, name < "b", random=True) for name in names))
    evaluators.change(api, "judge", filters={})
    add_scored(api, "c", 4, agent_id="other")
    assert agreement(api)["uncorrected"]["reason"] == "narrower_draw"
    backfill(api, evaluated="not_yet")
    assert agreement(api)["corrected"]["labels"] == 24


def test_an_import_that_missed_a_whole_kind_of_run_is_no_sample_of_all(api):
    evaluators.change(api, "judge", filters={})
    add_scored(api, "a", 24)
    add_scored(api, "b", 24, agent_id="other")
    post(api, *(label(f"a{one}", True, random=True) for one in range(24)))
    assert agreement(api)["uncorrected"]["reason"] == "narrower_draw"
    assert agreement(api, agent_id="bot")["corrected"]["labels"] == 24


def test_labels_are_set_aside_once_the_runs_that_came_after_them_score_otherwise(api, second):
    add_scored(api, "a", 24)
    post(api, *(label(f"a{one}", True, random=True) for one in range(24)))
    second.on_post = scoring("1", lambda session_id: False)
    add_scored(api, "b", 24, timestamp="2200-01-01T00:00:00Z")
    assert agreement(api)["uncorrected"]["reason"] == "runs_changed"
    assert agreement(api, ts_to="2100-01-01")["corrected"]["rate"] == 1


@pytest.mark.slow
def test_the_interval_holds_the_truth_across_a_widened_filter_a_new_version_and_failures(api, second):
    """`LABEL_TRIALS=200` runs it at the size that the docs give."""
    chance, size, held = random.Random(1), 40 + 5 * min(TRIALS, 200), []
    good = {
        f"{kind}{one}": chance.random() < rate
        for kind, rate in (("a", 0.9), ("b", 0.35))
        for one in range(size)
    }
    kind, strict, fails = (
        {name: chance.random() < shares[not is_good] for name, is_good in good.items()}
        for shares in ((0.95, 0.4), (0.7, 0.05), (0.02, 0.2))
    )
    second.on_post = scoring("1", kind.get)
    evaluators.change(api, "judge", filters={})
    api.add(*(event("agent_end", 0, name, agent_id=name[0]) for name in good))
    api.evaluated(len(good))
    second.on_post, failed = scoring("2", strict.get, fails.get), set()
    for _ in range(TRIALS):
        evaluators.change(api, "judge", filters={"agent_id": ["a"]})
        post(api, *(label(name, good[name], random=True) for name in chance.sample(list(good)[:size], 40)))
        evaluators.change(api, "judge", filters={})
        assert agreement(api)["corrected"] is None

        drawn = chance.sample(list(good), 40)
        post(api, *(label(name, good[name], random=True) for name in drawn))
        backfill(api, session_id=drawn)
        failed |= set(filter(fails.get, drawn))
        truth = sum(good[name] for name in good.keys() - failed) / (len(good) - len(failed))
        if corrected := agreement(api)["corrected"]:
            held.append(corrected["interval"][0] <= truth <= corrected["interval"][1])
        api.delete("/v1/labels?key=ok")
    print(
        f"A rate was given {len(held)} times of {TRIALS}, and its interval held the truth {sum(held)} times."
    )
    assert sum(held) >= 0.9 * len(held) >= 0.8 * TRIALS
