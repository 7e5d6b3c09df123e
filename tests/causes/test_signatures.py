import pytest

from runscore_domain import failures


def signature(error, event_type="tool_result", **more):
    return failures.of_error(event_type, "pay", more.get("error_type"), {"error": error, **more})


ALIKE = {
    "total is <n>, but paid <n>": ["total is $1,002.50, but paid 957", "total is 3, but paid -1.5"],
    "can't find <text> in <path>": ["can't find 'a b' in /tmp/x/y.txt", "can't find \"it's\" in ~/z/1"],
    "order <id> is not due on <date>": [
        "order 3f2504e0-4f89-11d3-9a0c-0305e82c3301 is not due on 2024-05-13T10:00:00Z",
        "order #W99 is not due on May 3rd, 2025",
    ],
    "no reply from <url> for <email> after <n>": [
        "no reply from https://a.example/v1?x=1 for a.b@c.example after 30s",
        "no reply from http://10.0.0.1:80/ for z@y.example after 1500ms",
    ],
    "unknown items: <n>": ["unknown items: 1, 2 and 3", "unknown items: 4"],
    "Error code: 429 - Slow down, <id>": [
        "Error code: 429 - {'error': {'message': 'Slow down, org-AbCdEf', 'type': 'x'}}",
        'Error code: 429 - {"id": "req_9", "error": {"message": "Slow down, org-x7"}}',
    ],
    "bad <n>": [
        'Traceback (most recent call last):\n  File "a.py", line 3\nValueError: bad 1',
        "ValueError: bad 22",
    ],
}


@pytest.mark.parametrize(("title", "messages"), ALIKE.items())
def test_messages_that_differ_only_in_values_are_one_group(title, messages):
    (one,) = set(map(signature, messages))
    assert one.title == title


@pytest.mark.parametrize(
    "messages",
    [
        ("HTTP 404 from the shop", "HTTP 503 from the shop"),
        (
            "Client error '404 Not Found' for url 'http://a/b'",
            "Client error '401 Unauthorized' for url 'http://a/b'",
        ),
        ({"message": "out of stock"}, {"message": "card declined"}),
        ("KeyError: 'a'", "ValueError: 'a'"),
    ],
)
def test_distinct_faults_stay_apart(messages):
    assert len(set(map(signature, messages))) == 2


def test_an_end_joins_the_error_that_it_repeats_and_an_outcome_alone_is_no_group():
    error = failures.of_error("error", "pay", "KeyError", {"message": "'user 7'"})
    assert signature("KeyError: 'user 9'", "agent_end") == error
    assert signature(None, "agent_end", outcome="failed") is None
