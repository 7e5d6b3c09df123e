"""The cookies of a browser."""

from datetime import timedelta

from fastapi import Request, Response


def _cookie_name(request: Request, purpose: str) -> str:
    """Browsers share cookies between ports, where `up` and `demo` would sign each other out."""
    return f"runscore_{request.url.port or 0}{purpose}"


SIGN_IN, ORG, PROVIDER = "", "_org", "_provider"


def is_over_https(request: Request) -> bool:
    return request.headers.get("x-forwarded-proto", request.url.scheme).startswith("https")


def read_cookie(request: Request, purpose: str) -> str:
    return request.cookies.get(_cookie_name(request, purpose), "")


def set_cookie(request: Request, response: Response, purpose: str, value: str, life: timedelta) -> None:
    response.set_cookie(
        _cookie_name(request, purpose),
        value,
        max_age=int(life.total_seconds()),
        httponly=True,
        samesite="lax",
        secure=is_over_https(request),
    )


def clear_cookie(request: Request, response: Response, purpose: str) -> None:
    response.delete_cookie(_cookie_name(request, purpose))
