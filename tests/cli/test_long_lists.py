"""Lists are printed as they are read, and `--json` prints what the server sent."""

import json

import pytest
from starlette.responses import Response

from tests.support import running
from tests.support.api import ADMIN_KEY, event


def test_a_list_that_is_printed_in_parts_is_whole(start, commands):
    api = start("ingest", "query")
    names = [f"東京-{number}" for number in range(2000)]
    api.add(*(event("step", number, name) for number, name in enumerate(names)))

    def printed(*arguments):
        return commands.run(*arguments, runscore_url=api.url, runscore_key=ADMIN_KEY).stdout

    def ids(name, *more):
        return [row["session_id"] for row in json.loads(printed(name, *more, "--json"))[name]]

    assert ids("sessions", "--all") == names[::-1]
    assert [line.split()[2] for line in printed("sessions", "--all").splitlines()[2:]] == names[::-1]
    assert ids("events", "--all") == ids("events", "-n", 2000) == names
    for limit in (3, 1500):
        assert ids("events", "-n", limit) == names[-limit:]
        assert [line.split()[2] for line in printed("events", "-n", limit).splitlines()[2:]] == names[-limit:]


def serving(reply_to):
    """A server whose answer is `reply_to` the query string."""

    async def app(scope, receive, send):
        await reply_to(scope["query_string"].decode())(scope, receive, send)

    return running.on_a_thread(running.asgi_server(app))


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("sessions", "sessions"),
        ("events", "events"),
        ("evals", "evaluations"),
        ("jobs", "jobs"),
        ("failures", "groups"),
        ("labels", "labels"),
        ("audit", "entries"),
    ],
)
def test_the_first_page_is_printed_untouched_before_the_second_is_read(commands, command, name):
    row = '{"z": 123456789012345678901234567890, "a": {"of_a_later_release": true}}'

    def reply_to(query):
        if "cursor" in query:
            return Response(status_code=502)
        page = f'{{"{name}": [{", ".join([row] * 1000)}], "next_cursor": 7}}'
        return Response(page, media_type="application/json")

    with serving(reply_to) as url:
        finished = commands.run(command, "--all", "--json", runscore_url=url, runscore_key="key")
    assert (finished.returncode, finished.stdout.count(row)) == (3, 1000)


def test_a_single_reply_keeps_its_order_its_numbers_and_its_unknown_fields(commands):
    reply = (
        '{"later": 123456789012345678901234567890, "created_at": "2026-03-01T10:00:00.000000Z", "slug": "a", '
        '"prices": {"m": {"output": 2, "input": 1, "per_image": 3}}, "name": "A", "retention_days": null, "redact": []}'
    )
    with serving(lambda _: Response(reply, media_type="application/json")) as url:
        finished = commands.run("orgs", "show", "a", "--json", runscore_url=url, runscore_key="key")
    assert finished.stdout == reply + "\n"
