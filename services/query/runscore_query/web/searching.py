"""Where a page's search goes on from, as its URL says."""

from typing import Annotated

from fastapi import Depends, Query

from runscore_domain.searches import SearchProgress


def _read_search_progress(
    found: Annotated[str, Query(pattern=r"^([0-9]{1,18}(,[0-9]{1,18})*)?$")] = "", reached: str | None = None
) -> SearchProgress:
    return SearchProgress([int(one) for one in found.split(",") if one], reached)


Searched = Annotated[SearchProgress, Depends(_read_search_progress)]
