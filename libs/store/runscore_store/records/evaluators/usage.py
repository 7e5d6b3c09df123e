"""The tokens that a judge's calls have really used, in trials and in results."""

from collections.abc import Sequence
from typing import NamedTuple

from runscore_contracts.evaluations import Usage
from runscore_contracts.messages import Lane
from runscore_domain.estimates import MeasuredCall
from runscore_store.database.connections import Database, Pace
from runscore_store.database.scope import Scope
from runscore_store.tables.columns import listed_predicate

_RESULTS_SEARCHED = 1000

_A_MONTH_AGO = "runscore_now() - interval '30 days'"
_RESULTS = f"FROM evaluations WHERE org_id = $1 AND evaluator = $2 AND {listed_predicate('started_at')}"
_RECENT_USAGE = f"""
SELECT sum(input_tokens), sum(output_tokens), sum(cost_usd) FROM (
    SELECT input_tokens, output_tokens, cost_usd {_RESULTS} AND completed_at > {_A_MONTH_AGO}
    UNION ALL
    SELECT input_tokens, output_tokens, cost_usd FROM trial_calls
    WHERE org_id = $1 AND evaluator = $2 AND made_at > {_A_MONTH_AGO}
) AS paid
"""
_ADD_TRIAL_CALLS = f"""
WITH outdated AS (DELETE FROM trial_calls WHERE org_id = $1 AND made_at <= {_A_MONTH_AGO})
INSERT INTO trial_calls (
    org_id, evaluator, model, evaluator_version, prompt_bytes, input_tokens, output_tokens, cost_usd
)
SELECT $1, nullif($2, ''), $3, $4, * FROM unnest($5::int[], $6::int[], $7::int[], $8::float8[])
"""
_ADOPT_TRIAL_CALLS = (
    "UPDATE trial_calls SET evaluator = $2 WHERE org_id = $1 AND evaluator IS NULL AND model = $3"
)
_TRIAL_CALLS = """
SELECT prompt_bytes, input_tokens, output_tokens FROM trial_calls
WHERE org_id = $1 AND model = $2 AND evaluator_version = coalesce($3, evaluator_version) ORDER BY position DESC LIMIT $4
"""
# A judge's version is its model's name, `@` and a hash. A session that has grown since would give another prompt.
_PAID_RESULTS = f"""
SELECT session_id, r.input_tokens, r.output_tokens FROM (
    SELECT * {_RESULTS} ORDER BY completed_at DESC LIMIT {_RESULTS_SEARCHED}
) AS r JOIN sessions s USING (session_id, org_id, event_count)
WHERE r.input_tokens > 0 AND starts_with(r.evaluator_version, coalesce($4, $3 || '@'))
ORDER BY r.completed_at DESC LIMIT $5
"""


class PaidResult(NamedTuple):
    session_id: str
    input_tokens: int
    output_tokens: int


async def recent_usage(database: Database, lane: Lane) -> Usage:
    """Returns a judge's tokens and cost over the last 30 days, those of its trials included."""
    ((read, written, cost),) = await database.fetch(_RECENT_USAGE, *lane, pace=Pace.SLOW)
    return Usage(input_tokens=read or 0, output_tokens=written or 0, cost_usd=cost)


async def add_trial_calls(
    database: Database, lane: Lane, model: str, version: str, calls: Sequence[tuple[int, Usage]]
) -> None:
    """Each call is its prompt's bytes and what it used. The lane of a judge that is not saved has an empty name."""
    if rows := [(size, used.input_tokens, used.output_tokens, used.cost_usd) for size, used in calls]:
        await database.execute(_ADD_TRIAL_CALLS, *lane, model, version, *zip(*rows, strict=True))


async def adopt_trial_calls(database: Database, lane: Lane, model: str) -> None:
    """Counts towards a new judge the trials of its model that were made before it was saved."""
    await database.execute(_ADOPT_TRIAL_CALLS, *lane, model)


async def latest_trial_calls(
    database: Database, scope: Scope, model: str, version: str | None, most: int
) -> list[MeasuredCall]:
    """With no version, it returns the model's calls with any rubric."""
    return [
        MeasuredCall(*row) for row in await database.fetch(_TRIAL_CALLS, scope.org_id, model, version, most)
    ]


async def latest_paid_results(
    database: Database, lane: Lane, model: str, version: str | None, most: int
) -> list[PaidResult]:
    """With no version, it returns the judge's results from that model with any rubric."""
    return [PaidResult(*row) for row in await database.fetch(_PAID_RESULTS, *lane, model, version, most)]
