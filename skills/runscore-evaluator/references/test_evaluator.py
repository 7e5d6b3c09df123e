from pathlib import Path

from evaluator import evaluate

from runscore.evaluator import EvalRequest


def exported(name):
    return EvalRequest.model_validate_json(Path(__file__).with_name("fixtures").joinpath(name).read_bytes())


def test_the_good_run_beats_the_bad_one():
    good, bad = (evaluate(exported(name)).scores for name in ("good.json", "bad.json"))
    assert good["tool_success"] > bad["tool_success"]


def test_an_empty_session_is_scored():
    empty = exported("good.json").model_copy(update={"events": [], "ended_at": None})
    assert evaluate(empty).scores == {"finished": 0, "tool_success": None}


def test_a_run_that_crashed_at_any_point_is_scored():
    whole = exported("good.json")
    for count in range(1, len(whole.events)):
        crashed = whole.model_copy(update={"events": whole.events[:count], "ended_at": None})
        assert evaluate(crashed).scores["finished"] == 0
