"""Measures what a judge would send for a transcript, which is what its use of tokens is scaled by."""

import json

from runscore.judge import prompt
from runscore.judge.transcript import transcript_text_for_judge
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.jsontext import parse_payload
from runscore_contracts.rubrics import Rubric


def prompt_bytes(rubric: Rubric, transcript: bytes) -> int:
    """Returns 0 for a run that a judge does not send. Call this on a thread, because a long run takes a while."""
    run = EvalRequest.model_validate(parse_payload(transcript.decode()))
    if run.blind_spot:
        return 0
    text, _ = transcript_text_for_judge(run, rubric.max_transcript_characters, rubric.hide)
    reply_schema = json.dumps(prompt.response_format_for(rubric))
    return len((prompt.system_prompt_for(rubric) + text + reply_schema).encode())
