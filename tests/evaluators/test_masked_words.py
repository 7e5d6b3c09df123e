"""An evaluator's words are masked wherever they are shown or stored."""

from runscore_runtime.evaluator_client.client import Reply
from tests.support.api import eventually
from tests.support.evaluator import Answer
from tests.support.evaluators import end_sessions, wait_for_verdict
from tests.support.servers import dump_as_text

ADDRESS = "narwhal@example.com"


def test_no_trial_job_verdict_check_or_backfill_shows_what_redaction_masks(start, settings, evaluator):
    api = start(evaluator_max_attempts=2)
    assert api.patch("/v1/orgs/default", json={"redact": ["email", "card"]}).status_code == 200
    said = f"I looked up {ADDRESS}"
    evaluator.on_post = {
        "status": "done",
        "scores": {"who": said},
        "reasoning": {"who": said},
        "summary": said,
    }
    end_sessions(api, 6)
    api.evaluated(6)
    shown = [api.post("/v1/evaluators/try", json={"name": "default"}).text]

    evaluator.on_config = evaluator.on_post = Answer({"error": said}, 500, {"Retry-After": 600})
    api.add_run("retried")
    eventually(lambda: any(job["last_error"] for job in api.jobs()))
    shown += [str(api.jobs()), str(wait_for_verdict(api, "default", "failing")), api.get("/v1/status").text]

    evaluator.on_post = Answer({"error": said}, 400)
    backfill = api.post("/v1/backfills", json={}).json()
    shown.append(eventually(lambda: api.read(f"/v1/backfills/{backfill['id']}")["reason"]))
    for text in (*shown, dump_as_text(settings["database_url"])):
        assert ("I looked up" in text, "narwhal" in text) == (True, False), text


def test_a_long_refusal_is_not_cut_within_what_redaction_must_recognise():
    for secret in ("4111 1111 1111 1111", ADDRESS):
        for length in range(600):
            text = f"{'x' * length} {secret} is whose it is"
            said = Reply(400, text).describe_refusal()
            assert secret in said or secret[:2] not in said
