"""Sets the definitions of measures. They are read with the catalogue."""

from sqlalchemy.dialects.postgresql import insert

from runscore_contracts.measures import MeasureDefinition
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.tables.measures import MeasureRow


async def store_definition(
    database: Database, scope: Scope, name: str, definition: MeasureDefinition
) -> None:
    fields = definition.model_dump(include=set(MeasureDefinition.model_fields), exclude_none=True)
    new = insert(MeasureRow).values(org_id=scope.org_id, name=name, definition=fields)
    async with database.session() as session:
        await session.exec(
            new.on_conflict_do_update(index_elements=["org_id", "name"], set_={"definition": fields})
        )
