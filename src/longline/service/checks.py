"""What a person does from a terminal: test each host's login, and accept a host's new key. No tool reaches this."""

import asyncio
import shlex
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

from longline.config.folders import DEFAULT_FILE
from longline.config.model import Config, Host
from longline.core.errors import ConfigError, HostNotFound, InvalidArgument, LonglineError
from longline.core.text import printable
from longline.service.selection import select
from longline.ssh.hostkeys import Expected, recorded_name
from longline.ssh.known_hosts import Entry, PublicKey
from longline.ssh.login import Dialer

_HOSTS_AT_ONCE = 64


@dataclass(frozen=True)
class Reached:
    method: str
    seconds: float
    fingerprint: str
    first_use: bool


async def check_hosts(
    config: Config, selector: str, report: Callable[[Host, Reached | LonglineError], None]
) -> tuple[int, int]:
    """Log in to the hosts side by side, reporting them in order. Returns how many were reached, and of how many."""
    hosts = chosen_hosts(config, selector)
    dialer = Dialer(config)
    slots = asyncio.Semaphore(_HOSTS_AT_ONCE)

    async def check(host: Host) -> Reached | LonglineError:
        async with slots:
            try:
                first_use = dialer.host_keys.expected(host).new
                login = await dialer.dial(host)
            except LonglineError as error:
                return error
            login.conn.close()
            await login.conn.wait_closed()
            return Reached(login.method, login.seconds, login.fingerprint, first_use)

    reached = 0
    async with _closing(dialer), asyncio.TaskGroup() as group:
        for host, task in [(host, group.create_task(check(host))) for host in hosts]:
            outcome = await task
            reached += isinstance(outcome, Reached)
            report(host, outcome)
    return reached, len(hosts)


def _closing(dialer: Dialer) -> AsyncExitStack:
    stack = AsyncExitStack()
    stack.push_async_callback(dialer.close)
    return stack


def chosen_hosts(config: Config, selector: str) -> list[Host]:
    """`select`, with its advice addressed to a person."""
    if not config.hosts:
        file = config.files[0] if config.files else config.config_dir / DEFAULT_FILE
        raise HostNotFound(
            "No host is registered.",
            printable(f"Add one to {file}, or name another file with --config-file. For example: ")
            + "servers: {web1: {host: web1.example.com, username: deploy}}",
        )
    return select(config, selector) if selector else list(config.hosts.values())


@dataclass(frozen=True)
class KeyReview:
    """The key that a host shows now, beside what is known of it."""

    shown: PublicKey
    _expected: Expected
    _dialer: Dialer

    @property
    def host(self) -> Host:
        return self._expected.host

    @property
    def trusted(self) -> bool:
        return self._expected.matches(self.shown)

    @property
    def known(self) -> list[str]:
        return [str(entry) for entry in self._expected.entries]

    def accept(self) -> None:
        """Record the key. Raises if a file of the user's still overrules it, saying what to run."""
        self._dialer.host_keys.replace(self.host, self.shown)
        if self._expected.from_user:
            raise _still_stale(self.host, list(self._expected.entries))


async def review_key(config: Config, name: str) -> KeyReview:
    host = config.hosts.get(name) or next((hop for hop in config.hops() if hop.name == name), None)
    if host is None:
        chosen_hosts(config, name)
        raise InvalidArgument("Keys are trusted one host at a time.", "Give the host's exact name.")
    if host.host_key:
        raise ConfigError(
            f"{host.name} is pinned to {host.host_key} by its `host_key` setting, which overrules any recorded key.",
            f"Change the pin in the config file. `longline check {shlex.quote(name)}` prints the key that it shows.",
        )
    dialer = Dialer(config)
    expected = dialer.host_keys.expected(host)
    async with _closing(dialer):
        shown = await dialer.fetch_key(expected)
    expected.refuse_revoked(shown)
    return KeyReview(shown, expected, dialer)


def _still_stale(host: Host, entries: list[Entry]) -> ConfigError:
    name = recorded_name(host)
    files = dict.fromkeys(str(entry.path) for entry in entries)
    commands = " && ".join(shlex.join(["ssh-keygen", "-R", name, "-f", file]) for file in files)
    places = ", ".join(f"{entry.path}:{entry.line}" for entry in entries)
    return ConfigError(
        printable(
            f"The new key is recorded, but the old one at {places} still overrules it: Longline never edits that file."
        ),
        printable(f"To finish, run: {commands}"),
    )
