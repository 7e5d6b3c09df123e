import uuid

import pytest

DEFINITION = {
    "filters": {"environment": ["prod"], "status": "done", "window": "30d", "score_filters": "tone:..0.5"},
    "display": {
        "featured_keys": ["tone"],
        "scores": {"cost": {"lower_is_better": True}},
        "clients_own": [1, "a\0"],
    },
}


@pytest.fixture
def api(start):
    return start("query")


def test_a_dashboards_whole_life(api):
    made = api.post(
        "/v1/dashboards", json={"name": "Quality", "description": "Daily", "definition": DEFINITION}
    )
    saved = made.json()
    path = f"/v1/dashboards/{uuid.UUID(saved['id'])}"
    assert (made.status_code, saved["definition"]) == (201, DEFINITION)
    assert api.read("/v1/dashboards") == {"dashboards": [saved]}
    assert api.read(path) == saved
    assert api.put(path, json=saved).json()["definition"] == DEFINITION

    replaced = api.put(path, json={"name": "Other", "definition": {"filters": {}, "display": {}}}).json()
    assert (replaced["name"], replaced["description"], replaced["definition"]) == (
        "Other",
        None,
        {"filters": {}, "display": {}},
    )
    assert replaced["created_at"] == saved["created_at"]
    assert replaced["updated_at"] != saved["updated_at"]

    assert api.delete(path).status_code == 200
    for response in (api.get(path), api.put(path, json=saved), api.delete(path), api.get("/v1/dashboards/x")):
        assert response.status_code == 404


@pytest.mark.parametrize(
    ("definition", "named"),
    [
        ('{"filters":{"window":"soon"}}', "definition.filters.window: 'soon' is not a duration"),
        ('{"filters":{"status":"finished"}}', "definition.filters.status: should be"),
        ('{"filters":{"score_filters":"tone"}}', "definition.filters.score_filters: 'tone' is not like"),
        ('{"display":{"panels":["pie"]}}', "definition.display.panels: should be"),
        ('{"display":{"own":NaN}}', "JSON"),
        (r'{"display":{"own":"\ud83d"}}', "half a surrogate pair"),
        ('{"own":' + "[" * 300 + "]" * 300 + "}", "nested too deeply"),
        ("[]", "definition:"),
        ("{", "JSON"),
    ],
    ids=range(9),
)
def test_a_definition_that_could_not_be_shown_is_refused_by_name(api, definition, named):
    body = f'{{"name":"d","definition":{definition}}}'
    response = api.post("/v1/dashboards", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == 422
    assert named in response.json()["error"]
