"""Each way of signing in ends with a token that stands for a key or a person.

What can be used only once gives a token that follows from it and from the form's nonce. So the same form, sent twice,
gets the same token twice, and nobody else gets any.
"""

import secrets
from collections.abc import Awaitable, Callable
from typing import NamedTuple
from uuid import UUID

from runscore_contracts.people import Membership, WhoAmI
from runscore_domain.errors import ConflictError, NotFoundError, UnauthenticatedError
from runscore_query.signing_in import mail
from runscore_runtime.auth.keyring import random_token, secret_digest, sign_in_path
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database.one_transaction import one_transaction
from runscore_store.database.scope import Scope
from runscore_store.records import audit
from runscore_store.records.access import codes, sign_ins
from runscore_store.records.access.holders import Holder
from runscore_store.records.access.sign_ins import TokenKind

__all__ = ["Holder", "SignInResult", "TokenKind"]

LINK_IS_SPENT = "That link has been used, or has expired."


class SignInResult(NamedTuple):
    token: str
    holder: Holder


def _sign_in_code_digest(backends: Backends, email: str, code: str) -> bytes:
    """The digest includes SECRET_KEY, so that a copy of the database does not give a code away to a million guesses."""
    key = backends.settings.secret_key
    return secret_digest(f"{key.get_secret_value() if key else ''} {email} {code}")


async def issue_code_and_prepare_mail(
    backends: Backends, email: str, request_id: UUID
) -> Callable[[], Awaitable[None]]:
    """Returns a function that mails the code. Call it after answering, as its delay would reveal a member's address."""
    if not backends.settings.smtp_url:
        raise ConflictError(
            "this Runscore mails no codes, since SMTP_URL is not set; use a key, or ask for a link"
        )
    holder, code = await backends.keyring.holder_for_email(email), f"{secrets.randbelow(10**6):06}"
    digest = _sign_in_code_digest(backends, email, code)
    is_new = await codes.add_sign_in_code(
        backends.database, request_id, secret_digest(email), digest, holder.id if holder else None
    )

    async def mail_code_if_member() -> None:
        if is_new and holder:
            await mail.mail_sign_in_code(backends, email, code)

    return mail_code_if_member


async def _sign_in_with_token(
    backends: Backends, token: str, kind: TokenKind, otherwise: str
) -> SignInResult:
    if holder := await backends.keyring.holder_for_token(token, kind):
        return SignInResult(token, holder)
    raise UnauthenticatedError(otherwise)


async def sign_in_with_code(
    backends: Backends, email: str, code: str, nonce: UUID, kind: TokenKind
) -> SignInResult:
    token = secret_digest(f"{nonce} {email} {code}").hex()
    digest = _sign_in_code_digest(backends, email, code)
    await codes.exchange_code_for_token(
        backends.database, secret_digest(email), digest, secret_digest(token), kind
    )
    return await _sign_in_with_token(
        backends, token, kind, "That code is wrong, has been used, or has expired."
    )


async def sign_in_with_link(backends: Backends, link: str, nonce: UUID) -> SignInResult:
    token = secret_digest(f"{nonce} {link}").hex()
    await sign_ins.exchange_link_for_cookie(backends.database, secret_digest(link), secret_digest(token))
    return await _sign_in_with_token(backends, token, TokenKind.BROWSER, LINK_IS_SPENT)


async def sign_in_with_key(backends: Backends, key: str) -> SignInResult:
    if holder := await backends.keyring.holder_for_key(secret_digest(key)):
        return SignInResult(await backends.keyring.new_token(holder, TokenKind.BROWSER), holder)
    raise UnauthenticatedError("That key is not valid.")


async def sign_in_with_verified_email(backends: Backends, email: str) -> SignInResult:
    if holder := await backends.keyring.holder_for_email(email):
        return SignInResult(await backends.keyring.new_token(holder, TokenKind.BROWSER), holder)
    raise UnauthenticatedError(f"{email} is not a member here. Ask an admin to add you.")


@needs(instance_admin=True)
async def create_member_sign_in_path(
    backends: Backends, scope: Scope, email: str, token: str | None = None
) -> str:
    holder = await backends.keyring.holder_for_email(email)
    if holder is None or scope.slug not in holder.standings:
        raise NotFoundError(f"no enabled member of {scope.slug} has that address")
    token = token or random_token()
    async with one_transaction(backends.database) as change:
        if is_new := await backends.keyring.add_token(holder, TokenKind.LINK, token, change):
            await audit.add_audit_entry(change.held, scope, "member.link_made", email)
    if not (is_new or await backends.keyring.holder_for_token(token, TokenKind.LINK)):
        raise ConflictError(f"The link for {email} has been used, or has expired. You can make a new one.")
    return sign_in_path(token)


def describe_holder(holder: Holder) -> WhoAmI:
    memberships = [
        Membership(
            org_id=slug,
            org_slug=slug,
            org_name=standing.org_name,
            permissions=standing.permissions,
            permission_set=standing.permission_set,
        )
        for slug, standing in holder.standings.items()
    ]
    return WhoAmI(
        id=holder.id, email=holder.name, is_instance_admin=holder.is_instance_admin, memberships=memberships
    )
