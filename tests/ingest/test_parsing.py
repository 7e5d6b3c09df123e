import json
from codecs import BOM_UTF8
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runscore_ingest.events.parsing import parse_body
from tests.support.api import event, lines
from tests.support.strategies import json_values

RUN = [event("agent_start", goal='naïve "café" {[ 세션'), event("agent_end", 1, nested={"list": [{"a": []}]})]
CLEAN = lines(*RUN)
TEN_O_CLOCK = datetime(2026, 3, 1, 10, tzinfo=UTC)


def with_raw(name, raw):
    """An event in which one field is spelt exactly so."""
    fields = {key: value for key, value in event("note").items() if key != name}
    return f'{json.dumps(fields)[:-1]}, "{name}": {raw}}}'.encode(errors="surrogatepass")


def only_event(body):
    batch = parse_body(body)
    assert batch.refusals == []
    (parsed,) = batch.events
    return parsed


def only_reason(body):
    batch = parse_body(body)
    assert batch.events == []
    (refusal,) = batch.refusals
    return refusal.reason


LINE_FORMS = {
    "a BOM": BOM_UTF8 + CLEAN,
    "a BOM on each line": b"".join(BOM_UTF8 + line for line in CLEAN.splitlines(keepends=True)),
    "CRLF": CLEAN.replace(b"\n", b"\r\n"),
    "CR": CLEAN.replace(b"\n", b"\r"),
    "blank lines": b"\n \n" + CLEAN.replace(b"\n", b"\n\t\n\n"),
    "no last newline": CLEAN.rstrip(),
    "an array": json.dumps(RUN).encode(),
    "an array with an event a line": b"[\n" + b",\n".join(CLEAN.splitlines()) + b",\n]\n",
}
PRETTY_FORMS = {
    "a pretty array": json.dumps(RUN, indent=2).encode(),
    "a pretty array from Windows": BOM_UTF8 + json.dumps(RUN, indent=4).replace("\n", "\r\n").encode(),
    "pretty objects, as jq writes": "\n".join(json.dumps(one, indent=2) for one in RUN).encode(),
    "unescaped text": "\n".join(json.dumps(one, ensure_ascii=False) for one in RUN).encode(),
    "indented lines": b"  " + CLEAN.replace(b"\n", b" \n  "),
}


@pytest.mark.parametrize("form", LINE_FORMS)
def test_line_ends_and_wrapping_do_not_change_an_events_identity(form):
    batch = parse_body(LINE_FORMS[form])
    assert batch == parse_body(CLEAN)
    assert [json.loads(parsed.payload) for parsed in batch.events] == RUN


@pytest.mark.parametrize("form", PRETTY_FORMS)
def test_pretty_printed_events_are_the_same_events(form):
    batch = parse_body(PRETTY_FORMS[form])
    assert batch.refusals == []
    assert [json.loads(parsed.payload) for parsed in batch.events] == RUN


@pytest.mark.parametrize(
    "junk", [b'{"timestamp":"2026-03-01T10:0', b'{"a":1,', b"[INFO] started", b"[1]", b"null"]
)
def test_a_bad_first_line_costs_no_other_line(junk):
    batch = parse_body(junk + b"\n" + CLEAN)
    assert [refusal.line for refusal in batch.refusals] == [1]
    assert batch.events == parse_body(CLEAN).events


def test_a_bad_or_cut_off_element_of_an_array_is_named_by_its_line_and_costs_no_other():
    first, second = CLEAN.splitlines()
    batch = parse_body(b"[\n" + b",\n".join([first, b"7", b'{"a": oops}', second, b'{"timestamp": "20']))
    assert [refusal.line for refusal in batch.refusals] == [3, 4, 6]
    assert batch.events == parse_body(CLEAN).events


@pytest.mark.parametrize(
    "timestamp",
    [
        "2026-03-01T10:00:00Z",
        "2026-03-01t10:00:00z",
        "2026-03-01T10:00:00.000000999Z",
        "2026-03-01T15:30:00+05:30",
        "2026-03-01T05:00:00-0500",
        "2026-03-01 10:00:00",
        "2026-03-01 10:00:00,000",
        "2026-03-01 11:00:00+01",
        "2026-03-01 10:00:00 UTC",
        "2026-03-01 12:00:00 +0200",
        "2026-03-01 10:00:00 +0000 UTC",
        "2026/3/1 10:00",
        "20260301T100000Z",
        1772359200,
        1772359200.0,
        1772359200000,
        "1772359200",
        "1772359200000",
    ],
)
def test_every_usual_spelling_of_a_time_is_the_same_moment(timestamp):
    assert only_event(with_raw("timestamp", json.dumps(timestamp))).ts == TEN_O_CLOCK


@pytest.mark.parametrize(
    ("name", "raw", "reason"),
    [
        ("timestamp", '"03/04/2026"', "timestamp '03/04/2026' is ambiguous"),
        ("timestamp", '"3.4.26 10:00"', "is ambiguous"),
        ("timestamp", '"2026-03-01 10:00:00 CST"', "is not a time"),
        ("timestamp", '"2026-02-30T10:00:00Z"', "is not a time"),
        ("timestamp", '"0001-01-01T00:00:00+05:00"', "not between the years"),
        ("timestamp", "1772359200000000000", "is not a time"),
        ("timestamp", "true", "is not a time"),
        ("timestamp", "null", "is not a time"),
        ("session_id", '""', "session_id is empty"),
        ("session_id", '"."', "session_id cannot be '.'"),
        ("agent_id", '".."', "agent_id cannot be '..'"),
        ("session_id", r'"a\u0000"', "session_id holds a NUL"),
        ("session_id", "1.5", "session_id must be text or an integer"),
        ("session_id", "true", "session_id must be text or an integer"),
        ("session_id", f'"{"é" * 257}"', "session_id is over the limit of 512 bytes"),
        ("type", "[]", "type must be text"),
        ("environment", '"a,b"', "environment cannot hold a comma"),
        ("deep", "[" * 200 + "]" * 200, "nested over the limit of 200"),
        ("deep", "[" * 100_000, "nested over the limit of 200"),
        ("text", '"raw\ttab"', "not valid JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_a_refusal_names_its_cause(name, raw, reason):
    assert reason in only_reason(with_raw(name, raw))


def test_missing_fields_are_all_named():
    assert only_reason(b'{"type":"note","agent_id":"bot"}') == "timestamp, session_id are missing"


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_text_in_another_encoding_is_refused_by_name_rather_than_garbled(encoding):
    assert "save the file as UTF-8" in only_reason(with_raw("goal", '"café"').decode().encode(encoding))


def test_an_event_at_each_limit_is_kept():
    assert only_event(with_raw("deep", "[" * 199 + "]" * 199))
    assert only_event(with_raw("brackets", json.dumps("[" * 500 + '"' + "{" * 500)))
    assert only_event(with_raw("session_id", f'"{"é" * 256}"')).session_id == "é" * 256


@pytest.mark.parametrize(
    ("raw", "stored"),
    [
        ("[NaN, Infinity, -Infinity]", "[null, null, null]"),
        (r'["NaN \" Infinity", NaN]', r'["NaN \" Infinity", null]'),
        (r'"\ud83d\ude80 \ud83d"', '"\\ud83d\\ude80 \ufffd"'),
        (r'"\ude80\ud83d\ud83d\ude80"', '"\ufffd\ufffd\\ud83d\\ude80"'),
        (r'["\\ud83d", NaN]', r'["\\ud83d", null]'),
        ('"\ud83d"', '"\ufffd"'),
        ("[1e999, 1.10, -0]", "[1e999, 1.10, -0]"),
        ("9" * 5000, "9" * 5000),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_only_what_is_not_json_changes_in_a_payload(raw, stored):
    assert only_event(with_raw("error", raw)).payload == with_raw("error", stored).decode()


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"type": "error"}, True),
        ({"error": "boom"}, True),
        ({"error": {"code": 1}}, True),
        ({"outcome": "FAILED"}, True),
        ({"status": "Timeout"}, True),
        ({"outcome": "rejected"}, True),
        ({"error": ""}, False),
        ({"error": None, "outcome": "success", "status": 500}, False),
        ({"outcome": ["error"]}, False),
    ],
)
def test_what_counts_as_an_error(fields, expected):
    assert only_event(lines(event("tool_result") | fields)).is_error is expected


@pytest.mark.parametrize(
    ("raw", "count"),
    [
        ("0", 0),
        ("1200.0", 1200),
        ("2147483647", 2**31 - 1),
        *((raw, None) for raw in ("2147483648", "-1", "1.5", '"7 or so"', "true")),
        ('"7"', 7),
    ],
)
def test_only_whole_numbers_in_range_count_as_tokens(raw, count):
    assert only_event(with_raw("input_tokens", raw).replace(b"note", b"model_response")).input_tokens == count
    assert only_event(with_raw("input_tokens", raw)).input_tokens is None


def test_integer_ids_are_text_and_the_environment_defaults_to_dev():
    parsed = only_event(lines(event("agent_start", session_id=7, agent_id=2**70, parent_id=3)))
    assert (parsed.session_id, parsed.agent_id, parsed.parent_id) == ("7", str(2**70), "3")
    assert parsed.environment == "dev"
    assert only_event(with_raw("release", "1.10")).release == "1.10"


USUAL = ["parent_id", "release", "error", "outcome", "model", "tool_name", "input_tokens", "context_window"]


@given(st.dictionaries(st.sampled_from(USUAL), json_values), st.sampled_from(["model_response", "agent_end"]))
def test_a_usual_field_of_any_type_never_costs_the_event(fields, event_type):
    parsed = only_event(lines(event(event_type, **fields)))
    assert list(json.loads(parsed.payload))[4:] == list(fields)


def test_any_bytes_give_events_whose_payloads_are_json_or_refusals():
    pieces = [*CLEAN.splitlines(), *(bytes([byte]) for byte in b'{}[]",:\\\n\r \xff\0N')]
    events, refusals = [], []

    @given(st.lists(st.sampled_from(pieces)))
    def check(parts):
        batch = parse_body(b"".join(parts))
        for parsed in batch.events:
            assert json.loads(parsed.payload)["session_id"] == "s1"
        events.extend(batch.events)
        refusals.extend(batch.refusals)

    check()
    assert events
    assert refusals
