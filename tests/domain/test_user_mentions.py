import json

import pytest

from runscore_domain.user_mentions import json_names_user, text_in_every_spelling

USER = 'zoë "z"/7@example.com'


@pytest.mark.parametrize(
    "span",
    [
        {"attributes": {"user.id": USER, "note": "\\u0000 \0"}},
        {"resource": {"enduser.id": USER}},
        {"attributes": {"ai.telemetry.metadata.userId": USER}},
        {"attributes": {"metadata": json.dumps({"more": json.dumps([{"user_id": USER}])})}},
        {"events": [{"attributes": {"user": {"id": USER}}}]},
    ],
)
def test_a_user_is_found_at_any_depth_and_in_json_within_a_string(span):
    for text in (json.dumps(span), json.dumps(span, ensure_ascii=False)):
        assert text_in_every_spelling(USER) in text
        assert json_names_user(text, ["other", USER])
        assert not json_names_user(text, [USER[:-1]])


@pytest.mark.parametrize("metadata", ['{"user_id": 17}', '{"user_id": "17", "cut": "of', "{'user_id': '17'}"])
def test_a_user_is_found_as_a_number_and_in_text_that_is_not_quite_json(metadata):
    text = json.dumps({"attributes": {"metadata": metadata}})
    assert (json_names_user(text, ["17"]), json_names_user(text, ["1"])) == (True, False)


def test_the_same_value_in_another_field_names_no_user():
    assert not json_names_user(json.dumps({"attributes": {"order_id": "17", "user": {"age": 17}}}), ["17"])
