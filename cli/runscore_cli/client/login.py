"""`runscore login`, `logout`, `whoami` and `sign-in`."""

import os

import typer

from runscore_cli.client import saved_sign_in
from runscore_cli.client.api import Api, connect, server_url
from runscore_cli.client.saved_sign_in import SavedSignIn
from runscore_cli.display import print_json, print_table
from runscore_cli.failure import CommandError, Exit, printable
from runscore_cli.local.registry import running_here
from runscore_contracts.orgs import DEFAULT_SLUG


def log_in(email: str | None, url: str | None, org: str | None) -> None:
    url = server_url(url)
    anonymous, email = Api(url, None), email or typer.prompt("E-mail address", err=True)
    anonymous.call("POST", "/auth/otp/request", json={"email": email})
    code = typer.prompt(f"If {email} is a member, a code has been mailed there. Code", err=True)
    token = anonymous.call("POST", "/auth/otp/verify", json={"email": email, "code": code}).cookies[
        "ae_session"
    ]
    slugs = [one["org_slug"] for one in Api(url, token).read("/auth/session")["memberships"]]
    chosen = org if org in slugs else DEFAULT_SLUG if DEFAULT_SLUG in slugs else slugs[0]
    _end_the_saved_one()
    saved_sign_in.save(SavedSignIn(url, token, chosen or ""))
    print(f"Signed in to {url} as {printable(email)}, in {chosen}.")
    if others := [slug for slug in slugs if slug != chosen]:
        print(f"You are also in {', '.join(others)}; `runscore orgs use SLUG` changes to one.")
    if os.environ.get("RUNSCORE_KEY"):
        print("RUNSCORE_KEY is set, and comes first; unset it to work as yourself.")
    if org and org != chosen:
        raise CommandError(f"you have no organisation called {org}", Exit.NOT_FOUND)


def _end_the_saved_one() -> bool:
    if (saved := saved_sign_in.load()) is None:
        return False
    saved_sign_in.forget()
    try:
        Api(saved.url, saved.token).call("POST", "/auth/logout")
    except CommandError as error:
        print(
            f"The earlier sign-in is forgotten here, but {saved.url} could not end it: {printable(str(error))}"
        )
    return True


def log_out() -> None:
    print("Signed out." if _end_the_saved_one() else "Nobody is signed in.")
    if running_here():
        print("Commands now act as the admin of the Runscore that runs on this machine.")


def use_org(slug: str) -> None:
    if (saved := saved_sign_in.load()) is None:
        raise CommandError(
            "this is for after `runscore login`; with the admin's key, set RUNSCORE_ORG", Exit.USAGE
        )
    Api(saved.url, saved.token, slug).read("/auth/introspect")
    saved_sign_in.save(saved._replace(org=slug))
    print(f"Commands now work in {slug}.")


def who_am_i(*, as_json: bool) -> None:
    api = connect()
    me = api.read("/auth/introspect")
    if as_json:
        return print_json({"url": api.url, **me})
    row = me["name"], me["org"], api.url, " ".join(me["permissions"])
    return print_table(("name", "organisation", "server", "permissions"), [row])


def print_sign_in_link(email: str | None) -> None:
    api = connect()
    path = api.call("POST", "/auth/sign-in-link", json={"email": email}).json()["path"]
    print(f"{api.url}{path}" + (f"&next=/{api.org}/" if api.org else ""))
