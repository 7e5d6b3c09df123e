"""`runscore login`, `logout`, `whoami` and `sign-in`."""

import json
import os
from typing import Annotated

import typer

from runscore.api import Api, ApiError
from runscore.api.state_files import SavedSignIn, find_local_runscores, load_sign_in, sign_in_file
from runscore_cli import options as o
from runscore_cli.display import print_json, print_line, print_table
from runscore_cli.failure import CommandError, Exit
from runscore_cli.private_files import write_private
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts.orgs import DEFAULT_SLUG


def login(
    email: Annotated[str | None, typer.Argument(help="Your address.")] = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="In place of RUNSCORE_URL.")] = None,
    org: Annotated[str | None, o.valued("SLUG", "The organisation to work in.")] = None,
) -> None:
    anonymous = Api(url, key="", org="")
    url, address = anonymous.url, email or typer.prompt("E-mail address", err=True)
    anonymous.request_code(address)
    code = typer.prompt(f"If {address} is a member, a code has been mailed there. Code", err=True)
    token = anonymous.exchange_code_for_token(address, code)
    slugs = [membership.org_slug for membership in Api(url, token, org="").who_am_i().memberships]
    chosen = next(slug for slug in (org, DEFAULT_SLUG, *slugs) if slug and slug in slugs)
    _end_saved_sign_in()
    save_sign_in(SavedSignIn(url, token, chosen))
    print_line(f"Signed in to {url} as {address}, in {chosen}.")
    if others := [slug for slug in slugs if slug != chosen]:
        print(f"You are also in {', '.join(others)}; `runscore orgs use SLUG` changes to one.")
    if os.environ.get("RUNSCORE_KEY"):
        print("RUNSCORE_KEY is set, and comes first; unset it to work as yourself.")
    if org and org != chosen:
        raise CommandError(f"you have no organisation called {org}", Exit.NOT_FOUND)


def save_sign_in(saved: SavedSignIn) -> None:
    write_private(sign_in_file(), json.dumps(saved._asdict()))


def _end_saved_sign_in() -> bool:
    """Returns whether there was a sign-in to end."""
    if (saved := load_sign_in()) is None:
        return False
    sign_in_file().unlink(missing_ok=True)
    try:
        Api(saved.url, saved.token, org="").log_out()
    except ApiError as error:
        print_line(f"The earlier sign-in is forgotten here, but {saved.url} could not end it: {error}")
    return True


def logout() -> None:
    print("Signed out." if _end_saved_sign_in() else "Nobody is signed in.")
    if find_local_runscores():
        print("Commands now act as the admin of the Runscore that runs on this machine.")


def whoami(as_json: o.Json = False) -> None:
    api = TerminalApi()
    me = api.introspect()
    if as_json:
        return print_json({"url": api.url, **api.last_json()})
    row = me.name, me.org, api.url, " ".join(me.permissions)
    return print_table(("name", "organisation", "server", "permissions"), [row])


def sign_in(
    email: Annotated[
        str | None, typer.Argument(help="A member's address, if you are the instance admin.")
    ] = None,
) -> None:
    api = Api()
    print(api.url + api.create_sign_in_link(email).path + (f"&next=/{api.org}/" if api.org else ""))
