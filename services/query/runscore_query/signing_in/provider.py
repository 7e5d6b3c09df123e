"""Asks an OpenID Connect provider who someone is, with state, nonce and PKCE."""

import hmac
import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from runscore_contracts.people import normalise_email_address
from runscore_domain.errors import UnauthenticatedError
from runscore_runtime.settings import Settings

log = logging.getLogger(__name__)


class SignInAttempt(NamedTuple):
    """The browser keeps the attempt in a cookie while it is at the provider."""

    state: str
    nonce: str
    code_verifier: str


@lru_cache(maxsize=8)
def _cached_oauth_client(issuer: str, client_id: str, secret: str | None) -> Any:
    # Authlib is imported here, so that only installations with a provider pay for loading it.
    from authlib.integrations.starlette_client import OAuth

    return OAuth().register(
        "provider",
        client_id=client_id,
        client_secret=secret,
        server_metadata_url=f"{issuer}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "timeout": 15},
    )


def _configured_oauth_client(settings: Settings) -> Any:
    if not (settings.oidc_issuer and settings.oidc_client_id):
        raise UnauthenticatedError("Single sign-on is not set up here.")
    secret = settings.oidc_client_secret.get_secret_value() if settings.oidc_client_secret else None
    return _cached_oauth_client(settings.oidc_issuer, settings.oidc_client_id, secret)


def _log_and_mask_provider_error(error: Exception) -> UnauthenticatedError:
    # The error's text is left out, because it may quote a token.
    log.warning(
        "signing in through OIDC_ISSUER failed: %s %s", type(error).__name__, getattr(error, "error", "")
    )
    return UnauthenticatedError("The sign-in provider could not be reached, or its answer was refused.")


async def begin_sign_in_attempt(settings: Settings, back_to: str) -> tuple[str, SignInAttempt]:
    """Returns the URL to send the browser to, and the attempt that the browser must keep."""
    client = _configured_oauth_client(settings)
    try:
        made = await client.create_authorization_url(back_to)
    except Exception as error:
        raise _log_and_mask_provider_error(error) from None
    return made["url"], SignInAttempt(made["state"], made["nonce"], made["code_verifier"])


async def fetch_verified_email(
    settings: Settings, back_to: str, attempt: SignInAttempt, answer: Mapping[str, str]
) -> str:
    client = _configured_oauth_client(settings)
    if not hmac.compare_digest(answer.get("state", "").encode(), attempt.state.encode()):
        raise UnauthenticatedError("That sign-in was not started in this browser. Try again.")
    if "code" not in answer:
        raise UnauthenticatedError("The provider did not sign you in.")
    try:
        token = await client.fetch_access_token(
            back_to, code=answer["code"], code_verifier=attempt.code_verifier
        )
        claims = await client.parse_id_token(token, nonce=attempt.nonce)
        if (
            "email_verified" not in claims
            and (more := await client.userinfo(token=token))["sub"] == claims["sub"]
        ):
            claims = more
    except Exception as error:
        raise _log_and_mask_provider_error(error) from None
    with suppress(ValueError):
        # Cognito sends the claim as text.
        if claims.get("email_verified") is True or claims.get("email_verified") == "true":
            return normalise_email_address(str(claims.get("email")))
    raise UnauthenticatedError("The provider gave no verified e-mail address for you.")
