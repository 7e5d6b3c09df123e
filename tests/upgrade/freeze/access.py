"""Keys, members and sign-ins."""

from datetime import UTC, datetime, timedelta

from tests.support.api import ADMIN_KEY, Api
from tests.upgrade.freeze.release import accepted

LEAD, ANALYST, VIEWER, FORMER = (f"{name}@example.com" for name in ("lead", "analyst", "viewer", "former"))


def make_keys(query):
    """Returns the secrets of the keys of the organisation `default`, by name."""

    def make(name, *permissions, **fields):
        request = {"name": name, "permissions": permissions, "key": secrets[name], **fields}
        return accepted(query.post("/v1/keys", json=request))["id"]

    names = ("reader", "writer", "expiring", "expired", "disabled", "replaced")
    secrets = {name: f"made-up-secret-of-the-{name}-key-0001" for name in names}
    make("reader", "events:read", "evaluations:read", "dashboards:read")
    make("writer", "events:add")
    make("expiring", "evaluations:read", expires_at="2099-01-01T00:00:00Z")
    make("expired", "evaluations:read", expires_at=(datetime.now(UTC) + timedelta(seconds=2)).isoformat())
    accepted(query.post(f"/v1/keys/{make('disabled', 'evaluations:read')}/disable"))
    renewal = accepted(query.post(f"/v1/keys/{make('replaced', 'evaluations:read')}/regenerate"))
    return {"admin": ADMIN_KEY, **secrets, "regenerated": renewal["key"]}


def add_members(release, support):
    """Returns the tokens of the members' terminals, by name. The analyst is in both organisations."""
    query = support.query
    query.add_member(LEAD, "admin")
    query.add_member(
        ANALYST, "standard", permission_added=["audit:read"], permission_removed=["dashboards:delete"]
    )
    query.add_member(VIEWER, permission_removed=["events:read"])
    former = query.add_member(FORMER, "standard")
    release.query.add_member(ANALYST)

    tokens = {}
    for address in (LEAD, ANALYST, VIEWER, FORMER):
        terminal = release.mailbox.signed_in_client(release.query, address)
        tokens[address.partition("@")[0]] = terminal.cookies["ae_session"]
        terminal.close()
    accepted(query.delete(f"/v1/users/{former['id']}"))
    return tokens


def new_link(query, **request):
    return accepted(query.post("/v1/auth/sign-in-link", json=request or None))["path"]


def cookie_from_link(url, link):
    with Api(url, None) as browser:
        assert browser.open_link(link).is_success
        return browser.cookies[f"runscore_{browser.base_url.port}"]


def leave_sign_ins(release, support, reader_key):
    """Returns a key's cookie and unused link, and a member's unused link and unused mailed code."""
    url = release.query.url
    with Api(url, reader_key) as reader, Api(url, None) as terminal:
        accepted(terminal.post("/api/auth/otp/request", json={"email": VIEWER}))
        return {
            "cookie": cookie_from_link(url, new_link(reader)),
            "link": new_link(reader),
            "member_link": new_link(support.admin, email=LEAD),
            "mailed_code": {"email": VIEWER, "code": release.mailbox.next_code()},
        }
