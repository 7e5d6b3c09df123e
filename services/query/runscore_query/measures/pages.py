"""The page that says how each measure is read."""

from typing import Any

from fastapi import Response
from pydantic import ValidationError

from runscore_contracts.measures import MeasureDefinition
from runscore_domain.errors import BadQueryError
from runscore_query.measures import service
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect
from runscore_query.web.url_filters import url_of

router = page_router()

_MOST_LISTED = 300


async def _page(viewer: Viewer, problem: str | None = None, typed: dict[str, Any] | None = None) -> Response:
    numbers = [one for one in await viewer.call(service.list_all) if one.kind == "number"]
    return viewer.render(
        "measures.html",
        422 if problem else 200,
        measures=numbers[:_MOST_LISTED],
        left_out=len(numbers[_MOST_LISTED:]),
        own=await viewer.call(service.set_by_people) | (typed or {}),
        problem=problem,
        saved=viewer.request.query_params.get("saved"),
    )


@router.get("/measures")
async def measures_page(viewer: SignedIn) -> Response:
    return await _page(viewer)


@router.post("/measures")
async def save_measure(viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.define, service.list_all)
    form = await viewer.form()
    name = form.get("measure", "")
    typed: dict[str, Any] = {
        field: form[field] for field in ("low", "high", "green", "amber") if form.get(field)
    }
    if better := form.get("better"):
        typed["lower_is_better"] = better == "lower"
    try:
        await viewer.call(service.define, name, MeasureDefinition.model_validate(typed))
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
    except BadQueryError as error:
        problem = str(error)
    else:
        return redirect(url_of("/measures", [("saved", name)]))
    return await _page(viewer, f"{name}: {problem}", {name: typed})
