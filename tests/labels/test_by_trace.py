"""Labels that name a trace, and the scores of Langfuse's SDK."""

from concurrent.futures import ThreadPoolExecutor

from tests.support import spans
from tests.support.api import Api

OTHER_TRACE = "cd" * 16


def send_trace(api, trace=spans.TRACE, **fields):
    assert api.post("/v1/traces", json=spans.export(spans.chat(1, None, trace=trace, **fields))).is_success


def label(api, value, trace_id=spans.TRACE, **fields):
    body = {"labels": [{"trace_id": trace_id, "key": "good", "value": value, "author": "ann", **fields}]}
    return api.post("/v1/labels?check_sessions=true", json=body).json()


def stored(api):
    labels = api.walk("/v1/labels", "labels")
    return [(one["session_id"], one.get("trace_id"), one["key"], one["value"]) for one in labels]


def test_a_label_finds_its_traces_session_whichever_comes_first(api):
    other = api.new_org("other")
    label(other, 0)
    assert label(api, 1, spans.TRACE.upper())["unknown_sessions"] == [spans.TRACE]
    assert stored(api) == [(spans.TRACE, spans.TRACE, "good", 1)]
    send_trace(api, session__id="chat")
    assert stored(api) == [("chat", None, "good", 1)]
    assert label(api, 2)["unknown_sessions"] == []
    assert stored(api) == [("chat", None, "good", 2)]
    assert stored(other) == [(spans.TRACE, spans.TRACE, "good", 0)]

    label(api, 3, OTHER_TRACE)
    send_trace(api, OTHER_TRACE)
    assert stored(api)[1:] == [(OTHER_TRACE, None, "good", 3)]
    assert [label(api, 1, bad)["skipped"] for bad in ("abc", None)] == [1, 1]


def test_a_label_that_waited_replaces_an_older_one_unless_it_is_feedback_and_that_is_not(api):
    label(api, 1, None, session_id="chat")
    label(api, 2)
    label(api, 3, OTHER_TRACE, source="user")
    send_trace(api, session__id="chat")
    send_trace(api, OTHER_TRACE, session__id="chat")
    assert stored(api) == [("chat", None, "good", 2)]


def test_no_label_is_left_waiting_when_it_comes_together_with_its_trace(api):
    traces = [f"{number:032x}" for number in range(1, 16)]
    with ThreadPoolExecutor(6) as pool:
        for trace in traces:
            pool.submit(label, api, 1, trace)
            pool.submit(send_trace, api, trace, session__id=f"s-{trace}")
    assert sorted(stored(api)) == [(f"s-{trace}", None, "good", 1) for trace in traces]


def test_langfuses_scores_become_labels_by_either_of_its_routes(api):
    send_trace(api, session__id="chat")
    thumbs = {"id": "a", "traceId": spans.TRACE, "name": "thumbs", "value": 1.0, "dataType": "BOOLEAN"}
    mood = {"sessionId": "chat", "name": "mood", "value": "calm", "metadata": [1]}
    of_no_run = {"datasetRunId": "d", "name": "mean", "value": 0.5}
    with Api(api.url, None) as sdk:
        assert sdk.post("/api/public/scores", json=[thumbs], auth=("pk", "wrong")).status_code == 401
        reader = "pk", api.new_key("events:read")["key"]
        assert sdk.post("/api/public/scores", json=[thumbs], auth=reader).status_code == 403
        sdk.auth = "pk", api.new_key("events:add")["key"]
        replies = [sdk.post("/api/public/scores", json=body) for body in ([thumbs], thumbs, of_no_run)]
        assert [reply.status_code for reply in replies] == [202, 200, 400]
        mixed = sdk.post("/api/public/scores", json=[*[of_no_run] * 101, thumbs])
        assert (mixed.status_code, mixed.json()["accepted"], mixed.json()["rejected"]) == (207, 1, 101)
        kinds = ("trace-create", {}), ("score-create", mood), ("score-create", of_no_run)
        batch = [{"id": str(place), "type": kind, "body": body} for place, (kind, body) in enumerate(kinds)]
        answer = sdk.post("/api/public/ingestion", json={"batch": batch, "metadata": {}}).json()
    assert [[one["id"] for one in answer[name]] for name in ("successes", "errors")] == [["1"], ["0", "2"]]
    assert stored(api) == [("chat", None, "thumbs", True), ("chat", None, "mood", "calm")]
    assert stored(api)[0][3] is True
