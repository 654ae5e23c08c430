"""Which key a host must show: its pin, else what the user's known_hosts holds, else what we recorded on first use."""

import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from longline.config.folders import DEFAULT_FILE
from longline.config.model import Config, Host
from longline.core.errors import HostKeyChanged, HostKeyUnknown
from longline.core.text import printable
from longline.ssh.algorithms import offered
from longline.ssh.known_hosts import AUTHORITY, REVOKED, Entry, KnownHostsFile, PublicKey, entry_name

_USER_FILES = ("~/.ssh/known_hosts", "~/.ssh/known_hosts2", "/etc/ssh/ssh_known_hosts")
_NAMING_FLAGS = ("--ssh-config-file", "--ssh-hosts", "--host", "--port", "--inventory")  # none can hold a secret
_NOTHING_SENT = "No credential was sent."


@dataclass(frozen=True)
class Expected:
    """What is known of one host's key before a connection."""

    host: Host
    trust_command: str
    entries: Sequence[Entry] = ()
    from_user: bool = False
    """Whether the entries are in a file of the user's, which we never change."""
    authorities: Sequence[Entry] = ()
    revoked: Sequence[Entry] = ()

    @property
    def new(self) -> bool:
        return not (self.host.host_key or self.entries)

    def matches(self, key: PublicKey) -> bool:
        if self.host.host_key:
            return key.fingerprint == self.host.host_key
        return any(entry.key == key for entry in self.entries)

    def algorithms(self, *, certificates: bool, prefer: str = "", without: Iterable[str] = ()) -> list[str]:
        """Known types first, then all the rest, so that a host whose key changed type shows us its new key."""
        known = {entry.key.kind for entry in self.entries} | {prefer}
        names = offered(self.host, "serverHostKey")
        plain = sorted((name for name in names if "-cert-" not in name), key=lambda name: _kind(name) not in known)
        signed = [name for name in names if "-cert-" in name and certificates]
        return signed + [name for name in plain if _kind(name) not in without]

    def refuse_revoked(self, key: PublicKey) -> None:
        for entry in self.revoked:
            if entry.key == key:
                raise HostKeyChanged(
                    printable(f"{self._who} relies on a revoked key: {entry}. {_NOTHING_SENT}"),
                    "Tell the user. The host needs a new key or certificate; a revoked one is never accepted.",
                )

    def changed(self, key: PublicKey) -> HostKeyChanged:
        pin = self.host.host_key
        expected = f"{pin} (its host_key setting)" if pin else " or ".join(map(str, self.entries))
        step = "set `host_key` to the new fingerprint and restart Longline" if pin else f"run `{self.trust_command}`"
        return HostKeyChanged(
            printable(
                f"The host key of {self._who} has changed. Expected {expected}, but it showed {key}. {_NOTHING_SENT}"
            ),
            "Either the host was rebuilt or someone is intercepting the connection. A person should confirm the new "
            f"fingerprint with the host's owner, then {step}.",
        )

    def uncertified(self, key: PublicKey, problem: str) -> HostKeyUnknown:
        return HostKeyUnknown(
            printable(
                f"The host certificate of {self._who} is not valid ({problem}), and its key {key} is not known. "
                + _NOTHING_SENT
            ),
            f"Have the certificate renewed, or have a person confirm the fingerprint and run `{self.trust_command}`.",
        )

    def unknown(self, key: PublicKey) -> HostKeyUnknown:
        return HostKeyUnknown(
            printable(
                f"{self._who} showed the key {key}, which is not known, and ssh_config sets StrictHostKeyChecking "
                f"for it. {_NOTHING_SENT}"
            ),
            f"Have a person confirm the fingerprint and run `{self.trust_command}`.",
        )

    @property
    def _who(self) -> str:
        return f"{self.host.name} ({self.host.endpoint})"


def recorded_name(host: Host) -> str:
    """The name that known_hosts files list the host under."""
    return host.host_key_alias or entry_name(host.address, host.port)


def _kind(algorithm: str) -> str:
    return "ssh-rsa" if "rsa" in algorithm else algorithm


class HostKeys:
    """The files of host keys. Its methods block on the disk."""

    def __init__(self, config: Config) -> None:
        self._usual = [Path(os.path.expanduser(path)) for path in _USER_FILES]
        self._file = cache(KnownHostsFile)
        self._own = KnownHostsFile(config.state_dir / "known_hosts")
        # The person's terminal has neither the arguments nor the variables that their MCP client gave us.
        named = [str(file) for file in config.files if file != config.config_dir / DEFAULT_FILE]
        self._trust_options = ["--config-file", named[0]] if named else []
        if sources := config.sources:
            flags = {**dict(zip(("--host", "--port"), zip(sources.words), strict=False)), **sources.flags}
            self._trust_options += [
                word for flag in _NAMING_FLAGS for each in flags.get(flag, ()) for word in (flag, each)
            ]

    def expected(self, host: Host) -> Expected:
        name = recorded_name(host)
        files = [self._file(path) for path in dict.fromkeys([*host.known_hosts_files, *self._usual])]
        users = [entry for file in files for entry in file.find(name)]
        own = self._own.find(name)
        # Authorities and revocations hold on every port. A plain key does not: another port is often another machine.
        portless = [entry for file in files for entry in file.find(host.address.lower()) if host.port != 22]
        revoked = _marked(users + own + portless, REVOKED)
        if host.host_key:
            return Expected(host, self._trust_command(host), revoked=revoked)
        # ssh_config's files come first, but cannot hide a key that is known elsewhere: `/dev/null` is a common choice.
        theirs = _marked(users, "")
        theirs = [entry for entry in theirs if entry.path in host.known_hosts_files] or theirs
        authorities = _marked(users + own + portless, AUTHORITY)
        return Expected(host, self._trust_command(host), theirs or _marked(own, ""), bool(theirs), authorities, revoked)

    def remember(self, host: Host, key: PublicKey) -> None:
        """Record a new host's key, unless another process has just recorded a different one."""
        earlier = Expected(host, self._trust_command(host), self._own.record(recorded_name(host), key))
        if not earlier.new and not earlier.matches(key):
            raise earlier.changed(key)

    def replace(self, host: Host, key: PublicKey) -> None:
        """Record the key that a person has accepted, in place of any other."""
        self._own.record(recorded_name(host), key, replace=True)

    def _trust_command(self, host: Host) -> str:
        return shlex.join(["longline", "trust", host.name, *self._trust_options])


def _marked(entries: list[Entry], marker: str) -> list[Entry]:
    return [entry for entry in entries if entry.marker == marker]
