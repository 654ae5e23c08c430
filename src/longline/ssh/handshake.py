"""One attempt at a login: asyncssh's callbacks, which check the host's key and only then offer credentials."""

import asyncio
import contextlib
import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import asyncssh

from longline.config.model import Host
from longline.core.errors import ConfigError, LonglineError
from longline.core.text import printable
from longline.ssh.algorithms import offered
from longline.ssh.codes import Code
from longline.ssh.direct_auth import on_acceptance, sign_at_once
from longline.ssh.hostkeys import Expected, HostKeys
from longline.ssh.keyring import Keyring, Offers, agent_path
from longline.ssh.known_hosts import PublicKey
from longline.ssh.prompts import Factor, factors_for

_LABELS = {"password": "the password", "code": "a one-time code"}


def transport_options(host: Host) -> dict[str, Any]:
    """How to reach the host. Whatever asyncssh would otherwise take from the home folder is turned off."""
    return {
        "kex_algs": offered(host, "kex"),
        "encryption_algs": offered(host, "cipher"),
        "mac_algs": offered(host, "hmac"),
        "compression_algs": offered(host, "compress"),
        "pubkey_signature_algs": offered(host, "signature"),
        "host_key_alias": host.host_key_alias,
        "keepalive_interval": host.keepalive_s,
        "keepalive_count_max": host.keepalive_count,
        "login_timeout": 0,  # the dialer's own limit covers it
        "client_keys": None,
        "agent_path": None,
        "agent_forwarding": host.forward_agent and _forwarded_agent(host),
        "gss_host": None,
        "x509_trusted_certs": None,
        "x509_trusted_cert_paths": [],
    }


def _forwarded_agent(host: Host) -> str:
    if path := agent_path(host):
        return path
    raise ConfigError(
        printable(f"{host.name} has `forward_agent`, but no agent's socket is known."),
        "Set `agent` to its path, or add SSH_AUTH_SOCK to the `env` of the MCP client's entry.",
    )


class Credentials:
    """What one login may offer. Nothing is fetched before it is certain or likely to be needed."""

    def __init__(self, host: Host, keyring: Keyring) -> None:
        self.offers = Offers()
        self.keys_first = bool(host.key_file or host.agent or not host.password)
        self.password_sent = False
        self.code: Code | None = None
        self.code_sent = False
        self._host = host
        self._keyring = keyring
        self._gathered = False
        self._password: str | None = None

    async def keys(self) -> Offers:
        if not self._gathered:
            self._gathered = True
            await self._keyring.gather(self._host, self.offers)
            if "ssh-rsa" in offered(self._host, "signature"):
                self._add_sha1()
        return self.offers

    def _add_sha1(self) -> None:
        """Hosts that take only SHA-1 signatures seldom say so, so an RSA key is offered once more with one."""
        for offer in [offer for offer in self.offers.keys if offer.pair.algorithm == b"ssh-rsa"]:
            pair = copy.copy(offer.pair)
            pair.sig_algorithms = (b"ssh-rsa",)
            self.offers.keys.append(replace(offer, pair=pair, label=f"{offer.label} with SHA-1"))

    def unsent(self) -> set[Factor]:
        at_hand: dict[Factor, object] = {
            "password": self._host.password and not self.password_sent,
            "code": self.code and not self.code_sent,
        }
        return {factor for factor, ready in at_hand.items() if ready}

    async def password(self) -> str | None:
        if self._password is None and self._host.password:
            self._password = await self._host.password.reveal()
        return self._password

    def identity(self) -> int:
        """Differs once the user has changed what would be offered."""
        keys = tuple(offer.pair.public_data for offer in self.offers.keys) if self.keys_first else ()
        host = self._host
        fixed_code = host.otp if host.otp and host.otp.kind != "command" else None
        secrets = (secret and secret.known() for secret in (host.password, host.totp_secret, fixed_code))
        return hash((host.endpoint, host.username, host.proxy, keys, *secrets))


class Handshake(asyncssh.SSHClient):
    """asyncssh hides what a callback raises, so a callback keeps its refusal in `error` and declines."""

    def __init__(self, expected: Expected, host_keys: HostKeys, credentials: Credentials) -> None:
        self.host = expected.host
        self.credentials = credentials
        self.error: LonglineError | None = None
        self.conn: asyncssh.SSHClientConnection | None = None
        self.shown: PublicKey | None = None
        """The plain key that the host showed, if it showed no certificate."""
        self.authenticating = False
        self.tried: list[str] = []
        self.accepted: list[str] = []
        """What the host took, of what was tried. It may want several factors."""
        self.password_expired = False
        self.unanswered = ""
        """A keyboard-interactive prompt that we had no answer for."""
        self.banner = ""
        self.bad_certificate = ""
        """Set by the dialer, when the host's certificate has failed: its bare key is then not taken on trust."""
        self._expected = expected
        self._host_keys = host_keys
        self._verified: PublicKey | None = None
        self._keys_offered = 0
        self._methods: list[str] = []
        self._unaccepted = False
        """Whether a password or code is out and the host has not said yes. No other guess follows it."""

    async def connect(self, algorithms: Sequence[str], tunnel: Any, deadline: float) -> asyncssh.SSHClientConnection:
        # PAM can ask for a code only by keyboard-interactive, and refuses the password alone.
        methods = (
            ["keyboard-interactive", "password"] if self.credentials.code else ["password", "keyboard-interactive"]
        )
        async with asyncio.timeout_at(deadline) as self._limit:
            conn = await asyncssh.connect(
                self.host.address,
                self.host.port,
                config=None,
                tunnel=tunnel,
                username=self.host.username or (),
                client_factory=lambda: self,
                known_hosts=([], [], []),  # trust nothing, so that every key comes to the callbacks below
                server_host_key_algs=algorithms,
                preferred_auth=["publickey", *methods] if self.credentials.keys_first else [*methods, "publickey"],
                **transport_options(self.host),
            )
        conn.set_extra_info(forward_agent=self.host.forward_agent)
        try:
            await self._verify()  # a host may let us in without asking for anything
            if self.error:
                raise self.error
        except BaseException:
            conn.abort()
            raise
        return conn

    @property
    def method(self) -> str:
        return "+".join(self._methods) or "none"

    @property
    def fingerprint(self) -> str:
        assert self._verified
        return self._verified.fingerprint

    def connection_made(self, conn: asyncssh.SSHClientConnection) -> None:
        self.conn = conn

    # These two must stay plain functions: asyncssh would take a coroutine object for a yes.

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        shown = PublicKey(key.public_data)
        if self._verified:  # a later key exchange on the same connection
            return shown == self._verified
        self.shown = shown
        if self._is_revoked(shown):
            return False
        if self._expected.new and self.bad_certificate:
            self.error = self._expected.uncertified(shown, self.bad_certificate)
        elif self._expected.new and self.host.strict_host_key:
            self.error = self._expected.unknown(shown)
        elif not self._expected.new and not self._expected.matches(shown):
            self.error = self._expected.changed(shown)
        return self.error is None

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        signer = PublicKey(key.public_data)
        return not self._is_revoked(signer) and any(entry.key == signer for entry in self._expected.authorities)

    def _is_revoked(self, key: PublicKey) -> bool:
        try:
            self._expected.refuse_revoked(key)
        except LonglineError as error:
            self.error = error
            return True
        return False

    async def _verify(self) -> bool:
        """Whether credentials may go out. A new key is recorded here, once the host has proved that it holds it."""
        if not self._verified and not self.error:
            assert self.conn
            proved = self.conn.get_server_host_key()
            if proved is None:
                raise asyncssh.ConnectionLost("Connection lost")
            key = PublicKey(proved.public_data)
            try:
                self._expected.refuse_revoked(key)
                if self._expected.new:  # a certified key too, or an impostor could show a bare one as "first use"
                    await asyncio.to_thread(self._host_keys.remember, self.host, key)
                self._verified = key
            except LonglineError as error:
                self.error = error
        return self.error is None

    def begin_auth(self, username: str) -> None:
        self.authenticating = True
        keys = self.credentials.offers.keys
        # Only with nothing else to try: a refusal costs one more of the host's MaxAuthTries, and an agent may prompt.
        if self.conn and len(keys) == 1 and keys[0].method == "key" and not self.credentials.unsent():
            sign_at_once(self.conn)

    def auth_banner_received(self, msg: str, lang: str) -> None:
        self.banner = msg

    async def public_key_auth_requested(self) -> asyncssh.SSHKeyPair | None:
        if not await self._verify() or self._unaccepted:
            return None
        keys = (await self.credentials.keys()).keys
        if self._keys_offered == len(keys):
            return None
        offer = keys[self._keys_offered]
        self._keys_offered += 1
        self._sending(offer.method, offer.label)
        return offer.pair

    async def password_auth_requested(self) -> str | None:
        if self._unaccepted or "password" not in self.credentials.unsent():
            return None
        answers = await self._answers("password", ["password"])
        return answers[0] if answers else None

    def password_change_requested(self, prompt: str, lang: str) -> Any:
        self.password_expired = True
        return NotImplemented

    def kbdint_auth_requested(self) -> str | None:
        if self._unaccepted or self.error or self.unanswered:
            return None
        return "" if self.credentials.unsent() or self.accepted else None  # with no answer, to learn what it wants

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> list[str] | None:
        if not prompts:
            return []
        factors = factors_for(prompts, self.credentials.unsent())
        if factors is None:
            self.unanswered = " ".join(prompt.strip() for prompt, _ in prompts)
            return None
        return await self._answers("keyboard-interactive", factors)

    async def _answers(self, method: str, factors: list[Factor]) -> list[str] | None:
        """Each goes out once, by one method: every failure counts towards a ban."""
        if not await self._verify():
            return None
        try:
            answers = [await self._code() if each == "code" else await self.credentials.password() for each in factors]
        except LonglineError as error:
            self.error = error
            return None
        self.credentials.password_sent |= "password" in factors
        self.credentials.code_sent |= "code" in factors
        self._unaccepted = True
        self._sending(method, " and ".join(_LABELS[factor] for factor in factors))
        return [answer or "" for answer in answers]

    async def _code(self) -> str:
        """The time that a code takes to get is not the host's, so the login's clock stops."""
        assert self.credentials.code
        loop = asyncio.get_running_loop()
        left_s = (self._limit.when() or 0) - loop.time()
        self._set_limit(None)
        try:
            return await self.credentials.code.take()
        finally:
            self._set_limit(loop.time() + left_s)

    def _set_limit(self, when: float | None) -> None:
        with contextlib.suppress(RuntimeError):  # the attempt is over already
            self._limit.reschedule(when)

    def _sending(self, method: str, label: str) -> None:
        def accepted() -> None:
            self._unaccepted = False
            self._methods.append(method)
            self.accepted.append(label)

        assert self.conn
        self.tried.append(label)
        on_acceptance(self.conn, accepted)
