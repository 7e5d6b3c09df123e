"""Every route under /v1, and the permission that it must ask for."""

FACETS = "environments agent_ids event_types models tool_names hook_names error_types trigger_events releases"
ANY_KEY = None
PERMISSIONS = {
    "POST /events": "events:add",
    "GET /events": "events:read",
    "GET /events/summary": "events:read",
    "GET /events/feed": "events:read",
    "GET /events/error_summary": "events:read",
    **{f"GET /events/{facet}": "events:read" for facet in FACETS.split()},
    "GET /evaluations": "evaluations:read",
    "GET /evaluations/aggregate": "evaluations:read",
    "GET /evaluations/environments": "evaluations:read",
    "GET /evaluations/score_keys": "evaluations:read",
    "GET /evaluations/metric_keys": "evaluations:read",
    "GET /evaluation-jobs": "evaluations:read",
    "GET /status": "evaluations:read",
    "GET /sessions": "evaluations:read",
    "GET /sessions/{session_id}": "evaluations:read",
    "GET /sessions/{session_id}/export": "events:read",
    "POST /sessions/{session_id}/re-evaluate": "evaluations:trigger",
    "GET /dashboards": "dashboards:read",
    "POST /dashboards": "dashboards:write",
    "GET /dashboards/{dashboard_id}": "dashboards:read",
    "PUT /dashboards/{dashboard_id}": "dashboards:write",
    "DELETE /dashboards/{dashboard_id}": "dashboards:delete",
    "GET /keys": "keys:read",
    "POST /keys": "keys:create",
    "POST /keys/{key_id}/regenerate": "keys:regenerate",
    "POST /keys/{key_id}/disable": "keys:disable",
    "GET /auth/introspect": ANY_KEY,
    "POST /auth/sign-in-link": ANY_KEY,
}
