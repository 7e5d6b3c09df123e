"""What is missing shows in the API, on the pages and in `doctor`. The runs are simulated."""

import json

import pytest

from runscore_contracts.sessions import Session
from tests.held_traces.test_missing_words import PROSE
from tests.held_traces.test_open_runs import SOON, grid, send
from tests.held_traces.test_unread_spans import HTTP, UNKNOWN
from tests.support.api import ADMIN_KEY, event, eventually
from tests.support.spans import TRACE, chat, span


def labels(api):
    return [gap.label for gap in Session(**api.sessions()[0]).gaps]


@pytest.mark.parametrize(
    "words", [event("model_response", 2, content=PROSE), event("agent_end", 2, summary=PROSE)]
)
def test_events_with_tokens_and_no_words_are_flagged_until_some_words_come(start, words):
    api = start("ingest", "query")
    api.add(event("model_response", output_tokens=9))
    assert (api.sessions()[0]["silent_calls"], labels(api)) == (1, ["no words"])
    assert "Give each model_response its `content`" in grid(api)
    api.add(words, event("model_response", 3, output_tokens=9, note=PROSE))
    assert (labels(api), api.sessions()[0]["unread_attributes"]) == ([], [])


def test_a_traced_call_with_its_question_and_no_reply_is_flagged(start):
    api = start("ingest", "query")
    send(api, chat(1, None, gen_ai__input__messages=PROSE, gen_ai__usage__output_tokens=9))
    assert labels(api) == ["no words"]


def test_status_the_page_and_doctor_name_what_is_held_and_what_could_not_be_read(start, commands):
    api = start(**SOON)
    send(api, chat(1, None, acme__Blob=PROSE))
    send(api, chat(2, 1, trace="cd" * 16, session__id="s2"), service__name="slow")
    send(api, span(1, trace="01" * 16, **HTTP), service__name="shop")
    send(api, span(1, trace="02" * 16, **UNKNOWN), service__name="new")
    eventually(lambda: len(api.read("/v1/status")["unread_senders"]) == 2)
    (run,) = api.read("/v1/status")["held_runs"]["latest"]
    assert (run["session_id"], run["agent_id"], run["model_calls"]) == ("s2", "slow", 1)
    with api.new_org("other") as other:
        theirs = other.read("/v1/status")
    assert (theirs["held_runs"], theirs["unread_senders"]) == ({"total": 0, "latest": []}, [])
    assert ">unread words</span>" in grid(api)
    assert "cannot read, in acme.Blob." in api.get(f"/sessions/{TRACE}").text

    doctor = commands.run("doctor", "--json", runscore_url=api.url, runscore_key=ADMIN_KEY)
    found = {one["check"]: one for one in json.loads(doctor.stdout)["findings"]}
    for check, verdict, words in [
        ("traces", "FAIL", "acme.Blob"),
        ("open runs", "note", "s2 of slow"),
        ("unread spans", "note", "acme.prompt.*.text"),
        ("other spans", "ok", "1 from shop"),
    ]:
        assert (check, found[check]["verdict"], words in found[check]["detail"]) == (check, verdict, True)
