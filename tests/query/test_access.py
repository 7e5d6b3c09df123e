import pytest

from tests.support.api import Api

ROUTES = [
    ("POST", "/events"),
    ("GET", "/events"),
    ("GET", "/evaluations"),
    ("GET", "/evaluations/aggregate"),
    ("GET", "/evaluations/environments"),
    ("GET", "/evaluation-jobs"),
    ("GET", "/sessions/s1/export"),
    ("POST", "/sessions/s1/re-evaluate"),
]


@pytest.mark.parametrize("prefix", ["", "/v1"])
def test_each_route_is_served_with_and_without_the_prefix_and_only_with_a_key(api, prefix):
    api.add_run()
    api.result()
    with Api(api.url, None) as anonymous, Api(api.url, "wrong") as stranger:
        for method, path in ROUTES:
            assert api.request(method, prefix + path).is_success
            for client in (anonymous, stranger):
                assert client.request(method, prefix + path).status_code == 401
        assert anonymous.read("/health") == anonymous.read("/ready") == {"status": "ok"}


def test_there_is_no_built_in_key(start):
    api = start("query", admin_key=None)
    for key in ("", "None", "admin"):
        assert api.get("/evaluations", headers={"Authorization": f"Bearer {key}".strip()}).status_code == 401


def test_what_is_not_there_is_a_json_error_and_never_a_redirect(api):
    for response in (api.get("/v1/evaluations/"), api.export("unknown"), api.re_evaluate("unknown")):
        assert (response.status_code, sorted(response.json())) == (404, ["error", "request_id"])
