"""An SSH server for commands that must never run."""

import asyncio
from contextlib import suppress

import asyncssh

from longline.demo.host import EmbeddedHost
from longline.demo.session import Session


class Recorder(EmbeddedHost):
    """Notes each command line, answers `exit 0` and runs nothing. It has no SFTP.

    No shell ever answers here, so give the host `transport: plain` to see each command as its own entry.
    """

    def __init__(self, folder):
        super().__init__(folder)
        self.commands = []
        self.input = bytearray()

    def text(self):
        """Everything that was sent, as a command line or on stdin."""
        return "\n".join([*self.commands, self.input.decode(errors="replace")])

    def open_session(self):
        return Session(self._serve, None, sftp_version=3, allow_scp=False)

    async def handle(self, session):
        self.commands.append(session.command or "")
        # A client that waits for an answer before it ends its input would otherwise wait for ever.
        with suppress(TimeoutError, asyncssh.Error):
            while data := await asyncio.wait_for(session.stdin.read(65536), 0.2):
                self.input += data
        session.exit(0)
