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


# For each counted link, this gives its count and the address of the link that a click on its middle would follow.
_WHERE_CLICKS_LEAD = """links => links.map((link) => {
  const drawn = link.querySelector(".dot") || link;
  drawn.scrollIntoView({block: "center", inline: "center", behavior: "instant"});
  const box = drawn.getClientRects()[0];
  const hit = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
  return [Number(link.dataset.count), hit.closest("a").getAttribute("href")];
})"""


def click_every_figure(page):
    """Asserts that a click on each counted link leads to a list of that count, and returns the counts."""
    # A click returns once the next page has begun, which may be before its figures have come.
    page.wait_for_load_state()
    links = page.locator("a[data-count]").evaluate_all(_WHERE_CLICKS_LEAD)
    counts, addresses = [count for count, _ in links], [address for _, address in links]
    listed = [re.search(r"data-total>([\d,]+)", page.request.get(address).text())[1] for address in addresses]
    assert listed == [f"{count:,}" for count in counts]
    return counts
