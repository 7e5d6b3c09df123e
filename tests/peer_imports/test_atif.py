"""Trajectories made by hand, after Harbor's models."""

from datetime import UTC, datetime

import pytest

from tests.support.peer_imports import read_runs, read_session, write_json

ASKED = {"source": "user", "message": "Fix the build.", "timestamp": "2026-03-01T10:00:00Z"}
METRICS = {"prompt_tokens": 100, "completion_tokens": 10}


def trajectory(*steps, name="terminus", **fields):
    agent = {"name": name, "version": "2.0", "model_name": "gpt-4o-mini"}
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": "run-1",
        "agent": agent,
        "steps": list(steps),
        **fields,
    }


def reply(words, *results, calls=(), **fields):
    tool_calls = [{"tool_call_id": one, "function_name": "bash", "arguments": {"run": one}} for one in calls]
    step = {"source": "agent", "message": words, "tool_calls": tool_calls, "metrics": METRICS}
    return step | {"observation": {"results": list(results)}} | fields


def test_a_trials_result_gives_the_task_the_rewards_and_the_failure(tmp_path):
    result = {
        "task_name": "fix-build",
        "verifier_result": {"rewards": {"reward": 0.0}},
        "verifier": {"finished_at": "2026-03-01T10:09:00Z"},
        "exception_info": {"exception_type": "AgentTimeoutError", "exception_message": "Out of time."},
    }
    write_json(tmp_path / "result.json", result)
    session = read_session(
        write_json(tmp_path / "agent" / "trajectory.json", trajectory(ASKED, reply("Hm.")))
    )
    assert (session.start["task_id"], session.start["release"]) == ("fix-build", "2.0")
    assert session.of_type("error")[0]["error_type"] == "AgentTimeoutError"
    assert [event["outcome"] for event in session.of_type("agent_end")] == ["error"]
    assert [(one.evaluator, one.scores, one.completed_at) for one in session.results] == [
        ("harbor", {"reward": 0}, datetime(2026, 3, 1, 10, 9, tzinfo=UTC))
    ]


def test_sub_agents_and_a_continuation_join_the_session_and_count_once(tmp_path):
    references = [{"trajectory_id": "inner"}, {"trajectory_path": "summary.json"}]
    delegating = reply("", {"source_call_id": "c1", "subagent_trajectory_ref": references}, calls=["c1"])
    inner = trajectory(reply("Found it."), name="searcher", trajectory_id="inner")
    files = {
        "summary.json": trajectory(reply("So far, nothing."), session_id="other"),
        "next.json": trajectory(
            delegating | {"is_copied_context": True}, reply("Fixed."), session_id="run-1-cont"
        ),
        "first.json": trajectory(
            ASKED, delegating, subagent_trajectories=[inner], continued_trajectory_ref="next.json"
        ),
    }
    session = read_session(*(write_json(tmp_path / name, one) for name, one in files.items()))
    starts = [(event["agent_id"], event.get("parent_id")) for event in session.of_type("agent_start")]
    assert sorted(starts) == [
        ("searcher", "terminus"),
        ("terminus", None),
        ("terminus/sub-agent", "terminus"),
    ]
    assert (session.total("input_tokens"), session.conversation.answer, session.problems) == (
        400,
        "Fixed.",
        [],
    )


def test_a_reference_to_a_file_outside_the_folder_is_named_and_not_followed(tmp_path):
    write_json(tmp_path / "private.json", trajectory(reply("Private.")))
    first = trajectory(ASKED, reply("Done."), continued_trajectory_ref="../private.json")
    session = read_session(write_json(tmp_path / "run" / "first.json", first))
    assert session.conversation.answer == "Done."
    assert session.problems == ["run-1 refers to ../private.json, which is not in its folder"]


def test_results_find_their_calls_and_say_which_failed(tmp_path):
    steps = [
        reply("", {"content": "the screen"}, calls=["a", "b"]),
        reply(
            "",
            {"source_call_id": "c", "content": "denied", "extra": {"tool_result_is_error": True}},
            calls=["c"],
        ),
        reply("", {"content": "A log says: Exit code: 1"}, calls=["d"], llm_call_count=0, metrics=None),
    ]
    session = read_session(write_json(tmp_path / "run", trajectory(ASKED, *steps)))
    assert [(call.id, call.output, call.error) for call in session.conversation.tool_calls] == [
        ("a", None, None),
        ("b", "the screen", None),
        ("c", "denied", "denied"),
        ("d", "A log says: Exit code: 1", None),
    ]
    assert len(session.of_type("model_response")) == 2
    assert session.events[-1]["outcome"] == "ended"


def test_a_bad_step_is_named_and_costs_no_other(tmp_path):
    session = read_session(write_json(tmp_path / "run", trajectory(ASKED, {"message": "x"}, reply("Done."))))
    assert (session.problems, session.conversation.answer) == (["step 2 of run-1 has no 'source'"], "Done.")


def test_a_trajectory_with_no_id_times_or_counts_by_step_is_read_the_same_each_time(tmp_path):
    totals = {
        "total_prompt_tokens": 70,
        "total_completion_tokens": 7,
        "total_cached_tokens": 20,
        "total_steps": 2,
    }
    steps = ASKED | {"timestamp": None}, reply("Done.", metrics=None)
    bare = trajectory(*steps, session_id=None, final_metrics=totals)
    (run,) = read_runs(write_json(tmp_path / "one", bare))
    assert run.is_undated
    assert [run] == read_runs(write_json(tmp_path / "copy", bare))
    session = read_session(tmp_path / "one")
    assert [session.total(unit) for unit in ("input_tokens", "cached_input_tokens", "output_tokens")] == [
        70,
        20,
        7,
    ]


@pytest.mark.parametrize("references", [0, 2])
def test_an_embedded_sub_agent_counts_once_however_often_it_is_referred_to(tmp_path, references):
    result = {"subagent_trajectory_ref": [{"trajectory_id": "inner"}] * references}
    inner = trajectory(reply("Found it."), name="searcher", trajectory_id="inner")
    whole = trajectory(ASKED, reply("Fixed.", result), subagent_trajectories=[inner])
    session = read_session(write_json(tmp_path / "run", whole))
    assert (session.total("input_tokens"), session.conversation.answer) == (200, "Fixed.")
