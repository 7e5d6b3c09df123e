"""`runscore orgs` and `runscore audit`."""

import sys
from datetime import datetime
from typing import Any
from urllib.parse import quote

import typer

from runscore_cli.client.api import Api, connect
from runscore_cli.display import print_json, print_table, utc_time
from runscore_cli.failure import CommandError, Exit

_RATES = ("input", "output", "cache_read", "cache_write")


def show_orgs(*, as_json: bool) -> None:
    memberships = connect().read("/auth/session")["memberships"]
    if as_json:
        return print_json(
            {"orgs": [{"slug": one["org_slug"], "name": one["org_name"]} for one in memberships]}
        )
    rows = ((one["org_slug"], one["org_name"], one["permission_set"] or "a key") for one in memberships)
    return print_table(("slug", "name", "you are"), rows)


def _path(api: Api, slug: str | None) -> str:
    if slug is not None and not slug.strip(". "):
        raise CommandError("no organisation has that slug", Exit.NOT_FOUND)
    return f"/orgs/{quote(slug or api.read('/auth/introspect')['org'], safe='')}"


def _show(org: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(org)
    rows = [
        ("slug", org["slug"]),
        ("name", org["name"]),
        ("retention", f"{org['retention_days']} days" if org["retention_days"] else "for ever"),
        *(("redact", rule) for rule in org["redact"] or ["nothing"]),
    ]
    for model, price in org["prices"].items():
        rows.append(
            ("price", f"{model}: " + ", ".join(f"{n} ${price[n]:g}" for n in _RATES if price[n] is not None))
        )
    return print_table(("setting", "value"), rows)


def create_org(slug: str, name: str | None, *, as_json: bool) -> None:
    _show(connect().call("POST", "/orgs", json={"slug": slug, "name": name}).json(), as_json)


def show_org(slug: str | None, *, as_json: bool) -> None:
    api = connect()
    _show(api.read(_path(api, slug)), as_json)


def _must_agree(question: str, confirmed: bool) -> None:
    if not (confirmed or sys.stdin.isatty()):
        raise CommandError(f"{question} Nothing was changed; say --yes to go on.", Exit.USAGE)
    if not confirmed:
        typer.confirm(question, abort=True)


def delete_org(slug: str, *, confirmed: bool) -> None:
    api = connect()
    api.read(path := _path(api, slug))
    _must_agree(f"Delete {slug}, with all its sessions, keys and members?", confirmed)
    api.call("DELETE", path)
    print("Deleted.")


def _with_prices(stored: dict[str, Any], typed: list[str]) -> dict[str, Any]:
    for one in typed:
        model, equals, rates = one.rpartition("=")
        if not equals or rates.count("/") >= len(_RATES):
            raise CommandError("--price is like my-model=0.5/1.5, or my-model= to remove it", Exit.USAGE)
        stored[model] = dict(zip(_RATES, rates.split("/"), strict=False)) if rates else None
    return {model: price for model, price in stored.items() if price}


def change_org(
    slug: str | None,
    changes: dict[str, Any],
    prices: list[str],
    *,
    dry_run: bool,
    confirmed: bool,
    as_json: bool,
) -> None:
    api = connect()
    path = _path(api, slug)
    if prices:
        changes["prices"] = _with_prices(api.read(path)["prices"], prices)
    org = api.call("PATCH", path, json=changes, params={"dry_run": True}).json()
    deleting = (
        f"A retention of {org['retention_days']} days deletes {org['expired_sessions']:,} session(s) now."
    )
    if not dry_run:
        if org["expired_sessions"]:
            _must_agree(f"{deleting} Go on?", confirmed)
        org = api.call("PATCH", path, json=changes).json()
    _show(org, as_json)
    if changes.get("retention_days"):
        print(deleting, file=sys.stderr)
    if dry_run:
        print("Nothing was changed.", file=sys.stderr)


def show_changes(limit: int | None, actor: str | None, action: str | None, *, as_json: bool) -> None:
    found = list(connect().rows("/audit", "entries", limit, actor=actor, action=action))
    if as_json:
        return print_json({"entries": found})
    rows = (
        (
            utc_time(datetime.fromisoformat(one["at"])),
            *(one[name] for name in ("actor", "action", "subject")),
            "; ".join(
                filter(
                    None,
                    ["" if one["sessions"] is None else f"{one['sessions']:,} session(s)", one["detail"]],
                )
            ),
        )
        for one in found
    )
    return print_table(("when (UTC)", "who", "what", "which", "detail"), rows)
