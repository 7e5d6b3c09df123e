"""Every page, the permissions that it must ask for, and what it needs to be given."""

import uuid

VIEW = {"dashboards:read", "evaluations:read"}
READING = VIEW | {"events:read", "labels:read"}
REVIEW = {"labels:add", "events:read", "evaluations:read"}
EDIT = VIEW | {"dashboards:write"}
SET_UP = {"evaluators:write", "events:read", "evaluations:read"}
NEEDS = {
    "GET /arrivals": {"events:read"},
    "GET /payloads/{event_id}": {"events:read"},
    "GET /sessions": {"evaluations:read"},
    "GET /sessions.csv": {"evaluations:read"},
    "GET /sessions/{session_id}/rail": {"evaluations:read"},
    "GET /sessions/{session_id}/download": {"events:read"},
    "GET /sessions/{session_id}/events/{event_id}/{digest}": {"events:read"},
    "POST /sessions/{session_id}/evaluations": {"evaluations:trigger"},
    "GET /evaluators": {"evaluations:read"},
    "GET /evaluators/work": {"evaluations:read"},
    "GET /evaluators/new": SET_UP,
    "POST /evaluators/new": SET_UP,
    "GET /evaluators/{name}/edit": SET_UP,
    "POST /evaluators/{name}/edit": SET_UP,
    "POST /evaluators/{name}/pause": SET_UP - VIEW,
    "POST /evaluators/{name}/delete": SET_UP - VIEW,
    "GET /dashboards": VIEW,
    "GET /dashboards/{dashboard_id}": VIEW,
    "GET /dashboards/{dashboard_id}/figures": VIEW,
    "POST /dashboards/{dashboard_id}/test-alert": {"dashboards:write"},
    "GET /compare/task": {"evaluations:read", "events:read"},
    "POST /compare/direction": {"dashboards:write"},
    "GET /dashboards/{dashboard_id}/why": VIEW,
    "GET /dashboards/new": EDIT,
    "POST /dashboards/new": EDIT,
    "GET /dashboards/{dashboard_id}/edit": EDIT,
    "POST /dashboards/{dashboard_id}/edit": EDIT,
    "POST /dashboards/{dashboard_id}/delete": {"dashboards:delete"},
    "GET /breakdown": {"evaluations:read"},
    "GET /why": {"evaluations:read"},
    "GET /failures": {"evaluations:read"},
    "POST /failures/{group_id}": {"dashboards:write"},
    "GET /choices": {"evaluations:read"},
    "GET /results": {"evaluations:read"},
    "GET /measures": {"evaluations:read"},
    "POST /measures": {"evaluations:read", "dashboards:write"},
    "GET /compare": {"evaluations:read"},
    "GET /backfill": {"evaluations:trigger"},
    "POST /backfill": {"evaluations:trigger"},
    "POST /backfill/{backfill_id}/cancel": {"evaluations:trigger"},
    "POST /backfill/{backfill_id}/resume": {"evaluations:trigger"},
    "GET /keys": {"keys:read"},
    "POST /keys": {"keys:create"},
    "POST /keys/{key_id}/regenerate": {"keys:regenerate"},
    "GET /keys/{key_id}/disable": {"keys:disable"},
    "POST /keys/{key_id}/disable": {"keys:disable"},
    "POST /sessions/{session_id}/labels": {"labels:add"},
    "POST /sessions/{session_id}/labels/{label_id}/remove": {"labels:add"},
    "GET /review": REVIEW,
    "POST /review": REVIEW,
    "GET /review/{review_id}": REVIEW,
    "POST /review/{review_id}": REVIEW,
    "GET /agreement": {"evaluations:read"},
    "POST /agreement": {"dashboards:write"},
    "GET /members": {"users:read"},
    "POST /members": {"users:create", "users:read", *READING},
    "GET /members/{user_id}": {"users:update", "users:read"},
    "POST /members/{user_id}": {"users:update", *READING},
    "GET /members/{user_id}/disable": {"users:delete"},
    "POST /members/{user_id}/disable": {"users:delete", *READING},
    "POST /members/{user_id}/enable": {"users:delete", *READING},
    "GET /members/{user_id}/remove": {"users:delete"},
    "POST /members/{user_id}/remove": {"users:delete", *READING},
    "GET /settings": {"settings:write"},
    "POST /settings": {"settings:write"},
    "POST /settings/webhooks/{webhook_id}/remove": {"settings:write"},
    "GET /audit": {"audit:read"},
}
OF_A_TASK = {
    "by": "time",
    "baseline": "2020-01-01..2040-01-01",
    "candidate": "2021-01-01..2040-01-01",
    "measure": "quality",
    "task": "t",
}
QUERIES = {
    "GET /compare/task": OF_A_TASK,
    "GET /agreement": {"score": "quality"},
    "GET /choices": {"of": "tool"},
    "GET /dashboards/{dashboard_id}/why": {"measure": "quality"},
}
SHOW_WHAT_IS_ALLOWED = {"GET /", "GET /sessions/{session_id}", "GET /organisations"}
FOR_THE_INSTANCE_ADMIN = {"POST /organisations", "POST /settings/delete", "POST /members/{user_id}/link"}
NEED_NOTHING = {
    "GET /sign-in/oidc",
    "GET /sign-in/oidc/callback",
    "GET /sign-in",
    "POST /sign-in",
    "POST /sign-out",
    "GET /static/{name}",
    "GET /queue",
}


def form_for(browser):
    """One that every page accepts."""
    fields = {
        "name": "made",
        "measure": "quality",
        "to": "muted",
        "email": "new@example.com",
        "preset": "own",
    }
    fields |= {
        "key": "quality",
        "label": "quality",
        "score": "quality",
        "value": "yes",
        "place": 0,
        "said": "y",
    }
    return {
        **fields,
        "csrf": browser.csrf,
        **dict.fromkeys(("nonce", "form_id"), str(uuid.uuid4())),
        "permission": "keys:create",
    }


def new_review(browser):
    """Returns its id."""
    form = {"csrf": browser.csrf, "nonce": uuid.uuid4().hex, "key": "own"}
    return browser.post("/review", data=form).headers["location"].rpartition("/")[2]
