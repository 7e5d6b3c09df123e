"""Reads rubrics from TOML files, such as those that are shipped."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from runscore_contracts.fields import validation_error_reason
from runscore_contracts.rubrics import Criterion, Rubric

_SHIPPED = Path(__file__).with_name("rubrics")


class RubricError(ValueError):
    pass


def shipped_rubric_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def load_merged_rubric(sources: list[str]) -> Rubric:
    """Each source is a file or a shipped rubric's name. Criteria add up, and for other fields a later source wins."""
    merged: dict[str, Any] = {}
    criteria: dict[str, str | Criterion] = {}
    for source in sources:
        path = _SHIPPED / f"{source}.toml" if source in shipped_rubric_names() else Path(source)
        rubric = _read_rubric_file(path)
        if twice := criteria.keys() & rubric.criteria.keys():
            raise RubricError(f"{source}: the criterion {min(twice)} is in an earlier rubric too")
        criteria |= rubric.criteria
        merged |= rubric.model_dump(exclude_unset=True)
    return Rubric.model_validate(merged | {"criteria": criteria})


def _read_rubric_file(path: Path) -> Rubric:
    try:
        return Rubric.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        shipped = ", ".join(shipped_rubric_names())
        raise RubricError(f"{path}: {error.strerror}; the shipped rubrics are {shipped}") from None
    except UnicodeDecodeError:
        raise RubricError(f"{path} is not UTF-8; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise RubricError(f"{path} is not TOML: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise RubricError(f"{path}: {field}: {validation_error_reason(first)}") from None
