"""A list that is read a page at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from runscore.api.encoding import read_as

Page = TypeVar("Page")
Row = TypeVar("Row")

_LARGEST_PAGE = 1000


@dataclass(frozen=True)
class Listing(Generic[Page, Row]):
    """Asks for nothing until it is looped over, and then for each page as the loop reaches it.

    The query's `limit` is the most rows in all. Each new loop asks again from the start.
    """

    _fetch_page: Callable[[Mapping[str, Any]], Any] = field(repr=False)
    _query: Mapping[str, Any]
    rows_field: str
    _page_model: type[Page] = field(repr=False)
    _row_model: type[Row] = field(repr=False)

    def __iter__(self) -> Iterator[Row]:
        return (read_as(self._row_model, row) for row in self.json_rows())

    def pages(self) -> Iterator[Page]:
        """Yields whole replies, which have their cursors and any figures of the whole list."""
        return (read_as(self._page_model, page) for page in self._json_pages())

    def json_rows(self) -> Iterator[dict[str, Any]]:
        """Yields the rows as the server sent them, with any fields that the models lack."""
        return (row for page in self._json_pages() for row in page[self.rows_field])

    def _json_pages(self) -> Iterator[dict[str, Any]]:
        wanted, cursor = self._query.get("limit"), self._query.get("cursor")
        while wanted != 0:
            page = self._fetch_page({**self._query, "limit": wanted or _LARGEST_PAGE, "cursor": cursor})
            yield page
            wanted = wanted and wanted - len(page[self.rows_field])
            if (cursor := page["next_cursor"]) is None:
                return
