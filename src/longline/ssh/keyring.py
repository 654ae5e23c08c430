"""The private keys that a login may offer: from a key file, an agent, or the default files."""

import asyncio
import contextlib
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

import asyncssh

from longline.config.model import Host, certificate_beside
from longline.core.errors import AuthFailed, ConfigError
from longline.core.text import printable
from longline.ssh.certificates import certified

_DEFAULT_FILES = ("id_ed25519", "id_ecdsa", "id_rsa")
_AGENT_WAIT_S = 5
_MAX_KEY_BYTES = 1_000_000


@dataclass(frozen=True)
class Offer:
    pair: asyncssh.SSHKeyPair
    method: str
    """`key`, `agent` or `certificate`."""
    label: str


@dataclass
class Offers:
    """One login's keys in the order to try them, and why any that the user might expect are missing."""

    keys: list[Offer] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    agent: asyncssh.SSHAgentClient | None = None

    def add(self, offer: Offer) -> None:
        if all(offer.pair.public_data != other.pair.public_data for other in self.keys):
            self.keys.append(offer)

    def close(self) -> None:
        if self.agent:
            self.agent.close()


@dataclass(frozen=True)
class _KeyFile:
    pair: asyncssh.SSHKeyPair | None = None
    public: bytes | None = None
    """For a key that we cannot use ourselves: how to find it in an agent."""
    problem: str = ""
    fix: str = ""


class Keyring:
    """Decodes each key file once, however many hosts use it, and again when it changes."""

    def __init__(self) -> None:
        self._files: dict[tuple[Path, str | None], tuple[bytes, asyncio.Future[_KeyFile]]] = {}

    async def gather(self, host: Host, offers: Offers) -> None:
        """Add the host's keys to `offers`, which the caller closes."""
        named = (host.key_file,) if host.key_file else host.identity_files
        usual = () if host.agent else tuple(Path(os.path.expanduser(f"~/.ssh/{name}")) for name in _DEFAULT_FILES)
        if host.key_file:
            await self._named(host, host.key_file, offers)
        elif named is not None or host.identities_only:
            await self._optional(host, usual if named is None else named, offers)
        if host.agent or (host.agent is None and not host.key_file and not host.identities_only):
            for pair in await _agent_keys(host, offers):
                offers.add(Offer(pair, "agent", f"agent key {pair.get_comment() or pair.get_algorithm()}"))
        if named is None and not host.identities_only:
            await self._optional(host, usual, offers)
        beside = [certificate_beside(path) for path in (usual if named is None else named)]
        _add_certificates([*host.certificate_files, *filter(os.path.isfile, beside)], offers)

    async def _named(self, host: Host, path: Path, offers: Offers) -> None:
        file = await self._load(host, path)
        if await _offer(host, path, file, offers):
            return
        problem = f"the key file {path} {file.problem}"
        if not (host.password or host.agent):
            reasons = "; ".join([problem, *offers.missing])
            raise AuthFailed(printable(f"Cannot log in to {host.name}: {reasons}."), file.fix)
        offers.missing.append(problem)

    async def _optional(self, host: Host, paths: tuple[Path, ...], offers: Offers) -> None:
        """Files that, as for ssh, need not exist or be usable."""
        present = [path for path in paths if os.path.isfile(path)]
        if host.identity_files:
            offers.missing += [f"there is no IdentityFile {path}" for path in paths if path not in present]
        elif paths and not present:
            offers.missing.append(f"~/.ssh holds none of {', '.join(_DEFAULT_FILES)}")
        for path in present:
            try:
                file = await self._load(host, path)
            except ConfigError as error:
                offers.missing.append(error.message.rstrip("."))
                continue
            if not await _offer(host, path, file, offers):
                offers.missing.append(f"{path} {file.problem}")

    async def _load(self, host: Host, path: Path) -> _KeyFile:
        try:
            with path.open("rb") as opened:
                data = opened.read(_MAX_KEY_BYTES)
        except OSError as error:
            raise ConfigError(
                printable(f"Cannot read the key file {path} for {host.name}: {error.strerror}."),
                "Correct `key_file`, or the file's owner and mode.",
            ) from error
        file = await self._decoded(path, data, None)
        if not file.pair and host.passphrase:
            return await self._decoded(path, data, await host.passphrase.reveal())
        return file

    async def _decoded(self, path: Path, data: bytes, passphrase: str | None) -> _KeyFile:
        cached = self._files.get((path, passphrase))
        if cached is None or cached[0] != data:
            # In a thread: bcrypt, and checking an RSA key, each take a good part of a second.
            decoding = asyncio.get_running_loop().run_in_executor(None, _decode, path, data, passphrase)
            cached = self._files[path, passphrase] = (data, decoding)
        return await asyncio.shield(cached[1])


async def _offer(host: Host, path: Path, file: _KeyFile, offers: Offers) -> bool:
    """Add the file's key, or else the same key from the agent. False if neither can be had."""
    if file.pair:
        offers.add(Offer(file.pair, "key", f"key {path}"))
        return True
    in_agent = await _agent_keys(host, offers) if file.public and host.agent is not False else []
    same = [pair for pair in in_agent if pair.key_public_data == file.public]
    for pair in same:
        offers.add(Offer(pair, "agent", f"key {path} (in the agent)"))
    return bool(same)


def _add_certificates(paths: list[Path], offers: Offers) -> None:
    """Certificates go first: where there is one, the bare key is seldom authorized."""
    bare, offers.keys = offers.keys, []
    for path in dict.fromkeys(paths):
        pair, problem = certified(path, [offer.pair for offer in bare])
        if pair:
            offers.add(Offer(pair, "certificate", f"certificate {path}"))
        if problem:
            offers.missing.append(f"the certificate {path} {problem}")
    for offer in bare:
        offers.add(offer)


def _decode(path: Path, data: bytes, passphrase: str | None) -> _KeyFile:
    data = data.removeprefix(b"\xef\xbb\xbf")
    with contextlib.suppress(ValueError):
        return _KeyFile(asyncssh.load_keypairs([asyncssh.import_private_key(data, passphrase)])[0])
    if data.startswith(b"PuTTY-User-Key-File"):
        return _KeyFile(problem="is in PuTTY's format", fix="Convert it: `puttygen KEY.ppk -O private-openssh -o KEY`.")
    public = _public_half(path, data)
    if b"PRIVATE KEY" not in data and public:
        fix = "Set `key_file` to the private key, or add that key to the agent with `ssh-add`."
        return _KeyFile(None, public, "is a public key whose private key is not in an agent", fix)
    if not _encrypted(data):
        return _KeyFile(problem="is damaged or is not a private key", fix="Set `key_file` to an OpenSSH or PEM key.")
    if passphrase is None:
        fix = "Set `passphrase` for this host, or add the key to the agent with `ssh-add`."
        return _KeyFile(None, public, "is encrypted and no passphrase is set", fix)
    return _KeyFile(None, public, "is encrypted and the passphrase is wrong", "Correct this host's `passphrase`.")


def _encrypted(data: bytes) -> bool:
    try:
        asyncssh.import_private_key(data)
    except ValueError as error:
        return str(error).startswith("Passphrase")  # asyncssh has no error type for this
    return False


def _public_half(path: Path, data: bytes) -> bytes | None:
    with contextlib.suppress(ValueError):
        return asyncssh.import_public_key(data).public_data
    with contextlib.suppress(ValueError, OSError):
        return asyncssh.read_public_key(f"{path}.pub").public_data
    return None


def agent_path(host: Host) -> str:
    """The agent's socket; empty if none is named."""
    if isinstance(host.agent, str):
        return host.agent
    return os.environ.get("SSH_AUTH_SOCK", "") if host.identity_agent is None else host.identity_agent


async def _agent_keys(host: Host, offers: Offers) -> list[asyncssh.SSHKeyPair]:
    path = agent_path(host)
    keys: list[asyncssh.SSHKeyPair] = []
    if not path and host.identity_agent is not None:
        problem = "ssh_config's IdentityAgent is `none`, or a variable that is not set"
    elif not path and sys.platform != "win32":
        problem = "SSH_AUTH_SOCK is not set (MCP clients often withhold it: add it to the entry's `env`)"
    else:
        offers.agent = offers.agent or asyncssh.SSHAgentClient(path)
        try:
            async with asyncio.timeout(_AGENT_WAIT_S):
                keys = list(await offers.agent.get_keys())
            problem = "the agent holds no keys"
        except (OSError, ValueError):
            problem = f"no agent answers at {path or 'its usual place'}"
    if not keys and problem not in offers.missing:
        offers.missing.append(problem)
    return keys
