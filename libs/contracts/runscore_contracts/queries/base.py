"""The types of parameters, and what every query string has in common."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, get_origin
from urllib.parse import urlencode

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from runscore_contracts.fields import Text, split_commas
from runscore_contracts.limits import MAX_PHRASE_CHARACTERS
from runscore_contracts.queries.syntax import Grouping, parse_score_ranges, read_pair, split_score_ranges
from runscore_contracts.states import EvaluationStatus


def _check_score_ranges(entries: list[str]) -> list[str]:
    parse_score_ranges(entries)
    return entries


def _check_pair(entry: str) -> str:
    read_pair(entry)
    return entry


def check_phrase_length(phrase: str) -> str:
    if len(phrase) > MAX_PHRASE_CHARACTERS:
        raise ValueError(f"is over the limit of {MAX_PHRASE_CHARACTERS:,} characters")
    return phrase


def _check_by(by: str) -> str:
    Grouping.parse(by)
    return by


def _check_grouped_value(entry: str) -> str:
    Grouping.parse(read_pair(entry)[0])
    return entry


def write_url(path: str, parameters: Mapping[str, object]) -> str:
    """A list gives its parameter several times, and None leaves a parameter out."""
    given = {
        name: str(value).lower() if isinstance(value, bool) else value
        for name, value in parameters.items()
        if value is not None
    }
    query = urlencode(given, doseq=True, safe=":")
    return f"{path}?{query}" if query else path


GroupedValue = Annotated[Text, AfterValidator(_check_grouped_value)]
By = Annotated[Text, AfterValidator(_check_by)]
Names = Annotated[
    list[Text],
    Field(max_length=200, description="Comma-separated or repeated. An existing name is never split."),
]
Terms = Annotated[list[Annotated[str, AfterValidator(check_phrase_length)]], Field(max_length=20)]
Statuses = Annotated[list[EvaluationStatus], BeforeValidator(split_commas)]
ScoreFilters = Annotated[
    list[Text],
    BeforeValidator(split_score_ranges),
    AfterValidator(_check_score_ranges),
    Field(description="Inclusive ranges that must all hold, as in `helpfulness:0.5..0.8,cost:..3`."),
]
Categories = Annotated[
    list[Annotated[Text, AfterValidator(_check_pair)]],
    Field(max_length=200, description="Of a text score, as in `kind:refund`. Repeat it for more."),
]
RowNumber = Annotated[int, Field(ge=0, lt=2**63 - 1)]
Limit = Annotated[int, Field(ge=1, description="A limit over the route's cap is clamped.")]


def _is_blank(value: object) -> bool:
    if isinstance(value, list):
        return not value or any(map(_is_blank, value))
    return value is None or (isinstance(value, str) and not split_commas([value]))


class Query(BaseModel, extra="forbid"):
    changes_data: ClassVar[bool] = False
    """An empty filter is then refused: in a script it is an unset variable, and it would match everything."""

    @classmethod
    def is_list_field(cls, name: str) -> bool:
        return name in cls.model_fields and get_origin(cls.model_fields[name].annotation) is list

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        """Forms and shell variables send `name=` for a filter not in use, and JSON has one value for a list."""
        if not isinstance(given, dict):
            return given
        tidied = {}
        for name, value in given.items():
            if cls.changes_data and _is_blank(value):
                raise ValueError(f"{name} is empty; give it a value, or leave it out")
            if cls.is_list_field(name):
                values = value if isinstance(value, list) else [value]
                items = [item for item in values if item not in ("", None)]
                if not all(isinstance(item, str) for item in items):
                    raise ValueError(f"{name} must be text, or a list of texts")
                tidied[name] = items
            elif value != "":
                tidied[name] = value
        return tidied

    def as_parameters(self) -> dict[str, Any]:
        """Returns the fields that differ from their defaults, as a query string has them."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def fields_in_use(self, kind: type["Query"]) -> set[str]:
        """Those of `kind`'s fields that differ from their defaults."""
        return {name for name, field in kind.model_fields.items() if getattr(self, name) != field.default}


class Paged(Query):
    cap: ClassVar[int] = 200

    limit: Limit = 50

    @field_validator("limit")
    @classmethod
    def _clamp(cls, limit: int) -> int:
        return min(limit, cls.cap)


class DryRun(Query):
    changes_data: ClassVar[bool] = True

    dry_run: bool = False
