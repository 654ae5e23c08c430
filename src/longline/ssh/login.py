"""From a registered host to an authenticated connection."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import asyncssh

from longline.config.model import Config, Host
from longline.core.errors import AuthFailed, ConnectionFailed, HostKeyChanged, LonglineError
from longline.ssh import failures
from longline.ssh.backoff import Backoff
from longline.ssh.bastions import Bastions
from longline.ssh.codes import Codes
from longline.ssh.handshake import Credentials, Handshake, transport_options
from longline.ssh.hostkeys import Expected, HostKeys
from longline.ssh.keyring import Keyring
from longline.ssh.known_hosts import PublicKey
from longline.ssh.proxies import ProxyTunnel
from longline.ssh.proxy_command import CommandTunnel

# Dropbear drops the sixth unauthenticated connection from one address, and OpenSSH starts to at the eleventh.
LOGINS_PER_ENDPOINT = 4

# asyncssh passes on a ValueError for some malformed packets.
_LIBRARY_ERRORS = (OSError, asyncssh.Error, ValueError)


@dataclass(frozen=True)
class Login:
    conn: asyncssh.SSHClientConnection
    method: str
    """`key`, `agent`, `certificate`, `password`, `keyboard-interactive`, several joined by +, or `none`."""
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
        self._bastions = Bastions(self._dial_bastion)
        self._codes = Codes(config.state_dir)
        self._slots: dict[object, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(LOGINS_PER_ENDPOINT))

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
                login = await self._by_its_route(host, credentials, history)
            finally:
                credentials.offers.close()
            history.backoff.succeeded()
            self._bastions.keep_for(host, login.conn)
            return login

    def forgive(self, host: Host) -> None:
        """End any pause on the way to the host, since a login has been seen to work."""
        for hop in host.route:
            self._histories[hop.name].backoff.succeeded()

    async def fetch_key(self, expected: Expected) -> PublicKey:
        """The key that the host proves it holds, whether or not we trust it. No login is tried."""
        host = expected.host
        try:
            async with self._bastions.towards(host) as bastion, asyncio.timeout(host.connect_timeout_s):
                key = await asyncssh.get_server_host_key(
                    host.address,
                    host.port,
                    config=None,
                    tunnel=_tunnel(host, bastion),
                    server_host_key_algs=expected.algorithms(certificates=False),
                    options=asyncssh.SSHClientConnectionOptions(config=None, **transport_options(host)),
                )
            if key is None:
                raise asyncssh.ConnectionLost("Connection lost")
        except _LIBRARY_ERRORS as error:
            raise failures.unreachable(error, host, connected=False) from error
        return PublicKey(key.public_data)

    async def close(self) -> None:
        """Leave the jump hosts and forget the decrypted keys. Other connections are closed by whoever dialled them."""
        await self._bastions.close()
        self._keyring = Keyring()

    async def _dial_bastion(self, host: Host) -> asyncssh.SSHClientConnection:
        return (await self.dial(replace(host, forward_agent=False))).conn

    async def _by_its_route(self, host: Host, credentials: Credentials, history: _History, retry: bool = True) -> Login:
        """A jump host's refusal counts against that host alone."""
        slots = self._slots[host.via and host.via.name, host.endpoint]
        async with self._bastions.towards(host) as bastion, self._codes.ready(host) as credentials.code, slots:
            try:
                return await self._log_in(host, _tunnel(host, bastion), credentials, history)
            except AuthFailed as error:
                history.backoff.failed(error, credentials.identity())
                raise
            except BaseException as error:
                # A kept connection may turn out to be dead only when it is used.
                stale = isinstance(error, ConnectionFailed) and bastion and bastion.is_closed()
                if credentials.password_sent:
                    history.backoff.abandoned(host.name, credentials.identity())
                if not (stale and retry) or credentials.password_sent or credentials.code_sent:
                    raise
        return await self._by_its_route(host, credentials, history, retry=False)

    async def _log_in(self, host: Host, tunnel: Any, credentials: Credentials, history: _History) -> Login:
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
            if mismatch and not algorithms:
                raise mismatch
            try:
                conn = await attempt.connect(algorithms, tunnel, deadline)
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


def _tunnel(host: Host, bastion: asyncssh.SSHClientConnection | None) -> Any:
    if bastion:
        return bastion
    if host.jump and host.jump.hops:
        raise AssertionError("link_jumps was not called")  # never go round a jump host
    if host.proxy:
        return ProxyTunnel(host.proxy)
    return CommandTunnel(host.proxy_command) if host.proxy_command else None


def _pin_missed(attempt: Handshake, skipped: set[str]) -> bool:
    shown = attempt.shown
    return shown is not None and shown.fingerprint != attempt.host.host_key and shown.kind not in skipped
