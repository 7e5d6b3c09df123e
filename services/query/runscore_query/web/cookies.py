"""The cookies of a browser."""

from datetime import timedelta

from fastapi import Request, Response


def _name(request: Request, purpose: str) -> str:
    """Browsers share cookies between ports, where `up` and `demo` would sign each other out."""
    return f"runscore_{request.url.port or 0}{purpose}"


SIGN_IN, ORG, PROVIDER = "", "_org", "_provider"


def is_secure(request: Request) -> bool:
    return request.headers.get("x-forwarded-proto", request.url.scheme).startswith("https")


def read(request: Request, purpose: str) -> str:
    return request.cookies.get(_name(request, purpose), "")


def write(request: Request, response: Response, purpose: str, value: str, life: timedelta) -> None:
    response.set_cookie(
        _name(request, purpose),
        value,
        max_age=int(life.total_seconds()),
        httponly=True,
        samesite="lax",
        secure=is_secure(request),
    )


def clear(request: Request, response: Response, purpose: str) -> None:
    response.delete_cookie(_name(request, purpose))
