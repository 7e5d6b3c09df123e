"""Which scores have been checked, and how one of them agrees with people."""

from typing import Annotated, Literal

from fastapi import Form, Query, Response
from pydantic import ConfigDict

from runscore_contracts.labels import Check
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.labels import AgreementQuery
from runscore_contracts.states import Permission
from runscore_query.agreement import service
from runscore_query.evaluations import service as evaluations
from runscore_query.evaluators import service as evaluators
from runscore_query.web.shell import SignedIn, page_router, redirect

router = page_router()

_AT_ONCE = 50
_MOST_SCORES = 30
_OF_THE_LIST = ("cell", "page")

AgreementCell = Literal["both_pass", "score_only", "label_only", "both_fail"]


@router.get("/agreement")
async def agreement_page(
    viewer: SignedIn, cell: AgreementCell | None = None, page: Annotated[int, Query(ge=1)] = 1
) -> Response:
    filters = viewer.url_filters("/agreement").on_page("/agreement", _OF_THE_LIST)
    if filters.is_untidy:
        return redirect(filters.url())
    offer = await viewer.call(evaluations.load_filter_offer, filters.pairs)
    if not filters.last_value_of("score"):
        within = filters.parse_as(SessionFilter)
        trust = await viewer.call(service.agreement_by_score, offer.scores[:_MOST_SCORES], within)
        return viewer.render("agreements.html", filters=filters, offer=offer, trust=trust)
    query = filters.parse_as(AgreementQuery)
    slice, paired, found = report = await viewer.call(service.measure_agreement, query)
    disagreeing = [one for one in paired.pairs if paired.do_score_and_label_disagree(one)]
    to_tune_on = [one for one in disagreeing if not one.is_kept_aside]
    listed = [one for one in paired.pairs if paired.confusion_cell_name(one) == cell] if cell else to_tune_on
    listed.sort(key=lambda one: -abs(one.score - paired.threshold))
    shown = listed[(page - 1) * _AT_ONCE : page * _AT_ONCE]
    enabled = await viewer.call(evaluators.enabled_evaluators_by_name)
    evaluator = enabled.get(slice.evaluator_of(query.score) or "")
    sees_labels = viewer.can(Permission.LABELS_READ)
    return viewer.render(
        "agreement.html",
        filters=filters,
        query=query,
        offer=offer,
        found=found,
        slice=slice,
        failing=report.failing_slices,
        evaluator=evaluator,
        saved=await viewer.call(service.get_check, query.score),
        judge=evaluator.name if evaluator and evaluator.is_judge else None,
        cell=cell,
        page=page,
        total=len(listed),
        has_more=len(listed) > page * _AT_ONCE,
        kept_aside=len(disagreeing) - len(to_tune_on),
        cases=await viewer.call(service.load_labelled_runs, paired, shown) if sees_labels else None,
    )


class CheckForm(Check):
    model_config = ConfigDict(extra="ignore")


@router.post("/agreement")
async def use_on_dashboards(form: Annotated[CheckForm, Form()], viewer: SignedIn) -> Response:
    await viewer.call(service.save_check, form)
    return redirect(viewer.url_filters("/agreement").url())
