"""The order in which the release's processes start and stop, and what is stored between those moments."""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.support import running
from tests.support.api import SECRET_KEY, Api, eventually
from tests.upgrade.broker import read_streams
from tests.upgrade.freeze import access, default_org, support_org
from tests.upgrade.freeze.files import write_folder
from tests.upgrade.freeze.questions import ask, questions
from tests.upgrade.freeze.release import WAIT_SECS, Release, accepted, running_commit, stop
from tests.upgrade.frozen import HERE

REFUSED_WEBHOOKS = "webhooks WHERE attempts > 0"
EXPECTED_COUNTS = {
    "jobs WHERE attempt_count = 0 AND backfill_id IS NULL AND evaluator = 'default'": 2,
    "jobs WHERE session_id = 'retrying' AND failures_in_a_row = 1 AND next_attempt_at > now()": 1,
    "jobs WHERE session_id = 'polling' AND lease_until IS NULL AND next_attempt_at > now()": 2,
    "jobs WHERE lease_until > now()": 4,
    "jobs WHERE attempt_count > 0": 7,
    "jobs WHERE evaluator = 'resting' AND backfill_id IS NULL": 1,
    "(SELECT DISTINCT evaluator FROM backfill_items) AS backfills": 2,
    "recoveries": 2,
    "session_changes WHERE session_id = 'end-waiting'": 2,
    "spans": len(default_org.HELD_SPANS) + 1,
    "(SELECT DISTINCT session_id FROM parts) AS sessions": 1,
    "labels WHERE drawn <> number": 1,
    "alerts WHERE ended_at IS NULL": 2,
    REFUSED_WEBHOOKS: 2,
    "orgs WHERE deleted_at IS NOT NULL": 1,
}


def store_history_with_no_evaluator(release):
    scheduler = release.serve("scheduler", evaluator_endpoint="")
    eventually(lambda: release.count("evaluators WHERE off_since IS NOT NULL"))
    default_org.store_history(release)
    eventually(lambda: not release.count("session_changes"))
    stop(scheduler)


def score_runs(release, support):
    """Returns the scheduler, which goes on running."""
    has_timeout = "evaluators WHERE inactivity_timeout_secs IS NOT NULL"
    release.evaluator.on_config = {"inactivity_timeout_secs": 1}
    scheduler = release.serve(
        "scheduler",
        evaluator_config_refresh_secs=0.2,
        alert_check_secs=0.2,
        alert_webhook_urls=default_org.WEBHOOK["url"],
        alert_webhook_secret=default_org.WEBHOOK["secret"],
    )
    dispatcher = release.serve("dispatcher", evaluator_max_poll_duration_secs=1)
    eventually(lambda: release.count(has_timeout))
    default_org.configure(release)
    default_org.score_runs(release)
    release.evaluator.on_config = {}
    eventually(lambda: not release.count(has_timeout))
    support.score_runs()
    stop(dispatcher)
    return scheduler


def leave_jobs_in_flight(release, support):
    # Of three slots a backfill gets one, so it takes its sessions in order and stops at the first that is held.
    slots = {"evaluator_workers": 1, "evaluator_claim_batch": 3}
    dispatcher = release.serve("dispatcher", evaluator_request_timeout_ms=WAIT_SECS * 1000, **slots)
    default_org.leave_calls_in_flight(release)
    support.leave_calls_in_flight()
    dispatcher.kill()
    dispatcher.wait()
    default_org.queue_jobs_with_no_dispatcher(release)


def leave_a_deleted_org(release):
    """Its session is still stored, because no scheduler runs to remove it."""
    with release.query.new_org("closed") as owner, Api(release.ingest.url, None) as ingest:
        ingest.headers["Authorization"] = owner.headers["Authorization"]
        ingest.add_run("left-behind")
    accepted(release.query.delete("/v1/orgs/closed"))


def freeze(release, cleanup):
    commit, query = running_commit(), release.query
    folder = HERE / release.value("SELECT version_num FROM alembic_version")
    if folder.exists():
        sys.exit(f"{folder} exists, and what a release stored never changes")

    support = support_org.SupportOrg(release, cleanup)
    keys = access.make_keys(query) | {"support": support.key}
    members = access.add_members(release, support)
    store_history_with_no_evaluator(release)
    scheduler = score_runs(release, support)
    support.settle_failure_groups()
    review = support.leave_a_review_under_way()
    support.add_labels()

    leave_jobs_in_flight(release, support)
    default_org.raise_an_alert(release)
    support_webhook = support.define_measures_and_dashboards()
    eventually(lambda: release.count(REFUSED_WEBHOOKS) == 2)
    stop(scheduler)
    default_org.store_with_no_scheduler(release)
    support.store_with_no_scheduler()
    leave_a_deleted_org(release)
    stop(release.ingest_process)

    secrets = {
        "keys": keys | members,
        **access.leave_sign_ins(release, support, keys["reader"]),
        "webhook": default_org.WEBHOOK,
        "support_webhook": support_webhook,
        "secret_key": SECRET_KEY,
        "tokens": default_org.TOKENS | support_org.TOKENS,
    }
    asked = list(questions(query, support.query, keys.keys(), members.keys()))
    answers = [ask(query, secrets["keys"], question) for question in asked]
    unsteady = [one["path"] for one in answers if ask(query, secrets["keys"], one) != one]
    assert not unsteady, f"these answers change by themselves: {unsteady}"
    counts = {rows: release.count(rows) for rows in EXPECTED_COUNTS}
    assert counts == EXPECTED_COUNTS, f"the freeze lost a race: {counts.items() - EXPECTED_COUNTS.items()}"

    head = {
        "commit": commit,
        "frozen_at": release.value("SELECT now()").isoformat(),
        "secrets": secrets,
        "review": review,
        "to_send": default_org.requests_to_send(),
        "streams": read_streams(release.nats_url),
    }
    write_folder(folder, release.database_url, head, answers)
    print(f"Wrote {folder} from commit {commit}, with {len(answers)} answers.")


if __name__ == "__main__":
    running.forget_own_settings()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        freeze(Release(Path(scratch), stack), stack)
