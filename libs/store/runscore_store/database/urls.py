"""Reads `DATABASE_URL` in the forms that providers and other drivers write."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from runscore_domain.errors import SettingsError

# Options of libpq, Prisma and providers that asyncpg lacks, and would pass to the server as settings.
_WITHOUT_EFFECT = (
    "channel_binding",
    "connect_timeout",
    "connection_limit",
    "gssencmode",
    "keepalives",
    "pgbouncer",
    "pool_timeout",
    "socket_timeout",
    "statement_cache_size",
    "supa",
)
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
# node-postgres and JDBC check the certificate when `ssl` is true.
_SSL_FLAGS = {"true": "verify-full", "1": "verify-full", "false": "disable", "0": "disable"}


@dataclass(frozen=True)
class DatabaseAddress:
    dsn: str = field(repr=False)
    tls: ssl.SSLContext | None
    schema: str | None


def read_url(url: str) -> DatabaseAddress:
    parts = urlsplit(url)
    options = {name: value for name, value in parse_qsl(parts.query) if not name.startswith(_WITHOUT_EFFECT)}
    schema = options.pop("schema", None) or options.pop("currentSchema", None)
    if flag := options.pop("ssl", "").lower():
        options.setdefault("sslmode", _SSL_FLAGS.get(flag, flag))
        if flag in _SSL_FLAGS and options["sslmode"] == "verify-full":
            options.setdefault("sslrootcert", "system")
    if options.get("sslmode", "prefer") not in _SSL_MODES:
        raise SettingsError(f"DATABASE_URL: sslmode must be one of {', '.join(_SSL_MODES)}")
    trusts_the_system = options.get("sslrootcert") == "system"
    if trusts_the_system:
        del options["sslrootcert"]
    for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl"):
        if name in options and not Path(options[name]).is_file():
            raise SettingsError(f"DATABASE_URL: the file that {name} names does not exist")
    dsn = f"postgresql://{parts.netloc}{parts.path}?{urlencode(options, quote_via=quote)}"
    return DatabaseAddress(dsn, _system_tls_context(options) if trusts_the_system else None, schema)


def _system_tls_context(options: dict[str, str]) -> ssl.SSLContext:
    """Anyone can get a certificate from a public authority, so the host's name is always checked too."""
    context = ssl.create_default_context()
    if "sslcert" in options:
        try:
            context.load_cert_chain(options["sslcert"], options.get("sslkey"), options.get("sslpassword"))
        except OSError:
            raise SettingsError("DATABASE_URL: sslcert is not a PEM certificate for sslkey") from None
    return context
