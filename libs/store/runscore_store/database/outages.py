"""Tells an outage, which is worth waiting out, from a fault in a statement, which is not; and names its fix."""

import ssl

import asyncpg
from sqlalchemy import exc

from runscore_domain.errors import StoreUnavailableError

DISK_FULL = asyncpg.DiskFullError.sqlstate
MIGRATE = "Run `runscore migrate`."

_IS_IT_RUNNING = (
    "Start Postgres, and check DATABASE_URL. If it will not stay up, see that its disk is not full."
)
_CHECK_URL = "Check DATABASE_URL."
_SEE_LOG = "See the log of Postgres."

# By the start of the SQLSTATE; the first that fits counts.
_FIXES = {
    "08": _IS_IT_RUNNING,
    "25006": "Point DATABASE_URL at the primary. A provider may also make a database read-only when it is full.",
    "25P03": _SEE_LOG,
    "28": "Check the user and the password in DATABASE_URL.",
    "3D": "Create the database, or correct its name in DATABASE_URL.",
    "3F": "Create the schema, or correct its name in DATABASE_URL.",
    "40": _SEE_LOG,
    "42501": "Grant it to the role in DATABASE_URL, or use the role that owns Runscore's tables.",
    "53100": "Free some space on the disk of Postgres, or enlarge it; then `runscore prune` old sessions.",
    "53300": "Raise `max_connections`, or run fewer services.",
    "53": _SEE_LOG,
    "55P03": "End the transaction that holds the lock; `pg_stat_activity` lists it.",
    "57014": "Look in `pg_stat_activity` for a transaction that holds a lock, or for other heavy work.",
    "57": _IS_IT_RUNNING,
    "58": _SEE_LOG,
}
_MISSING_SCHEMA = ("42P01", "42703")
_NETWORK_ERRORS = (OSError, exc.TimeoutError, asyncpg.InterfaceError, asyncpg.InternalClientError)


def error_sqlstate(error: BaseException) -> str | None:
    if isinstance(error, exc.DBAPIError):
        return getattr(error.orig, "sqlstate", None) or "08"
    return getattr(error, "sqlstate", None)


def as_outage(error: Exception) -> StoreUnavailableError | None:
    if isinstance(error, TimeoutError | exc.TimeoutError):
        fix = "Check that Postgres is not frozen or overloaded, and the network to it."
        return StoreUnavailableError("Postgres does not answer in time", fix)
    if isinstance(error, ssl.SSLCertVerificationError):
        fix = "Name its authority with `sslrootcert=` in DATABASE_URL, and use the host that it is for."
        return StoreUnavailableError(f"the certificate of Postgres is refused ({error.verify_message})", fix)
    if isinstance(error, ConnectionError) and "rejected SSL upgrade" in str(error):
        return StoreUnavailableError("Postgres offers no TLS, and the URL asks for it", _CHECK_URL)
    if isinstance(error, _NETWORK_ERRORS):
        return StoreUnavailableError(f"Postgres cannot be reached ({type(error).__name__})", _IS_IT_RUNNING)
    state = error_sqlstate(error) or ""
    if state in _MISSING_SCHEMA:
        return StoreUnavailableError("the database's schema is out of date; run `runscore migrate`", MIGRATE)
    for start, fix in _FIXES.items():
        if state.startswith(start):
            return StoreUnavailableError(f"Postgres is unavailable ({error_first_line(error)})", fix)
    return None


def read_only_error() -> StoreUnavailableError:
    return StoreUnavailableError("Postgres is read-only", _FIXES["25006"])


def no_rights_error(tables: str) -> StoreUnavailableError:
    return StoreUnavailableError(f"the role has no rights on these tables: {tables}", _FIXES["42501"])


def as_connection_error(error: Exception) -> StoreUnavailableError:
    """While connecting no statement of ours is at fault, so any error is blamed on the URL or on the server."""
    if outage := as_outage(error):
        return outage
    if isinstance(error, asyncpg.PostgresError):
        cause = f"Postgres refuses the connection ({error_first_line(error)})"
        return StoreUnavailableError(cause, _CHECK_URL)
    # The text is left out: it may quote the URL, and so a password.
    return StoreUnavailableError(f"the URL cannot be used ({type(error).__name__})", _CHECK_URL)


def error_first_line(error: Exception) -> str:
    """Returns the error's message without its detail, which can quote a row."""
    cause = error.orig if isinstance(error, exc.DBAPIError) else error
    return str(cause).partition("\n")[0]
