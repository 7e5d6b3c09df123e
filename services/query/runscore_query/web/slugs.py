"""Pages are written with addresses like `/sessions`. Each gets the organisation's slug here, on its way out."""

import re

from fastapi import Response

from runscore_runtime.http.prefixes import PAGE_PATH, is_a_page

# In users' text a quotation mark is escaped, so only an attribute of ours can match.
_ADDRESS = re.compile(rf' (?:href|action|formaction|data-refresh|data-arrivals|data-follow)="(?={PAGE_PATH})')


def html_with_slug_in_links(html: str, slug: str) -> str:
    return _ADDRESS.sub(rf"\g<0>/{slug}", html)


def add_slug_to_redirect(response: Response, slug: str) -> None:
    for name in ("location", "x-next"):
        if is_a_page(address := response.headers.get(name, "")):
            response.headers[name] = f"/{slug}{address}"
