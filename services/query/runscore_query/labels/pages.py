"""Labelling one session, and reviewing many."""

from typing import Annotated, Any
from uuid import UUID

from fastapi import Form, Path, Query, Response
from pydantic import BaseModel, Field

from runscore_contracts.fields import DisplayName, Text
from runscore_contracts.label_values import parse_label_value
from runscore_contracts.labels import LabelSource, NewLabels
from runscore_contracts.queries.base import RowNumber, write_url
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.labels import LabelOptions
from runscore_contracts.rubrics import Criterion, Rubric
from runscore_contracts.states import Permission
from runscore_domain.errors import BadBodyError
from runscore_domain.labels.reviews import NewReview
from runscore_query.evaluators import service as evaluators
from runscore_query.labels import service
from runscore_query.sessions import service as sessions
from runscore_query.sessions.view import SessionView
from runscore_query.web.formats import session_url
from runscore_query.web.paths import PathText, parse_row_id
from runscore_query.web.refusals import REFUSALS, refusal_in_form_words
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect
from runscore_query.web.url_filters import UrlFilters

router = page_router()

_FORM_PARAMETERS = ("score", "label", "draw", "sort")


class LabelForm(BaseModel):
    key: str = ""
    value: str = ""
    other: str = ""
    comment: str = ""


@router.post("/sessions/{session_id}/labels")
async def label_session(
    session_id: PathText, form: Annotated[LabelForm, Form()], viewer: SignedIn
) -> Response:
    viewer.scope.require(Permission.LABELS_ADD)
    back = viewer.url_filters(session_url(session_id)).url() + "#labels"
    try:
        await _store_typed_label(viewer, session_id, form)
    except REFUSALS as error:
        again = viewer.url_filters(session_url(session_id) + "/labels").url()
        shown = {"session_id": session_id, "form": form, "action": again, "back": back}
        return viewer.render("label_refused.html", problem=refusal_in_form_words(error), **shown)
    return redirect(back)


async def _store_typed_label(viewer: Viewer, session_id: str, form: LabelForm) -> None:
    try:
        value = parse_label_value(form.value or form.other)
    except ValueError as error:
        raise BadBodyError(f"value: {error}") from None
    label = {"session_id": session_id, "key": form.key, "value": value, "source": LabelSource.REVIEWER}
    body = NewLabels(labels=[{**label, "comment": form.comment.strip() or None}])
    if errors := (await viewer.call(service.add_labels, body, LabelOptions())).errors:
        raise BadBodyError(errors[0].reason)


@router.post("/sessions/{session_id}/labels/{label_id}/remove")
async def remove_label(
    session_id: PathText, label_id: Annotated[RowNumber, Path()], viewer: SignedIn
) -> Response:
    await viewer.call(service.delete_own_label, label_id)
    return redirect(viewer.url_filters(session_url(session_id)).url() + "#labels")


class ReviewForm(BaseModel):
    nonce: UUID
    key: str = ""
    question: str = ""
    kind: str = "yes_no"
    score: str = ""
    draw: str = "random"
    size: str = "50"


async def _render_review_set_up(
    viewer: Viewer, filters: UrlFilters, form: dict[str, Any], problem: str | None = None
) -> Response:
    reviews = await viewer.call(service.list_latest_reviews)
    key = form["key"].strip() or form["score"].rpartition("/")[2]
    kept = await viewer.call(service.find_reviewers_definition, key)
    if kept and kept.ends:
        form = form | {"kind": "yes_no" if kept.takes_yes_and_no else "scale"}
    return await viewer.render_slice(
        "review_set_up.html", filters, form=form, problem=problem, reviews=reviews, key=key, kept=kept
    )


async def _load_judge_question_and_kind(viewer: Viewer, score: str) -> dict[str, str]:
    name, _, key = score.partition("/")
    evaluator = (await viewer.call(evaluators.enabled_evaluators_by_name)).get(name)
    asked = evaluator and evaluator.judge and Rubric.model_validate(evaluator.judge).criteria.get(key)
    if not asked:
        return {}
    criterion = Criterion(question=asked) if isinstance(asked, str) else asked
    return {"question": criterion.question[:1000], "kind": criterion.kind}


@router.get("/review")
async def review_set_up_page(
    viewer: SignedIn, score: str = "", label: str = "", draw: str = "random"
) -> Response:
    viewer.must_be_able_to(service.start_review)
    filters = viewer.tidy_url_filters("/review")
    filters.on_page("/review", _FORM_PARAMETERS).parse_as(SessionFilter)
    form = {"score": score, "key": label, "draw": draw, "question": "", "kind": "yes_no", "size": "50"}
    form |= await _load_judge_question_and_kind(viewer, score)
    return await _render_review_set_up(viewer, filters, form)


@router.post("/review")
async def start_review_from_form(form: Annotated[ReviewForm, Form()], viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.start_review)
    filters, typed = viewer.url_filters("/review"), form.model_dump(exclude={"nonce"})
    # The id follows from the whole form, so going back and asking another question makes another review.
    review_id = UUID(bytes=viewer.repeatable_secret(form.model_dump_json())[:16])
    asked = await _load_judge_question_and_kind(viewer, form.score)
    typed["question"] = form.question or asked.get("question", "")
    try:
        key = form.key.strip() or form.score.rpartition("/")[2]
        if not key:
            raise BadBodyError("Choose a score to check, or name the label.")
        new = NewReview.model_validate(typed | {"key": key, "score": form.score or None})
        within = filters.on_page("/review", _FORM_PARAMETERS).parse_as(SessionFilter)
        await viewer.call(service.start_review, review_id, new, within)
    except REFUSALS as error:
        return await _render_review_set_up(viewer, filters, typed, refusal_in_form_words(error))
    return redirect(f"/review/{review_id}")


def _reviewer_name(viewer: Viewer, named: str | None) -> str:
    """People who share a key give their names."""
    return named if named and not viewer.scope.person_id else service.default_author_name(viewer.scope)


Reviewer = Annotated[DisplayName | None, Query(alias="as")]


@router.get("/review/{review_id}")
async def review_page(
    review_id: str, viewer: SignedIn, named: Reviewer = None, page: Annotated[int, Query(ge=1)] = 1
) -> Response:
    """Nothing that an evaluator or another person said of the session is given to this page."""
    row_id, author = parse_row_id(review_id, "review"), _reviewer_name(viewer, named)
    progress, place = await viewer.call(service.hold_next_review_place, row_id, author)
    shown: dict[str, Any] = {"run": None}
    if place is not None:
        session_id = progress.items[place].session_id
        view = SessionView(UrlFilters(session_url(session_id), (), viewer.now))
        shown = {
            "session": await viewer.call(sessions.get_session_without_results, session_id),
            "run": await viewer.call(sessions.load_run_page, session_id, view, page),
            "view": view,
        }
    return await viewer.render_on_a_thread(
        "review.html",
        progress=progress,
        place=place,
        author=author,
        answers=await viewer.call(service.load_review_answers, progress.review),
        url=lambda **more: write_url(f"/review/{review_id}", {"as": named or None, **more}),
        **shown,
    )


class AnswerForm(BaseModel):
    place: int = Field(ge=0, le=10_000)
    said: str
    comment: Annotated[Text, Field(max_length=4000)] = ""


@router.post("/review/{review_id}")
async def answer_review_from_form(
    review_id: str, form: Annotated[AnswerForm, Form()], viewer: SignedIn, named: Reviewer = None
) -> Response:
    turn = parse_row_id(review_id, "review"), form.place, _reviewer_name(viewer, named)
    if form.said == "undo":
        await viewer.call(service.undo_review_answer, *turn)
    else:
        await viewer.call(service.record_review_answer, *turn, form.said, form.comment)
    return redirect(write_url(f"/review/{review_id}", {"as": named or None}))
