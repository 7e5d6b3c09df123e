"""Chooses a request's proxy, because httpx's own reading of `NO_PROXY` fails on an IPv6 range or `[::1]`."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def proxy_url_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]) or proxy_bypass(parts.hostname or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def proxy_url_unless_loopback(url: str) -> str | None:
    """A proxy cannot reach a Runscore on this machine's loopback, and should not see its key."""
    return None if urlsplit(url).hostname in _LOOPBACK else proxy_url_for(url)
