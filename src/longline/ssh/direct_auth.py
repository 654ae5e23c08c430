"""Logging in with a known key in one round trip, where asyncssh takes three.

asyncssh first asks which methods the host takes, then whether it would take this key, and only then signs. RFC 4252
lets a client send the signature at once. There is no public way to ask for that, so this reaches into asyncssh.
"""

from collections.abc import Callable

import asyncssh
from asyncssh.auth import _ClientPublicKeyAuth


class _SignedAtOnce(_ClientPublicKeyAuth):
    def __init__(self, conn: asyncssh.SSHClientConnection, on_refusal: Callable[[], None]) -> None:
        super().__init__(conn, b"publickey")
        self._on_refusal = on_refusal

    async def _start(self) -> None:
        self._keypair = await self._conn.public_key_auth_requested()
        if self._keypair is None:
            self._conn.try_next_auth(next_method=True)
        else:
            await self._send_signed_request()

    def auth_failed(self) -> None:
        self._on_refusal()
        self._conn._auth_methods.insert(0, b"none")  # the step that we skipped lets some devices' users in


def sign_at_once(conn: asyncssh.SSHClientConnection, on_refusal: Callable[[], None]) -> None:
    """Call from `SSHClient.begin_auth`, after which asyncssh makes its first request."""

    def first_request(*, next_method: bool = False) -> None:
        del conn.try_next_auth
        conn._auth_methods = [b"publickey"]
        conn._auth = _SignedAtOnce(conn, on_refusal)

    conn.try_next_auth = first_request  # type: ignore[method-assign]
