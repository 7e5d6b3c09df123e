"""Finds the server, the key and the organisation that the caller did not give."""

import os
from typing import NamedTuple

import httpx

from runscore.api.errors import ApiAccessError, ApiUnavailableError, ApiUsageError
from runscore.api.state_files import find_local_runscores, load_sign_in


class Credentials(NamedTuple):
    url: str
    key: str
    org: str


def find_credentials(url: str | None, key: str | None, org: str | None) -> Credentials:
    """A saved sign-in, or a local admin key, goes only to the address that it belongs to."""
    is_anonymous = key == ""
    key, org = _given_or_variable(key, "RUNSCORE_KEY"), _given_or_variable(org, "RUNSCORE_ORG")
    if not (key.isascii() and key.isprintable()):
        raise ApiUsageError("RUNSCORE_KEY holds a character that no key has")
    if not (org.isascii() and org.isprintable()):
        raise ApiUsageError("no organisation has that slug")
    url = find_server_url(url, has_key=bool(key))
    if key or is_anonymous:
        return Credentials(url, key, org)
    if (saved := load_sign_in()) and saved.url == url:
        return Credentials(url, saved.token, org or saved.org)
    for local in find_local_runscores():
        if local.url == url:
            return Credentials(url, local.key, org)
    raise ApiAccessError(f"RUNSCORE_KEY is not set; it is needed for {url}, unless you `runscore login`")


def find_server_url(given: str | None, *, has_key: bool) -> str:
    """With `has_key`, the saved sign-in's server is passed over, because the key was not given for it."""
    url = _given_or_variable(given or None, "RUNSCORE_URL").rstrip("/").removesuffix("/v1")
    if not url:
        saved = None if has_key else load_sign_in()
        return saved.url if saved else _find_local_url()
    try:
        is_valid = httpx.URL(url).scheme in ("http", "https") and bool(httpx.URL(url).host)
    except httpx.InvalidURL:
        is_valid = False
    if not is_valid:
        raise ApiUsageError(f"{'the URL' if given else 'RUNSCORE_URL'} must be like http://127.0.0.1:8080")
    return url


def _given_or_variable(given: str | None, variable: str) -> str:
    return (os.environ.get(variable, "") if given is None else given).strip()


def _find_local_url() -> str:
    """An `up` comes before a `demo`."""
    running = find_local_runscores()
    urls = [local.url for local in running if local.command == "up"] or [local.url for local in running]
    if not urls:
        raise ApiUnavailableError("no Runscore is running here; start `runscore up`, or set RUNSCORE_URL")
    if len(urls) > 1:
        raise ApiUsageError(f"several are running here ({', '.join(urls)}); choose one with RUNSCORE_URL")
    return urls[0]
