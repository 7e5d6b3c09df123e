"""Holds how a session is being looked at, which its page's links keep."""

from dataclasses import dataclass
from functools import cached_property

from runscore_domain import phrases
from runscore_query.sessions.excerpts import Phrase
from runscore_query.web.url_filters import UrlFilters

OWN_PARAMETERS = ("at", "page", "find", "spans", "seen")


@dataclass(frozen=True)
class SessionView:
    slice: UrlFilters
    """These are the filters of the list that the viewer came from, at the session's path."""
    at: int | None = None
    find: str = ""
    spans: bool = False

    @cached_property
    def phrase(self) -> Phrase | None:
        return phrases.compile_phrase_regex(self.find)

    def is_phrase_in(self, *texts: str) -> bool:
        return self.phrase is not None and any(map(self.phrase.search, texts))

    @property
    def pairs(self) -> list[tuple[str, str]]:
        own = {"find": self.find, "spans": "true" if self.spans else ""}
        return [*self.slice.pairs, *((name, value) for name, value in own.items() if value)]

    def url(self, ending: str = "", **changes: object) -> str:
        """A change to None takes the parameter away."""
        kept = self.slice.with_pairs(self.pairs).with_pairs([], changes)
        return kept.url(self.slice.path + ending, **{name: value or None for name, value in changes.items()})
