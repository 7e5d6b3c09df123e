"""The machine's own Chromium."""

import re
import shutil
from pathlib import Path

# The headless shell comes first because it draws no window, and so takes much less time for each page.
_NAMES = (
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def chromium():
    """Returns the path of the browser's program, or None if none is installed."""
    return next((Path(found) for name in _NAMES if (found := shutil.which(name))), None)


_NOTE_CLICKS = """() => {
  window.clicked = [];
  window.note = (event) => { event.preventDefault(); clicked.push(event.target.closest("a").getAttribute("href")); };
  addEventListener("click", note);
}"""


def click_every_figure(page):
    """Clicks each counted link, asserts that its list has that count, and returns the counts."""
    # A click returns once the next page has begun, which may be before its figures have come.
    page.wait_for_load_state()
    page.evaluate(_NOTE_CLICKS)
    counts = []
    for link in page.locator("a[data-count]").all():
        (link.locator(".dot") if link.locator(".dot").count() else link).click(force=True)
        counts.append(int(link.get_attribute("data-count")))
    addresses = page.evaluate("() => { removeEventListener('click', note); return clicked; }")
    listed = [re.search(r"data-total>([\d,]+)", page.request.get(address).text())[1] for address in addresses]
    assert listed == [f"{count:,}" for count in counts]
    return counts
