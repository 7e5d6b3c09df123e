"""Which of an event's tags are kept, as docs/reference/events.md describes it."""

import json

import pytest

from runscore_domain.tags import read_tags


def tags_from(value):
    return read_tags(json.dumps(value).encode())


def test_values_are_kept_as_text_and_a_number_keeps_its_spelling():
    found = read_tags(b'{"plan": "pr\\u00f6", "version": 1.10, "id": 12345678901234567890123, "beta": false}')
    assert found == ({"plan": "prö", "version": "1.10", "id": "12345678901234567890123", "beta": "false"}, 0)


def test_each_word_of_a_list_becomes_true():
    assert tags_from(["beta", "vip"]) == ({"beta": "true", "vip": "true"}, 0)


@pytest.mark.parametrize("nothing", [None, {}, [], {"plan": None}, {"plan": ""}])
def test_no_value_is_no_tag_and_no_warning(nothing):
    assert tags_from(nothing) == ({}, 0)


@pytest.mark.parametrize(
    "unfit", [{"a": {"b": 1}}, {"a": [1]}, {"a": "é" * 129}, {"k" * 257: "v"}, {"": "v"}]
)
def test_a_tag_that_is_nested_or_over_256_bytes_is_counted_and_costs_no_other(unfit):
    fitting = {"k" * 256: "é" * 128}
    assert tags_from(unfit | fitting) == (fitting, 1)


def test_past_32_keys_the_excess_is_counted_and_reported():
    found = tags_from({f"key-{number}": "v" for number in range(35)})
    assert (len(found.kept), found.left_out) == (32, 3)
    assert found.left_out_warning.startswith("3 tag")


@pytest.mark.parametrize("wrong_type", ["beta", 7, True])
def test_tags_of_the_wrong_type_are_reported(wrong_type):
    assert tags_from(wrong_type) == ({}, 1)


def test_no_nul_reaches_the_database():
    ((key, value),) = tags_from({"a\0b": "c\0d"}).kept.items()
    assert "\0" not in key + value
