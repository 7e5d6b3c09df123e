"""The settings page's forms, as they were typed. Each is sent alone, and changes only its own setting."""

import hashlib
from typing import Any, Literal, Self

from pydantic import BaseModel

from runscore_contracts.orgs import Org, OrgChange, Price
from runscore_domain.errors import BadBodyError
from runscore_domain.redaction.kinds import KINDS


class SettingsForm(BaseModel):
    part: Literal["name", "retention", "redaction", "prices", "webhooks"] = "name"
    do: Literal["save", "preview"] = "save"
    name: str = ""
    days: str = ""
    confirmed_days: str = ""
    kind: list[str] = []
    patterns: str = ""
    sample: str = ""
    model: list[str] = []
    input: list[str] = []
    output: list[str] = []
    cache_read: list[str] = []
    cache_write: list[str] = []
    url: str = ""
    nonce: str = ""
    was: str = ""

    @classmethod
    def from_org(cls, org: Org) -> Self:
        rates = {name: [getattr(price, name) for price in org.prices.values()] for name in Price.model_fields}
        typed: dict[str, Any] = {
            name: ["" if one is None else f"{one.normalize():f}" for one in each]
            for name, each in rates.items()
        }
        return cls(
            name=org.name,
            days=str(org.retention_days or ""),
            kind=[rule for rule in org.redact if rule in KINDS],
            patterns="\n".join(rule for rule in org.redact if rule not in KINDS),
            model=list(org.prices),
            **typed,
        )

    @property
    def price_rows(self) -> list[tuple[str, ...]]:
        rows = zip(self.model, *(getattr(self, name) for name in Price.model_fields), strict=False)
        return [row for row in rows if any(cell.strip() for cell in row)]

    @property
    def redaction_rules(self) -> list[str]:
        return [*self.kind, *filter(None, map(str.strip, self.patterns.splitlines()))]

    def setting_digest(self, part: str) -> str:
        """The digest shows whether someone else has changed that setting meanwhile."""
        settings = {
            "name": self.name,
            "retention": self.days,
            "redaction": self.redaction_rules,
            "prices": self.price_rows,
        }
        return hashlib.sha256(repr(settings.get(part)).encode()).hexdigest()[:16]

    def to_org_change(self) -> OrgChange:
        match self.part:
            case "retention":
                if (days := self.days.strip()) and not (days.isdecimal() and len(days) < 10):
                    raise BadBodyError(
                        "Give a whole number of days, or leave it empty to keep sessions for ever."
                    )
                return OrgChange(retention_days=int(days) if days else None)
            case "redaction":
                return OrgChange(redact=self.redaction_rules)
            case "prices":
                return OrgChange.model_validate({"prices": self._parse_prices_by_model()})
        return OrgChange(name=self.name)

    def _parse_prices_by_model(self) -> dict[str, dict[str, str]]:
        prices = {}
        for model, *rates in self.price_rows:
            if not (model := model.strip()) or model in prices:
                raise BadBodyError(
                    f"{model} has two rows." if model else "A price needs the name of its model."
                )
            if not (rates[0].strip() and rates[1].strip()):
                raise BadBodyError(f"{model} needs a price for input and one for output. Either may be 0.")
            prices[model] = {
                name: rate for name, rate in zip(Price.model_fields, rates, strict=True) if rate.strip()
            }
        return prices
