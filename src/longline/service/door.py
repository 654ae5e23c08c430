"""The service: every request from every tool and command line passes through `Service.start`."""

import asyncio
import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from longline.config.model import Config, Host
from longline.core.errors import HostNotFound, InvalidArgument, LonglineError
from longline.core.ids import kind_of
from longline.core.output import Output
from longline.core.tasks import Tasks
from longline.guard.redact import Redactor
from longline.service.action import Action, Job
from longline.service.demand import Caller, Demand
from longline.service.gate import Gate
from longline.service.masking import masked
from longline.service.registry import Registry
from longline.service.runs import Part, Run
from longline.service.selection import select
from longline.shell.cleaning import Cleaner
from longline.store.database import Store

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
        self._secrets = tuple(config.secrets())
        self.redactor = Redactor(lambda: [known for secret in self._secrets if (known := secret.known())])
        self.store = Store(config.state_dir)
        self.gate = Gate(self.store, self.redactor)
        self._remotes: dict[str, Remote] = {}
        self._dialer: Dialer | None = None
        self._tasks = Tasks()

    async def start(self, caller: Caller, selector: str | None, action: Action[Any], options: Options) -> Run:
        """Select the hosts, judge the action for all of them, get approval, audit, and only then begin."""
        self.redactor.refresh()
        demand = action.demand()
        hosts = self._select(caller, selector, demand, options)
        self.registry.make_room(caller)
        run = Run(caller, self.redactor.text(demand.summary), [self._part(host, demand, options) for host in hosts])
        try:
            rows = await self.gate.admit(caller, run, action, self.config.reply_after_s)
        except LonglineError as error:
            run.discard()
            raise masked(error, self.redactor.text) from None
        run.task = self._tasks.start(self._work(run, action, rows))
        self.registry.add(run)
        return run

    def connected(self, host: Host) -> bool:
        return host.name in self._remotes and self._remotes[host.name].link.connected

    def language(self, host: Host) -> str:
        """A remark for a host that is known not to take POSIX shell."""
        login = self._remotes[host.name].runner.known_login if host.name in self._remotes else None
        return login.value if login and login.powershell else ""

    async def close_id(self, caller: Caller, id_: str) -> Run | None:
        """Stop a run and give it back, or disconnect the host of that name."""
        if id_ not in self.config.hosts and kind_of(id_) == "run":
            run = self.registry.find(caller, id_)
            run.stop()
            self.gate.note(caller, ",".join(part.host for part in run.parts), f"stop {run.id}", "allowed")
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
        self.store.close()

    def _select(self, caller: Caller, selector: str | None, demand: Demand, options: Options) -> list[Host]:
        try:
            hosts = select(self.config, selector)
        except HostNotFound as error:
            self.gate.note(caller, selector or "", demand.summary, "refused", "unknown-host")
            raise masked(error, self.redactor.text) from None
        if options.one_host and len(hosts) > 1:
            raise InvalidArgument(f"{caller.tool} works on one host, and {selector!r} names {len(hosts)}.")
        return hosts

    def _remote(self, host: Host) -> "Remote":
        if host.name not in self._remotes:
            from longline.service.remote import Remote
            from longline.ssh.login import Dialer

            self._dialer = self._dialer or Dialer(self.config)
            self._remotes[host.name] = Remote(host, self._dialer, self.redactor.refresh)
        return self._remotes[host.name]

    def _part(self, host: Host, demand: Demand, options: Options) -> Part:
        output = Output(lambda: (Cleaner(), self.redactor.stream()), str(self.config.state_dir))
        job = Job(self._remote(host), self.config, output, demand)
        return Part(job, min(options.timeout_s or host.timeout_s, host.timeout_s))

    async def _work(self, run: Run, action: Action[Any], rows: list[int]) -> None:
        async def perform(job: Job) -> Any:
            await job.confirm_language()
            return await action.perform(job)

        async def work(part: Part, row: int) -> None:
            await part.work(perform)
            part.result, part.error = masked((part.result, part.error), self.redactor.text)
            self.gate.conclude(row, part)
            if part.job.demand.writes:
                part.job.remote.runner.changed()

        if len(run.parts) == 1:
            await work(run.parts[0], rows[0])
        else:
            await asyncio.gather(*map(work, run.parts, rows))
