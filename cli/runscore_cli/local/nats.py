"""The private NATS server."""

import socket
import subprocess

from runscore_cli.local.programs import NATS, nats_program
from runscore_cli.local.server import PrivateServer
from runscore_cli.private_files import write_private


class PrivateNats(PrivateServer):
    name = "nats"
    program = NATS

    @property
    def url(self) -> str:
        return f"nats://{self.secret}@127.0.0.1:{self.port}"

    def _launch_process(self) -> subprocess.Popen[bytes]:
        # The token is passed in a file, because anyone can read a command line.
        config = self.folder / "server.conf"
        write_private(config, f'authorization {{ token: "{self.secret}" }}\n')
        flags = ["-p", str(self.port), "-a", "127.0.0.1", "-js", "-sd", str(self.folder), "-c", str(config)]
        return self._spawn_with_log([nats_program() or NATS, *flags])

    def _is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
