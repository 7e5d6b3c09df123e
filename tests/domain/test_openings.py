"""What a session takes from its `agent_start` events: the earliest that says a thing wins, in any order of arrival."""

from datetime import UTC, datetime
from itertools import permutations

from runscore_domain.openings import Opening, openings_worth_keeping
from runscore_domain.tags import Tags


def at(second):
    return datetime(2026, 3, 1, 10, 0, second, tzinfo=UTC)


def in_every_order(*starts):
    """Each start is a second, a user, a task and tags. Returns the opening, which every order must agree on."""
    openings = []
    for order in permutations(starts):
        openings.append(Opening(at(order[0][0])))
        for second, user_id, task_id, tags in order:
            openings[-1].add_start_event(at(second), user_id, task_id, Tags(tags))
    assert all(one == openings[0] for one in openings)
    return openings[0]


def test_each_thing_comes_from_the_earliest_start_that_has_it():
    found = in_every_order(
        (1, None, "task-z", {"plan": "pro"}),
        (2, "zoe", "task-a", {"plan": "free", "region": "us"}),
        (3, "al", None, {"region": "eu"}),
    )
    assert (found.at, found.user_id, found.task_id) == (at(1), (at(2), "zoe"), (at(1), "task-z"))
    assert {key: value for key, (_, value) in found.tags.items()} == {"plan": "pro", "region": "us"}


def test_a_tie_in_time_does_not_go_by_arrival():
    found = in_every_order((1, "zoe", "a", {"plan": "pro"}), (1, "al", "b", {"plan": "free"}))
    assert found.user_id[1] in ("zoe", "al")


def test_past_32_tags_over_several_starts_the_latest_are_left_out_and_counted():
    early, late = ({f"{prefix}{number}": "v" for number in range(20)} for prefix in ("z", "a"))
    found = in_every_order((1, None, None, early), (2, None, None, late))
    assert (len(found.tags), found.tags_left_out) == (32, 8)
    assert found.tags.keys() >= early.keys()


def test_the_earliest_agent_with_no_parent_is_kept_however_many_agents_there_are():
    children = {f"child-{number}": Opening(at(0), has_parent=True) for number in range(50)}
    others = {f"other-{number}": Opening(at(2)) for number in range(50)}
    kept = openings_worth_keeping(children | others | {"own": Opening(at(1))})
    assert "own" in kept
    assert len(kept) < len(others)
    assert not kept.keys() & children.keys()


def test_agents_with_parents_are_kept_while_there_is_no_other():
    assert list(openings_worth_keeping({"child": Opening(at(0), has_parent=True)})) == ["child"]
