import json

from tests.support.api import ADMIN_KEY, event


def test_a_list_that_is_printed_in_parts_is_whole(start, commands):
    api = start("ingest", "query")
    names = [f"東京-{number}" for number in range(2000)]
    api.add(*(event("step", number, name) for number, name in enumerate(names)))

    def printed(*more):
        return commands.run("sessions", "--all", *more, runscore_url=api.url, runscore_key=ADMIN_KEY).stdout

    assert [row["session_id"] for row in json.loads(printed("--json"))["sessions"]] == names[::-1]
    assert [line.split()[2] for line in printed().splitlines()[2:]] == names[::-1]
