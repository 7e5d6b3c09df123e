from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.api import ADMIN_KEY
from tests.support.browser import FLAGS, chromium

expect.set_options(timeout=30_000)


@pytest.fixture
def visit():
    """Opens a page, signed in with a key. The test fails on any console error, or any request to another host."""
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

    # Started for each test: while Playwright runs, its thread cannot use `asyncio.run`.
    with sync_playwright() as playwright, ExitStack() as cleanup:
        browser = cleanup.enter_context(playwright.chromium.launch(executable_path=chromium(), args=FLAGS))

        def open_page(api, path, key=ADMIN_KEY, also=()):
            page = browser.new_page(base_url=api.url)
            watch(page, [urlsplit(url).netloc for url in (api.url, *also)])
            if key:
                page.request.post("/sign-in", form={"key": key}, max_redirects=0)
            page.goto(path)
            return page

        yield open_page
    assert faults == []
