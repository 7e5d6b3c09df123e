"""Judges that the dispatchers run, against a provider that misbehaves."""

import json

import pytest

from runscore_contracts.limits import MIB
from tests.support.api import ADMIN_KEY, event, eventually, shared
from tests.support.evaluator import Answer, in_turn
from tests.support.evaluators import TONE, add, change, end_sessions, grades, provider_reply, wait_for_verdict

GRADE = json.dumps({"tone": {"reasoning": "It said </think>.", "score": 5}})
CRITERIA = {
    "tone": "Was it polite?",
    "solved": {"question": "Was it solved?", "kind": "yes_no"},
    "topic": {"question": "What was it about?", "choices": ["Refund", "Other"]},
}


@pytest.fixture
def api(start):
    return start(evaluator_endpoint=None)


def tried(api, provider, answer, **judge):
    provider.on_post = answer
    (result,) = api.post("/v1/evaluators/try", json={"url": provider.url, "judge": TONE | judge}).json()[
        "results"
    ]
    return result


def test_a_judge_grades_each_kind_hides_what_it_must_not_see_and_counts_its_cost(api, second, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment")
    second.on_post = grades(tone="4", solved="Yes", topic="refund")
    url, judge = (
        f"{second.url}/openai/d?api-version=2026-01-01",
        TONE | {"criteria": CRITERIA, "hide": ["reward"]},
    )
    assert add(api, "slow", url, judge=judge, paused=True)["settle_secs"] == 120
    add(api, "tone", url, judge=judge, token="k", settle_secs=0)
    api.add(event("agent_end", reward=0.125, tags={"reward": 0.125, "plan": "pro"}))
    result = api.result()
    assert result["scores"] == {"tone": 0.75, "solved": True, "topic": "Refund"}
    (call,) = second.posts
    assert (call.path, call.headers["api-key"]) == ("/openai/d/chat/completions?api-version=2026-01-01", "k")
    assert (b"0.125" in call.body, b"pro" in call.body, "temperature" in call.json) == (False, True, False)
    assert call.json["response_format"]["json_schema"]["schema"]["required"] == list(CRITERIA)
    assert second.config_reads == []
    paid = {"input_tokens": 1000, "output_tokens": 100, "cost_usd": pytest.approx(0.00021)}
    assert api.read("/v1/evaluators/tone")["usage"] == paid
    (estimate,) = api.post("/v1/backfills?dry_run=true&evaluator=tone").json()["evaluators"].values()
    assert {name: estimate[name] for name in paid} == paid


def test_an_estimate_goes_by_real_calls_of_the_same_model_and_says_how_sure_it_is(api, second, commands):
    def estimate(client=api):
        return client.post("/v1/backfills?dry_run=true&evaluator=tone").json()["evaluators"]["tone"]

    end_sessions(api, 10)
    second.on_post = provider_reply(GRADE, usage={"prompt_tokens": 900, "completion_tokens": 2000})
    trial = api.post("/v1/evaluators/try", json={"url": second.url, "judge": TONE}).json()["results"]
    add(api, "tone", second, judge=TONE)
    found = estimate()
    assert (found["basis"], found["measured_calls"]) == ("this_rubric", 3)
    assert found["cost_usd"] == pytest.approx(10 * trial[0]["usage"]["cost_usd"], rel=0.01)
    assert found["lowest_cost_usd"] < found["cost_usd"] < found["highest_cost_usd"]
    said = commands.run("backfill", "--dry-run", runscore_url=api.url, runscore_key=ADMIN_KEY).stdout
    assert "going by 3 real calls." in said

    change(api, "tone", judge=TONE | {"context": "It sells shoes."})
    assert (estimate()["basis"], estimate()["highest_cost_usd"] > found["highest_cost_usd"]) == (
        "other_rubric",
        True,
    )
    change(api, "tone", judge=TONE | {"model": "gpt-4o"})
    assert (estimate()["basis"], estimate()["highest_cost_usd"]) == ("guess", None)

    with api.new_org("other") as other:
        other.add_run()
        body = {"name": "tone", "url": second.url, "judge": TONE}
        api.post("/v1/evaluators", json=body, headers={"X-Runscore-Org": "other"})
        assert estimate(other)["basis"] == "guess"


def test_the_grade_is_the_models_final_one(api, second):
    api.add_run()
    draft = GRADE.replace("5", "1").replace("</think>", "")
    for content in (
        GRADE,
        f"Perhaps {draft}, or not.</think>\n{draft.replace('1', '5')}",
        f'It sent {{"pier": 1}}. {draft} No:\n```json\n{draft.replace("1", "5")}\n``` as for {{"pier": 2}}.',
        [
            {"type": "thinking", "thinking": [{"type": "text", "text": draft}]},
            {"type": "text", "text": GRADE},
        ],
    ):
        assert tried(api, second, provider_reply(content))["scores"] == {"tone": 1}, content
    assert "within its thinking" in tried(api, second, provider_reply(f"<think>{draft}"))["error"]
    assert tried(api, second, provider_reply(GRADE), model="our-own")["usage"]["cost_usd"] is None
    assert api.evaluations() == []


def refusal(status, **error):
    return Answer({"error": error}, status)


def test_an_error_names_its_cause_and_quotes_nothing(api, second):
    api.add(event("agent_end", summary="a few words " * 2000))
    for answer, cause in [
        (provider_reply(None, refusal="PRIVATE"), "refused to grade"),
        (provider_reply(None, "content_filter"), "content filter"),
        (refusal(400, code="content_filter", message="PRIVATE"), "content filter"),
        (refusal(400, param="temperature", message="PRIVATE"), "the parameter `temperature`"),
        (refusal(400, message="PRIVATE: 'max_tokens' is not supported"), "the parameter `max_tokens`"),
        (refusal(400, code="context_length_exceeded", message="PRIVATE"), "does not fit the model's context"),
        (refusal(429, code="insufficient_quota", message="PRIVATE"), "quota or credit is spent"),
        (refusal(404, code="model_not_found", message="PRIVATE"), "no such model"),
        (Answer(b"PRIVATE", 404), "is its URL right"),
        (provider_reply(GRADE, usage={"prompt_tokens": 4096}), "read only 4,096 tokens"),
        (provider_reply(GRADE[:9], "length"), "max_completion_tokens"),
        (Answer(b" " * 5 * MIB), "over the limit"),
    ]:
        error = tried(api, second, answer, request={"max_tokens": 9})["error"]
        assert (cause in error, "PRIVATE" in error) == (True, False), error


def test_a_provider_without_structured_output_is_asked_without_from_then_on(api, second):
    unsupported = refusal(400, message="response_format is not supported")
    second.on_post = lambda call: unsupported if "response_format" in call.json else provider_reply(GRADE)
    add(api, "tone", second, judge=TONE, settle_secs=0)
    for name in ("a", "b"):
        api.add_run(name)
        assert api.result(name)["scores"] == {"tone": 1}
    assert len(second.posts) == 3


def test_a_delay_in_the_body_is_heeded_and_spent_quota_is_not_retried(api, second):
    busy = refusal(200, code=429, message="Please try again in 3.5s.")
    second.on_post = in_turn(busy, provider_reply(GRADE), refusal(429, code="insufficient_quota"))
    add(api, "tone", second, judge=TONE, settle_secs=0)
    api.add_run()
    assert (api.result()["attempt_count"], second.posts[1].at - second.posts[0].at >= 3.5) == (2, True)
    api.add_run("broke")
    failed = api.result("broke")
    assert (failed["attempt_count"], failed["evaluator_version"]) == (1, api.result()["evaluator_version"])
    wait_for_verdict(api, "tone", "no_quota")


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        *(
            (name, {"helpfulness": 1})
            for name in ("closing-think-only-draft", "prose-quotes-json", "content-list")
        ),
        ("grade-in-reasoning-content", {"helpfulness": 1}),
        ("error-in-200", {"helpfulness": 0}),
        ("filtered-reply", "content filter"),
        ("temperature", "temperature"),
    ],
)
def test_awkward_replies(api, second, name, outcome):
    reply = json.loads(shared(f"inputs/judge/{name}.reply.json").read_text())
    second.on_post = in_turn(Answer(reply["body"], reply["http_status"]), grades(helpfulness=1))
    add(
        api, "judge", second, judge={"model": "m", "criteria": {"helpfulness": "Did it help?"}}, settle_secs=0
    )
    api.add_run()
    result = api.result()
    assert outcome in result["error"] if isinstance(outcome, str) else result["scores"] == outcome


@pytest.mark.parametrize(
    ("name", "prices", "usage"),
    [
        ("stated-cost", {}, {"output_tokens": 50, "cost_usd": 0.0123}),
        ("thinking-only-in-total", {}, {"output_tokens": 1000, "cost_usd": 0.0028}),
        ("thinking-only-in-total", {"input": 1, "output": 2}, {"output_tokens": 1000, "cost_usd": 0.003}),
    ],
)
def test_a_judges_call_is_priced_as_any_other(api, second, name, prices, usage):
    reply = json.loads(shared(f"inputs/judge/{name}.reply.json").read_text())
    second.on_post = reply["body"]
    api.patch("/v1/orgs/default", json={"prices": {reply["model"]: prices} if prices else {}})
    rubric = {"model": reply["model"], "criteria": {"helpfulness": "Did it help?"}}
    add(api, "judge", second, judge=rubric, settle_secs=0)
    api.add_run()
    api.evaluated(evaluator="judge")
    assert api.read("/v1/evaluators/judge")["usage"] == {"input_tokens": 1000, **usage}


def test_the_commands_try_add_change_and_delete_a_judge(api, second, commands):
    def run(*arguments):
        return commands.run(
            "evaluators", *arguments, runscore_url=api.url, runscore_key=ADMIN_KEY, my_key="sk-1"
        )

    second.on_post = grades(helpfulness=5)
    api.add_run("old")
    judge = "--rubric", "helpfulness", "--model", "gpt-4o-mini", "--token-env", "MY_KEY"
    assert "$0.0002" in run("try", "--url", second.url, *judge).stdout
    assert (
        "backfill"
        in run("add", "help", second.url, *judge, "--filter", "agent=bot", "--sample", "10%").stderr
    )
    changed = json.loads(
        run("change", "help", "--sample", "1", "--settle", "0", "--model", "m", "--json").stdout
    )
    assert (changed["filters"], changed["judge"]["model"], changed["has_token"]) == (
        {"agent_id": ["bot"]},
        "m",
        True,
    )
    api.add_run()
    api.result()
    assert second.posts[-1].headers["authorization"] == "Bearer sk-1"
    eventually(lambda: "healthy" in run().stdout)
    assert "help/helpfulness" in commands.run("sessions", runscore_url=api.url, runscore_key=ADMIN_KEY).stdout
    assert ("paused" in run("pause", "help").stdout, "1 scored" in run("resume", "help").stdout) == (
        True,
        True,
    )
    assert [run(*wrong).returncode for wrong in (("show", "x/y"), ("change", "help", "--sample", "10"))] == [
        5,
        2,
    ]
    assert (run("delete", "help").returncode, api.read("/v1/evaluators")) == (0, {"evaluators": []})
