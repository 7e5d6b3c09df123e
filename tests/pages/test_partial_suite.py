from playwright.sync_api import expect

from tests.support.releases import obey, passes, release


def test_a_part_of_the_suite_does_not_pass_until_that_is_allowed(api, evaluator, visit):
    obey(evaluator)
    release(api, "old", passes(30), tasks=30)
    release(api, "new", passes(22), tasks=30, at=60)
    page = visit(api, "/compare")
    expect(page.locator("[data-gate=cannot_tell]")).to_contain_text("on 8 of the baseline's 30 tasks")
    page.get_by_role("link", name="Allow any to be missing").click()
    expect(page.locator("[data-gate=pass]")).to_be_visible()
    page.get_by_label("Remove tasks may be missing").click()
    expect(page.locator("[data-gate=cannot_tell]")).to_be_visible()
