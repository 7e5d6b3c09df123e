"""An evaluator's name and filters, as docs/how-to/managing-evaluators.md describes them."""

import pytest

from runscore_contracts.evaluators import EvaluatorChange
from runscore_domain.errors import BadBodyError
from runscore_domain.evaluators import check_name, settings_to_store


@pytest.mark.parametrize("name", ["", "a" * 41, "Policy", "-policy", "a/b", "policy\n", "é", "run", "label"])
def test_a_name_is_up_to_40_plain_characters_and_no_measures_prefix(name):
    check_name("7_a-" * 10)
    with pytest.raises(BadBodyError, match="name"):
        check_name(name)


def test_a_change_holds_only_what_it_was_given_and_never_the_token():
    change = EvaluatorChange(paused=False, max_per_minute=None, token="made-up-token")
    assert settings_to_store(change) == {"paused": False, "max_per_minute": None}


def test_a_filters_single_value_becomes_a_list():
    change = EvaluatorChange(filters={"agent_id": "airline", "tag": ["plan:pro"]})
    assert settings_to_store(change) == {"filters": {"agent_id": ["airline"], "tag": ["plan:pro"]}}


@pytest.mark.parametrize(
    "filters",
    [
        {"evaluator_version": "v1"},
        {"category": "kind:refund"},
        {"agent": "a"},
        {"release": []},
        {"tag": "plan"},
    ],
)
def test_a_filter_on_results_or_one_that_is_unknown_empty_or_malformed_is_refused(filters):
    with pytest.raises(BadBodyError, match="filters"):
        settings_to_store(EvaluatorChange(filters=filters))


def test_a_judge_needs_a_model():
    with pytest.raises(BadBodyError, match="model"):
        settings_to_store(EvaluatorChange(judge={"criteria": {"tone": "Was it polite?"}}))
