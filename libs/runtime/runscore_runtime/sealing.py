"""Encrypts an evaluator's token under SECRET_KEY. It opens only with its own evaluator and URL."""

import json
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from runscore_contracts.messages import Lane
from runscore_domain.errors import BadBodyError, UnavailableError
from runscore_runtime.settings import Settings

_NONCE_BYTES = 12


def _cipher(settings: Settings) -> AESGCM | None:
    if settings.secret_key is None:
        return None
    derivation = HKDF(SHA256(), length=32, salt=None, info=b"runscore evaluator tokens")
    return AESGCM(derivation.derive(settings.secret_key.get_secret_value().encode()))


def _owner(lane: Lane, url: str) -> bytes:
    return json.dumps([*lane, url]).encode()


def seal(settings: Settings, lane: Lane, url: str, token: str) -> bytes:
    if (cipher := _cipher(settings)) is None:
        raise BadBodyError(
            "token: it cannot be stored without SECRET_KEY; set the same one for every service"
        )
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + cipher.encrypt(nonce, token.encode(), _owner(lane, url))


def unseal(settings: Settings, lane: Lane, url: str, sealed: bytes) -> str:
    fix = "Give every service the SECRET_KEY that it was saved under, or save the token again."
    if (cipher := _cipher(settings)) is None:
        raise UnavailableError(f"the token of {lane.evaluator} cannot be read: SECRET_KEY is not set", fix)
    try:
        return cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], _owner(lane, url)).decode()
    except InvalidTag:
        raise UnavailableError(
            f"the token of {lane.evaluator} was saved under another SECRET_KEY", fix
        ) from None
