"""Agents send their whole history with every request. All of it is simulated."""

import base64
import itertools
import json
import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runscore_contracts.jsontext import repaired_json
from runscore_contracts.limits import MIB
from tests.support.api import ADMIN_KEY, event, lines, session_path
from tests.support.servers import sql
from tests.support.strategies import json_values

SYSTEM, TOOLS = "Be helpful. " * 200, [{"name": "search", "description": "Finds things. " * 100}]


def said(role, content):
    return {"role": role, "content": content}


def send(api, events):
    """In requests of about 8 MiB. Returns the lines."""
    sent = [json.dumps(one) for one in events]
    sizes = itertools.accumulate(map(len, sent))
    for _, part in itertools.groupby(sent, lambda _: next(sizes) // (8 * MIB)):
        assert api.post("/events", content="\n".join(part)).json()["skipped"] == 0
    return sent


def payloads(api, **filters):
    """As the text that the API gives."""
    found, cursor = [], ""
    while cursor is not None:
        page = api.get("/v1/events", params={"order": "asc", "limit": 1000, "cursor": cursor, **filters})
        rows = msgspec.json.decode(page.content, type=dict[str, msgspec.Raw])
        found += [
            bytes(row["payload"]).decode()
            for row in msgspec.json.decode(rows["events"], type=list[dict[str, msgspec.Raw]])
        ]
        cursor = json.loads(bytes(rows["next_cursor"]))
    return found


def stored_bytes(url):
    tables = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
    return sql(url, tables)[0][0]


def conversation(turns, question):
    history = []
    yield event("agent_start")
    for turn in range(1, turns + 1):
        history.append(said("user", question(turn)))
        yield event("model_request", turn, system=SYSTEM, tools=TOOLS, messages=list(history))
        history.append(said("assistant", f"Answer {turn}."))
        yield event("model_response", turn + 0.5, content=f"Answer {turn}.")
    yield event("agent_end", turns + 1)


def requests_in(transcript):
    return [one["payload"] for one in transcript["events"] if one["event_type"] == "model_request"]


def test_300_turns_are_stored_by_what_is_new_and_scored_folded_and_come_back_as_sent(
    api, settings, evaluator
):
    chance, before = random.Random(1), stored_bytes(settings["database_url"])
    sent = send(
        api,
        conversation(300, lambda turn: f"word-{turn}-x {base64.b64encode(chance.randbytes(1425)).decode()}"),
    )
    assert sum(map(len, sent)) > 85 * MIB
    assert api.result()["status"] == "done"
    assert stored_bytes(settings["database_url"]) - before < 4 * MIB

    (call,) = evaluator.posts
    assert (call.json["folded"], api.export().content) == (True, call.body)
    first, *later = requests_in(call.json)
    assert (first["system"], first["tools"], first["omitted_messages"]) == (SYSTEM, TOOLS, 0)
    assert [request["omitted_messages"] for request in later] == list(range(1, 598, 2))
    assert [message for request in (first, *later) for message in request["messages"]] == json.loads(
        sent[-3]
    )["messages"]
    assert not any("system" in request or "tools" in request for request in later)

    assert payloads(api) == sent
    assert len(api.walk("/v1/events/summary", "events", search="WORD-298-x")) == 3
    assert (
        len(api.walk("/v1/events/summary", "events", search_exclude="word-2-x", event_type="model_request"))
        == 1
    )
    assert api.events(search="messages 1-") == []

    api.delete(session_path("s1"))
    assert sql(settings["database_url"], "SELECT FROM parts") == []


def test_a_run_with_a_new_image_each_turn_is_scored_and_stored_about_once(api, settings, evaluator):
    chance, before = random.Random(1), stored_bytes(settings["database_url"])

    def screenshot(_):
        return [
            {
                "type": "image",
                "source": {"type": "base64", "data": base64.b64encode(chance.randbytes(150_000)).decode()},
            }
        ]

    send(api, conversation(30, screenshot))
    assert api.result()["status"] == "done"
    assert sum(len(request["messages"]) for request in requests_in(evaluator.posts[0].json)) == 59
    assert stored_bytes(settings["database_url"]) - before < 1.25 * 30 * 200_000


def test_a_run_within_the_limit_is_sent_whole_and_folded_only_on_request(api, evaluator, commands):
    sent = send(api, conversation(4, lambda turn: f"Question {turn}. " * 100))
    api.result()
    assert all(line.encode() in evaluator.posts[0].body for line in sent)
    assert ("folded" in evaluator.posts[0].json, api.export().content) == (False, evaluator.posts[0].body)
    folded = commands.run("export", "s1", "--folded", runscore_url=api.url, runscore_key=ADMIN_KEY).stdout
    assert [request["omitted_messages"] for request in requests_in(json.loads(folded))] == [0, 1, 3, 5]
    assert api.get(session_path("s1", "/export?transcript=short")).status_code == 400

    api.post("/sign-in", data={"key": ADMIN_KEY})
    assert "Question 4." in api.get("/sessions/s1").text
    last_request = api.events(event_type="model_request")[-1]
    assert api.get(f"/payloads/{last_request['id']}").json() == json.loads(sent[-3])


A1, A2, YES, Q = (
    said("assistant", "Sure?"),
    said("assistant", "Really?"),
    said("user", "yes"),
    said("user", "Go."),
)
RULES, EDITED = said("system", "Rules."), said("user", "[left out]")


@pytest.mark.parametrize(
    ("previous", "current", "new"),
    [
        ([Q, A1, YES], [Q, A1, YES, A2, YES], [A2, YES]),
        ([A1, YES], [A2, YES], [A2, YES]),
        ([YES], [YES], [YES]),
        ([RULES, Q, A1, YES], [RULES, A1, YES, A1, YES], [A1, YES]),
        ([Q, A1, YES], [EDITED, A1, YES, A2, Q], [EDITED, A2, Q]),
        ([Q, A1, YES], [], []),
        ("a prompt", [Q], [Q]),
    ],
)
@pytest.mark.parametrize("padding", [0, 2000])
def test_folding_leaves_out_only_what_the_same_agent_carries_over(start, previous, current, new, padding):
    def padded(messages):
        return messages if isinstance(messages, str) else [{**one, "pad": "." * padding} for one in messages]

    api = start("ingest", "query")
    api.add(
        event("model_request", 1, messages=padded(previous), system="a" + SYSTEM),
        event("model_request", 2, messages=padded(current), agent_id="helper"),
        event("model_response", 3),
        event("model_request", 4, messages=padded(current), system="b" + SYSTEM),
    )
    _, helpers, second = requests_in(api.read(session_path("s1", "/export"), transcript="folded"))
    assert helpers["messages"] == padded(current)
    assert (second["messages"], second["omitted_messages"]) == (padded(new), len(current) - len(new))
    assert second["system"] == "b" + SYSTEM


def test_a_request_that_is_tried_again_after_a_failure_has_nothing_new(start):
    api = start("ingest", "query")
    api.add(
        event("model_request", 1, messages=[Q]),
        event("model_response", 2, error="overloaded"),
        event("model_request", 3, messages=[Q]),
    )
    assert requests_in(api.read(session_path("s1", "/export"), transcript="folded"))[1]["messages"] == []


def test_payloads_come_back_byte_for_byte_however_the_history_is_edited_and_written(start):
    api, ids = start("ingest", "query"), map(str, itertools.count())
    message = st.builds(
        lambda value, size: {"content": value, "pad": "\x01é" * size}, json_values, st.sampled_from([0, 400])
    )
    style = st.fixed_dictionaries(
        {
            "ensure_ascii": st.booleans(),
            "separators": st.sampled_from([(",", ":"), (", ", ": "), (" ,\t", " : ")]),
        }
    )
    oddities = st.sampled_from(
        [("", ""), ('"type"', '"messages":[1],"type"'), ('[{"content"', '[ 7  ,{"content"')]
    )

    @settings(max_examples=60)
    @given(st.lists(message | json_values, min_size=1, max_size=5), st.data())
    def check(pool, data):
        session_id, sent = next(ids), []
        for turn in range(data.draw(st.integers(1, 5))):
            history = data.draw(st.lists(st.sampled_from(pool), max_size=8))
            fields = {
                "system": data.draw(st.sampled_from([*pool, SYSTEM])),
                "messages": history,
                "tools": TOOLS,
            }
            text = json.dumps(event("model_request", turn, session_id, **fields), **data.draw(style))
            # What is not JSON is mended before it is stored, and that is tested elsewhere.
            sent.append(repaired_json(text).replace(*data.draw(oddities), 1))
        for line in data.draw(st.permutations(sent)):
            assert api.post("/events", content=line).json()["accepted"] == 1
        api.post("/events", content="\n".join(sent))

        assert payloads(api, session_id=session_id) == sent
        whole = api.export(session_id).content
        assert all(line.encode() in whole for line in sent)
        folded = requests_in(api.read(session_path(session_id, "/export"), transcript="folded"))
        assert [len(one["messages"]) + one["omitted_messages"] for one in folded] == [
            len(json.loads(line)["messages"]) for line in sent
        ]

    check()


@pytest.mark.parametrize(
    "odd",
    [r'"\ud83d":1', r'"\u0000":1e999', '"n":' + "9" * 5000, '"messages":[' + "1," * 600_000 + "1]"],
    ids=range(4),
)
def test_an_odd_field_costs_a_request_neither_its_storing_nor_its_folding(start, odd):
    api = start("ingest", "query")
    line = json.dumps(event("model_request", system=SYSTEM))[:-1] + f",{odd}}}"
    assert api.post("/events", content=line).json()["accepted"] == 1
    assert payloads(api) == [repaired_json(line)]
    assert SYSTEM in api.get(session_path("s1", "/export?transcript=folded")).raise_for_status().text


def test_a_long_run_that_was_stored_whole_is_folded_too(api, settings, evaluator):
    history = [said("user", "x" * MIB)]
    api.add(*(event("note", turn) for turn in range(70)))
    # As the first release stored it.
    whole = lines(event("model_request", messages=history)).decode().strip()
    sql(settings["database_url"], "UPDATE events SET event_type = 'model_request', payload = $1", whole)
    sql(settings["database_url"], "UPDATE sessions SET payload_bytes = $1", 70 * len(whole))
    api.re_evaluate()
    assert api.result()["status"] == "done"
    assert [one["messages"] for one in requests_in(evaluator.posts[0].json)] == [history] + [[]] * 69
