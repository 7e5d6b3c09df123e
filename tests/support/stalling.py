"""A client that sends a request and then neither writes nor reads."""

import socket

from tests.support.api import ADMIN_KEY


def stalled(api, request, more=""):
    """Sends a request's head, and returns the open socket."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect(("127.0.0.1", api.base_url.port))
    connection.sendall(
        f"{request} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ADMIN_KEY}\r\n{more}\r\n".encode()
    )
    return connection


def stalled_upload(api, size):
    """Announces an upload of `size` bytes, and returns the open socket.

    It first waits until the server has made room for the upload or refused it, so no later request can come first.
    """
    connection = stalled(api, "POST /v1/events", f"Content-Length: {size}\r\nExpect: 100-continue\r\n")
    connection.settimeout(60)
    assert connection.recv(12, socket.MSG_WAITALL) in (b"HTTP/1.1 100", b"HTTP/1.1 503")
    return connection
