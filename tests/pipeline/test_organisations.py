"""The core keeps organisations apart. No route makes a second one yet, so this test does."""

import hashlib
import re

from runscore_contracts.states import Permission
from tests.support.api import Api, event, eventually, session_path
from tests.support.evaluator import done
from tests.support.servers import sql
from tests.support.spans import agent, export

OTHER_KEY = "the-other-organisations-key"


def add_evaluator(url, org_id, name, server):
    add = "INSERT INTO evaluators (org_id, name, endpoint, on_since) VALUES ($1, $2, $3, runscore_now())"
    sql(url, add, org_id, name, server.url)


def test_two_organisations_with_the_same_ids_share_nothing(start, settings, evaluator, second):
    url = settings["database_url"]
    org_id = sql(url, "INSERT INTO orgs (slug, name) VALUES ('other', 'Other') RETURNING id")[0][0]
    add_key = "INSERT INTO api_keys (org_id, name, digest, permissions) VALUES ($1, 'other', $2, $3)"
    sql(url, add_key, org_id, hashlib.sha256(OTHER_KEY.encode()).digest(), list(Permission))
    add_evaluator(url, org_id, "default", second)
    second.on_post = {**done(theirs=0.25), "evaluator_version": "theirs"}
    ours = start()

    def fill(api, word):
        api.add(event("agent_start", 0, "same"))
        api.add(event("tool_result", 1, "same", tool_name=word, error=word), event("agent_end", 2, "same"))
        api.post("/v1/traces", json=export(agent(1, None, word), service__version=word))
        api.evaluated(2)
        api.post("/v1/backfills", json={"agent_id": word})
        api.evaluated(3)
        eventually(lambda: api.read("/v1/backfills")["backfills"][0]["status"] == "done")
        api.post("/v1/dashboards", json={"name": word, "definition": {"filters": {"window": "all"}}})
        return api.new_key("events:add", name="same")

    def everything(api):
        api.post("/sign-in", data={"key": api.headers["authorization"].removeprefix("Bearer ")})
        (board,) = api.read("/v1/dashboards")["dashboards"]
        lists = "events events/summary events/error_summary events/tool_names events/releases sessions sessions/same"
        lists += " sessions/same/export evaluations evaluations/aggregate?bucket=day evaluations/score_keys"
        paths = [f"/v1/{path}" for path in f"{lists} evaluation-jobs backfills dashboards keys".split()]
        paths += ["/sessions", "/sessions/same", "/sessions.csv", f"/dashboards/{board['id']}"]
        return {path: api.get(path).raise_for_status().text for path in paths}

    our_key = fill(ours, "ours")
    before = everything(ours)
    with Api(ours.url, OTHER_KEY) as theirs:
        fill(theirs, "theirs")
        eventually(lambda: not sql(url, "SELECT FROM stale_days"))
        assert [path for path, text in everything(theirs).items() if re.search(r"\bours\b", text)] == []
        assert theirs.read("/v1/sessions/same")["event_count"] == 3
        assert (len(evaluator.posts), len(second.posts)) == (3, 3)

        board, backfill = (ours.read(f"/v1/{kind}")[kind][0]["id"] for kind in ("dashboards", "backfills"))
        foreign = [
            theirs.get(f"/v1/dashboards/{board}"),
            theirs.delete(f"/v1/dashboards/{board}"),
            theirs.post(f"/v1/backfills/{backfill}/cancel"),
            theirs.post(f"/v1/keys/{our_key['id']}/disable"),
            theirs.get(f"/payloads/{ours.events()[0]['id']}"),
        ]
        assert [response.status_code for response in foreign] == [404] * 5
        assert theirs.delete(session_path("same")).status_code == 200
        assert theirs.post("/v1/prune?before=2999-01-01").json() == {"deleted": 1, "remaining": 0}

    after = everything(ours)
    assert {path: text for path, text in after.items() if path.startswith("/v1")} == {
        path: text for path, text in before.items() if path.startswith("/v1")
    }
