"""Searches a list in growing steps, so that a page can show what there is so far."""

import time
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import select, tuple_
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_store.database.paging import ListPart
from runscore_store.slicing.operators import Conditions

Key = tuple[datetime, Any]

# The last step may take as long as all before it.
_FIRST_SECS = 0.2
_FURTHER_SECS = 1


class SteppedSearch(NamedTuple):
    keys: tuple[Any, Any]
    """The list's time and id."""
    listed: Conditions
    """The filter without its search."""
    matching: Conditions
    first_step: int

    async def find_ids_for_a_moment(
        self, session: AsyncSession, part: ListPart, *, is_resumed: bool = False
    ) -> tuple[list[Any], Key | None]:
        """The ids that match; and the last row that was searched, if time ran out first."""
        assert part.most
        connection, key, most = await session.connection(), tuple_(*self.keys), part.most
        until = time.monotonic() + (_FURTHER_SECS if is_resumed else _FIRST_SECS)
        in_order, step = select(*self.keys).order_by(*part.order_by_keys(*self.keys)), self.first_step
        found: list[Any] = []
        while True:
            rest = in_order.where(*part.start_conditions(*self.keys))
            row = (await connection.execute(rest.where(*self.listed).offset(step - 1).limit(1))).first()
            last = (row[0], row[1]) if row else None
            within = rest.where(key <= last if part.is_backwards else key >= last) if last else rest
            rows = await connection.execute(within.where(*self.matching).limit(most - len(found)))
            found += [row[1] for row in rows]
            if last is None or len(found) == most:
                return found, None
            if time.monotonic() > until:
                return found, last
            part, step = part._replace(before=last), 2 * step
