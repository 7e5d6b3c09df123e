"""Renames each organisation's evaluator `case`, with its results, its work and whatever names its scores."""

import hashlib
import itertools
import json
import re
from typing import Any

from alembic import context, op
from sqlalchemy import text

revision = "0027"
down_revision = "0026"

# A deleted evaluator is known by the facet that lists the names on results.
NAMES = """
SELECT org_id, name FROM evaluators UNION SELECT org_id, value FROM facets WHERE kind = 'evaluator'
"""
ORGS = f"SELECT id, slug FROM orgs WHERE id IN (SELECT org_id FROM ({NAMES}) AS used WHERE name = 'case') ORDER BY id"
# A key of `default` that starts with `case/` wins over the evaluator's measure of that name, and stays as it is.
KEYS_OF_DEFAULT = "SELECT value FROM facets WHERE org_id = :org AND kind = 'defaults_key'"
ITS_KEYS = [
    f"""UPDATE {table} SET key = :new || substr(key, 5)
    WHERE evaluation IN (SELECT position FROM evaluations WHERE org_id = :org AND evaluator = 'case')"""
    for table in ("scores", "categories")
]
LANE_TABLES = ("evaluations", "coverage", "jobs", "recoveries", "trial_calls", "backfill_items")
MEASURE_COLUMNS = (("measures", "name"), ("checks", "score"), ("reviews", "score"), ("alerts", "key"))
STATEMENTS = [
    *ITS_KEYS,
    *(
        f"UPDATE {table} SET evaluator = :new WHERE org_id = :org AND evaluator = 'case'"
        for table in LANE_TABLES
    ),
    """UPDATE backfill_parts SET evaluator = :new
    WHERE evaluator = 'case' AND backfill_id IN (SELECT id FROM backfills WHERE org_id = :org)""",
    """UPDATE evaluators SET name = :new, token_sealed_as = CASE WHEN sealed_token IS NOT NULL THEN name END
    WHERE org_id = :org AND name = 'case'""",
    *(
        f"""UPDATE {table} SET {column} = :new || substr({column}, 5)
        WHERE org_id = :org AND starts_with({column}, 'case/') AND {column} NOT IN ({KEYS_OF_DEFAULT})"""
        for table, column in MEASURE_COLUMNS
    ),
    """INSERT INTO audit_entries (org_id, actor, action, subject, detail)
    VALUES (:org, 'upgrade', 'evaluator.changed', :new, 'renamed from case, which is reserved')""",
]
# A score's definition may be saved before any evaluator has the name.
PREFIXES_IN_USE = """
SELECT split_part(name, '/', 1) FROM measures WHERE org_id = :org
UNION SELECT split_part(score, '/', 1) FROM checks WHERE org_id = :org
UNION SELECT evaluator FROM coverage WHERE org_id = :org AND starts_with(evaluator, 'case-')
"""
JSON_COLUMNS = (
    ("dashboards", "definition"),
    ("backfills", "filters"),
    *((table, column) for table in ("labels", "reviews") for column in ("slice", "evaluator_filters")),
)
FIELDS_WITH_MEASURES = ("score_filters", "category", "featured_keys", "with_measure", "with_value", "without")


class Renaming:
    def __init__(self, org_id: int) -> None:
        self.org_id = org_id
        taken = {name for org, name in self.run(NAMES) if org == org_id}
        taken |= {name for (name,) in self.run(PREFIXES_IN_USE)}
        self.new = next(name for number in itertools.count(1) if (name := f"case-{number}") not in taken)
        self.keys_of_default = [key for (key,) in self.run(KEYS_OF_DEFAULT)]
        kept = "".join(f'(?!{re.escape(key)}(?:$|[:,"]))' for key in self.keys_of_default)
        self.measure_start = re.compile(rf'((?:^|,)\s*"?(?:score:)?){kept}case/')

    def run(self, statement: str, **values: object) -> Any:
        return op.get_bind().execute(text(statement), {"org": self.org_id, **values})

    def rename_everywhere(self) -> None:
        for statement in STATEMENTS:
            self.run(statement.replace(":new", "CAST(:new AS text)"), new=self.new)
        self.rename_facets()
        for table, column in JSON_COLUMNS:
            found = (
                f"SELECT id, {column}::text FROM {table} WHERE org_id = :org AND {column}::text LIKE '%case%'"
            )
            for row_id, stored in self.run(found).all():
                renamed = json.dumps(self.renamed_json(json.loads(stored), column))
                self.run(f"UPDATE {table} SET {column} = :value WHERE id = :id", value=renamed, id=row_id)

    def rename_facets(self) -> None:
        found = """SELECT kind, value FROM facets WHERE org_id = :org AND (
            (kind, value) = ('evaluator', 'case')
            OR kind IN ('score_key', 'category_key') AND starts_with(value, 'case/')
        )"""
        add = """INSERT INTO facets (org_id, kind, digest, value) VALUES (:org, :kind, :digest, :value)
        ON CONFLICT DO NOTHING"""
        for kind, value in self.run(found).all():
            if value not in self.keys_of_default:
                drop = "DELETE FROM facets WHERE org_id = :org AND kind = :kind AND value = :value"
                self.run(drop, kind=kind, value=value)
                renamed = self.new + value.removeprefix("case")
                digest = hashlib.blake2b(renamed.encode(), digest_size=16).hexdigest()
                self.run(add, kind=kind, digest=digest, value=renamed)

    def renamed_json(self, value: Any, field: str) -> Any:
        """`field` is the name that the value stands under."""
        if isinstance(value, list):
            return [self.renamed_json(item, field) for item in value]
        if isinstance(value, dict):
            keys_are = {"scores": "featured_keys", "evaluator_filters": "evaluator"}.get(field, "")
            return {
                self.renamed_json(key, keys_are): self.renamed_json(one, key) for key, one in value.items()
            }
        if isinstance(value, str) and field == "evaluator":
            return ",".join(self.new if name.strip() == "case" else name for name in value.split(","))
        if isinstance(value, str) and field in FIELDS_WITH_MEASURES:
            return self.measure_start.sub(rf"\g<1>{self.new}/", value)
        return value


def upgrade() -> None:
    # A token is encrypted together with its evaluator's name, and a migration may not have the key to do that again.
    op.execute('ALTER TABLE evaluators ADD token_sealed_as text COLLATE "C"')
    for org_id, slug in op.get_bind().execute(text(ORGS)).all():
        renaming = Renaming(org_id)
        renaming.rename_everywhere()
        context.config.attributes["report"](
            f"The name case is now reserved, so that evaluator of {slug} is renamed {renaming.new},"
            f" and its scores {renaming.new}/..."
        )
