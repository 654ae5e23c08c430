"""From a registered host to an authenticated connection."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field

import asyncssh

from longline.config.model import Config, Host
from longline.core.errors import AuthFailed, HostKeyChanged, LonglineError
from longline.ssh import failures
from longline.ssh.backoff import Backoff
from longline.ssh.handshake import Credentials, Handshake, transport_options
from longline.ssh.hostkeys import Expected, HostKeys
from longline.ssh.keyring import Keyring
from longline.ssh.known_hosts import PublicKey

# Dropbear drops the sixth unauthenticated connection from one address, and OpenSSH starts to at the eleventh.
LOGINS_PER_ENDPOINT = 4

# asyncssh passes on a ValueError for some malformed packets.
_LIBRARY_ERRORS = (OSError, asyncssh.Error, ValueError)


@dataclass(frozen=True)
class Login:
    conn: asyncssh.SSHClientConnection
    method: str
    """`key`, `agent`, `password`, `keyboard-interactive`, or `none` where the host asked for nothing."""
    fingerprint: str
    seconds: float


@dataclass
class _History:
    """What earlier logins to one host have taught."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    """One login at a time, so that a wrong password is refused once and not once a caller."""
    backoff: Backoff = field(default_factory=Backoff)
    key_kind: str = ""
    """The type of the pinned key, so that it is searched for only once."""


class Dialer:
    def __init__(self, config: Config) -> None:
        self.host_keys = HostKeys(config)
        self._keyring = Keyring()
        self._histories: dict[str, _History] = defaultdict(_History)
        self._slots: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(LOGINS_PER_ENDPOINT))

    async def dial(self, host: Host) -> Login:
        """A new connection, which the caller owns. Raises only LonglineErrors; cancelling it leaves nothing open."""
        history = self._histories[host.name]
        async with history.turn:
            credentials = Credentials(host, self._keyring)
            try:
                if credentials.keys_first:
                    await credentials.keys()
                history.backoff.check(credentials.identity())
                if not credentials.offers.keys:
                    await credentials.password()  # now, and not while the host waits for it
                try:
                    async with self._slots[host.endpoint]:
                        login = await self._log_in(host, credentials, history)
                except AuthFailed as error:
                    history.backoff.failed(error, credentials.identity())
                    raise
                except BaseException:
                    if credentials.password_sent:
                        history.backoff.abandoned(host.name, credentials.identity())
                    raise
            finally:
                credentials.offers.close()
            history.backoff.succeeded()
            return login

    async def fetch_key(self, expected: Expected) -> PublicKey:
        """The key that the host proves it holds, whether or not we trust it. No login is tried."""
        host = expected.host
        try:
            async with asyncio.timeout(host.connect_timeout_s):
                key = await asyncssh.get_server_host_key(
                    host.address,
                    host.port,
                    config=None,
                    server_host_key_algs=expected.algorithms(certificates=False),
                    options=asyncssh.SSHClientConnectionOptions(config=None, **transport_options(host)),
                )
            if key is None:
                raise asyncssh.ConnectionLost("Connection lost")
        except _LIBRARY_ERRORS as error:
            raise failures.unreachable(error, host, connected=False) from error
        return PublicKey(key.public_data)

    async def close(self) -> None:
        """Forget the decrypted keys. Connections are closed by whoever dialled them."""
        self._keyring = Keyring()

    async def _log_in(self, host: Host, credentials: Credentials, history: _History) -> Login:
        """Connect, and connect again only where the host may have a better key to show. No credential goes twice."""
        started = time.monotonic()
        deadline = asyncio.get_running_loop().time() + host.connect_timeout_s
        expected = await asyncio.to_thread(self.host_keys.expected, host)
        skipped: set[str] = set()
        bad_certificate = ""
        mismatch: LonglineError | None = None
        while True:
            attempt = Handshake(expected, self.host_keys, credentials)
            attempt.bad_certificate = bad_certificate
            certificates = bool(expected.authorities) and not bad_certificate
            algorithms = expected.algorithms(certificates=certificates, prefer=history.key_kind, without=skipped)
            try:
                async with asyncio.timeout_at(deadline):
                    conn = await attempt.connect(algorithms)
            except _LIBRARY_ERRORS as error:
                if certificates and isinstance(error, asyncssh.HostKeyNotVerifiable) and not attempt.error:
                    bad_certificate = error.reason.partition(" for host ")[0]  # like ssh, turn to its bare key
                elif host.host_key and isinstance(attempt.error, HostKeyChanged) and _pin_missed(attempt, skipped):
                    assert attempt.shown
                    mismatch = mismatch or attempt.error
                    skipped |= {attempt.shown.kind}  # a fingerprint does not say which of the host's keys it is
                else:
                    raise (mismatch if mismatch and not attempt.shown else failures.explain(error, attempt)) from error
            else:
                history.key_kind = attempt.shown.kind if host.host_key and attempt.shown else ""
                return Login(conn, attempt.method, attempt.fingerprint, time.monotonic() - started)


def _pin_missed(attempt: Handshake, skipped: set[str]) -> bool:
    shown = attempt.shown
    return shown is not None and shown.fingerprint != attempt.host.host_key and shown.kind not in skipped
