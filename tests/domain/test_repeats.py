"""A model request is stored without what it repeats, and comes back byte for byte."""

import json

import pytest

from runscore_domain import repeats

SYSTEM = "Answer politely, é 🙂 \x01. " * 60
MESSAGES = [{"role": "user", "content": f"Question {number}: " + '"x", \\ ' * 40} for number in range(8)]


class Session:
    """Numbers each distinct part once, as the store does."""

    def __init__(self):
        self.parts, self._numbers = {}, {}

    def store(self, payload):
        found = [
            (one, list(map(self._number, one.digests, one.parts)))
            for one in repeats.find_repeated_fields(payload)
        ]
        return repeats.payload_with_gaps(payload, found)

    def _number(self, digest, part):
        number = self._numbers.setdefault(digest, len(self._numbers) + 1)
        self.parts[number] = part
        return number


def request(messages, **layout):
    return json.dumps({"model": "m", "system": SYSTEM, "messages": messages, "top_p": 1}, **layout).encode()


@pytest.mark.parametrize("layout", [{}, {"separators": (",", ":")}, {"indent": 2}, {"ensure_ascii": False}])
def test_a_request_is_stored_small_and_comes_back_as_sent(layout):
    session, payload = Session(), request([*MESSAGES, MESSAGES[0]], **layout)
    stored = session.store(payload)
    assert len(stored) < 200
    assert repeats.with_gaps_filled(stored, session.parts) == payload
    assert repeats.part_numbers_used(stored) == session.parts.keys()


def test_storage_grows_only_with_what_is_new():
    session = Session()
    payloads = [request(MESSAGES[:count]) for count in range(4, 9)]
    stored = list(map(session.store, payloads))
    assert len(session.parts) == 1 + len(MESSAGES)
    assert repeats.with_gaps_filled(b"\n".join(stored), session.parts) == b"\n".join(payloads)


@pytest.mark.parametrize(
    "payload",
    [
        b'{"messages": [{"role": "user", "content": "short"}]}',
        b'{"system": "%s", "system": "%s"}' % (b"a" * 2000, b"b" * 2000),
        b'{"messages": ["%s", "b" ,"c"]}' % (b"a" * 2000),
        b'{"messages": "%s"}' % (b"a" * 2000),
        b'{"messages": [%s0]}' % (b"0," * 2000),
        b'{"messages": [%s]}' % (b" " * 2000),
    ],
    ids=["small", "a key twice", "uneven spacing", "no list", "tiny items", "an empty list"],
)
def test_a_request_that_is_not_worth_sharing_or_is_oddly_written_is_stored_whole(payload):
    session = Session()
    assert session.store(payload) == payload
    assert repeats.part_numbers_used(payload) == set()


@pytest.mark.parametrize("messages", [MESSAGES, MESSAGES[:1]], ids=["shared", "kept in the payload"])
def test_a_stored_request_is_taken_apart_into_its_fields_and_its_messages(messages):
    session = Session()
    fields, found = repeats.request_fields_and_messages(session.store(request(messages)), session.parts)
    assert (json.loads(fields["system"]), fields["model"]) == (SYSTEM, b'"m"')
    assert list(map(json.loads, found)) == messages


def test_numbers_are_written_as_runs_in_their_own_order():
    assert repeats.consecutive_ranges([1, 2, 3, 7, 2, 2]) == [(1, 3), (7, 7), (2, 2), (2, 2)]
