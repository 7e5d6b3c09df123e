"""Labels as the release with schema 0011 stored them, which had no definitions."""

import json
import uuid

import pytest

from tests.support.api import Api
from tests.support.labelled import label, post
from tests.support.servers import create_database, migrated, sql
from tests.upgrade.frozen import FrozenRelease, restore

_ADD = """
INSERT INTO labels (org_id, session_id, key, author, value, number, source, random)
VALUES (2, $1, $2, 'someone', $3::text::jsonb, $4, $5, false)
"""
_AUDIT_WIDENING = """
INSERT INTO audit_entries (org_id, at, actor, action, subject, detail)
SELECT 2, max(updated_at) + interval '1 hour', 'key admin', 'evaluator.changed', 'tone', 'filters: {}' FROM labels
"""
_SOME_UNLABELLED = """
SELECT session_id FROM evaluations WHERE evaluator = 'tone' EXCEPT SELECT session_id FROM labels LIMIT 5
"""
_STORED = {
    "mixed": [(True, "reviewer"), (False, "reviewer"), (4, "reviewer")],
    "Solved": [(2, "import")],
    "share": [(True, "import"), (0.5, "import")],
    "bits": [(1, "import"), (False, "user")],
    "stars": [(True, "user"), (5, "reviewer")],
}


@pytest.mark.slow
def test_stored_labels_open_whole_with_definitions_that_fit_and_the_filters_of_their_draws(
    server_urls, settings, start
):
    frozen = FrozenRelease("0011")
    url = restore(create_database(server_urls[0], f"labels_{uuid.uuid4().hex}"), frozen.schema)
    for key, given in _STORED.items():
        for place, (value, source) in enumerate(given):
            sql(url, _ADD, f"scored-{place}", key, json.dumps(value), float(value), source)
    sql(url, "INSERT INTO checks VALUES (2, 'tone/tone', 'mixed', NULL, 3)")
    # The judge `tone` had a filter when the frozen review was drawn. It is widened, and scores another agent.
    sql(url, "UPDATE evaluators SET filters = '{}' WHERE name = 'tone'")
    sql(url, _AUDIT_WIDENING)
    sql(
        url,
        "UPDATE sessions SET agent_id = 'other' WHERE org_id = 2 AND session_id IN ("
        + _SOME_UNLABELLED
        + ")",
    )
    settings.update(database_url=migrated(url))

    with Api(start("query").url, frozen.keys["support"]) as api:
        measures = [one for one in api.read("/v1/measures")["measures"] if one["label_kind"]]
        assert {one["name"][6:]: (one["label_kind"], one["high"]) for one in measures} == {
            **dict.fromkeys(("mixed", "bits", "solved", "thumbs"), ("yes_no", None)),
            **dict.fromkeys(("Solved", "stars", "grade"), ("scale", None)),
            "share": ("scale", 1),
            "reason": ("text", None),
        }
        for key, given in _STORED.items():
            assert [
                (one["value"], one["source"]) for one in api.read("/v1/labels", key=key)["labels"]
            ] == given
        found = api.read("/v1/agreement", score="tone/tone")
        assert (found["label"], found["label_threshold"], found["pairs"]) == ("mixed", 0.5, 2)
        assert post(api, label("new", 3, "Solved"), label("new", True, "solved"))["accepted"] == 2
        widened = api.read("/v1/agreement", score="tone/solved")
        assert (widened["corrected"], widened["other_draws"]) == (None, [{"agent_id": ["helpdesk"]}])
        assert (
            api.read("/v1/agreement", score="tone/solved", agent_id="helpdesk")["corrected"]["labels"] == 22
        )
