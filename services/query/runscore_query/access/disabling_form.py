"""The form that lists the keys that are disabled with a member or a key, and lets the viewer keep some."""

from typing import Literal

from fastapi import Response
from pydantic import BaseModel

from runscore_contracts.access import DescendantKeys, KeepQuery
from runscore_query.web.shell import Viewer


class DisablingForm(BaseModel):
    keep: list[str] = []

    def as_query(self) -> KeepQuery:
        return KeepQuery(keep=self.keep) if self.keep else KeepQuery()


def render_disabling_form(
    viewer: Viewer,
    verb: Literal["disable", "remove"],
    descendants: DescendantKeys,
    form: DisablingForm | None = None,
    problem: str | None = None,
) -> Response:
    return viewer.render(
        "disabling.html", verb=verb, descendants=descendants, form=form or DisablingForm(), problem=problem
    )
