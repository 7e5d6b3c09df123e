from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.api import ADMIN_KEY
from tests.support.browser import FLAGS, chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium_browser():
    """It is not kept for the whole run, because while Playwright runs, its thread cannot use `asyncio.run`."""
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium(), args=FLAGS) as browser,
    ):
        yield browser


@pytest.fixture
def visit(chromium_browser):
    """Opens a page with cookies of its own, signed in with a key.

    The test fails on any console error, or any request to another host.
    """
    faults = []

    def watch(page, own_hosts):
        def on_console(message):
            # Chromium logs every 4xx page as an error; tests that expect one say so.
            if message.type == "error" and not any(
                f"status of {status}" in message.text for status in page.expected
            ):
                faults.append(message.text)

        def only_own_host(route):
            if urlsplit(route.request.url).netloc in own_hosts:
                route.continue_()
            else:
                faults.append(route.request.url)
                route.abort()

        page.expected = []
        page.on("console", on_console)
        page.on("pageerror", faults.append)
        page.on(
            "dialog",
            lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog.message),
        )
        page.route("**/*", only_own_host)

    with ExitStack() as cleanup:

        def open_page(api, path, key=ADMIN_KEY, also=()):
            page = chromium_browser.new_page(base_url=api.url)
            cleanup.callback(page.close)
            watch(page, [urlsplit(url).netloc for url in (api.url, *also)])
            if key:
                page.request.post("/sign-in", form={"key": key}, max_redirects=0)
            page.goto(path)
            return page

        yield open_page
    assert faults == []
