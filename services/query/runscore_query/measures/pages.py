"""The page that says how each measure is read."""

import json
from collections.abc import Mapping, Sequence

from fastapi import Response
from pydantic import ValidationError

from runscore_contracts.measures import MeasureChange
from runscore_domain.errors import BadInputError, ConflictError
from runscore_query.measures import service
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect

router = page_router()

_FIELDS = ("lower_is_better", "low", "high", "green", "amber", "label_kind")


def _number_as_form_text(value: float | None) -> str:
    return "" if value is None else json.dumps(value).removesuffix(".0")


async def _render_measures(
    viewer: Viewer, problems: Sequence[str] = (), typed: Mapping[str, dict[str, str]] = {}
) -> Response:
    numbers = [
        one for one in await viewer.call(service.list_measures) if one.kind == "number" or one.label_kind
    ]
    own = await viewer.call(service.load_definitions_set_by_people)
    stored = {
        one.name: {field: _number_as_form_text(own.get(one.name, {}).get(field)) for field in _FIELDS}
        | {"label_kind": one.label_kind or ""}
        for one in numbers
    }
    status = 422 if problems else 200
    return viewer.render(
        "measures.html", status, measures=numbers, stored=stored, typed=typed, problems=problems
    )


@router.get("/measures")
async def measures_page(viewer: SignedIn) -> Response:
    return await _render_measures(viewer)


@router.post("/measures")
async def save_measures(viewer: SignedIn) -> Response:
    """Only the fields that differ from what the form was given, so that it undoes nobody's change."""
    viewer.must_be_able_to(service.change_measure, service.list_measures)
    form, problems, refused = await viewer.read_form(), [], {}
    for place, name in enumerate(form.getlist("measure")):
        typed = {field: form.get(f"{field}-{place}", "") for field in _FIELDS}
        changed = {
            field: text or None
            for field, text in typed.items()
            if text != form.get(f"was-{field}-{place}", "")
        }
        try:
            if changed:
                await viewer.call(service.change_measure, name, MeasureChange.model_validate(changed))
        except (ValidationError, BadInputError, ConflictError) as error:
            problems.append(f"{name}: {'give numbers' if isinstance(error, ValidationError) else error}")
            refused[name] = typed
    return await _render_measures(viewer, problems, refused) if problems else redirect("/measures?saved=true")
