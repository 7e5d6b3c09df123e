"""How each evaluator is doing, and the form that makes or changes one."""

from contextlib import suppress
from typing import Any
from uuid import uuid4

from fastapi import Response

from runscore.judge import rubric as rubrics
from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.evaluators import EvaluatorChange, EvaluatorDetail, NewEvaluator, TrialRequest
from runscore_contracts.labels import Check
from runscore_contracts.measures import LABEL_PREFIX
from runscore_contracts.queries.base import write_url
from runscore_contracts.queries.lists import EvaluationQuery, JobQuery
from runscore_contracts.queries.syntax import write_score_range
from runscore_contracts.states import EvaluationStatus, Permission
from runscore_contracts.times import format_time
from runscore_domain.errors import BadBodyError, ConflictError, RunscoreError, UnknownEvaluatorError
from runscore_domain.evaluators import FILTERS, check_is_called, settings_to_store
from runscore_query.backfills import service as backfills
from runscore_query.evaluations import service as evaluations
from runscore_query.evaluators import service
from runscore_query.evaluators.form import CriterionFields, EvaluatorFields
from runscore_query.web.paths import PathText
from runscore_query.web.refusals import CHANGED_MEANWHILE
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect
from runscore_runtime.http.errors import as_failure

router = page_router()

_FAILED = [EvaluationStatus.ERROR, EvaluationStatus.TIMEOUT]
_BEHIND_EACH_FIGURE = {
    "scored": {"evaluation_state": "evaluated,stale", "status": "done"},
    "waiting": {"evaluation_state": "queued,evaluating,paused"},
    "failed": {"evaluation_state": "evaluated,stale", "status": "error,timeout"},
    "filtered": {"evaluation_state": "filtered"},
    "not_sampled": {"evaluation_state": "not_sampled"},
    "unscored": {"evaluation_state": "open,no_evaluator"},
}


def _sessions_url_for_figure(evaluator: EvaluatorDetail, figure: str) -> str:
    since = evaluator.coverage.since and format_time(evaluator.coverage.since)
    return write_url(
        "/sessions", {"evaluator": evaluator.name, **_BEHIND_EACH_FIGURE[figure], "ts_from": since}
    )


async def _render_overview(viewer: Viewer, template: str) -> Response:
    cards = []
    for listed in await viewer.call(service.list_evaluators):
        with suppress(UnknownEvaluatorError):
            failed = EvaluationQuery(
                evaluator=[listed.name], status=_FAILED, latest_per_session=True, limit=5
            )
            detail = await viewer.call(service.get_evaluator, listed.name)
            cards.append((detail, await viewer.call(evaluations.list_evaluations, failed)))
    broker_error, faults = await viewer.call(service.load_broker_error_and_faults)
    return viewer.render(
        template,
        cards=cards,
        sessions_behind=_sessions_url_for_figure,
        broker_error=broker_error,
        faults=faults,
        backfills=(await viewer.call(backfills.list_backfills))[:10],
        jobs=await viewer.call(evaluations.list_jobs, JobQuery(limit=50)),
    )


@router.get("/evaluators")
async def evaluators_page(viewer: SignedIn) -> Response:
    return await _render_overview(viewer, "evaluators.html")


@router.get("/evaluators/work")
async def evaluators_work(viewer: SignedIn) -> Response:
    return await _render_overview(viewer, "evaluators_work.html")


@router.get("/queue")
async def queue_page() -> Response:
    return redirect("/evaluators")


@router.get("/evaluators/new")
async def new_evaluator(viewer: SignedIn, kind: str = "judge", url: str = "") -> Response:
    viewer.must_be_able_to(service.create_evaluator, service.get_evaluator)
    fields = EvaluatorFields.new(is_judge=kind == "judge")
    fields.url = url
    return await _render_form(viewer, fields, None)


@router.get("/evaluators/{name}/edit")
async def edit_evaluator(name: PathText, viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.change_evaluator)
    saved = await viewer.call(service.get_evaluator, name)
    check_is_called(saved.name, saved.kind)
    return await _render_form(viewer, EvaluatorFields.from_evaluator(saved), saved)


@router.post("/evaluators/new")
async def send_new_evaluator(viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.create_evaluator, service.get_evaluator)
    return await _act_on_form(viewer, None)


@router.post("/evaluators/{name}/edit")
async def send_changed_evaluator(name: PathText, viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.change_evaluator)
    return await _act_on_form(viewer, await viewer.call(service.get_evaluator, name))


async def _act_on_form(viewer: Viewer, saved: EvaluatorDetail | None) -> Response:
    """Each button sends the whole form. The answer is the form again, unless it has been saved."""
    form = await viewer.read_form()
    fields, trial = EvaluatorFields.from_form(form), None
    action, _, argument = form.get("do", "save").partition(":")
    address: dict[str, Any] = {} if saved and saved.is_configured_by_env else {"url": fields.url}
    if form.get("token", "").strip() or "forget_token" in form:
        address["token"] = form.get("token", "").strip() or None
    try:
        if action == "save":
            return await _save(viewer, fields, saved, address)
        if action == "try":
            against = (
                {**_agreement_parameters(viewer), "kept_aside": argument == "aside"} if argument else None
            )
            request = fields.to_request(TrialRequest, **address, name=saved and saved.name, against=against)
            trial = await viewer.call(service.try_evaluator, request)
    except RunscoreError as error:
        failure = as_failure(error)
        return await _render_form(viewer, fields, saved, failure.status, problem=failure.message)
    if action == "rubric":
        fields.add_shipped(argument)
    elif action == "add":
        fields.criteria.append(CriterionFields())
    elif action == "remove":
        fields.criteria = [one for place, one in enumerate(fields.criteria) if str(place) != argument]
    return await _render_form(viewer, fields, saved, trial=trial)


def _agreement_parameters(viewer: Viewer) -> dict[str, str]:
    """The agreement page says in the address which labels the rubric is being tuned to."""
    return {name: value for name, value in viewer.request.query_params.items() if name in Check.model_fields}


async def _save(
    viewer: Viewer, fields: EvaluatorFields, saved: EvaluatorDetail | None, address: dict[str, Any]
) -> Response:
    if saved:
        change = fields.to_request(EvaluatorChange, **address)
        now = EvaluatorFields.from_evaluator(saved).was
        if fields.was not in ("", now) and not _has_same_settings(saved, change):
            fields.was = now
            raise ConflictError(CHANGED_MEANWHILE)
        await viewer.call(service.change_evaluator, saved.name, change)
        if (key := _agreement_parameters(viewer).get("label")) and viewer.can(Permission.EVALUATIONS_TRIGGER):
            labelled = {"evaluator": saved.name, "score_filters": write_score_range(LABEL_PREFIX + key)}
            return redirect(write_url("/backfill", {**labelled, "once": uuid4()}))
        return redirect(f"/evaluators#evaluator-{saved.name}")
    new = fields.to_request(NewEvaluator, **address, name=fields.name)
    try:
        made = await viewer.call(service.create_evaluator, new)
    except ConflictError:
        made = await viewer.call(service.get_evaluator, new.name)
        if not (_has_same_settings(made, new) and made.has_token == bool(new.token)):
            raise
    if made.coverage.unscored and viewer.can(Permission.EVALUATIONS_TRIGGER):
        history = {"evaluator": made.name, "evaluation_state": "open", "once": uuid4(), "offered": "true"}
        return redirect(write_url("/backfill", history))
    return redirect(f"/evaluators#evaluator-{made.name}")


def _has_same_settings(saved: EvaluatorDetail, wanted: EvaluatorChange) -> bool:
    """A form that is sent twice finds the evaluator as it left it, and is then not refused."""
    stored = dict(saved) | {"judge": saved.judge and saved.judge.as_json_without_defaults()}
    has_same_url = saved.is_configured_by_env or saved.url == wanted.url.rstrip("/")
    return has_same_url and all(stored[name] == value for name, value in settings_to_store(wanted).items())


async def _render_form(
    viewer: Viewer, fields: EvaluatorFields, saved: EvaluatorDetail | None, status: int = 200, **shown: Any
) -> Response:
    reached, check = None, _agreement_parameters(viewer)
    failures = [("failure", one) for one in fields.filters.get("failure", [])]
    with suppress(BadBodyError, ValueError):
        reached = await viewer.call(service.count_reach, EvaluatorChange(**fields.filters_and_sample()))
    return viewer.render(
        "evaluator_form.html",
        status,
        fields=fields,
        saved=saved,
        reached=reached,
        check=check if saved and check.keys() >= {"score", "label"} else {},
        offer=await viewer.call(evaluations.load_filter_offer, failures),
        filtered=[one for one in DIMENSIONS.values() if one.name in FILTERS],
        shipped=rubrics.shipped_rubric_names(),
        **{"trial": None, **shown},
    )


@router.post("/evaluators/{name}/pause")
async def pause_evaluator(name: PathText, viewer: SignedIn) -> Response:
    paused = (await viewer.read_form()).get("paused") == "true"
    await viewer.call(service.change_evaluator, name, EvaluatorChange(paused=paused))
    return redirect(f"/evaluators#evaluator-{name}")


@router.post("/evaluators/{name}/delete")
async def remove_evaluator(name: PathText, viewer: SignedIn) -> Response:
    with suppress(UnknownEvaluatorError):
        await viewer.call(service.delete_evaluator, name)
    return redirect("/evaluators")
