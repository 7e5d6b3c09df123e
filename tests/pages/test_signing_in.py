"""Through a real SMTP server and a real OpenID provider, both on loopback."""

import re
import subprocess
import uuid
from contextlib import closing, suppress
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from runscore_cli.local.server import free_port
from tests.support.api import ADMIN_KEY, Api, eventually
from tests.support.clock import move_clock
from tests.support.tools import installed_programs

MEMBER = "member@example.com"
PEOPLE = {
    "member": {"email": MEMBER.upper(), "email_verified": True},
    "unverified": {"email": MEMBER, "email_verified": False},
    "unsaid": {"email": MEMBER},
    "stranger": {"email": "stranger@example.com", "email_verified": True},
}
HTML = {"Accept": "text/html"}


def test_a_mailed_code_signs_in_and_a_wrong_reused_expired_or_guessed_one_does_not(
    start, mailbox, visit, settings
):
    api = start("query", **mailbox.settings)
    member = api.add_member(MEMBER, "admin")
    page = visit(api, "/default/members", key=None)
    page.expected += [401, 403, 429]

    def ask_for_a_code():
        page.goto("/default/members")
        page.get_by_label("E-mail address").fill(MEMBER)
        page.get_by_role("button", name="Mail me a code").dblclick()
        expect(page.get_by_label("Code", exact=True)).to_be_visible()
        return mailbox.next_code()

    def answer(code):
        page.get_by_label("Code", exact=True).fill(code)
        with page.expect_navigation():
            page.get_by_role("button", name="Sign in").click()
        return page.locator("main").inner_text()

    code = ask_for_a_code()
    assert all("is wrong" in answer(f"{(int(code) + miss) % 10**6:06}") for miss in range(1, 6))
    assert "too many wrong codes" in answer(code)
    code = ask_for_a_code()
    move_clock(settings["database_url"], minutes=11)
    assert "has expired" in answer(code)
    used = ask_for_a_code()
    assert "Add a member" in answer(used)
    page.get_by_role("button", name="Sign out").click()
    code = ask_for_a_code()
    assert "has been used" in answer(used)
    assert "Add a member" in answer(code)
    assert len(mailbox.messages) == 4

    api.put(f"/v1/users/{member['id']}", json={"permission_set": "read-only"})
    page.reload()
    expect(page.get_by_role("alert")).to_have_text("you lack users:read")
    page.goto("/")
    api.delete(f"/v1/users/{member['id']}")
    # The open page asks for news every second, and so finds out by itself.
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


@pytest.fixture
def issuer(tmp_path):
    port = free_port()
    command = [
        installed_programs("provider.txt") / "oidc-provider-mock",
        "--port",
        str(port),
    ]
    with (
        subprocess.Popen([*command, "--require-nonce", "true"]) as process,
        Api(f"http://127.0.0.1:{port}", None) as provider,
    ):

        def is_up():
            with suppress(httpx.TransportError):
                return provider.get("/")

        try:
            eventually(is_up)
            for name, claims in PEOPLE.items():
                provider.put(f"/users/{name}", json=claims).raise_for_status()
            yield provider.url
        finally:
            process.terminate()


def test_a_provider_signs_in_a_member_whose_address_it_has_verified_and_nobody_else(start, issuer, visit):
    api = start("query", oidc_issuer=issuer, oidc_client_id="runscore", oidc_client_secret="secret")
    member = api.add_member(MEMBER)
    page = visit(api, "/sign-in", key=None, also=[issuer])
    page.expected += [401, 404]
    # The provider's own page asks a CDN for its style sheet.
    page.route(re.compile("^https:"), lambda route: route.fulfill(body="", content_type="text/css"))
    asked = []
    page.on("request", lambda request: asked.append(request.url))

    def sign_in_as(name):
        page.goto("/default/failures")
        page.get_by_role("link", name="Use single sign-on").click()
        page.get_by_placeholder("sub").fill(name)
        page.get_by_role("button", name="Authorize").click()

    for name, why in (
        ("unverified", "no verified"),
        ("unsaid", "no verified"),
        ("stranger", "not a member"),
    ):
        sign_in_as(name)
        expect(page.get_by_role("alert")).to_contain_text(why)
    sign_in_as("member")
    expect(page.get_by_role("heading", name="Failures", exact=True)).to_be_visible()
    sent = parse_qs(urlsplit(next(url for url in asked if "/authorize" in url)).query)
    assert {"state", "nonce", "code_challenge"} <= sent.keys()

    with Api(api.url, None) as victim, Api(issuer, None) as other:
        ours = victim.get("/sign-in/oidc").headers["location"]
        for name in ("state", "nonce"):
            forged = re.sub(
                f"{name}=\\w+", f"{name}=another", victim.get("/sign-in/oidc").headers["location"]
            )
            assert (
                victim.get(other.post(forged, data={"sub": "member"}).headers["location"]).status_code == 401
            )
        assert victim.get(other.post(ours, data={"sub": "member"}).headers["location"]).status_code == 401

    api.delete(f"/v1/users/{member['id']}")
    sign_in_as("member")
    expect(page.get_by_role("alert")).to_contain_text("not a member")


def test_a_preview_does_not_spend_a_link_and_a_second_sign_in_ends_the_first(start):
    api = start("query")
    api.add_member(MEMBER)
    link = api.post("/v1/auth/sign-in-link", json={"email": MEMBER}).json()["path"]
    with Api(api.url, None) as scanner, Api(api.url, None) as browser:
        assert (scanner.head(link).status_code, scanner.get(link).status_code, dict(scanner.cookies)) == (
            200,
            200,
            {},
        )
        form = dict(re.findall(r'name="(\w+)" value="([^"]*)"', browser.get(link).text))
        assert [browser.post("/sign-in", data=form).status_code for _ in range(2)] == [303, 303]
        assert scanner.post("/sign-in", data={"token": form["token"]}).status_code == 401
        assert MEMBER in browser.get("/sessions").text

        scanner.cookies = dict(browser.cookies)
        browser.post("/sign-in", data={"key": ADMIN_KEY})
        assert scanner.get("/sessions").status_code == 303
        refused = browser.post("/sign-in", data={"key": api.new_key("events:add")["key"]})
        assert (refused.status_code, "may read nothing" in refused.text) == (403, True)


def test_a_mistyped_address_is_a_page(start, signed_in):
    browser = signed_in(start("query"))
    for typed, meant in {
        "/sessions/": "/default/sessions",
        "/default/sessions/?window=all": "/default/sessions",
        "/default": "/default/",
    }.items():
        assert browser.get(typed, headers=HTML, follow_redirects=True).url.path == meant
    for typed in (
        "/sesions",
        "/default/sesions",
        "/events",
        "/sign-out",
        "/a/b/c/",
        "/Sessions",
        "//example.invalid/",
    ):
        answer = browser.get(browser.url + typed, headers=HTML, follow_redirects=True)
        assert (answer.status_code, "<h1>Not found</h1>" in answer.text) == (404, True), typed


def test_a_link_that_is_used_or_expired_stays_so_when_its_page_is_reloaded(start, visit, settings):
    api = start("query")
    member = api.add_member(MEMBER)
    page = visit(api, "/members")
    page.expected.append(422)

    def use(link):
        with Api(api.url, None) as browser:
            assert browser.open_link(link).is_success

    def expire(_):
        move_clock(settings["database_url"], days=13)
        # Adding a sign-in tidies the old ones away.
        api.post("/v1/auth/sign-in-link").raise_for_status()

    def disable_and_enable(_):
        api.delete(f"/v1/users/{member['id']}")
        api.post(f"/v1/users/{member['id']}/enable")

    for spend in (use, disable_and_enable, expire):
        with page.expect_navigation():
            page.get_by_role("button", name="Sign-in link").click()
        link = page.locator(".snippet pre").inner_text()
        page.reload()
        assert page.locator(".snippet pre").inner_text() == link
        spend(link)
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("has been used, or has expired")
        assert api.get(link).status_code == 401
    assert len(api.read("/v1/audit", action="member.link_made")["entries"]) == 3


def test_asking_again_after_back_mails_a_code(start, mailbox, visit):
    api = start("query", **mailbox.settings)
    api.add_member(MEMBER)
    page = visit(api, "/sign-in", key=None)
    page.get_by_label("E-mail address").fill(MEMBER)
    # The headless shell has no back-forward cache, so this sends the form and then shows it as that cache would.
    page.request.post("/sign-in", form=page.evaluate("Object.fromEntries(new FormData(document.forms[0]))"))
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    page.get_by_role("button", name="Mail me a code").click()
    eventually(lambda: len(mailbox.messages) == 2)


def test_a_form_that_is_sent_again_mails_a_code_unless_its_own_still_works(start, mailbox, settings):
    api = start("query", **mailbox.settings)
    api.add_member(MEMBER)
    form = {"email": MEMBER, "nonce": uuid.uuid4().hex}
    with Api(api.url, None) as browser:

        def code_signs_in():
            answer = {"email": MEMBER, "code": mailbox.next_code()}
            return browser.post("/sign-in", data=answer).status_code == 303

        for address in ("mistyped@example.com", MEMBER, MEMBER):
            browser.post("/sign-in", data=form | {"email": address})
        assert code_signs_in()
        browser.post("/sign-in", data=form)
        mailbox.next_code()
        move_clock(settings["database_url"], minutes=11)
        browser.post("/sign-in", data=form)
        assert code_signs_in()
    assert len(mailbox.messages) == 3


def test_an_open_page_says_that_access_has_ended_and_not_that_something_was_deleted(start, visit):
    api = start("query")
    member = api.add_member(MEMBER)
    with closing(api.new_org("team")) as team:
        team.add_member(MEMBER)
    page = visit(api, api.post("/v1/auth/sign-in-link", json={"email": MEMBER}).json()["path"], key=None)
    page.expected += [403, 404]
    with page.expect_navigation():
        page.get_by_role("button", name="Sign in").click()
    api.put(f"/v1/users/{member['id']}", json={"permission_removed": ["events:read"]})
    expect(page.locator("[data-offline]")).to_have_text("You may no longer see this.")
    api.delete(f"/v1/users/{member['id']}")
    expect(page.get_by_role("alert")).to_contain_text("you are not an enabled member")
