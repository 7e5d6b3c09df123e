import re
import uuid
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.support.api import Api, event
from tests.support.clock import move_clock
from tests.support.evaluator import done
from tests.support.labelled import label, post
from tests.support.page_routes import NEEDS, QUERIES, SHOW_WHAT_IS_ALLOWED, new_review

LONG = "a-name-that-starts-like-every-other-" * 4


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).first.click()


def test_a_key_is_made_and_renewed_once_however_often_its_form_is_sent(start, visit):
    api = start("query")
    api.new_key(name="taken")
    page = visit(api, "/keys")
    page.expected.append(422)

    def works(secret):
        with Api(api.url, secret) as holder:
            return holder.get("/v1/auth/introspect").status_code == 200

    page.get_by_label("Name").fill("taken")
    page.get_by_label("Expires").select_option("30d")
    page.get_by_label("Only what I choose").check()
    press(page, "Create key")
    expect(page.get_by_role("alert")).to_contain_text("at least one")
    page.get_by_label("For reports and scripts").check()
    press(page, "Create key")
    expect(page.get_by_role("alert")).to_contain_text("already has that name")
    page.get_by_label("Name").fill("reports")
    page.get_by_role("button", name="Create key").dblclick()
    first = page.locator(".snippet pre").inner_text()
    page.reload()
    (made,) = (key for key in api.read("/v1/keys") if key["name"] == "reports")
    assert (page.locator(".snippet pre").inner_text(), works(first)) == (first, True)
    assert (made["permissions"], bool(made["expires_at"])) == (
        ["events:read", "evaluations:read", "labels:read", "dashboards:read"],
        True,
    )

    press(page, "Regenerate")
    renewed = page.locator(".snippet pre").inner_text()
    page.reload()
    assert (page.locator(".snippet pre").inner_text(), works(renewed)) == (renewed, True)
    latest = api.post(f"/v1/keys/{api.read('/v1/keys')[1]['id']}/regenerate").json()["key"]
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("has got a new secret since")
    assert (works(renewed), works(latest)) == (False, True)


def test_an_organisation_is_made_set_up_and_switched_to_in_the_pages(start, visit, settings):
    api = start("ingest", "query")
    page = visit(api, "/organisations")
    page.expected.append(422)
    page.get_by_label("Name").fill("Support")
    page.get_by_label("Slug").fill("sessions")
    press(page, "Create organisation")
    page.get_by_label("Slug").fill("support")
    press(page, "Create organisation")
    page.get_by_label("E-mail address").fill("member@example.com")
    page.get_by_label("Also scores again").check()
    press(page, "Add member")
    press(page, "Sign-in link")
    member = visit(api, page.locator(".snippet pre").inner_text(), key=None)
    press(member, "Sign in")
    assert (member.url, member.locator(".org").inner_text()) == (f"{api.url}/support/", "Support")

    api.post("/events", json=event("agent_start"), headers={"X-Runscore-Org": "support"})
    move_clock(settings["database_url"], days=3)
    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Days").fill("2")
    press(page, "Save retention")
    assert api.read("/v1/orgs/support")["retention_days"] is None
    press(page, "Save, and delete 1 session")
    page.get_by_label("Card numbers").check()
    page.get_by_label("Your own patterns").fill("open(")
    press(page, "Preview")
    expect(page.get_by_role("alert")).to_contain_text("not a pattern")
    page.get_by_label("Your own patterns").fill(r"open\w+")
    press(page, "Preview")
    expect(page.locator("[data-preview]")).to_contain_text("The card is [card], and password=[redacted]")
    press(page, "Save redaction")
    for field, text in {"Model": "ours", "Input": "0.5", "Output": "1.5"}.items():
        page.get_by_label(field, exact=True).first.fill(text)
    press(page, "Save prices")
    org = api.read("/v1/orgs/support")
    assert (org["retention_days"], org["redact"], org["prices"]["ours"]["output"]) == (
        2,
        ["card", r"open\w+"],
        1.5,
    )
    page.get_by_role("link", name="Changes").click()
    expect(page.locator("tbody tr")).to_have_count(6)

    page.goto("/sessions")
    assert page.url == f"{api.url}/support/sessions"
    page.locator(".org").click()
    page.get_by_role("link", name="Default").click()
    page.goto("/sessions")
    assert page.url == f"{api.url}/default/sessions"


def test_no_page_scrolls_sideways_on_a_phone_and_every_link_stays_in_its_organisation(
    start, visit, signed_in, evaluator
):
    api = start()
    evaluator.on_post = done(quality=0.5, **{LONG: 1})
    for name in ("one", "two"):
        names = dict.fromkeys(["agent_id", "release", "environment", "tool_name", "user_id"], LONG + name)
        api.add_run(LONG + name, **names, task_id="t", goal=LONG, error=LONG, tags={"k": LONG})
    api.evaluated(2)
    api.patch("/v1/orgs/default", json={"name": LONG})
    board = {"name": LONG, "definition": {"filters": {"window": "all"}}}
    ids = {
        "session_id": LONG + "one",
        "dashboard_id": api.post("/v1/dashboards", json=board).json()["id"],
        "user_id": api.add_member(f"{LONG[:60]}@{LONG}example.com")["id"],
        "name": "default",
        "key_id": api.new_key(name=LONG)["id"],
        "review_id": new_review(signed_in(api)),
    }
    post(api, label(LONG + "one", False, "quality", comment=LONG, author=LONG))
    parts = re.compile("arrivals|payloads|csv|rail|download|digest|work|figures|choices")
    page, too_wide = visit(api, "/"), []
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        for route in [*NEEDS, *SHOW_WHAT_IS_ALLOWED]:
            if route.startswith("GET") and not parts.search(route):
                page.goto(f"/default{route[4:].format(**ids)}?{urlencode(QUERIES.get(route, {}))}")
                if page.evaluate("document.documentElement.scrollWidth") > width:
                    too_wide.append((width, route))
                addresses = re.findall(r' (?:href|action|src|data-[\w-]+)="(/[^"]*)', page.content())
                assert [one for one in addresses if not re.match("/(default|static|sign-out)", one)] == [], (
                    route
                )
    assert too_wide == []
    page.goto("/default/sessions")
    assert len(set(page.locator("td.label", has_text="a-name").all_inner_texts())) == 2
    for width in (1101, 821, 601, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
    expect(page.locator("select[name=status]")).to_be_hidden()
    page.get_by_role("checkbox", name="Filters").check()
    expect(page.locator("select[name=status]")).to_be_visible()
    for menu in page.locator(".menu > summary").all():
        menu.click()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.keyboard.press("Escape")


def test_a_form_that_was_opened_before_anothers_change_does_not_undo_it(start, visit):
    api = start("query")
    member = api.add_member("member@example.com", "admin")
    for path, button, change in [
        (f"/members/{member['id']}", "Save", lambda: api.put(f"/v1/users/{member['id']}", json={})),
        ("/settings", "Save redaction", lambda: api.patch("/v1/orgs/default", json={"redact": ["card"]})),
    ]:
        page = visit(api, path)
        page.expected.append(422)
        change()
        press(page, button)
        expect(page.get_by_role("alert")).to_contain_text("Someone else changed this")
    assert (api.read("/v1/users")[0]["permission_set"], api.read("/v1/orgs/default")["redact"]) == (
        "read-only",
        ["card"],
    )
    press(page, button)
    assert api.read("/v1/orgs/default")["redact"] == []


def test_a_members_exceptions_stay_with_their_set_and_are_not_carried_to_another(start, visit):
    api = start("query")
    member = api.add_member(
        "member@example.com",
        "standard",
        permission_added=["keys:create", "audit:read"],
        permission_removed=["audit:read", "labels:add"],
    )
    path = f"/members/{member['id']}"
    page = visit(api, path)
    press(page, "Save")
    assert api.read(f"/v1/users/{member['id']}")["permissions"] == member["permissions"]

    page.goto(path)
    page.get_by_role("radio", name="read-only").check()
    page.locator("summary:visible", has_text="And also").click()
    expect(page.get_by_role("checkbox", name="Make keys")).not_to_be_checked()
    page.get_by_role("checkbox", name="List members").check()
    press(page, "Save")
    saved = api.read(f"/v1/users/{member['id']}")
    assert (saved["permission_added"], saved["permission_removed"]) == (["users:read"], [])


def signed_in_as(api, visit, email):
    page = visit(api, api.post("/v1/auth/sign-in-link", json={"email": email}).json()["path"], key=None)
    press(page, "Sign in")
    return page


def test_disabling_lists_the_keys_that_go_too_and_the_viewer_can_keep_some(start, visit):
    api = start("query")
    for email in ("ada@example.com", "bob@example.com"):
        api.add_member(email, "admin")
    ada, bob = (signed_in_as(api, visit, f"{name}@example.com") for name in ("ada", "bob"))
    ada.goto("/keys")
    ada.get_by_label("Name").fill("ci")
    ada.get_by_label("Only what I choose").check()
    ada.get_by_label("Make keys").check()
    press(ada, "Create key")
    with Api(api.url, ada.locator(".snippet pre").inner_text()) as ci:
        ci.new_key(name="<b>agent</b>")
        ci.new_key(name="spare")

    bob.goto("/members")
    bob.get_by_role("link", name="Disable…").click()
    expect(bob.locator("tbody .title")).to_have_text(["ci", "<b>agent</b>", "spare"])
    expect(bob.locator("tbody tr").last).to_contain_text("made by key ci, from ada@example.com")
    bob.get_by_label("Keep ci").check()
    bob.get_by_label("Keep <b>agent</b>").check()
    press(bob, "Disable")
    expect(bob.locator("tbody .pill")).to_have_text(["disabled", "active"])
    bob.get_by_role("link", name="Remove…").click()
    press(bob, "Remove")
    expect(bob.locator("tbody .title")).to_have_text(["bob@example.com"])

    bob.goto("/keys")
    expect(bob.locator("tbody .pill")).to_have_text(["active", "active", "active", "disabled"])
    expect(bob.locator("tbody tr").nth(1)).to_contain_text("kept by bob@example.com")
    bob.get_by_role("link", name="Disable…").click()
    expect(bob.locator("tbody .title")).to_have_text(["<b>agent</b>"])
    press(bob, "Disable")
    expect(bob.locator("tbody .pill")).to_have_text(["active", "disabled", "disabled", "disabled"])


def test_the_last_admin_is_warned_before_demoting_themselves(start, visit):
    api = start("query")
    member = api.add_member("ada@example.com", "admin")
    page = signed_in_as(api, visit, member["email"])
    page.expected.append(422)
    page.goto(f"/members/{member['id']}")
    page.get_by_role("radio", name="standard").check()
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("You are the last admin")
    assert api.read("/v1/users")[0]["permission_set"] == "admin"
    page.get_by_label("Give this up all the same").check()
    press(page, "Save")
    assert api.read("/v1/users")[0]["permission_set"] == "standard"


def test_sending_a_keys_form_again_does_not_bring_back_a_secret_that_was_replaced(start, signed_in):
    api = start("query")
    browser = signed_in(api)
    form = {"csrf": browser.csrf, "nonce": uuid.uuid4().hex, "name": "leaked", "preset": "agent"}
    secret = re.search(r"rs_\w+", browser.post("/keys", data=form).text)[0]
    for verb in ("regenerate", "disable"):
        api.post(f"/v1/keys/{api.read('/v1/keys')[1]['id']}/{verb}").raise_for_status()
    assert browser.post("/keys", data=form).status_code == 422
    assert api.get("/v1/auth/introspect", headers={"Authorization": f"Bearer {secret}"}).status_code == 401
