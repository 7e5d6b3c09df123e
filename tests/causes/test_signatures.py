import random
import traceback

import pytest
from sqlalchemy.exc import DBAPIError

from runscore_domain import failures


def signature(error, event_type="tool_result", **more):
    return failures.error_signature(event_type, "pay", more.get("error_type"), {"error": error, **more})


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
    error = failures.error_signature("error", "pay", "KeyError", {"message": "'user 7'"})
    assert signature("KeyError: 'user 9'", "agent_end") == error
    assert signature(None, "agent_end", outcome="failed") is None


def group_of(message):
    return failures.error_signature("tool_result", "t", None, {"error": message}).id


GROUP = """  + Exception Group Traceback (most recent call last):
  | ExceptionGroup: unhandled errors (1 sub-exception)
  +-+--- 1 ---
    | {}
    +------"""
INVALID = """1 validation error for Refund
{}
  Field required [type=missing, input_value={}, input_type=dict]
    For further information"""


@pytest.mark.parametrize(
    ("template", "first", "second"),
    [
        ("KeyError: '{}'", "customer_id", "choices"),
        ("'NoneType' object has no attribute '{}'", "get", "model_dump"),
        ("Error executing tool: RuntimeError('{}')", "database is locked", "quota exhausted"),
        ("Upstream returned {}", 401, 503),
        ("API error ({})", 429, 500),
        ('duplicate key value violates unique constraint "{}"', "users_email_key", "payments_pkey"),
        ("No module named '{}'", "pandas", "yaml"),
        ("Command failed with exit code {}", 1, 137),
        ("(psycopg2.errors.{}) it failed", "DeadlockDetected", "QueryCanceled"),
        ("User {}", "Not Found", "Not Authorized"),
        (GROUP, "ConnectError: refused", "ValueError: bad"),
        (INVALID.format("{}", "1"), "amount", "currency"),
    ],
)
def test_what_names_the_fault_keeps_two_apart(template, first, second):
    assert group_of(template.format(first)) != group_of(template.format(second))


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("DETAIL: Key (username)=({}) already exists.", ["erin", "o k"]),
        ("Failing row contains ({}).", ["12, bob, null, t", "3, al, f"]),
        ("Max retries exceeded with url: /v1/users/x?q={} (Caused by x)", ["grace", "al&n=1"]),
        ("Please try again in {}.", ["1.2s", "6m0s", "1m12.5s"]),
        ("No slots on {} Jan 2027 10:00:00 GMT", ["Tue, 5", "Wed, 6"]),
        ("reservation {} not found", ["QSACVB", "Q1ACVB"]),
        ("KeyError: '{}'", ["user_1", "user_2"]),
        ("Customer {} not found", ["Alice Smith", "Bob Jones"]),
        ("No flights from {}", ["JFK to LAX", "SFO to ORD"]),
        ("the search returned {} rows", [404, 17]),
        (INVALID.format("amount", "{}"), ["{'a': 1}", "{'b': [], 'c': 2}"]),
    ],
)
def test_what_only_varies_leaves_one_group(template, values):
    assert len({group_of(template.format(value)) for value in values}) == 1


def as_traceback(error):
    try:
        raise error
    except Exception:
        return traceback.format_exc()


@pytest.mark.parametrize("written", [str, as_traceback])
def test_errors_with_a_long_query_are_grouped_by_their_messages_alone(written):
    def failed(message, columns):
        query = "SELECT " + ", ".join(f"orders.{columns}_{number}" for number in range(400))
        return signature(written(DBAPIError(query, {"id": 7}, Exception(message))))

    messages = ["deadlock detected", "permission denied for table orders", "division by zero"]
    groups = {failed(message, columns) for message in messages for columns in ("price", "weight")}
    assert sorted(one.title for one in groups) == [f"(builtins.Exception) {one}" for one in sorted(messages)]


WORDS = [
    "the agent",
    "isn't",
    '"sure"',
    "to do:",
    "`search`",
    '{"message": "hi"}',
    "ValueError: 12",
    "\n",
    "it's",
]


@pytest.mark.parametrize("written", [str, lambda message: as_traceback(ValueError(message))])
@pytest.mark.parametrize(
    ("template", "lengths"),
    [
        ("Could not parse LLM output: `{}`", (3, 40, 400)),
        ("Invalid json output: {}\nFor troubleshooting, visit: https://docs.example/x", (3, 40, 400)),
        ("Failed to parse Plan from completion {}. Got: nothing", (3, 40, 400)),
        ('No action was found in "{}"', (100, 400, 900)),
    ],
)
def test_a_fault_that_quotes_the_models_words_is_one_group(template, lengths, written):
    chance = random.Random(1)
    quoted = [" ".join(chance.choices(WORDS, k=length)) for length in lengths * 10]
    assert len({group_of(written(template.format(words))) for words in quoted}) == 1
