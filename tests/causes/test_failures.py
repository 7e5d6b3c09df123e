import itertools
import re
from datetime import UTC, datetime

import pytest

import runscore
from runscore_domain.profiles import Profile
from runscore_domain.session_facts import SessionFacts
from runscore_ingest.events.parsing import parse_event
from tests.support.api import ADMIN_KEY, START, Api, event, eventually, lines
from tests.support.clock import move_clock
from tests.support.evaluator import done
from tests.support.servers import sql


def call(at, session_id, tool="pay", given=None, **result):
    named = {"tool_name": tool, "tool_call_id": "reused"}
    return event("tool_use", at, session_id, **named, input=given or {"n": at}), event(
        "tool_result", at + 0.5, session_id, **named, **result
    )


def run(session_id, at, *middle, **start):
    return (
        event("agent_start", at, session_id, **start),
        *middle,
        event("agent_end", at + 50, session_id, outcome="failed"),
    )


def kinds(api, **filters):
    return {
        (one["kind"], one["tool"]): one["sessions"] for one in api.read("/v1/failures", **filters)["groups"]
    }


@pytest.mark.parametrize("arrival", ["whole", "one by one", "backwards"])
def test_patterns_are_found_however_the_events_arrive(api, arrival):
    events = [
        *run(
            "loop",
            0,
            *(one for at in (1, 2, 3) for one in call(at, "loop", "look", "same", output="nothing")),
        ),
        *run("polls", 0, *(one for at in (1, 2, 3) for one in call(at, "polls", "look", "same", output=at))),
        *run("unanswered", 0, *call(1, "unanswered", output=1), call(2, "unanswered", "ship")[0]),
        *run("cut", 0, event("model_response", 1, "cut", stop_reason="MAX_TOKENS")),
    ]
    for batch in (
        [events] if arrival == "whole" else [[one] for one in events[:: -1 if arrival == "backwards" else 1]]
    ):
        api.add(*batch)
    assert kinds(api) == {("loop", "look"): 1, ("unanswered_call", "ship"): 1, ("cut_off", None): 1}


def test_a_quiet_run_has_never_ended_until_it_does(api, settings):
    api.add(event("agent_start"), call(1, "s1")[0])
    assert kinds(api) == {}
    move_clock(settings["database_url"], minutes=31)
    assert eventually(lambda: kinds(api)) == {("never_ended", None): 1, ("unanswered_call", "pay"): 1}
    api.add(call(1, "s1", output=1)[1], event("agent_end", 9))
    assert kinds(api) == {}


def test_a_group_leads_to_its_step_and_comes_back_only_with_a_newer_run(api, evaluator):
    evaluator.on_post = lambda call: done(ok=int(call.json["session_id"] == "fine"))
    api.add(
        *run(
            "second",
            100,
            *call(101, "second", error="card 2 declined"),
            *call(102, "second", error="card 3 declined"),
            release="2",
        )
    )
    api.add(*run("first", 0, *call(1, "first", error="card 1 declined"), release="1"), *run("fine", 200))
    api.evaluated(3)
    (group,) = api.read("/v1/failures", measures="ok")["groups"]
    assert (group["title"], group["events"], group["sessions"], group["first_release"]) == (
        "card <n> declined",
        3,
        2,
        "1",
    )
    assert (group["share"], sum(group["trend"]), group["effects"]) == (
        2 / 3,
        2,
        {"ok": {"count": 2, "avg": 0, "rest_avg": 1}},
    )
    steps = [api.events(session_id=name, event_type="tool_result")[0]["id"] for name in ("second", "first")]
    assert [one["event_id"] for one in group["examples"]] == steps

    def state_after(state, at):
        api.patch(f"/v1/failures/{group['id']}", json={"state": state}).raise_for_status()
        api.add(*run(f"r{at}", at, *call(at + 1, f"r{at}", error="card 9 declined")))
        return api.read("/v1/failures")["groups"][0]["state"]

    assert [state_after("resolved", 50), state_after("resolved", 300), state_after("muted", 400)] == [
        "resolved",
        "open",
        "muted",
    ]
    with Api(api.url, api.new_key("evaluations:read")["key"]) as limited:
        assert (
            "declined" not in limited.get("/v1/failures").text + limited.get("/v1/breakdown?by=failure").text
        )


def test_deleting_the_last_session_that_has_a_name_forgets_it(api, settings):
    api.add(*run("a", 0, *call(1, "a", error="no Ann"), user_id="ann", tags={"who": "ann", "plan": "pro"}))
    api.add(*run("b", 0, user_id="bo", tags={"plan": "pro"}))
    api.delete("/v1/sessions/a")
    assert [api.read(f"/v1/events/{kind}") for kind in ("user_ids", "tags", "failures")] == [
        ["bo"],
        ["plan:pro"],
        [],
    ]
    left = "SELECT title FROM failure_groups UNION SELECT value FROM facets WHERE kind = 'tag_key'"
    assert [row[0] for row in sql(settings["database_url"], left)] == ["plan"]


def test_a_new_failure_alerts_once_and_a_regression_says_why(start, evaluator, second):
    evaluator.on_post = lambda call: done(ok=int(call.json["events"][1]["payload"].get("model") != "small"))
    api = start(alert_webhook_urls=second.url, alert_webhook_secret="s", alert_check_secs=0.1)
    now = (datetime.now(UTC) - START).total_seconds()
    for number in range(160):
        name, at = f"s{number}", now - 3 * 86_400 + 1600 * number
        model = "small" if number > 115 and number % 3 else "large"
        errors = {1: "old 1", 158: "old 2", 159: "secret words"}
        api.add(
            *run(
                name,
                at,
                event("model_response", at + 1, name, model=model),
                *call(at + 2, name, error=errors.get(number)),
            )
        )
    api.evaluated(160)
    api.post("/v1/dashboards", json={"name": "d", "definition": {"alerts": ["failure_group", "regression"]}})
    eventually(lambda: len(second.posts) == 2)
    texts = {call.json["alert"]["kind"]: call.json["text"] for call in second.posts}
    assert re.fullmatch(
        r"Alert on d: A new failure, in 1 run within a day: pay: tool error \w+", texts["failure_group"]
    )
    assert "\nWhy? Runs that use the model small went from" in texts["regression"]


def test_an_evaluator_scores_only_the_runs_with_its_traits(api, second):
    api.post(
        "/v1/evaluators", json={"name": "e", "url": second.url, "filters": {"tag": "plan:pro", "tool": "pay"}}
    )
    for name, plan, tool in (("both", "pro", "pay"), ("plan", "pro", "ship"), ("tool", "free", "pay")):
        api.add(*run(name, 0, *call(1, name, tool), tags={"plan": plan}))
    api.evaluated(4)
    assert {row["session_id"] for row in api.sessions(evaluator="e", evaluation_state="filtered")} == {
        "plan",
        "tool",
    }


def test_stored_sessions_get_their_profiles_from_a_background_job(start, settings):
    history = [{"role": "user", "content": "Book it. " * 200}]
    api = start("ingest", "query")
    api.add(
        *run(
            "loop",
            0,
            *(one for at in (1, 2, 3) for one in call(at, "loop", given="x", error="no 1")),
            task_id="t",
            tags=["a"],
        ),
        *(event("model_request", at, "chat", model=f"m{at}", messages=history * (at + 1)) for at in range(5)),
        event("model_response", 9, "chat", model="gpt-4o", input_tokens="10", output_tokens="5"),
    )
    before = api.sessions(), api.read("/v1/failures")
    api.stop()
    blank = [*Profile.__struct_fields__, "input_tokens"]
    sql(settings["database_url"], "UPDATE sessions SET " + ", ".join(f"{name} = DEFAULT" for name in blank))
    sql(settings["database_url"], "DELETE FROM failure_groups")
    api = start("ingest", "query")
    eventually(lambda: (api.sessions(), api.read("/v1/failures")) == before)


def test_one_crash_is_one_group_named_for_the_step_that_failed(api):
    with runscore.Client(api.url, ADMIN_KEY) as client:
        with pytest.raises(ValueError, match="declined"), client.session("bot") as run, run.tool("pay"):
            raise ValueError("card 7 was declined")
        with pytest.raises(KeyError), client.session("bot") as run, run.sub_agent("helper"):
            raise KeyError("choices")
    groups = {(one["kind"], one["tool"], one["title"]) for one in api.read("/v1/failures")["groups"]}
    assert groups == {("tool_error", "pay", "card <n> was declined"), ("error", None, "'choices'")}


def test_an_error_that_only_repeats_a_steps_is_left_out_in_any_order_of_arrival():
    sent = [
        event("tool_result", 0, tool_name="pay", error="TimeoutError: the bank is slow"),
        event("error", 1, error_type="ToolError", message="Error running pay: the bank is slow"),
        event("error", 2, message="the report is empty", error_type="ValueError"),
        event("agent_end", 3, error="the report is empty"),
    ]
    for order in itertools.permutations(sent):
        facts = SessionFacts("s1")
        for one in order:
            facts.add_events([parse_event(lines(one).strip())])
        assert sorted((one.kind, one.events) for one in facts.failures.values()) == [
            ("error", 1),
            ("tool_error", 1),
        ]


def test_a_muted_group_stays_muted_when_its_errors_are_grouped_anew(start, settings):
    api, url = start("ingest", "query"), settings["database_url"]
    api.add(event("tool_result", tool_name="pay", error="declined"))
    (group,) = api.read("/v1/failures")["groups"]
    api.patch(f"/v1/failures/{group['id']}", json={"state": "muted"}).raise_for_status()
    sql(url, "UPDATE failure_groups SET id = 'earlier'")
    renamed = "replace(failures::text, $1, 'earlier')::jsonb,"
    renamed += " array_replace(traits, 'failure:' || $1, 'failure:earlier')"
    sql(url, f"UPDATE sessions SET (failures, traits, has_profile) = ({renamed}, false)", group["id"])
    eventually(lambda: api.read("/v1/sessions/s1")["failures"] == [group["id"]])
    assert [(one["id"], one["state"]) for one in api.read("/v1/failures")["groups"]] == [
        (group["id"], "muted")
    ]
