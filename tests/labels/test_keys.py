"""Which values a label's key takes, and who decides that."""

import re
from collections import Counter

import pytest

from runscore_contracts.label_values import LabelKind, sort_of_value
from runscore_domain.labels import definitions
from runscore_domain.labels.reviews import answers_for
from tests.support.api import Api
from tests.support.labelled import answer_review, label, post, score_sessions, start_review


def defined(api):
    listed = [one for one in api.read("/v1/measures")["measures"] if one["name"].startswith("label/")]
    return {one["name"][6:]: (one["kind"], one["label_kind"], one["low"], one["high"]) for one in listed}


def accepted(api, key, *values):
    """Posts each value by itself, and returns those that were stored."""
    return [one for n, one in enumerate(values) if post(api, label(f"one{n}", one, key))["accepted"]]


@pytest.mark.parametrize(
    ("values", "definition"),
    [
        ([True, 0, False, 4], definitions.YES_OR_NO),
        ([True, 0.75], definitions.ZERO_TO_ONE),
        ([1, 0], definitions.ANY_NUMBER),
        ([4, 5, True, "n/a"], definitions.ANY_NUMBER),
        (["slow", "rude", 3], definitions.ANY_TEXT),
    ],
)
def test_a_new_key_gets_the_definition_that_fits_most_of_its_first_values(values, definition):
    assert definitions.definition_fitting(Counter(map(sort_of_value, values))) == definition


@pytest.mark.parametrize(
    ("low", "high", "values"), [(0, 1, [True, False]), (0, 3, [0, 1, 2, 3]), (0, 100, [0, 25, 50, 75, 100])]
)
def test_a_review_offers_the_answers_of_its_keys_scale(low, high, values):
    answers = answers_for(definitions.LabelDefinition(LabelKind.SCALE, low, high))
    assert [value for _, value in answers.values()] == values


def test_a_value_that_does_not_fit_its_key_is_refused_in_any_spelling_of_the_key(start):
    api = start("query")
    assert accepted(api, "task_done", True, 4, "yes", 0, 0.5) == [True, 0]
    assert accepted(api, "Task Done", False, 4) == [False]
    assert accepted(api, "grade", 1, 5, 3.5, True, "good") == [1, 5, 3.5]
    assert accepted(api, "bits", 1, 0, False, 2) == [1, 0, False]
    assert accepted(api, "reason", "slow", 3) == ["slow"]
    assert defined(api) == {
        "bits": ("number", "yes_no", None, None),
        "grade": ("number", "scale", None, None),
        "reason": ("category", "text", None, None),
        "task_done": ("number", "yes_no", None, None),
    }
    assert [one["key"] for one in api.read("/v1/labels", key="TASK-DONE")["labels"]] == ["task_done"] * 2
    with api.new_org("other") as other:
        assert accepted(other, "Task Done", 4) == [4]
    api.delete("/v1/labels?key=reason")
    assert accepted(api, "Reason", 3) == [3]


def test_a_person_sets_a_definition_unless_stored_labels_contradict_it(start):
    api, path = start("query"), "/v1/measures/label/Grade"
    accepted(api, "grade", 2, 4)
    assert api.put(path, json={"label_kind": "yes_no"}).status_code == 409
    assert api.put(path, json={"low": 1, "high": 3}).status_code == 409
    assert api.put(path, json={"low": 1, "high": 5}).json()["name"] == "label/grade"
    api.patch(path, json={"green": 4}).raise_for_status()
    assert accepted(api, "grade", 5, 55, 0) == [5]
    api.put(path, json={}).raise_for_status()
    assert accepted(api, "grade", 55) == [55]
    api.put("/v1/measures/label/ahead", json={"label_kind": "yes_no"}).raise_for_status()
    assert accepted(api, "ahead", 3, 1) == [1]
    assert api.put("/v1/measures/quality", json={"label_kind": "scale"}).status_code == 400


def test_a_key_that_only_sends_events_neither_uses_up_the_keys_nor_defines_one_for_reviewers(start):
    api = start("ingest", "query")
    api.add_run("s1")
    with Api(api.url, api.new_key("events:add")["key"]) as agent:
        post(agent, label("s1", 4, "OK", author="u"))
        flood = post(agent, *(label("s1", 1, f"junk{number}") for number in range(300)))
        assert (flood["accepted"], "may make 50 keys" in flood["errors"][0]["reason"]) == (49, True)

        assert post(api, label("s1", True), *(label("s1", 1, f"k{n}") for n in range(199)))["skipped"] == 0
        assert api.post("/v1/labels", json={"labels": [label("s1", 1, "more")]}).status_code == 422
        assert accepted(agent, "ok", 4, False) == [False]
        assert accepted(agent, "k1", True) == []
    assert defined(api)["ok"] == ("number", "yes_no", None, None)
    assert [one["value"] for one in api.read("/v1/labels", key="ok", session_id="s1")["labels"]] == [4, True]
    assert len(api.sessions(score_filters="label/ok:1..1")) == 1


def test_reviewing_more_keeps_the_keys_kind_and_a_refused_label_keeps_its_form(api, evaluator, signed_in):
    score_sessions(api, evaluator, dict.fromkeys("abc", 1))
    post(api, label("a", True, "quality", author="other"))
    browser = signed_in(api)
    assert re.search(
        r'value="yes_no" selected.*is yes or no, and stays so', browser.get("/review?score=quality").text
    )

    review = start_review(browser, score="quality", key="Quality", kind="scale")
    assert answer_review(browser, review, lambda session_id: "y") == 3
    found = api.read("/v1/agreement", score="quality")
    assert (found["label"], found["label_threshold"], found["counts"]["both_pass"]) == ("quality", 0.5, 3)
    assert "3 of 3" in browser.get("/review").text

    answer_review(browser, start_review(browser, score="quality", key="grade", kind="scale"), lambda _: "1")
    assert defined(api)["grade"] == ("number", "scale", 1, 5)
    assert api.read("/v1/agreement", score="quality", label="grade")["counts"]["score_only"] == 3

    csrf = re.search(r'name="csrf" value="([^"]+)"', browser.get("/review").text)[1]
    typed = {"csrf": csrf, "key": "grade", "value": "yes", "comment": "Long words"}
    refused = browser.post("/sessions/a/labels", data=typed)
    assert (refused.status_code, "from 1 to 5" in refused.text, "Long words" in refused.text) == (
        422,
        True,
        True,
    )
