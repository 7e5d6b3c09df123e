"""The form of an evaluator: its fields as they were typed, and the request that they make."""

import hashlib
import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams

from runscore.judge import rubric as rubrics
from runscore_contracts.evaluators import Evaluator, EvaluatorChange, EvaluatorKind
from runscore_contracts.fields import split_commas
from runscore_contracts.rubrics import CriterionKind, Rubric
from runscore_domain.errors import BadBodyError
from runscore_domain.evaluators import FILTERS, JUDGES_SETTLE_SECS
from runscore_runtime.http.errors import describe_invalid

Body = TypeVar("Body", bound=EvaluatorChange)


class CriterionFields(BaseModel):
    name: str = ""
    kind: str = CriterionKind.SCALE
    question: str = ""
    choices: str = ""

    @property
    def is_blank(self) -> bool:
        return not (self.name.strip() or self.question.strip())


class EvaluatorFields(BaseModel):
    """The form's fields. The token is never among them, so that it cannot get into a page."""

    is_judge: bool = False
    name: str = ""
    url: str = ""
    model: str = ""
    criteria: list[CriterionFields] = []
    context: str = ""
    hide: str = ""
    max_transcript_characters: str = ""
    request: str = ""
    filters: dict[str, list[str]] = {}
    sample_percent: str = "100"
    settle_secs: str = "0"
    max_concurrency: str = ""
    max_per_minute: str = ""
    is_folded: bool = False
    was: str = ""
    """A digest of the saved evaluator that the form was opened with."""

    @classmethod
    def new(cls, *, is_judge: bool) -> Self:
        if not is_judge:
            return cls()
        return cls(is_judge=True, settle_secs=str(JUDGES_SETTLE_SECS), criteria=[CriterionFields()])

    @classmethod
    def from_evaluator(cls, saved: Evaluator) -> Self:
        fields = cls(
            is_judge=saved.kind is EvaluatorKind.JUDGE,
            name=saved.name,
            url=saved.url or "",
            filters=saved.filters,
            sample_percent=f"{(100 * Decimal(repr(saved.sample_rate))).normalize():f}",
            settle_secs=f"{saved.settle_secs:.10g}",
            max_concurrency=str(saved.max_concurrency or ""),
            max_per_minute=str(saved.max_per_minute or ""),
            is_folded=saved.transcript == "folded",
        )
        if judge := saved.judge:
            fields.model, fields.context = judge.model or "", judge.context
            fields.criteria, fields.hide = list(_criterion_fields_for(judge)), ", ".join(judge.hide)
            fields.max_transcript_characters = str(judge.max_transcript_characters)
            fields.request = json.dumps(judge.request, ensure_ascii=False) if judge.request else ""
        fields.was = hashlib.sha256(fields.model_dump_json().encode()).hexdigest()
        return fields

    @classmethod
    def from_form(cls, form: QueryParams) -> Self:
        # A browser sends each line break of a text box as CRLF.
        texts = {
            name: form[name].replace("\r\n", "\n").strip()
            for name, field in cls.model_fields.items()
            if field.annotation is str and name in form
        }
        columns = (form.getlist(f"criterion_{name}") for name in CriterionFields.model_fields)
        criteria = [
            CriterionFields(name=name, kind=kind, question=question.replace("\r\n", "\n"), choices=choices)
            for name, kind, question, choices in zip(*columns, strict=False)
        ]
        chosen = {name: list(filter(None, form.getlist(f"filter_{name}"))) for name in FILTERS}
        return cls(
            **texts,
            is_judge="is_judge" in form,
            is_folded="is_folded" in form,
            filters={name: values for name, values in chosen.items() if values},
            criteria=criteria,
        )

    def add_shipped(self, name: str) -> None:
        kept = [one for one in self.criteria if not one.is_blank]
        is_shipped = name in rubrics.shipped_rubric_names()
        shipped = _criterion_fields_for(rubrics.load_merged_rubric([name])) if is_shipped else ()
        self.criteria = kept + [one for one in shipped if all(one.name != other.name for other in kept)]

    def filters_and_sample(self) -> dict[str, Any]:
        percent = _parse_number("The sample", self.sample_percent.removesuffix("%"))
        if percent is None or not 0 <= percent <= 100:
            raise BadBodyError("The sample: give a percentage from 0 to 100")
        return {"filters": self.filters, "sample_rate": float(Decimal(repr(percent)) / 100)}

    def to_request(self, kind: type[Body], **more: Any) -> Body:
        """`more` has the URL and the token, where they are to be sent."""
        given = {
            **self.filters_and_sample(),
            "settle_secs": _parse_number("The quiet to wait for", self.settle_secs) or 0,
            "max_concurrency": _parse_number("Calls at once", self.max_concurrency),
            "max_per_minute": _parse_number("Calls a minute", self.max_per_minute),
            "transcript": "folded" if self.is_folded else "full",
            **({"judge": self._rubric()} if self.is_judge else {}),
        }
        try:
            return kind.model_validate(given | more)
        except ValidationError as error:
            raise describe_invalid(error.errors()[0], "body") from None

    def _rubric(self) -> dict[str, Any]:
        criteria: dict[str, Any] = {}
        for one in (one for one in self.criteria if not one.is_blank):
            if not (name := one.name.strip()) or not one.question.strip():
                raise BadBodyError("Each criterion needs a name and a question")
            if name in criteria:
                raise BadBodyError(f"Two criteria are named {name}")
            choices = split_commas([one.choices]) if one.kind == CriterionKind.CHOICE else []
            if one.kind == CriterionKind.CHOICE and len(set(choices)) < 2:
                raise BadBodyError(f"{name}: give two or more choices, with commas between them")
            criteria[name] = {"question": one.question, "kind": one.kind, "choices": choices}
        if not (criteria and self.model):
            raise BadBodyError(
                "Say which model grades" if criteria else "Write a criterion, or start from a rubric"
            )
        try:
            request = json.loads(self.request or "{}")
        except (ValueError, RecursionError):
            raise BadBodyError(
                'More fields for the provider: write JSON, as in {"reasoning_effort": "low"}'
            ) from None
        rubric = {"model": self.model, "criteria": criteria, "context": self.context, "request": request}
        most = _parse_number("The longest transcript", self.max_transcript_characters)
        limit = {"max_transcript_characters": most} if most else {}
        return {**rubric, "hide": split_commas([self.hide]), **limit}


def _criterion_fields_for(rubric: Rubric) -> Iterator[CriterionFields]:
    for name, one in rubric.criteria_by_name.items():
        yield CriterionFields(name=name, kind=one.kind, question=one.question, choices=", ".join(one.choices))


def _parse_number(label: str, text: str) -> float | None:
    try:
        number = float(text) if text else None
    except ValueError:
        raise BadBodyError(f"{label}: give a number") from None
    return int(number) if number is not None and number.is_integer() else number
