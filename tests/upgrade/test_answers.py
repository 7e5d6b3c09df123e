"""What a release stored must read the same in every later release.

The data is simulated, and `freeze` shows how it came to be. Tables and modules change from release to release, so
these tests go only through HTTP.
"""

from urllib.parse import urlsplit

import pytest

from runscore_ingest.otlp.stored_events import parse_stored_event
from runscore_store.records.sessions import profiling
from tests.support.api import Api, event, eventually, session_path
from tests.support.clock import move_clock
from tests.support.servers import with_database
from tests.upgrade.frozen import FIRST_SCHEMA, SCHEMAS, form_field, headers_for, session_under_review

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("upgraded")]
in_the_first_release = pytest.mark.parametrize("frozen", [FIRST_SCHEMA], indirect=True)
in_releases_with_organisations = pytest.mark.parametrize("frozen", SCHEMAS[1:], indirect=True)


def differences(frozen, given, where):
    """Yields each difference. A later release may add fields to an object, and may change nothing else."""
    if isinstance(frozen, dict) and isinstance(given, dict):
        for name, value in frozen.items():
            if name in given:
                yield from differences(value, given[name], f"{where}.{name}")
            else:
                yield f"{where}.{name} is missing"
    elif isinstance(frozen, list) and isinstance(given, list):
        if len(frozen) != len(given):
            yield f"{where} had {len(frozen)} items, and has {len(given)}"
        else:
            for index, pair in enumerate(zip(frozen, given, strict=True)):
                yield from differences(*pair, f"{where}[{index}]")
    elif not is_same_value(frozen, given, where):
        yield f"{where} was {frozen!r}, and is {given!r}"


def is_same_value(frozen, given, where):
    # The last digits of a t-test depend on the machine and on SciPy's version.
    if isinstance(frozen, float) and (".interval[" in where or where.endswith(".p_value")):
        return given == pytest.approx(frozen, rel=1e-9)
    return frozen == given and isinstance(frozen, bool) == isinstance(given, bool)


def without_the_boolean(body):
    """The first release stored the score `passed` and did not count it."""
    if isinstance(body, list):
        return [item for item in body if item != "passed"]
    figures = {name: body[name] for name in ("score_stats", "scores") if isinstance(body.get(name), list)}
    return body | {name: [row for row in rows if row["key"] != "passed"] for name, rows in figures.items()}


def changes_in(answer, frozen, api):
    response = api.get(answer["path"], headers=headers_for(answer, frozen.keys))
    where = f"{answer['path']} as {answer['key']}: "
    if response.status_code != answer["status"]:
        return [f"{where}the status was {answer['status']}, and is {response.status_code}"]
    if "text" in answer:
        return differences(answer["text"].encode(), response.content, f"{where}export")
    body = without_the_boolean(response.json()) if frozen.schema == FIRST_SCHEMA else response.json()
    if answer["path"] == "/v1/measures" and "measures" in body:
        # Cached tokens have become a measure since.
        body["measures"] = [one for one in body["measures"] if "cached_input_tokens" not in one["name"]]
    return differences(answer["body"], body, f"{where}body")


def browser_with_cookie(api, cookie):
    browser = Api(api.url, None)
    browser.cookies.set(f"runscore_{urlsplit(api.url).port}", cookie)
    return browser


async def read_marked_sessions_again(database):
    """Ingest does this in the background, but it would also release the held spans."""
    while due := await profiling.find_unprofiled_session_ids(database):
        for scope, session_ids in due.items():
            await profiling.profile_sessions(database, parse_stored_event, scope, session_ids)


def test_every_answer_of_the_release_is_given_again_and_its_sign_ins_still_work(frozen, upgraded, start):
    if frozen.schema != FIRST_SCHEMA:
        with_database(upgraded, read_marked_sessions_again)
    api = start("query")
    changes = [change for answer in frozen.answers for change in changes_in(answer, frozen, api)]
    assert not changes, "\n".join(changes)

    page = "/default/sessions/scored-0"
    with Api(api.url, None) as stranger, browser_with_cookie(api, frozen.secrets["cookie"]) as browser:
        assert stranger.get(page).is_redirect
        assert "Refund order 0" in browser.get(page).text
    with Api(api.url, None) as first, Api(api.url, None) as second:
        assert first.open_link(frozen.secrets["link"]).is_success
        assert "Refund order 0" in first.get(page).text
        assert second.get(frozen.secrets["link"]).status_code == 401


@in_the_first_release
def test_stored_booleans_and_texts_count_and_dashboards_settings_become_definitions(start):
    api = start("query")
    stored = [row["scores"]["passed"] for row in api.evaluations() if "passed" in (row["scores"] or {})]
    aggregate = api.read("/v1/evaluations/aggregate")
    (passed,) = (stat for stat in aggregate["score_stats"] if stat["key"] == "passed")
    assert (passed["count"], passed["avg"]) == (len(stored), pytest.approx(sum(stored) / len(stored)))
    assert {"key": "label", "count": len(stored), "values": {"terse": len(stored)}} in aggregate[
        "category_stats"
    ]
    (cost,) = (one for one in api.read("/v1/measures")["measures"] if one["defined_by"])
    assert (cost["name"], cost["lower_is_better"], cost["green"]) == ("cost", True, 2)


@in_releases_with_organisations
def test_members_sign_in_with_the_link_and_the_code_that_they_had_not_used(frozen, start):
    api = start("query")
    with Api(api.url, None) as browser, Api(api.url, None) as terminal:
        assert browser.open_link(frozen.secrets["member_link"]).is_success
        assert "Refund order 0 of [redacted] to [email]" in browser.get("/support/sessions/scored-0").text
        assert terminal.post("/api/auth/otp/verify", json=frozen.secrets["mailed_code"]).is_success
        assert terminal.read("/api/auth/session")["email"] == frozen.secrets["mailed_code"]["email"]


@in_releases_with_organisations
def test_a_review_goes_on_where_it_was_and_its_answers_still_count_as_random(frozen, start):
    api, review = start("query"), frozen.review
    with browser_with_cookie(api, review["cookie"]) as browser:
        page = browser.get(review["path"]).text
        assert f"{review['answered']} of {review['size']} labelled" in page
        assert session_under_review(page) == review["open_session"]
        answer = {"csrf": form_field(page, "csrf"), "place": form_field(page, "place"), "said": "y"}
        assert browser.post(review["path"], data=answer).is_redirect
    with Api(api.url, frozen.keys["support"]) as support:
        assert (
            support.read("/v1/agreement", score="tone/solved")["corrected"]["labels"]
            == review["answered"] + 1
        )


@in_releases_with_organisations
def test_each_organisations_settings_and_failure_states_apply_to_new_runs(frozen, start):
    api = start("ingest", "query")
    later = 30 * 24 * 3600
    run = [
        event("agent_start", later, "new", goal="Mail pat@example.org about ACCT-87654321"),
        event(
            "model_response", later + 1, "new", model="made-up-model", input_tokens=1000, output_tokens=100
        ),
        event("tool_result", later + 2, "new", tool_name="lookup", error="no order 77"),
        event("tool_result", later + 3, "new", tool_name="ship", error="HTTP 503"),
    ]
    with Api(api.url, frozen.keys["support"]) as support:
        api.add(*run)
        support.add(*run)
        in_default, in_support = (one.read(session_path("new")) for one in (api, support))
        groups = support.read("/v1/failures", session_id="new")["groups"]
    assert (in_default["goal"], in_default["cost_usd"]) == (run[0]["goal"], pytest.approx(0.013))
    assert (in_support["goal"], in_support["cost_usd"]) == (
        "Mail [email] about [redacted]",
        pytest.approx(0.65),
    )

    old_ids = {group["tool"]: group["id"] for group in frozen.body("/v1/failures", "support")["groups"]}
    states = {group["id"]: group["state"] for group in groups}
    assert states == {old_ids["lookup"]: "open", old_ids["ship"]: "muted"}


@in_releases_with_organisations
@pytest.mark.usefixtures("fixed_server")
def test_each_organisation_keeps_its_sessions_for_its_own_retention(frozen, upgraded, start):
    move_clock(upgraded, days=frozen.body("/v1/orgs/support", "support")["retention_days"] + 1)
    api = start("scheduler", "query")
    with Api(api.url, frozen.keys["support"]) as support:
        eventually(lambda: support.get(session_path("scored-0")).status_code == 404)
    assert api.get(session_path("scored-0")).status_code == 200
