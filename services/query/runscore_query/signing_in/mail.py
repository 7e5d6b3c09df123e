"""Mails a sign-in code."""

import ipaddress
from contextlib import suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from urllib.parse import unquote, urlsplit

import aiosmtplib

from runscore_domain.errors import UnavailableError
from runscore_runtime.backends import Backends

_WORK = "mailing sign-in codes"
_TIMEOUT_SECS = 20


def _is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


async def mail_sign_in_code(backends: Backends, email: str, code: str) -> None:
    """A failure shows only in `doctor`, because it would tell the asker that the address is a member's."""
    settings = backends.settings
    url = urlsplit(settings.required("smtp_url"))
    message = EmailMessage()
    message["From"], message["To"] = settings.smtp_from, email
    message["Subject"] = "Your Runscore sign-in code"
    message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain="runscore.invalid")
    message.set_content(
        f"Your code is {code}. It works once, within 10 minutes.\n\nIf you did not ask, ignore this."
    )
    is_tls = url.scheme == "smtps"
    # With no password to protect, STARTTLS is used where the server offers it.
    must_start_tls = True if url.password and not _is_this_machine(url.hostname or "") else None
    try:
        await aiosmtplib.send(
            message,
            recipients=[email],
            hostname=url.hostname,
            port=url.port or (465 if is_tls else 587),
            username=unquote(url.username) if url.username else None,
            password=unquote(url.password) if url.password else None,
            use_tls=is_tls,
            start_tls=False if is_tls else must_start_tls,
            timeout=_TIMEOUT_SECS,
        )
    except (aiosmtplib.SMTPException, OSError) as error:
        # The server's own words are left out, because they may quote the address or the message.
        cause = f"the mail server did not take a code ({type(error).__name__} {getattr(error, 'code', '')}".strip()
        backends.faults.note(_WORK, UnavailableError(f"{cause})", "Check SMTP_URL and SMTP_FROM."))
    else:
        backends.faults.clear(_WORK)
