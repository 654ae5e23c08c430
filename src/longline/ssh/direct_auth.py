"""Logging in with a known key in one round trip, where asyncssh takes three.

asyncssh first asks which methods the host takes, then whether it would take this key, and only then signs. RFC 4252
lets a client send the signature at once. There is no public way to ask for that, so this reaches into asyncssh.
"""

from collections.abc import Callable

import asyncssh
from asyncssh.auth import _ClientPublicKeyAuth


class _SignedAtOnce(_ClientPublicKeyAuth):
    async def _start(self) -> None:
        self._keypair = await self._conn.public_key_auth_requested()
        if self._keypair is None:
            self._conn.try_next_auth(next_method=True)
        else:
            await self._send_signed_request()

    def auth_failed(self) -> None:
        self._conn._auth_methods.insert(0, b"none")  # the step that we skipped lets some devices' users in


def on_acceptance(conn: asyncssh.SSHClientConnection, accepted: Callable[[], None]) -> None:
    """Call as a credential goes out. asyncssh tells its client nothing when a host takes one and wants another."""
    conn._auth.auth_succeeded = accepted  # type: ignore[union-attr]


def sign_at_once(conn: asyncssh.SSHClientConnection) -> None:
    """Call from `SSHClient.begin_auth`, after which asyncssh makes its first request."""

    def first_request(*, next_method: bool = False) -> None:
        del conn.try_next_auth
        conn._auth_methods = [b"publickey"]
        conn._auth = _SignedAtOnce(conn, b"publickey")

    conn.try_next_auth = first_request  # type: ignore[method-assign]
