"""The bodies of the routes for organisations, their webhooks and their record of changes."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Annotated
from uuid import UUID

from pydantic import AfterValidator, BaseModel, Field, PlainSerializer

from runscore_contracts.fields import DisplayName, Text

DEFAULT_SLUG = "default"
ORG_HEADERS = ("X-Runscore-Org", "X-AgentEye-Org")

PAGE_WORDS = frozenset(
    """agreement arrivals audit backfill breakdown choices compare dashboards evaluators failures keys measures
    members organisations payloads queue results review sessions settings why""".split()  # noqa: SIM905
)
"""These are the first words of the paths of the pages that live under `/<slug>/`."""
ROUTE_WORDS = PAGE_WORDS | frozenset(
    "api docs evaluation-jobs evaluations events health labels metrics ready redoc sign-in sign-out static v1".split()  # noqa: SIM905
)

_SLUG = re.compile("[a-z0-9]+(-[a-z0-9]+)*")
_LONGEST_SLUG = 40


def is_slug(text: str) -> bool:
    return text not in ROUTE_WORDS and len(text) <= _LONGEST_SLUG and bool(_SLUG.fullmatch(text))


def _validated_slug(text: str) -> str:
    if text in ROUTE_WORDS:
        raise ValueError(f"/{text} is one of Runscore's own addresses; choose another")
    if not is_slug(text):
        hyphens = "with single hyphens between them"
        raise ValueError(f"must be up to {_LONGEST_SLUG} small letters and digits, {hyphens}")
    return text


Rate = Annotated[
    Decimal, Field(ge=0, le=1_000_000, decimal_places=6), PlainSerializer(float, when_used="json")
]


class Price(BaseModel, extra="forbid"):
    """Rates are in dollars for a million tokens. Cached tokens cost as much as `input` unless they have a rate."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None


class NewOrg(BaseModel, extra="forbid"):
    slug: Annotated[str, AfterValidator(_validated_slug)]
    name: DisplayName | None = Field(default=None, description="The slug if left out.")


class OrgChange(BaseModel, extra="forbid"):
    """A field that is left out stays as it is."""

    name: DisplayName = ""
    retention_days: Annotated[int, Field(ge=1, le=36_500, strict=True)] | None = Field(
        default=None, description="From a session's last arrival. Null is for ever."
    )
    redact: list[Annotated[Text, Field(max_length=500)]] | None = Field(
        default=None,
        max_length=50,
        description="`email`, `card`, `phone`, `secret`, and patterns in RE2's syntax.",
    )
    prices: dict[DisplayName, Price] | None = Field(default=None, max_length=500, description="By model.")


class Org(BaseModel):
    slug: str
    name: str
    retention_days: int | None
    redact: list[str]
    prices: dict[str, Price]
    created_at: datetime


class ChangedOrg(Org):
    expired_sessions: int = Field(
        description="How many are past this retention, and so are about to be deleted."
    )


class OrgList(BaseModel):
    orgs: list[Org]


class NewWebhook(BaseModel, extra="forbid"):
    url: Annotated[Text, Field(max_length=2000)]


class Webhook(BaseModel):
    id: UUID
    shown_url: str = Field(description="Its host and its last characters; the rest is often a secret.")
    created_at: datetime


class CreatedWebhook(Webhook):
    secret: str = Field(description="What its posts are signed with. Shown once.")


class WebhookList(BaseModel):
    webhooks: list[Webhook]


class AuditEntry(BaseModel):
    id: int
    at: datetime
    actor: str = Field(description="A person's address, `key NAME`, or `retention`.")
    action: str
    subject: str
    detail: str
    sessions: int | None = Field(description="How many it deleted or took up.")


class AuditPage(BaseModel):
    entries: list[AuditEntry]
    next_cursor: int | None
