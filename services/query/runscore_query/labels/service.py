import random
from typing import Any
from uuid import UUID

from pydantic import ValidationError

from runscore_contracts.events import Refusal
from runscore_contracts.fields import validation_error_reason
from runscore_contracts.labels import (
    ChangedLabel,
    Check,
    LabelPage,
    LabelReceipt,
    LabelSource,
    NewLabel,
    NewLabels,
    Replaced,
)
from runscore_contracts.limits import MAX_LISTED_REFUSALS
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.labels import (
    AgreementQuery,
    LabelDeletion,
    LabelFilter,
    LabelOptions,
    LabelQuery,
)
from runscore_contracts.states import Permission
from runscore_domain.errors import BadBodyError
from runscore_domain.labels.definitions import Definer, LabelDefinition, stored_spelling
from runscore_domain.labels.langfuse_scores import label_for_score
from runscore_domain.labels.reviews import DEFINITIONS_BY_REVIEW_KIND, NewReview, answers_for
from runscore_domain.labels.slices import filter_as_stored_json, narrowed_by_evaluator_filters
from runscore_query.agreement import service as agreement
from runscore_query.forwarding import guarded
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database.one_transaction import one_transaction
from runscore_store.database.scope import Scope
from runscore_store.records import audit
from runscore_store.records.labels import keys, reads, reviews, writes
from runscore_store.records.labels.reviews import ReviewProgress
from runscore_store.slicing.resolving import load_label_keys
from runscore_store.slicing.selecting import count_sessions
from runscore_store.tables.labels import ReviewRow

_TO_REVIEW = Permission.LABELS_ADD, Permission.EVENTS_READ, Permission.EVALUATIONS_READ

hold_next_review_place = guarded(reviews.hold_next_review_place, *_TO_REVIEW)
undo_review_answer = guarded(reviews.undo_review_answer, *_TO_REVIEW)


def default_author_name(scope: Scope) -> str:
    return scope.actor.removeprefix("key ")


def _validated_label(scope: Scope, given: Any) -> NewLabel:
    label = NewLabel.model_validate(given)
    source = label.source if scope.allows(Permission.LABELS_ADD) else LabelSource.USER
    is_random = label.random and source is not LabelSource.USER
    drawn = None if source is LabelSource.USER else label.drawn
    is_a_draw = is_random or drawn is not None
    drawn_from = filter_as_stored_json(SessionFilter.model_validate(label.slice or {})) if is_a_draw else None
    settled: dict[str, Any] = {"author": label.author or default_author_name(scope), "source": source}
    settled |= {"random": is_random, "drawn": drawn, "slice": drawn_from}
    return label.model_copy(update=settled)


@needs()
async def add_labels(
    backends: Backends, scope: Scope, body: NewLabels, options: LabelOptions
) -> LabelReceipt:
    """A key that can only send events may post its users' feedback."""
    if not scope.allows(Permission.EVENTS_ADD):
        scope.require(Permission.LABELS_ADD)
    given, labels, reasons = body.labels, {}, {}
    for place, one in enumerate(given, 1):
        try:
            labels[place] = _validated_label(scope, one)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(["slice"] * (error.title == "SessionFilter") + list(map(str, first["loc"][:1])))
            reasons[place] = f"{field or 'label'}: {validation_error_reason(first)}"
    may_label = scope.allows(Permission.LABELS_ADD)
    sender, sorts = (Definer.LABELS, body.sorts_in_import) if may_label else (Definer.FEEDBACK, {})
    outcome = await writes.store_labels(
        backends.database, scope, labels, sender, sorts, dry_run=options.dry_run
    )
    reasons |= outcome.refusals
    errors = [Refusal(line=place, reason=reasons[place]) for place in sorted(reasons)[:MAX_LISTED_REFUSALS]]
    receipt = LabelReceipt(accepted=len(given) - len(reasons), skipped=len(reasons), errors=errors)
    if options.check_replaced and may_label:
        shown = sorted(outcome.changed)[:MAX_LISTED_REFUSALS] if scope.allows(Permission.LABELS_READ) else []
        receipt.replaced = Replaced(
            labels=len(outcome.replaced_values),
            changed=len(outcome.changed),
            examples=[ChangedLabel(line=place, was=outcome.replaced_values[place]) for place in shown],
        )
    if options.check_sessions and scope.allows(Permission.EVALUATIONS_READ):
        receipt.unknown_sessions = await reads.find_unknown_session_ids(
            backends.database, scope, outcome.session_ids
        )
    return receipt


@needs()
async def add_langfuse_scores(backends: Backends, scope: Scope, scores: list[Any]) -> dict[int, str]:
    """Stores the scores as labels. Returns the reason for each that is refused, by its index."""
    reasons: dict[int, str] = {}
    # A receipt lists only so many refusals.
    for start in range(0, len(scores) or 1, MAX_LISTED_REFUSALS):
        labels = NewLabels(labels=list(map(label_for_score, scores[start : start + MAX_LISTED_REFUSALS])))
        receipt = await add_labels(backends, scope, labels, LabelOptions())
        reasons |= {start + one.line - 1: one.reason for one in receipt.errors}
    return reasons


@needs(Permission.LABELS_READ)
async def list_labels(backends: Backends, scope: Scope, query: LabelQuery) -> LabelPage:
    """Oldest first."""
    return await reads.load_label_page(backends.database, scope, query)


@needs(Permission.EVALUATIONS_READ)
async def list_label_keys(backends: Backends, scope: Scope) -> list[str]:
    async with backends.database.snapshot(scope) as session:
        return await load_label_keys(session, scope)


@needs(Permission.EVALUATIONS_READ)
async def find_reviewers_definition(backends: Backends, scope: Scope, key: str) -> LabelDefinition | None:
    """Returns the definition that a review of the key would keep. One that feedback made does not bind a review."""
    async with backends.database.snapshot(scope) as session:
        defined = await keys.load_defined_keys(session, scope)
    found = defined.get(stored_spelling(key, defined))
    return found.definition if found and found.defined_by != Definer.FEEDBACK else None


@needs(*_TO_REVIEW)
async def load_review_answers(
    backends: Backends, scope: Scope, review: ReviewRow
) -> dict[str, tuple[str, bool | float]]:
    """The answers follow the key's present definition, or the review's own kind where that has no ends."""
    definition = await find_reviewers_definition(backends, scope, review.key)
    return answers_for(
        definition if definition and definition.ends else DEFINITIONS_BY_REVIEW_KIND[review.kind]
    )


@needs(Permission.LABELS_DELETE)
async def delete_labels(backends: Backends, scope: Scope, query: LabelDeletion) -> int:
    """All that match."""
    async with one_transaction(backends.database) as change:
        if deleted := await writes.delete_labels(change, scope, query):
            subject, detail = ", ".join(query.key) or "of any key", f"{deleted:,} label(s)"
            await audit.add_audit_entry(change.held, scope, "labels.deleted", subject, detail)
    return deleted


@needs(Permission.LABELS_ADD)
async def delete_own_label(backends: Backends, scope: Scope, label_id: int) -> None:
    """A caller may delete their own label, or anyone's if they have the permission to delete labels."""
    own = [] if scope.allows(Permission.LABELS_DELETE) else [default_author_name(scope)]
    await writes.delete_labels(backends.database, scope, LabelFilter(author=own), label_id)


@needs(*_TO_REVIEW)
async def start_review(
    backends: Backends, scope: Scope, review_id: UUID, new: NewReview, within: SessionFilter
) -> None:
    database, slice = backends.database, await agreement.resolve_scored_slice(backends, scope, within)
    async with database.snapshot(scope) as session:
        defined = await keys.load_defined_keys(session, scope)
        if (
            stored := defined.get(stored_spelling(new.key, defined))
        ) and stored.defined_by != Definer.FEEDBACK:
            new = new.model_copy(update={"key": stored.key})
        # A window that leaves no session out is dropped, so that its labels count for all the sessions.
        if within.ts_from and not await count_sessions(
            session, slice.with_filters(ts_from=None, ts_to=within.ts_from), 1
        ):
            within = within.model_copy(update={"ts_from": None})
    drawn_from = filter_as_stored_json(within)
    if new.score and new.draw == "random":
        # The labels then say what they are a sample of, even after the evaluator's filters have been widened.
        covered = reviews.present_evaluator_filters(slice, slice.evaluator_of(new.score))
        drawn_from = narrowed_by_evaluator_filters(drawn_from, covered)
    drawn_from = await writes.load_masked_slice(database, scope, drawn_from)
    if not new.score and new.draw != "random":
        raise BadBodyError("Choose the score whose disagreements or lowest runs you want.")
    if new.score and new.draw == "disagreements":
        query = AgreementQuery(**filter_as_stored_json(within), score=new.score, label=new.key)
        paired = await agreement.load_score_label_pairs(backends, scope, query)
        disagreements = filter(paired.do_score_and_label_disagree, paired.pairs)
        found = [one.session_id for one in disagreements if not one.is_kept_aside]
        session_ids = random.sample(found, min(new.size, len(found)))
    else:
        async with database.snapshot(scope) as session:
            session_ids = await reviews.draw_session_ids_to_review(session, slice, new, drawn_from)
    if not session_ids:
        raise BadBodyError("No session of this slice is left to review in that way.")
    await reviews.create_review(database, scope, review_id, new, drawn_from, session_ids)
    # A score that is checked against other labels is left alone.
    may_link = scope.allows(Permission.DASHBOARDS_WRITE)
    if new.score and may_link and await agreement.get_check(backends, scope, new.score) is None:
        await agreement.save_check(backends, scope, Check(score=new.score, label=new.key))


@needs(*_TO_REVIEW)
async def list_latest_reviews(backends: Backends, scope: Scope) -> list[ReviewProgress]:
    return await reviews.load_latest_reviews(backends.database, scope, 10)


@needs(*_TO_REVIEW)
async def record_review_answer(
    backends: Backends, scope: Scope, review_id: UUID, place: int, author: str, said: str, comment: str
) -> None:
    answers = await load_review_answers(
        backends, scope, await reviews.load_review(backends.database, scope, review_id)
    )

    def label_for(review: ReviewRow, session_id: str) -> NewLabel | None:
        if said == "skip":
            return None
        if said not in answers:
            raise BadBodyError("that is no answer to this question")
        is_random = review.draw == "random"
        return NewLabel(
            session_id=session_id,
            key=review.key,
            value=answers[said][1],
            comment=comment.strip() or None,
            author=author,
            source=LabelSource.REVIEWER,
            random=is_random,
            slice=review.slice if is_random else None,
        )

    await reviews.record_review_answer(backends.database, scope, review_id, place, author, label_for)
