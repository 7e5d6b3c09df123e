"""Fills a database with 90 days of simulated history, straight in SQL.

Of `size` sessions with five events each, nine in ten are scored and one in ten is scored twice, so there are `size`
evaluations. There are 10 agents, 3 environments and 18 releases of five days each; one session in 5,000 has a rare
agent and environment, and one evaluation in 50 failed. Each session has one of 50,000 users, two tags, one of 3 models,
up to 4 of 16 tools and a cost; one in 8 has one of 64 failures, score `a` is lower in those that call `tool-7`,
and `d` is 0 or 1. One scored session in 256 has a label. In releases r3 and r4, each agent repeats 500 tasks.
"""

from urllib.parse import urlsplit

from runscore_store.database.connections import Pace
from runscore_store.records import tallies
from tests.support.servers import create_database, migrated, sql, with_database

_SESSIONS = """
INSERT INTO sessions (org_id, session_id, agent_id, environment, release, started_at, ended_at, last_event_at, agents,
                      event_count, has_profile, is_examined, user_id, outcome, goal, tool_uses, tool_results, cost_usd,
                      openings, failures, traits, task_id)
SELECT 1, id, agent, environment, release, at, at + '4 s', at + '4 s',
       jsonb_build_object(agent, '{"event_count": 5}'::jsonb), 5, true, true, who, 'success', repeat(id, 3),
       1 + n % 13, 1 + n % 13, round((random() ^ 3)::numeric, 6),
       jsonb_build_object(agent, jsonb_build_object('at', at, 'user_id', ARRAY[at::text, who], 'tags',
           jsonb_build_object('plan', ARRAY[at::text, plan], 'region', ARRAY[at::text, region]))),
       CASE WHEN fault IS NULL THEN '{}'
       ELSE jsonb_build_object(fault, jsonb_build_array(1, at, at, 4, 'tool_error')) END,
       array(SELECT DISTINCT one FROM unnest(ARRAY[
           'failure:' || fault, 'model:model-' || n % 3, 'outcome:success', 'user_id:' || who, 'tag:plan:' || plan,
           'tag:region:' || region, 'tool:tool-' || left(id, 1), 'tool:tool-' || substr(id, 11, 1),
           'tool:tool-' || substr(id, 12, 1), 'tool:tool-' || substr(id, 13, 1)
       ]) AS one WHERE one IS NOT NULL ORDER BY 1),
       CASE WHEN release IN ('r3', 'r4') THEN 'task-' || abs(hashtext(id)) % 500 END
FROM generate_series(1, $1::bigint) n, md5(n::text) AS id, LATERAL (SELECT
    'r' || n * 18 / ($1 + 1) AS release, (abs(hashtext(reverse(id))) % 10)::text AS region,
    'user-' || n * 7919 % 50000 AS who, (ARRAY['free', 'free', 'pro', 'team'])[n / 7 % 4 + 1] AS plan,
    CASE WHEN id ~ '^.[01]' THEN 'f' || left(id, 1) || ascii(substr(id, 3, 1)) % 4 END AS fault,
    now() - interval '90 days' * (1 - n::float8 / ($1 + 100)) AS at,
    CASE WHEN n % 5000 = 0 THEN 'rare' ELSE 'agent-' || n / 10 % 10 END AS agent,
    CASE WHEN n % 5000 = 0 THEN 'rare'
    ELSE (ARRAY['prod', 'prod', 'prod', 'prod', 'prod', 'staging', 'dev'])[n % 7 + 1] END
        AS environment
) AS made
"""
_COVERAGE = """
INSERT INTO coverage (org_id, evaluator, session_id, started_at, seen_count, known_count)
SELECT 1, 'default', session_id, started_at,
       CASE WHEN row_number() OVER (ORDER BY started_at) % 10 = 9 THEN 0 ELSE 5 END, 5
FROM sessions
"""
_EVENTS = """
INSERT INTO events (org_id, session_id, agent_id, environment, ts, number, event_type, fingerprint, is_error,
                    error_type, tool_name, payload)
SELECT 1, session_id, agent_id, environment, started_at + (number - 1) * interval '1 s', number, type, session_id::uuid,
       failed, CASE WHEN failed THEN 'Timeout' END, CASE WHEN number IN (3, 4) THEN 'tool-' || left(session_id, 1) END,
       '{"type":"' || type || '","content":"' || repeat(session_id, 4) || '"}'
FROM sessions, unnest(ARRAY['agent_start', 'model_response', 'tool_use', 'tool_result', 'agent_end'])
     WITH ORDINALITY AS step (type, number), LATERAL (SELECT number = 4 AND session_id LIKE '_0%' AS failed) AS made
ORDER BY started_at, number
"""
_EVALUATIONS = """
INSERT INTO evaluations (evaluation_id, session_id, agent_id, environment, release, started_at, completed_at, is_latest,
                         status, error, scores, evaluator_version, trigger, attempt_count, event_count, duration_ms,
                         org_id, evaluator, tags, task_id)
SELECT gen_random_uuid(), session_id, agent_id, environment, release, started_at, started_at + turn * interval '5 s',
       turn = turns, CASE WHEN failed THEN 'error' ELSE 'done' END, CASE WHEN failed THEN 'failed' END,
       CASE WHEN NOT failed THEN json_build_object({scores}) END, 'v' || length(release), 'agent_end', 1, 5, 9,
       1, 'default', array(SELECT one FROM unnest(traits) AS one WHERE one LIKE 'tag:%'), task_id
FROM (SELECT *, 1 + (row_number() OVER (ORDER BY started_at) % 9 = 0)::int AS turns
      FROM sessions WHERE session_id IN (SELECT session_id FROM coverage WHERE seen_count > 0)) s,
     generate_series(1, turns) AS turn, LATERAL (SELECT session_id < '052' AS failed) AS made
ORDER BY started_at, turn
"""
_SCORES = """
INSERT INTO scores (evaluation, ordinal, key, value, bin)
SELECT position, ordinal, key, value::float8, trunc(value::numeric, 1 - floor(log(greatest(value::float8, 1e-99)))::int)
FROM evaluations, json_each_text(scores) WITH ORDINALITY AS score (key, value, ordinal) ORDER BY position
"""
_FACETS = """
INSERT INTO facets (org_id, kind, digest, value) SELECT DISTINCT 1, kind, md5(value)::uuid, value FROM (
    SELECT DISTINCT agent_id, environment, release FROM sessions
) s, LATERAL (VALUES ('agent_id', agent_id), ('session_agent', agent_id), ('environment', environment),
                     ('release', release), ('score_key', 'a'), ('event_type', 'tool_use')) AS names (kind, value)
"""
_TRAITS = """
WITH used AS (SELECT DISTINCT split_part(one, ':', 1) AS kind, substr(one, strpos(one, ':') + 1) AS value
              FROM sessions, unnest(traits) AS one),
groups AS (
    INSERT INTO failure_groups (org_id, id, kind, tool, title, first_seen)
    SELECT 1, value, 'tool_error', 'tool-' || substr(value, 2, 1), value, now() - '90 days'::interval
    FROM used WHERE kind = 'failure'
)
INSERT INTO facets (org_id, kind, digest, value) SELECT 1, replace(kind, 'tool', 'tool_name'), md5(value)::uuid, value
FROM (SELECT * FROM used WHERE kind <> 'user_id'
      UNION VALUES ('tag_key', 'plan'), ('score_key', 'b'), ('score_key', 'c'), ('score_key', 'd')) AS names
"""
_LABELS = """
INSERT INTO labels (org_id, session_id, key, author, value, number, source, random, drawn)
SELECT 1, session_id, 'a', 'reviewer', to_jsonb(ok), ok::int, 'reviewer', true, ok::int
FROM evaluations, LATERAL (SELECT (scores ->> 'a')::float8 + random() / 2 > 0.75 AS ok) AS made
WHERE is_latest AND status = 'done' AND session_id LIKE '%00'
"""
_MARKS = """
INSERT INTO stale_days (org_id, time_field, day)
SELECT 1, 'started_at', date_trunc('day', started_at, 'UTC') FROM evaluations
UNION SELECT 1, 'completed_at', date_trunc('day', completed_at, 'UTC') FROM evaluations
"""
_PLAIN_INDEXES = """
SELECT indexname, indexdef FROM pg_indexes WHERE tablename IN ('sessions', 'events', 'evaluations', 'scores')
AND indexname NOT IN (SELECT conname FROM pg_constraint)
"""


def database_of(rig, size, *, rounded=True):
    """With unrounded scores there are no events: only the aggregate is measured on it."""
    name = f"history_{size}_{'rounded' if rounded else 'unrounded'}"
    if not sql(rig.postgres.url, "SELECT FROM pg_database WHERE datname = $1", name):
        sql(rig.postgres.url, "DROP DATABASE IF EXISTS draft")
        _fill(migrated(create_database(rig.postgres.url, "draft")), size, rounded)
        sql(rig.postgres.url, f"ALTER DATABASE draft RENAME TO {name}")
    return urlsplit(rig.postgres.url)._replace(path=f"/{name}").geturl()


def _fill(url, size, rounded):
    powers = {
        "a": "CASE WHEN 'tool:tool-7' = ANY(traits) THEN 0.6 ELSE 0.5 END",
        **dict.fromkeys("bc", "0.5"),
    }
    value = "round((random() ^ {})::numeric, 2)" if rounded else "random() ^ {}"
    scores = ", ".join(f"'{key}', {value.format(power)}" for key, power in powers.items())
    scores += ", 'd', (random() < 0.8)::int"
    evaluations = _EVALUATIONS.replace("{scores}", scores)

    async def load(database):
        async with database.connection(Pace.SLOW) as connection:
            await connection.execute(
                "SET session_replication_role = replica; SET maintenance_work_mem = '512MB'"
            )
            await connection.execute("SELECT setseed(0.1)")
            indexes = await connection.fetch(_PLAIN_INDEXES)
            await connection.execute("DROP INDEX " + ", ".join(name for name, _ in indexes))
            await connection.execute(_SESSIONS, size)
            await connection.execute(_COVERAGE)
            steps = [
                *[_EVENTS] * rounded,
                evaluations,
                _SCORES,
                _FACETS,
                _TRAITS,
                _LABELS,
                _MARKS,
                *(made for _, made in indexes),
                "ANALYZE",
            ]
            for statement in steps:
                await connection.execute(statement)
        for day in await tallies.load_stale_days(database):
            await tallies.rebuild_day_tallies(database, day)

    with_database(url, load)
    sql(url, "VACUUM ANALYZE")
