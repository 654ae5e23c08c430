"""One attempt at a login: asyncssh's callbacks, which check the host's key and only then offer credentials."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any

import asyncssh

from longline.config.model import Host
from longline.core.errors import LonglineError
from longline.ssh.direct_auth import sign_at_once
from longline.ssh.hostkeys import Expected, HostKeys
from longline.ssh.keyring import Keyring, Offers
from longline.ssh.known_hosts import PublicKey

_PASSWORD_METHODS = ["password", "keyboard-interactive"]
_ASKS_FOR_CODE = re.compile(r"one.time|\botp\b|verification|\btoken\b|\bcode\b", re.IGNORECASE)


def transport_options(host: Host) -> dict[str, Any]:
    """How to reach the host. Whatever asyncssh would otherwise take from the home folder is turned off."""
    return {
        "encryption_algs": "^aes128-gcm@openssh.com,aes256-gcm@openssh.com",
        "compression_algs": ["none", "zlib@openssh.com", "zlib"],
        "keepalive_interval": host.keepalive_s,
        "keepalive_count_max": host.keepalive_count,
        "login_timeout": 0,  # the dialer's own limit covers it
        "client_keys": None,
        "agent_path": None,
        "agent_forwarding": False,
        "gss_host": None,
        "x509_trusted_certs": None,
        "x509_trusted_cert_paths": [],
    }


class Credentials:
    """What one login may offer. Nothing is fetched before it is certain or likely to be needed."""

    def __init__(self, host: Host, keyring: Keyring) -> None:
        self.offers = Offers()
        self.keys_first = bool(host.key_file or host.agent or not host.password)
        self.password_sent = False
        self._host = host
        self._keyring = keyring
        self._gathered = False
        self._password: str | None = None

    async def keys(self) -> Offers:
        if not self._gathered:
            self._gathered = True
            await self._keyring.gather(self._host, self.offers)
        return self.offers

    async def password(self) -> str | None:
        if self._password is None and self._host.password:
            self._password = await self._host.password.reveal()
        return self._password

    def identity(self) -> int:
        """Differs once the user has changed what would be offered."""
        keys = tuple(offer.pair.public_data for offer in self.offers.keys) if self.keys_first else ()
        return hash((keys, self._host.password and self._host.password.known()))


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
        self.method = "none"
        self.tried: list[str] = []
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

    async def connect(self, algorithms: Sequence[str]) -> asyncssh.SSHClientConnection:
        methods = _PASSWORD_METHODS if self.host.password else []
        conn = await asyncssh.connect(
            self.host.address,
            self.host.port,
            config=None,
            username=self.host.username or (),
            client_factory=lambda: self,
            known_hosts=([], [], []),  # trust nothing, so that every key comes to the callbacks below
            server_host_key_algs=algorithms,
            preferred_auth=["publickey", *methods] if self.credentials.keys_first else [*methods, "publickey"],
            **transport_options(self.host),
        )
        try:
            await self._verify()  # a host may let us in without asking for anything
            if self.error:
                raise self.error
        except BaseException:
            conn.abort()
            raise
        return conn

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
        if self.conn and len(keys) == 1 and keys[0].method == "key" and not self.host.password:
            sign_at_once(self.conn, self._key_refused)

    def _key_refused(self) -> None:
        self.method = "none"

    def auth_banner_received(self, msg: str, lang: str) -> None:
        self.banner = msg

    async def public_key_auth_requested(self) -> asyncssh.SSHKeyPair | None:
        if not await self._verify() or (self.credentials.password_sent and not self.credentials.keys_first):
            return None
        keys = (await self.credentials.keys()).keys
        if self._keys_offered == len(keys):
            return None
        offer = keys[self._keys_offered]
        self._keys_offered += 1
        self.method = offer.method
        self.tried.append(offer.label)
        return offer.pair

    async def password_auth_requested(self) -> str | None:
        return await self._password_once("password")

    def password_change_requested(self, prompt: str, lang: str) -> Any:
        self.password_expired = True
        return NotImplemented

    def kbdint_auth_requested(self) -> str | None:
        return None if self.credentials.password_sent or self.error or self.unanswered else ""

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> list[str] | None:
        if not prompts:
            return []
        # A password prompt may be in any language, so it is known by being alone, hidden, and not about a code.
        text, echoed = prompts[0]
        wants_code = _ASKS_FOR_CODE.search(re.sub(r"\S+@\S+", "", text))
        if len(prompts) > 1 or echoed or wants_code or self.credentials.password_sent:
            self.unanswered = " ".join(prompt.strip() for prompt, _ in prompts)
            return None
        password = await self._password_once("keyboard-interactive")
        return None if password is None else [password]

    async def _password_once(self, method: str) -> str | None:
        """A refused password is not sent again by another method: each failure counts towards a ban."""
        if self.credentials.password_sent or not await self._verify():
            return None
        try:
            password = await self.credentials.password()
        except LonglineError as error:
            self.error = error
            return None
        self.credentials.password_sent = True
        self.method = method
        self.tried.append("the password")
        return password
