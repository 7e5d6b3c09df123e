"""Reads the grades out of the model's reply. An error never quotes the reply."""

import json
import re
from contextlib import suppress
from typing import Any

from runscore.judge.errors import JudgeError
from runscore_contracts.rubrics import Criterion, CriterionKind, Rubric

_END_OF_THINKING = re.compile(r".*</think(?:ing)?>", re.DOTALL)
_OBJECT_START = re.compile(r'\{\s*"')
_MOST_OBJECTS_TRIED = 200
_YES_NO = {"true": True, "yes": True, "false": False, "no": False}
_NOT_APPLICABLE = ("null", "none", "n/a")


def parse_scores_and_reasoning(text: str, rubric: Rubric) -> tuple[dict[str, Any], dict[str, str]]:
    reply = _last_json_object_with_grades(text, rubric)
    scores, reasoning = {}, {}
    for name, criterion in rubric.criteria_by_name.items():
        match reply.get(name):
            case {"reasoning": str(why), "score": score}:
                scores[name], reasoning[name] = _score_from_grade(name, criterion, score), why
            case None:
                raise JudgeError(f"the model's reply has no grade for {name}")
            case _:
                raise JudgeError(f"the model's grade for {name} is not a reasoning with a score")
    return scores, reasoning


def _last_json_object_with_grades(text: str, rubric: Rubric) -> dict[str, Any]:
    """Returns the last object that has a criterion, because a model may first draft a grade or quote other JSON."""
    # A reply that is JSON as a whole is not cut, because a reasoning in it may quote the closing tag.
    if not _is_json(text) and (thinking := _END_OF_THINKING.match(text)):
        text = text[thinking.end() :]
    if text.lstrip().startswith("<think"):
        raise JudgeError("the model's reply ends within its thinking")
    found: list[dict[str, Any]] = []
    position = 0
    for _ in range(_MOST_OBJECTS_TRIED):
        if not (start := _OBJECT_START.search(text, position)):
            break
        position = start.end()
        with suppress(ValueError, RecursionError):
            value, position = json.JSONDecoder(strict=False).raw_decode(text, start.start())
            found.append(value)
    if not found:
        raise JudgeError("the model's reply is not the JSON object that it was asked for")
    return next((value for value in reversed(found) if value.keys() & rubric.criteria.keys()), found[-1])


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        json.loads(text, strict=False)
        return True
    return False


def _score_from_grade(name: str, criterion: Criterion, given: object) -> float | bool | str | None:
    word = str(given).strip().casefold()
    if criterion.kind is CriterionKind.CHOICE and given is not None:
        for choice in criterion.choices:
            if choice.casefold() == word:
                return choice
    if word in _NOT_APPLICABLE:
        return None
    if criterion.kind is CriterionKind.YES_NO and word in _YES_NO:
        return _YES_NO[word]
    with suppress(ValueError):
        if criterion.kind is CriterionKind.SCALE and 1 <= float(word) <= 5:
            return (float(word) - 1) / 4
    wanted = {
        CriterionKind.SCALE: "a score from 1 to 5",
        CriterionKind.YES_NO: "yes or no",
        CriterionKind.CHOICE: "one of its choices",
    }
    raise JudgeError(f"the model's grade for {name} is not {wanted[criterion.kind]}")
