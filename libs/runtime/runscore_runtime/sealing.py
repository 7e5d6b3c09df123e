"""Encrypts a secret under SECRET_KEY. An evaluator's token opens only with its own evaluator and URL."""

import json
import os
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from runscore_contracts.messages import Lane
from runscore_domain.errors import BadBodyError, UnavailableError
from runscore_runtime.settings import Settings

_NONCE_BYTES = 12


class SecretOwner(NamedTuple):
    field: str
    described: str
    identity: Sequence[object]


def token_owner(lane: Lane, url: str) -> SecretOwner:
    return SecretOwner("token", f"the token of {lane.evaluator}", [*lane, url])


def webhook_owner(org_id: int, destination_id: UUID) -> SecretOwner:
    return SecretOwner("url", "a webhook's URL", [org_id, str(destination_id)])


def _cipher(settings: Settings) -> AESGCM | None:
    if settings.secret_key is None:
        return None
    derivation = HKDF(SHA256(), length=32, salt=None, info=b"runscore evaluator tokens")
    return AESGCM(derivation.derive(settings.secret_key.get_secret_value().encode()))


def seal(settings: Settings, owner: SecretOwner, secret: str) -> bytes:
    if (cipher := _cipher(settings)) is None:
        advice = "set the same one for every service"
        raise BadBodyError(f"{owner.field}: it cannot be stored without SECRET_KEY; {advice}")
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + cipher.encrypt(nonce, secret.encode(), json.dumps(owner.identity).encode())


def unseal(settings: Settings, owner: SecretOwner, sealed: bytes) -> str:
    fix = f"Give every service the SECRET_KEY that it was saved under, or save the {owner.field} again."
    if (cipher := _cipher(settings)) is None:
        raise UnavailableError(f"{owner.described} cannot be read: SECRET_KEY is not set", fix)
    nonce, encrypted = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
    try:
        return cipher.decrypt(nonce, encrypted, json.dumps(owner.identity).encode()).decode()
    except InvalidTag:
        raise UnavailableError(f"{owner.described} was saved under another SECRET_KEY", fix) from None
