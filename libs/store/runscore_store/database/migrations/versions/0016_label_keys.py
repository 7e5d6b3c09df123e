"""Gives each key of labels a definition that fits what is stored under it.

End users' feedback decides a definition only where a key has nothing else. Where yes and no were mixed with grades,
the earlier kind wins; the other labels stay, and are left out of the figures.
"""

from alembic import op

revision = "0016"
down_revision = "0015"

NAME = 'text COLLATE "C"'

STATEMENTS = [
    f"""CREATE TABLE label_keys (
        org_id integer NOT NULL REFERENCES orgs ON DELETE CASCADE, key {NAME}, kind text NOT NULL,
        low double precision, high double precision, defined_by text NOT NULL, PRIMARY KEY (org_id, key)
    )""",
    """WITH sorted AS (
        SELECT org_id, key, id, number, source = 'user' AS is_feedback, jsonb_typeof(value) = 'boolean' AS is_boolean,
            bool_and(source = 'user') OVER (PARTITION BY org_id, key) AS has_only_feedback
        FROM labels WHERE org_id IN (SELECT id FROM orgs)
    ), summaries AS (
        SELECT org_id, key, has_only_feedback, 2 * count(number) < count(*) AS is_text,
            min(id) FILTER (WHERE is_boolean) AS first_boolean,
            min(id) FILTER (WHERE number NOT BETWEEN 0 AND 1) AS first_grade,
            bool_or(number > 0 AND number < 1) AS has_fraction,
            bool_and(number BETWEEN 1 AND 5) FILTER (WHERE NOT is_boolean) AND EXISTS (
                SELECT FROM reviews r WHERE (r.org_id, r.key, r.kind) = (sorted.org_id, sorted.key, 'scale')
            ) AS is_one_to_five
        FROM sorted WHERE is_feedback = has_only_feedback GROUP BY org_id, key, has_only_feedback
    ), shapes AS (
        SELECT org_id, key, has_only_feedback, CASE
            WHEN is_text THEN 'text'
            WHEN first_boolean < coalesce(first_grade, first_boolean + 1)
                THEN CASE WHEN has_fraction THEN 'zero to one' ELSE 'yes_no' END
            WHEN is_one_to_five THEN 'one to five'
            ELSE 'scale' END AS shape
        FROM summaries
    )
    INSERT INTO label_keys
    SELECT org_id, key, coalesce(kind, shape), low, high, CASE WHEN has_only_feedback THEN 'feedback' ELSE 'labels' END
    FROM shapes LEFT JOIN (
        VALUES ('zero to one', 'scale', 0, 1), ('one to five', 'scale', 1, 5)
    ) AS scales (shape, kind, low, high) USING (shape)""",
    # A scale that a person set for the measure bounds the key, if all of its numbers lie within it.
    """UPDATE label_keys k SET (low, high, defined_by) = (m.low, m.high, 'person')
    FROM (
        SELECT org_id, name, (definition ->> 'low')::float8 AS low, (definition ->> 'high')::float8 AS high
        FROM measures
    ) m
    WHERE (m.org_id, m.name) = (k.org_id, 'label/' || k.key) AND k.kind = 'scale' AND m.low < m.high AND NOT EXISTS (
        SELECT FROM labels l WHERE (l.org_id, l.key) = (k.org_id, k.key) AND l.number NOT BETWEEN m.low AND m.high
    )""",
    # Labels of 0 and 1 beside feedback of yes and no mean the same.
    """UPDATE label_keys k SET kind = 'yes_no' WHERE kind = 'scale' AND low IS NULL AND (
        SELECT bool_and(number IN (0, 1)) AND bool_or(jsonb_typeof(value) = 'boolean')
        FROM labels l WHERE (l.org_id, l.key) = (k.org_id, k.key)
    )""",
    """UPDATE labels l SET number = NULL FROM label_keys k
    WHERE (l.org_id, l.key) = (k.org_id, k.key) AND l.number IS NOT NULL AND CASE
        WHEN k.kind = 'text' THEN true
        WHEN k.kind = 'yes_no' THEN l.number NOT IN (0, 1)
        WHEN jsonb_typeof(l.value) = 'boolean' THEN (k.low, k.high) IS DISTINCT FROM (0::float8, 1::float8)
        ELSE l.number NOT BETWEEN k.low AND k.high END""",
    # A review from 1 to 5 saved the threshold 3, at which every yes is a fail.
    """UPDATE checks c SET label_threshold = NULL FROM label_keys k
    WHERE (c.org_id, c.label) = (k.org_id, k.key) AND c.label_threshold > 1 AND (k.kind = 'yes_no' OR k.high = 1)""",
]


def upgrade() -> None:
    connection = op.get_bind()
    for statement in STATEMENTS:
        connection.exec_driver_sql(statement)
