"""A second organisation with the same session ids, which sends traces and labels, and prunes, through the faults."""

import random
import time
from contextlib import ExitStack

from tests.faults.load import post_until_acknowledged
from tests.support.api import Api, event, eventually, lines
from tests.support.labelled import label
from tests.support.spans import agent, chat, export

_LONG_AGO_SECS = -400 * 86_400
_PRUNE = "/v1/prune?before=2026-01-01"


def keep_busy(key, ingest_ports, query_port, seed, keep_going):
    """Returns how many traces it has sent."""
    chance, sent = random.Random(seed), 0
    with ExitStack() as cleanup:
        query, *ingests = (
            cleanup.enter_context(Api(f"http://127.0.0.1:{port}", key))
            for port in (query_port, *ingest_ports)
        )
        while keep_going():
            name, trace = f"s{sent}", f"{sent + 1:032x}"
            # The call comes first, and is held until its root does.
            for span in (chat(2, 1, trace=trace), agent(1, None, "bot", trace=trace, session__id=name)):
                post_until_acknowledged(ingests, chance, "/v1/traces", json=export(span))
            post_until_acknowledged([query], chance, "/v1/labels", json={"labels": [label(name, True)]})
            old = lines(event("tool_use", _LONG_AGO_SECS, f"old{sent}", tool_name=f"retired{sent}"))
            post_until_acknowledged(ingests, chance, "/events", content=old)
            if (sent := sent + 1) % 3 == 0:
                post_until_acknowledged([query], chance, _PRUNE)
            time.sleep(0.2)
    return sent


def check(api, sent):
    eventually(lambda: api.post(_PRUNE).json()["remaining"] == 0)
    names = sorted(f"s{number}" for number in range(sent))
    # A trace with a wordless call waits a little for its logs.
    results = api.evaluated(sent)
    assert sorted((row["session_id"], row["status"], row["event_count"]) for row in results) == [
        (name, "done", 4) for name in names
    ]
    assert sorted(row["session_id"] for row in api.sessions()) == names
    assert sorted(row["session_id"] for row in api.walk("/v1/labels", "labels", limit=1000)) == names
    assert api.read("/v1/events/tool_names") == []
