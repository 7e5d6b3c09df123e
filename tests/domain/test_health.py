"""An evaluator's verdict, as docs/how-to/managing-evaluators.md lists them."""

from datetime import UTC, datetime, timedelta

import pytest

from runscore_contracts.evaluators import JobCounts
from runscore_domain.health import HealthSigns, assess_health, bad_share_after

NOW = datetime(2026, 3, 1, 10, tzinfo=UTC)


def ago(seconds):
    return NOW - timedelta(seconds=seconds)


def health(**facts):
    """Returns the health of an evaluator that is well, except for these signs and these figures of its jobs."""
    well = {
        "enabled": True,
        "created_at": ago(9000),
        "served_at": ago(1),
        "last_good_at": ago(5),
    }
    jobs = JobCounts(**{name: facts.pop(name) for name in list(facts) if name in JobCounts.model_fields})
    return assess_health(
        HealthSigns(**dict.fromkeys(HealthSigns._fields) | well | {"bad_share": 0} | facts), jobs, NOW
    )


def bad_call(trouble, seconds_ago=1):
    return {"trouble": trouble, "cause": "what it answered", "last_bad_at": ago(seconds_ago)}


IN_ORDER = {
    "off": {"enabled": False},
    "paused": {"paused": True},
    "token_unreadable": {"served_at": ago(16), "token_error": "it was saved under another SECRET_KEY"},
    "no_dispatcher": {"served_at": ago(16)},
    "rate_limited": bad_call("rate_limited"),
    "down": bad_call("down"),
    "token_refused": bad_call("token_refused"),
    "no_quota": bad_call("no_quota"),
    "failing": bad_call("failing"),
    "deferring": {"longest_polling_secs": 601},
    "behind": {"longest_due_secs": 31},
    "untried": {"last_good_at": None},
    "healthy": {},
}


@pytest.mark.parametrize("verdict", IN_ORDER)
def test_the_first_verdict_that_holds_is_given_and_a_bad_one_has_a_fix(verdict):
    with_all_later = {}
    for later in reversed(list(IN_ORDER)[list(IN_ORDER).index(verdict) :]):
        with_all_later |= IN_ORDER[later]
    assert health(**IN_ORDER[verdict]).verdict == health(**with_all_later).verdict == verdict
    assert bool(health(**with_all_later).fix) == (verdict not in ("untried", "healthy"))


def test_an_evaluator_just_within_every_limit_is_healthy():
    assert health(served_at=ago(14), longest_polling_secs=599, longest_due_secs=29).verdict == "healthy"


@pytest.mark.parametrize(("age_secs", "verdict"), [(14, "untried"), (16, "no_dispatcher")])
def test_a_new_evaluator_gives_the_dispatchers_fifteen_seconds_to_find_it(age_secs, verdict):
    assert health(created_at=ago(age_secs), served_at=None, last_good_at=None).verdict == verdict


@pytest.mark.parametrize(("seconds_ago", "verdict"), [(59, "rate_limited"), (61, "healthy")])
def test_a_429_shows_for_a_minute_though_calls_have_gone_well_since(seconds_ago, verdict):
    assert health(**bad_call("rate_limited", seconds_ago), slowed_at=ago(seconds_ago)).verdict == verdict


def test_a_token_that_only_another_service_cannot_read_is_no_matter_while_a_dispatcher_works():
    assert health(token_error="SECRET_KEY is not set").verdict == "healthy"


@pytest.mark.parametrize(("share", "verdict"), [(0.24, "healthy"), (0.25, "failing")])
def test_it_is_failing_while_a_quarter_of_its_latest_calls_fail(share, verdict):
    assert health(**bad_call("failing", 10), bad_share=share).verdict == verdict


@pytest.mark.parametrize(
    ("check", "verdict"),
    [
        ({"health_error": "HTTP 503"}, "down"),
        ({"health_error": "connection refused"}, "down"),
        ({"config_error": "HTTP 401"}, "token_refused"),
        ({"config_error": "HTTP 403"}, "token_refused"),
        ({"health_error": "HTTP 404", "config_error": "HTTP 404"}, "healthy"),
    ],
)
def test_a_failed_check_counts_until_a_call_goes_well_and_a_missing_route_never_does(check, verdict):
    assert health(**check, checked_at=ago(1)).verdict == verdict
    assert health(**check, checked_at=ago(10)).verdict == "healthy"


def test_the_share_of_bad_calls_follows_the_latest_calls():
    assert bad_share_after(0.4, good=0, bad=0) == 0.4
    assert bad_share_after(0, good=0, bad=1) < 0.25 < bad_share_after(0, good=5, bad=5)
    assert bad_share_after(1, good=300, bad=100) == pytest.approx(0.25)
