"""The names that a form offers."""

from runscore_store.database import Database
from runscore_store.facets import names as facets
from runscore_store.facets.names import Facet

_MOST = 300


async def choices(database: Database, *kinds: Facet) -> dict[str, list[str]]:
    return {kind: await facets.values(database, kind, _MOST) for kind in kinds}
