"""The service: every request from every tool and command line passes through `Service.start`."""

import asyncio
import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from longline.config.model import Config, Host
from longline.core.errors import InvalidArgument
from longline.core.ids import kind_of
from longline.core.output import Output
from longline.core.tasks import Tasks
from longline.guard.classify import classify
from longline.guard.verdict import Risk, Scope
from longline.service.action import Action, Caller, Demand, Job
from longline.service.registry import Registry
from longline.service.runs import Part, Run
from longline.service.selection import select
from longline.shell.cleaning import Cleaner

if TYPE_CHECKING:
    from longline.service.remote import Remote
    from longline.ssh.login import Dialer

SHUTDOWN_S = 2.5


@dataclass(frozen=True)
class Options:
    timeout_s: float | None = None
    """Can only lower the host's limit."""
    one_host: bool = False


class Service:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.registry = Registry()
        self._remotes: dict[str, Remote] = {}
        self._dialer: Dialer | None = None
        self._tasks = Tasks()

    async def start(self, caller: Caller, selector: str | None, action: Action[Any], options: Options) -> Run:
        hosts = select(self.config, selector)
        if options.one_host and len(hosts) > 1:
            raise InvalidArgument(f"{caller.tool} works on one host, and {selector!r} names {len(hosts)}.")
        self.registry.make_room(caller)
        demand = action.demand()
        parts = [self._part(host, demand, options) for host in hosts]
        run = Run(caller, demand.summary, parts)
        run.task = self._tasks.start(self._work(run, action, demand))
        self.registry.add(run)
        return run

    def connected(self, host: Host) -> bool:
        return host.name in self._remotes and self._remotes[host.name].link.connected

    async def close_id(self, caller: Caller, id_: str) -> Run | None:
        """Stop a run and give it back, or disconnect the host of that name."""
        if id_ not in self.config.hosts and kind_of(id_) == "run":
            run = self.registry.find(caller, id_)
            run.stop()
            await run.wait(self.config.reply_after_s)
            return run
        for host in select(self.config, id_):
            if busy := [run.id for run in self.registry if any(p.host == host.name and not p.done for p in run.parts)]:
                raise InvalidArgument(
                    f"{host.name} has {len(busy)} run(s) at work, whose outcome a disconnect would lose.",
                    "Wait for them or stop them first; ssh_hosts lists them.",
                )
            if remote := self._remotes.get(host.name):
                await remote.disconnect()
        return None

    def load_ahead(self) -> None:
        """Import the SSH stack while the model is still thinking, off the start-up path."""
        if self._dialer is None:
            self._tasks.start(asyncio.to_thread(importlib.import_module, "longline.service.remote"))

    async def close(self) -> None:
        """Stop what is running, since nobody will hear its outcome, and disconnect."""
        for run in self.registry:
            run.stop()
        if working := [run.task for run in self.registry if not run.done]:
            await asyncio.wait(working, timeout=SHUTDOWN_S)
        await self._tasks.close()
        await asyncio.gather(*(remote.disconnect() for remote in self._remotes.values()))
        if self._dialer:
            await self._dialer.close()
        for run in self.registry:
            self.registry.forget(run)

    def _remote(self, host: Host) -> "Remote":
        if host.name not in self._remotes:
            from longline.service.remote import Remote
            from longline.ssh.login import Dialer

            self._dialer = self._dialer or Dialer(self.config)
            self._remotes[host.name] = Remote(host, self._dialer)
        return self._remotes[host.name]

    def _part(self, host: Host, demand: Demand, options: Options) -> Part:
        scope = Scope(cwd=demand.cwd, user=host.username, stdin=demand.stdin)
        changes = bool(demand.writes) or any(classify(text, scope).risk > Risk.READ for text in demand.commands)
        output = Output(lambda: (Cleaner(),), str(self.config.state_dir))
        job = Job(self._remote(host), self.config, output, changes)
        return Part(job, min(options.timeout_s or host.timeout_s, host.timeout_s))

    async def _work(self, run: Run, action: Action[Any], demand: Demand) -> None:
        async def work(part: Part) -> None:
            await part.work(action.perform)
            if demand.writes:
                part.job.remote.runner.changed()

        if len(run.parts) == 1:
            await work(run.parts[0])
        else:
            await asyncio.gather(*map(work, run.parts))
