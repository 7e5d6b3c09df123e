"""A real SMTP server on loopback."""

import email
import email.policy
import re

from aiosmtpd.controller import Controller

from runscore_cli.local.server import free_port
from tests.support.api import Api, eventually


class Mailbox:
    def __enter__(self):
        self.messages, self._read = [], 0
        port = free_port()
        self._server = Controller(
            self, hostname="127.0.0.1", port=port, server_hostname="localhost", ready_timeout=60
        )
        self._server.start()
        self.settings = {"smtp_url": f"smtp://127.0.0.1:{port}", "smtp_from": "Runscore <scores@example.com>"}
        return self

    def __exit__(self, *_):
        self._server.stop()

    async def handle_DATA(self, _server, _session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def next_code(self):
        """Waits for the next unread message, and returns the sign-in code in it."""
        eventually(lambda: len(self.messages) > self._read)
        self._read += 1
        return re.search(r"\b\d{6}\b", self.messages[self._read - 1].get_content())[0]

    def signed_in_client(self, api, address):
        """Signs in by a mailed code, as the vendor's CLIs do, and returns the client that holds the cookie."""
        terminal = Api(api.url, None)
        terminal.post("/api/auth/otp/request", json={"email": address})
        terminal.post(
            "/api/auth/otp/verify", json={"email": address, "code": self.next_code()}
        ).raise_for_status()
        return terminal
