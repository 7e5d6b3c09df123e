"""How to reach NATS: its addresses, credentials and TLS."""

import ssl
from urllib.parse import unquote, urlsplit

from faststream.nats.security import NatsCredentials, NatsSecurity, NatsToken, NatsUserPassword

from runscore_domain.errors import SettingsError
from runscore_runtime.settings import Settings


def broker_access(settings: Settings) -> tuple[list[str], NatsSecurity]:
    """Returns the servers' URLs and the security for all of them. The first URL that has credentials gives them."""
    urls = [urlsplit(url) for url in settings.required("nats_url").split(",")]
    tls = None
    if settings.nats_tls_ca or settings.nats_tls_cert or any(url.scheme == "tls" for url in urls):
        tls = _tls_context(settings)
    # With `tls://`, the client refuses a server that offers no TLS.
    servers = [f"{'tls' if tls else 'nats'}://{url.netloc.rpartition('@')[2]}" for url in urls]
    user, password = next(((url.username, url.password) for url in urls if url.username), (None, None))
    if settings.nats_creds:
        return servers, NatsCredentials.from_file(settings.nats_creds, ssl_context=tls)
    if user and password is not None:
        return servers, NatsUserPassword(unquote(user), unquote(password), ssl_context=tls)
    return servers, NatsToken(unquote(user), ssl_context=tls) if user else NatsSecurity(ssl_context=tls)


def _tls_context(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.nats_tls_ca)
    except OSError as error:
        raise SettingsError(f"NATS_TLS_CA: cannot be read as PEM certificates ({error.strerror})") from None
    try:
        if settings.nats_tls_cert:
            context.load_cert_chain(settings.nats_tls_cert, settings.nats_tls_key)
    except OSError as error:
        cause = f"is not a PEM certificate for NATS_TLS_KEY ({error.strerror})"
        raise SettingsError(f"NATS_TLS_CERT: {cause}") from None
    return context
