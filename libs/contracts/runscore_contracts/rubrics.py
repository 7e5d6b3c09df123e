"""Defines the rubric: what a judge is asked about each run."""

from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from runscore_contracts.fields import refuse_nul

_Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(refuse_nul)]
_Choice = Annotated[_Words, StringConstraints(max_length=60)]
_OURS_TO_SET = ("model", "messages", "stream")


class CriterionKind(StrEnum):
    SCALE = "scale"
    """A grade from 1 to 5 is stored as a score from 0 to 1."""
    YES_NO = "yes_no"
    CHOICE = "choice"


class Criterion(BaseModel, extra="forbid"):
    question: _Words
    kind: CriterionKind = CriterionKind.SCALE
    choices: list[_Choice] = Field(default=[], max_length=50)

    @model_validator(mode="after")
    def _check_choices_match_kind(self) -> Self:
        if self.choices and "kind" not in self.model_fields_set:
            self.kind = CriterionKind.CHOICE
        if self.kind is CriterionKind.CHOICE and len({choice.casefold() for choice in self.choices}) < 2:
            raise ValueError("a choice needs two or more `choices`")
        if self.kind is not CriterionKind.CHOICE and self.choices:
            raise ValueError("only a choice has `choices`")
        return self


class Rubric(BaseModel, extra="forbid", allow_inf_nan=False):
    criteria: dict[_Words, _Words | Criterion] = Field(
        min_length=1, max_length=20, description="A bare question is graded from 1 to 5."
    )
    model: _Words | None = None
    context: Annotated[str, AfterValidator(refuse_nul)] = ""
    """The context is what the judge should know about the agent."""
    hide: list[_Words] = Field(default=[], max_length=100)
    """The judge must not see these payload fields, at any depth."""
    max_transcript_characters: int = Field(default=60_000, ge=1000)
    request: dict[str, Any] = {}
    """These fields are added to each request to the provider."""

    @field_validator("criteria", mode="before")
    @classmethod
    def _parse_criterion_tables(cls, criteria: Any) -> Any:
        """Tables are validated before the union is, so that an error is about the form that was used."""
        if not isinstance(criteria, dict):
            return criteria
        return {
            name: Criterion.model_validate(one) if isinstance(one, dict) else one
            for name, one in criteria.items()
        }

    @field_validator("request")
    @classmethod
    def _refuse_reserved_request_fields(cls, request: dict[str, Any]) -> dict[str, Any]:
        if taken := [name for name in _OURS_TO_SET if name in request]:
            raise ValueError(f"cannot set `{taken[0]}`")
        return request

    def as_json_without_defaults(self) -> dict[str, Any]:
        """Defaults are left out, so that equal rubrics are written alike."""
        fields = self.model_dump(mode="json", exclude_defaults=True)
        criteria = {}
        for name, one in self.criteria_by_name.items():
            written = one.model_dump(mode="json", exclude_defaults=True)
            criteria[name] = written if len(written) > 1 else one.question
        return fields | {"criteria": criteria}

    @property
    def criteria_by_name(self) -> dict[str, Criterion]:
        return {
            name: Criterion(question=one) if isinstance(one, str) else one
            for name, one in self.criteria.items()
        }
