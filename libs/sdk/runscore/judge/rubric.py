"""A rubric: named criteria, in a small TOML file."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

_SHIPPED = Path(__file__).with_name("rubrics")

_Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class RubricError(ValueError):
    pass


class Rubric(BaseModel):
    model_config = ConfigDict(extra="forbid")

    criteria: dict[_Words, _Words] = Field(min_length=1, max_length=20)
    model: _Words | None = None
    context: str = ""
    """What the judge should know about the agent."""
    max_transcript_characters: int = Field(default=60_000, ge=1000)
    request: dict[str, Any] = {}
    """More fields for the provider, such as `temperature`."""


def shipped() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def load(sources: list[str]) -> Rubric:
    """Each source is a file, or the name of a shipped rubric. Criteria add up; for the rest, a later one wins."""
    merged: dict[str, Any] = {}
    criteria: dict[str, str] = {}
    for source in sources:
        rubric = _read(_SHIPPED / f"{source}.toml" if source in shipped() else Path(source))
        if twice := criteria.keys() & rubric.criteria.keys():
            raise RubricError(f"{source}: the criterion {min(twice)} is in an earlier rubric too")
        criteria |= rubric.criteria
        merged |= rubric.model_dump(exclude_unset=True)
    return Rubric.model_validate(merged | {"criteria": criteria})


def _read(path: Path) -> Rubric:
    try:
        return Rubric.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise RubricError(
            f"{path}: {error.strerror}; the shipped rubrics are {', '.join(shipped())}"
        ) from None
    except UnicodeDecodeError:
        raise RubricError(f"{path} is not UTF-8; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise RubricError(f"{path} is not TOML: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise RubricError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
