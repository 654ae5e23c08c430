"""The connections to all hosts: made on first use, and kept in step with the configuration."""

import asyncio
import importlib
import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from longline.config.model import Config, Host
from longline.core.errors import LonglineError
from longline.core.tasks import Tasks
from longline.guard.rules import all_rules
from longline.service.registry import Registry
from longline.service.reload import same_connection

if TYPE_CHECKING:
    from longline.service.remote import Remote
    from longline.ssh.login import Dialer

log = logging.getLogger(__name__)


class Fleet:
    def __init__(self, config: Config, registry: Registry, on_secret: Callable[[Host], None]) -> None:
        self._config = config
        self._registry = registry
        self._on_secret = on_secret
        self._remotes: dict[str, Remote] = {}
        self._retired: set[Remote] = set()
        """Those of changed or removed hosts, until their runs have ended."""
        self._dialer: Dialer | None = None
        self._tasks = Tasks()

    def remote(self, host: Host) -> "Remote":
        if host.name not in self._remotes:
            from longline.service.remote import Remote
            from longline.ssh.login import Dialer

            self._dialer = self._dialer or Dialer(self._config)
            self._remotes[host.name] = Remote(host, self._dialer, partial(self._on_secret, host))
        return self._remotes[host.name]

    def used(self, host: Host) -> "Remote | None":
        """The host's state, if anything has needed it yet."""
        return self._remotes.get(host.name)

    def follow(self, config: Config) -> None:
        self._config = config
        for name, remote in list(self._remotes.items()):
            host = config.hosts.get(name)
            if host and same_connection(remote.host, host):
                remote.host = host
            else:
                self._retired.add(self._remotes.pop(name))
                self.release(remote)

    def release(self, remote: "Remote") -> None:
        """Work on `remote` has ended. If it is retired and that was the last, disconnect."""
        if remote in self._retired:
            self._tasks.start(self._disconnect_if_idle(remote))

    def load_ahead(self) -> asyncio.Task[object]:
        """Load what the first call needs while the model is still thinking, off the start-up path.

        The SSH library has a thread to itself, since its import waits for programs that look for system libraries.
        """
        loading = self._tasks.start(asyncio.to_thread(importlib.import_module, "longline.service.remote"))
        self._tasks.start(asyncio.to_thread(_load_rest))
        return loading

    def connect_ahead(self) -> None:
        """Log in to every host in the background. A failure is only logged."""
        loaded = self.load_ahead()

        async def connect(name: str) -> None:
            await loaded
            try:
                if host := self._config.hosts.get(name):
                    await self.remote(host).link.connect()
            except LonglineError as error:
                log.warning("Could not connect to %s ahead: %s", name, error.message)

        for name in self._config.hosts:
            self._tasks.start(connect(name))

    async def disconnect(self, names: Iterable[str]) -> None:
        await asyncio.gather(*(self._remotes[name].disconnect() for name in names if name in self._remotes))

    async def close(self) -> None:
        await self._tasks.close()
        await asyncio.gather(*(remote.disconnect() for remote in (*self._remotes.values(), *self._retired)))
        if self._dialer:
            await self._dialer.close()

    async def _disconnect_if_idle(self, remote: "Remote") -> None:
        if not any(job.remote is remote for job in self._registry.jobs_at_work()):
            await remote.disconnect()
            self._retired.discard(remote)


def _load_rest() -> None:
    all_rules()
    for module in ("re2", "longline.files.remote", "longline.service.writing"):
        importlib.import_module(module)
