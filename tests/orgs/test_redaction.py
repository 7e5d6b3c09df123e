import json
import random
import uuid
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runscore_domain.errors import BadBodyError
from runscore_domain.redaction.masking import Redactor, redactor_for_rules
from runscore_domain.redaction.rules import check_rules, split_rules
from runscore_domain.redaction.user_ids import hashed_user_id
from tests.support.api import ROOT, event, lines
from tests.support.evaluator import done
from tests.support.evaluators import add
from tests.support.servers import dump_as_text, sql
from tests.support.spans import NOON_NS, TRACE, agent, attributes, chat, export

USER_KEY = uuid.UUID(int=1)
RULES = ["email", "card", "phone", "secret", r"ACCT-\d{6}"]
REDACTOR = redactor_for_rules(RULES, USER_KEY)
KEY = "sk-" + "proj-a1B2" * 5
PLANTED = [
    "pat.doe+x@example.org",
    "4111 1111 1111 1111",
    "5555555555554444",
    KEY,
    "+44 20 7946 0958",
    "ACCT-123456",
]
SAID = "Reach me:\n" + "\n".join(PLANTED)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("mail o'neil@mail.example.co.uk.", "mail [email]."),
        ("<jörg@bücher.example>", "<[email]>"),
        ("?to=pat%40example.com&x=1", "?to=[email]&x=1"),
        ("4111-1111-1111-1111, 12/29", "[card], 12/29"),
        ("in 2026 4111 1111 1111 1111 123", "in 2026 [card] 123"),
        ("amex 3782 822463 10005", "amex [card]"),
        (r"'card:\n4111111111111111'", r"'card:\n[card]'"),
        ("(415) 555-0132 or 415.555.0132", "[phone] or [phone]"),
        ("+4915123456789, 020 7946 0958, 06 12 34 56 78", "[phone], [phone], [phone]"),
        ("Authorization: Bearer abc123abc123abc123abc", "Authorization: Bearer [secret]"),
        ("postgresql://app:hunter2@db.example.com/x", "postgresql://app:[secret]@db.example.com/x"),
        ("Login(user='j', password='my long phrase')", "Login(user='j', password='[secret]')"),
        (" id | password\n----+---\n  1 | plumtree99", " id | password\n----+---\n  1 | [secret]"),
        ("\x1b[32mPASSWORD\x1b[0m=plumtree99", "\x1b[32mPASSWORD\x1b[0m=[secret]"),
        ("docker login -u bob -p plumtree99 r.example", "docker login -u bob -p [secret] r.example"),
        ("sshpass -p 'plumtree99' ssh -p 2222 x", "sshpass -p '[secret]' ssh -p 2222 x"),
        ("redis-cli -h db -a plumtree99 ping", "redis-cli -h db -a [secret] ping"),
        ("db:5432:app:bob:plumtree99", "db:5432:app:bob:[secret]"),
        ('{"selector":"#password","text":"plumtree99"}', '{"selector":"#password","text":"[secret]"}'),
        ("password = correct horse battery staple", "password = [secret]"),
        ("postgres://u:p@ss!w0rd@db:5432/x", "postgres://u:[secret]@db:5432/x"),
        (
            "**Password:** Hunter2!x and my password is Hunter22",
            "**Password:** [secret] and my password is [secret]",
        ),
        (
            "<password>Hunter</password> Pwd=abcd; curl -u j:abcd",
            "<password>[secret]</password> Pwd=[secret]; curl -u j:[secret]",
        ),
        ("/reset?token=" + "a1" * 10, "/reset?token=[secret]"),
        (
            '{"password_confirmation":"x","password":{"old":"y"}}',
            '{"password_confirmation":"[secret]","password":{"old":"[secret]"}}',
        ),
        (
            '[{"name":"password","value":"x"},["x-api-key","y"]]',
            '[{"name":"password","value":"[secret]"},["x-api-key","[secret]"]]',
        ),
        ('{"a@x.com":10,"b@x.com":20}', '{"[email] 1":10,"[email] 2":20}'),
        (
            '{"mobile":"07700900123","cvv":123,"phone":"iPhone 15"}',
            '{"mobile":"[phone]","cvv":"[card]","phone":"iPhone 15"}',
        ),
        ("请把退款发到jane@qq.com谢谢", "请把退款发到[email]谢谢"),
        ("415-555-0132x12/415\u2011555\u20110133, 0049 30 1234567", "[phone]/[phone], [phone]"),
        ("3782 8224 6310 005 card4111111111111111", "[card] card[card]"),
        ("DB_PASSWORD=hunter22 next", "DB_PASSWORD=[secret] next"),
        ("Cookie: sid=abc; theme=dark\nAccept: */*", "Cookie: [secret]\nAccept: */*"),
        ("https://t.example/bot123456789:" + "AAb1" * 9 + "/getMe", "https://t.example/bot[secret]/getMe"),
        ("user=a&password=b,c!d&next=1", "user=a&password=[secret]&next=1"),
        ("user,password\nann,Tr0ub4dor\nbob,\n", "user,password\nann,[secret]\nbob,\n"),
        (
            "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A\n\n"
            + "MIIB" * 9
            + "\nok",
            "[secret]\nok",
        ),
        (
            "-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: 2\n\nlQ\n=ab\n-----END PGP PRIVATE KEY BLOCK-----",
            "[secret]",
        ),
        ("044 668 18 00, 08-123 456 78, 070-123 45 67, 098765 43210", "[phone], [phone], [phone], [phone]"),
        ("+91 98765 43210 2 times; my mobile is 98765 43210", "[phone] 2 times; my mobile is [phone]"),
        ("Your password has been changed to 'a1b2-c3'.", "Your password has been changed to '[secret]'."),
        ("id " + "AKIA" + "ABCDEFGH12345678", "id [secret]"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY----- ok", "[secret] ok"),
        (
            '{"api_key": "short", "n": 1.10, "cc": 4111111111111111}',
            '{"api_key": "[secret]", "n": 1.10, "cc": "[card]"}',
        ),
        (r'{"a": "x\npat\u0040example.org"}', r'{"a": "x\n[email]"}'),
    ],
)
def test_each_kind_is_masked_as_people_write_it(text, masked):
    assert REDACTOR.masked_text(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-01T10:00:00+01:00 and 01/02/2026 and 2026-03-01 10:00:00 +0100",
        "84c3f99c-0299-4269-9669-e4324c90c572 logo@2x.png +1 234 567.89 EUR, lat +37.7749295, +122.4194155",
        "Reset your password: click the link. Invalid api_key: missing",
        '{"required":["password","user"],"password":{"type":"string"}}',
        "1772366400000 1772366400000000000 0.4111111111111111 4111111111111112",
        "41111111-1111-4111-8111-111111111111 192.168.100.1234 react@18.2.0",
        "tracking 0123 456 789. Forgot password? See HelpCenter2",
        "sshpass -e ssh -p 2222 x, mongod -port 27017",
        "order 123456789, $1,200.50, max_tokens: 4096, task-0123456789abcdef0123, Basic responsibilities",
    ],
)
def test_times_ids_and_amounts_are_not_masked(text):
    assert REDACTOR.masked_text(text) == text


LISTED = (ROOT / "tests/samples/redaction.jsonl").read_text().splitlines()


@pytest.mark.parametrize("line", LISTED, ids=range(1, len(LISTED) + 1))
def test_each_listed_output_loses_its_secret_or_stays_whole(line):
    chance = random.Random(line)
    for _ in range(20):
        case = json.loads(line.replace("@TOKEN@", chance.randbytes(16).hex()))
        stored = json.loads(REDACTOR.masked_event(json.dumps({"output": case["output"]})))["output"]
        assert stored == case["output"] if "unchanged" in case else case["lacks"] not in str(stored)


RECORD = {
    "dbPassword": "a b&c,d",
    "X-Api-Key": "short",
    "refresh_tokens": ["Zm9vYmFyYmF6cXV4MTIz"],
    "cvv": 737,
    "home_phone": "2025550143",
    "env": [{"name": "SMTP_PASS", "value": "swordfish"}],
    "mobile": 3200,
    "token": "Hello",
}
MASKED_RECORD = RECORD | {
    **{"dbPassword": "[secret]", "X-Api-Key": "[secret]", "refresh_tokens": ["[secret]"], "cvv": "[card]"},
    **{"home_phone": "[phone]", "env": [{"name": "SMTP_PASS", "value": "[secret]"}]},
}


@pytest.mark.parametrize(
    "written",
    [
        json.dumps,
        str,
        lambda record: json.dumps(record, indent=2),
        lambda record: f"{json.dumps(record)}\n{json.dumps(record)}\n",
        lambda record: f"INFO sent {json.dumps(record)} in 5 ms",
        lambda record: json.dumps({"output": str(record)}),
    ],
)
def test_a_field_is_masked_alike_in_each_syntax(written):
    assert REDACTOR.masked_text(written(RECORD)) == written(MASKED_RECORD)
    assert REDACTOR.masked_value(RECORD) == MASKED_RECORD


def test_columns_of_figures_hold_no_card_unless_a_word_says_so():
    chance = random.Random(1)
    rows = [" ".join(str(chance.randint(1000, 9999)) for _ in range(width)) for width in (4, 8, 5) * 300]
    table = "\n".join(f"row {number}: {row}" for number, row in enumerate(rows))
    assert REDACTOR.masked_text(table) == table
    assert REDACTOR.masked_text(f"{table}\nVisa 4111 1111 1111 1111") == f"{table}\nVisa [card]"
    assert REDACTOR.masked_text("4111 1111 1111 1111\n" * 30) == "[card]\n" * 30


def test_a_list_of_kinds_and_patterns_is_split_at_its_own_commas():
    typed = [r"email, card,secret,ACCT-\d{8,9},[a,b]x", r"\d+,\d+", "email"]
    assert split_rules(typed) == ["email", "card", "secret", r"ACCT-\d{8,9}", "[a,b]x", r"\d+,\d+"]
    # An earlier release stored such a list as one pattern.
    assert Redactor((typed[0],), USER_KEY).masked_text("a@example.com ACCT-12345678") == "[email] [redacted]"


WORDS = st.lists(st.sampled_from(PLANTED) | st.text(max_size=4), max_size=4).map("\n".join)
VALUES = st.recursive(
    WORDS | st.integers() | st.none(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(WORDS, inner, max_size=3)
        | inner.map(lambda one: json.dumps([one]))
    ),
    max_leaves=6,
)


@given(VALUES, st.booleans())
def test_json_stays_json_at_any_depth_and_holds_nothing_planted(value, ensure_ascii):
    sent = event("note", session_id=PLANTED[0], said=value)
    masked = json.loads(REDACTOR.masked_event(json.dumps(sent, ensure_ascii=ensure_ascii)))
    assert masked | {"said": None} == sent | {"said": None}
    assert not any(one in json.dumps(masked["said"]) for one in PLANTED)


@pytest.mark.parametrize(
    "rule",
    [
        "emails",
        "Email",
        "credit_card",
        "email card",
        "emails,A-\\d+",
        "email|card|A-1",
        "(",
        "a*",
        r"(?<=a)b",
        "",
    ],
)
def test_a_rule_that_would_not_do_what_was_meant_is_refused(rule):
    with pytest.raises(BadBodyError, match="redact: "):
        check_rules(split_rules([rule]))


def test_nothing_planted_is_stored_whichever_way_it_came_and_sending_again_adds_nothing(
    api, settings, evaluator
):
    api.patch("/v1/orgs/default", json={"redact": RULES}).raise_for_status()
    evaluator.on_post = done(who=PLANTED[0]) | {"reasoning": {"who": SAID}, "summary": SAID}
    ids = {"session_id": "4242424242424242", "user_id": "customer-17"}
    events = lines(
        event("agent_start", 0, **ids, goal=SAID, tags={"mail": PLANTED[0]}),
        event("model_request", 1, **ids, messages=[{"role": "user", "content": SAID * 20}]),
        *(event("human_input", 2, **ids, response=f"{name}@example.org") for name in ("one", "two")),
        event(
            "tool_use", 3, **ids, input={"arguments": json.dumps({"note": SAID}), "card": 5555555555554444}
        ),
        event("tool_result", 4, **ids, tool_name="pay", error=SAID),
        event("agent_end", 5, **ids),
    )
    asked = json.dumps([{"role": "user", "parts": [{"type": "text", "content": SAID}]}])
    failed = {
        "status": {"code": 2, "message": SAID},
        "events": [{"name": "x", "attributes": attributes({"m": SAID})}],
    }
    traces = export(
        agent(1, None, "bot", session__id="traced@example.net", metadata=json.dumps({"mail": PLANTED[0]})),
        chat(2, 1, gen_ai__input__messages=asked, extra=failed),
        chat(3, 9, trace="cd" * 16, name=PLANTED[0], gen_ai__input__messages=asked, extra=failed),
        owner=PLANTED[0],
    )
    body = {"kvlistValue": {"values": attributes({"content": SAID})}}
    log = {
        "timeUnixNano": str(NOON_NS),
        "spanId": "3".zfill(16),
        "eventName": "gen_ai.user.message",
        "body": body,
    }
    logs = {
        "resourceLogs": [
            {"scopeLogs": [{"logRecords": [log | {"traceId": one} for one in (TRACE, "ef" * 16)]}]}
        ]
    }

    def send():
        assert api.post("/events", content=events).json()["accepted"] == 7
        assert api.post("/v1/logs", json=logs).json() == api.post("/v1/traces", json=traces).json() == {}
        api.evaluated(2)
        return api.events(), sql(settings["database_url"], "SELECT count(*) FROM spans")[0][0]

    stored, held = send()
    assert send() == (stored, held) == (stored, 3)
    dump = dump_as_text(settings["database_url"])
    assert [
        one for one in PLANTED if one in dump or any(one.encode() in call.body for call in evaluator.posts)
    ] == []
    assert {(one["session_id"], one["user_id"]) for one in api.sessions()} == {
        tuple(ids.values()),
        ("traced@example.net", None),
    }
    own = [one["payload"] for one in stored if one["session_id"] == ids["session_id"]]
    assert [one["timestamp"] for one in own] == [
        json.loads(line)["timestamp"] for line in events.splitlines()
    ]
    note = "Reach me:\n[email]\n[card]\n[card]\n[secret]\n[phone]\n[redacted]"
    assert (json.loads(own[4]["input"]["arguments"]), own[4]["input"]["card"]) == ({"note": note}, "[card]")


def test_a_history_that_is_sent_again_is_masked_again_and_keeps_its_spelling():
    redactor = Redactor(("email", "secret"), USER_KEY)
    history = '[ {"content": "Hello"} ,{"content":"I am ann@example.com"},  {"content": "Hello"}]'
    wanted = history.replace("ann@example.com", "[email]")
    for _ in range(2):
        assert redactor.masked_event(f'{{"messages": {history}}}') == f'{{"messages":{wanted}}}'
        assert redactor.masked_text(history) == wanted


def test_an_address_as_a_users_id_is_hashed_and_filters_match_both_forms(api, settings, second):
    address = "pat@example.net"
    api.add_run("before", user_id=address)
    api.patch("/v1/orgs/default", json={"redact": ["email"]}).raise_for_status()
    add(api, "theirs", second, filters={"user_id": [address]})
    api.add_run("other", user_id="sam@example.net")
    api.add_run("after", user_id=address)
    traced = agent(
        1, None, "bot", session__id="traced", user__id=address, metadata=json.dumps({"user_id": address})
    )
    assert api.post("/v1/traces", json=export(traced)).json() == {}
    assert {one["session_id"] for one in api.evaluated(2, evaluator="theirs")} == {"after", "traced"}

    ((user_key,),) = sql(settings["database_url"], "SELECT user_key FROM orgs")
    hashed = hashed_user_id(user_key, address)
    theirs = {one["session_id"]: one["user_id"] for one in api.sessions(user_id=address)}
    assert theirs == {"before": address, "after": hashed, "traced": hashed}
    assert len(api.sessions(user_id=hashed)) == 2
    assert address not in json.dumps(
        [api.events(session_id="after,traced"), api.sessions(session_id="after,traced")]
    )

    with closing(api.new_org("other")) as other:
        other.patch("/v1/orgs/other", json={"redact": ["email"]}).raise_for_status()
        other.add_run("after", user_id=address)
        assert [one["user_id"] in (address, hashed) for one in other.sessions(user_id=address)] == [False]
