"""`runscore orgs` and `runscore audit`."""

import sys
from typing import Annotated, Any

import typer

from runscore.api import Api
from runscore.api.state_files import load_sign_in
from runscore_cli import display
from runscore_cli import options as o
from runscore_cli.commands.signing_in import save_sign_in
from runscore_cli.failure import CommandError, Exit
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts.orgs import AuditEntry, Org, Price

orgs = typer.Typer()

Slug = Annotated[str, typer.Argument(help="The organisation's slug.")]
AnySlug = Annotated[str | None, typer.Argument(help="The current organisation if left out.")]
Name = Annotated[str | None, typer.Option("--name", metavar="TEXT", help="What pages call it.")]

_SETTINGS = {
    "name": Name,
    "retention": o.single(metavar="DAYS", help="As in 90, or forever."),
    "redact": o.repeatable(
        "--redact",
        metavar="KIND",
        help="email, card, phone, secret, a pattern, or none. It replaces the list.",
    ),
    "prices": o.repeatable(
        "--price", metavar="MODEL=IN/OUT", help="Dollars for a million tokens; then cache read and write."
    ),
}


@orgs.callback(invoke_without_command=True)
@orgs.command("list")
def list_orgs(context: typer.Context, as_json: o.Json = False) -> None:
    """List your organisations."""
    if context.invoked_subcommand is not None:
        return None
    memberships = Api().who_am_i().memberships
    if as_json:
        named = [{"slug": one.org_slug, "name": one.org_name} for one in memberships]
        return display.print_json({"orgs": named})
    rows = ((one.org_slug, one.org_name, one.permission_set or "a key") for one in memberships)
    return display.print_table(("slug", "name", "you are"), rows)


@orgs.command()
def create(slug: Slug, name: Name = None, as_json: o.Json = False) -> None:
    """Make one. Only the instance admin may."""
    api = TerminalApi()
    _print_org(api, api.create_organisation(slug=slug, name=name), as_json)


@orgs.command()
def use(slug: Slug) -> None:
    """Work in this one from now on, after `login`."""
    if (saved := load_sign_in()) is None:
        advice = "with the admin's key, set RUNSCORE_ORG"
        raise CommandError(f"this is for after `runscore login`; {advice}", Exit.USAGE)
    Api(saved.url, saved.token, slug).introspect()
    save_sign_in(saved._replace(org=slug))
    print(f"Commands now work in {slug}.")


@orgs.command()
def show(slug: AnySlug = None, as_json: o.Json = False) -> None:
    """Show its settings."""
    api = TerminalApi()
    _print_org(api, api.organisation(api.introspect().org if slug is None else slug), as_json)


@orgs.command()
@o.with_options(_SETTINGS)
def edit(
    slug: AnySlug = None,
    *,
    changes: o.Given,
    dry_run: Annotated[bool, o.flag("--dry-run", "Only say what it would do.")] = False,
    yes: o.Yes = False,
    as_json: o.Json = False,
) -> None:
    """Set its retention, redaction and prices."""
    if "retention" in changes:
        changes["retention_days"] = _parse_retention_days(changes.pop("retention"))
    if "redact" in changes:
        changes["redact"] = [rule for rule in changes["redact"] if rule != "none"]
    api = TerminalApi()
    slug = api.introspect().org if slug is None else slug
    if "prices" in changes:
        changes["prices"] = _merge_prices(api.organisation(slug).prices, changes["prices"])
    org = api.preview_organisation_change(slug, **changes)
    deleting = f"A retention of {org.retention_days} days deletes {org.expired_sessions:,} session(s) now."
    if not dry_run:
        if org.expired_sessions and not yes:
            _require_agreement(f"{deleting} Go on?")
        org = api.change_organisation(slug, **changes)
    _print_org(api, org, as_json)
    if changes.get("retention_days"):
        display.report(deleting)
    if dry_run:
        display.report("Nothing was changed.")


@orgs.command()
def delete(slug: Slug, yes: o.Yes = False) -> None:
    """Delete one, with all its data. Only the instance admin may."""
    api = Api()
    api.organisation(slug)
    if not yes:
        _require_agreement(f"Delete {slug}, with all its sessions, keys and members?")
    api.delete_organisation(slug)
    print("Deleted.")


def _parse_retention_days(typed: str) -> int | None:
    if not (typed == "forever" or typed.removesuffix("d").isdecimal()):
        raise typer.BadParameter("give a number of days, or forever", param_hint="--retention")
    return None if typed == "forever" else int(typed.removesuffix("d"))


def _merge_prices(stored: dict[str, Price], typed: list[str]) -> dict[str, Any]:
    merged: dict[str, Any] = dict(stored)
    for model, equals, rates in (one.rpartition("=") for one in typed):
        if not equals or rates.count("/") >= len(Price.model_fields):
            raise CommandError("--price is like my-model=0.5/1.5, or my-model= to remove it", Exit.USAGE)
        merged[model] = dict(zip(Price.model_fields, rates.split("/"), strict=False)) if rates else None
    return {model: price for model, price in merged.items() if price}


def _require_agreement(question: str) -> None:
    """Unlike `confirm_at_terminal`, this stops a script too."""
    if not sys.stdin.isatty():
        raise CommandError(f"{question} Nothing was changed; say --yes to go on.", Exit.USAGE)
    display.confirm_at_terminal(question)


def _print_org(api: TerminalApi, org: Org, as_json: bool) -> None:
    if as_json:
        return display.print_json(api.last_json())
    retention = f"{org.retention_days} days" if org.retention_days else "for ever"
    rows = [("slug", org.slug), ("name", org.name), ("retention", retention)]
    rows += [("redact", rule) for rule in org.redact or ["nothing"]]
    for model, price in org.prices.items():
        rates = ", ".join(f"{name} ${float(rate):g}" for name, rate in price if rate is not None)
        rows.append(("price", f"{model}: {rates}"))
    return display.print_table(("setting", "value"), rows)


def audit(
    actor: Annotated[str | None, o.valued("WHO", "An address, or `key NAME`.")] = None,
    action: Annotated[str | None, o.valued("WHAT", "As in key, or member.added.")] = None,
    limit: o.Limit = 50,
    everything: o.All = False,
    as_json: o.Json = False,
) -> None:
    listing = Api().audit_entries(actor=actor, action=action, limit=None if everything else limit)
    if as_json:
        return display.print_json_list("entries", listing.json_rows())
    return display.print_table(("when (UTC)", "who", "what", "which", "detail"), map(_entry_cells, listing))


def _entry_cells(entry: AuditEntry) -> tuple[object, ...]:
    sessions = "" if entry.sessions is None else f"{entry.sessions:,} session(s)"
    detail = "; ".join(filter(None, [sessions, entry.detail]))
    return display.format_utc(entry.at), entry.actor, entry.action, entry.subject, detail
