"""A client that sends a request and then neither writes nor reads."""

import socket

from tests.support.api import ADMIN_KEY


def stalled(api, request, more=""):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect(("127.0.0.1", api.base_url.port))
    connection.sendall(
        f"{request} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ADMIN_KEY}\r\n{more}\r\n".encode()
    )
    return connection


def stalled_upload(api, size):
    """Returns once the server has made room for it or refused it, so that no later request can come first."""
    connection = stalled(api, "POST /v1/events", f"Content-Length: {size}\r\nExpect: 100-continue\r\n")
    connection.settimeout(60)
    assert connection.recv(12, socket.MSG_WAITALL) in (b"HTTP/1.1 100", b"HTTP/1.1 503")
    return connection
