"""The service: every request from every tool and command line passes through `Service.start`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from longline.config.model import Config, Host
from longline.core.errors import HostNotFound, InvalidArgument, LonglineError, NotRun
from longline.core.output import Output
from longline.core.tasks import Tasks
from longline.guard.redact import Redactor
from longline.service.action import Action, Job
from longline.service.demand import Caller, Demand
from longline.service.detached import Detachments
from longline.service.fleet import Fleet
from longline.service.gate import Gate
from longline.service.handles import Handle
from longline.service.masking import masked
from longline.service.registry import Registry
from longline.service.reload import Reloader, same_connection
from longline.service.runs import Part, Run
from longline.service.selection import granted, select
from longline.shell.cleaning import Cleaner
from longline.store.database import Store

SHUTDOWN_S = 2.5


@dataclass(frozen=True)
class Options:
    timeout_s: float | None = None
    """Replaces the host's default, and can only lower its ceiling."""
    grace_s: float = 0
    """Extra time for an action that enforces `Job.limit_s` itself, and has work left after that."""
    one_host: bool = False
    batch: int | None = None
    """How many hosts at a time. The first batch with a failure is the last."""


class Service:
    def __init__(self, config: Config, reloader: Reloader | None = None) -> None:
        self.config = config
        self.reloader = reloader or Reloader(config)
        self.registry = Registry()
        self.redactor = Redactor(lambda: [known for secret in self.reloader.secrets() if (known := secret.known())])
        self.store = Store(config.state_dir)
        self.gate = Gate(self.store, self.redactor)
        self.fleet = Fleet(config, self.registry, self._learn_secrets)
        self.detached = Detachments(
            self, lambda caller, host, demand: self._part(caller, self.config.hosts[host], demand, Options())
        )
        self._tasks = Tasks()

    async def start(self, caller: Caller, selector: str | None, action: Action[Any], options: Options) -> Run:
        """Select the hosts, judge the action for all of them, get approval, audit, and only then begin."""
        self.redactor.refresh()
        demand = action.demand()
        hosts = self._select(caller, selector, demand, options)
        self.registry.make_room(caller)
        run = Run(
            caller, self.redactor.text(demand.summary), [self._part(caller, host, demand, options) for host in hosts]
        )
        for other, need in action.partners():
            (host,) = self._select(caller, other, need, Options(one_host=True))
            for job in (part.job for part in run.parts):
                job.partners = [*job.partners, replace(job, remote=self.fleet.remote(host), demand=need, partners=())]
        try:
            rows = await self.gate.admit(caller, run, action, self.config.reply_after_s)
        except LonglineError as error:
            run.discard()
            raise masked(error, self.redactor.text) from None
        run.task = self._tasks.start(self._work(run, action, rows, options.batch))
        self.registry.add(run)
        return run

    def view(self, caller: Caller) -> Config:
        return granted(self.config, caller.grant)

    def hidden_from(self, caller: Caller) -> set[str]:
        """The hosts outside its grant, which may once have been inside."""
        return self.config.hosts.keys() - self.view(caller).hosts.keys()

    def host_for(self, caller: Caller, name: str) -> Host | None:
        """The host as this caller may use it, if at all."""
        host = self.view(caller).hosts.get(name)
        return host and caller.bound(host)

    async def refresh(self) -> None:
        """Take up any change to the configuration's files."""
        await self.reloader.refresh()
        old, self.config = self.config, self.reloader.config
        if old is self.config:
            return
        self.redactor.refresh()
        self.fleet.follow(self.config)
        for handle in self.registry.handles():
            owner = Caller("", owner=handle.owner, grant=self.config.http.grant_of(handle.owner))
            before, host = old.hosts.get(handle.host), self.host_for(owner, handle.host)
            if not handle.outlives_reload(host if before and host and same_connection(before, host) else None):
                await self.registry.close_handle(handle)

    async def stop_run(self, caller: Caller, id_: str) -> Run:
        if rows := self.detached.rows(caller, id_):
            self.gate.note_ending(caller, ",".join(row.host for row in rows), f"stop {id_}")
            return await self.detached.stop(caller, id_, self.config.reply_after_s)
        run = self.registry.find(caller, id_)
        run.stop()
        self.gate.note_ending(caller, ",".join(part.host for part in run.parts), f"stop {run.id}")
        await run.wait(self.config.reply_after_s)
        await asyncio.gather(*(part.stop_children() for part in run.parts))
        return run

    async def close_handle(self, caller: Caller, id_: str) -> str:
        """Close a session, terminal or tunnel, after stopping what is at work in it."""
        handle = self.registry.handle(caller, id_, Handle)  # type: ignore[type-abstract]
        self.gate.note_ending(caller, handle.host, f"close {id_}")
        runs = [run for run in self.registry if not run.done and run.parts[0].job.demand.session == id_]
        for run in runs:
            run.stop()
        await asyncio.gather(*(run.wait(self.config.reply_after_s) for run in runs))
        return await self.registry.close_handle(handle)

    async def disconnect(self, caller: Caller, selector: str) -> None:
        hosts = {host.name for host in select(self.view(caller), selector)}
        if busy := {job.host.name for job in self.registry.jobs_at_work()} & hosts:
            raise InvalidArgument(
                f"{min(busy)} has runs at work, whose outcome a disconnect would lose.",
                "Wait for them or stop them first; ssh_hosts lists them.",
            )
        handles = [handle for handle in self.registry.handles() if handle.host in hosts]
        if any(handle.owner != caller.owner for handle in handles):
            raise InvalidArgument("Another caller has something open there, so the connection stays.")
        self.gate.note_ending(caller, selector, "disconnect")
        await asyncio.gather(*map(self.registry.close_handle, handles))
        await self.fleet.disconnect(hosts)

    async def close(self) -> None:
        """Stop what is running, since nobody will hear its outcome, and disconnect."""
        for run in self.registry:
            run.stop()
        if working := [run.task for run in self.registry if not run.done]:
            await asyncio.wait(working, timeout=SHUTDOWN_S)
        await self._tasks.close()
        await self.detached.close()
        await self.registry.close(1)
        await self.fleet.close()
        for run in self.registry:
            self.registry.forget(run)
        self.store.close()

    def _learn_secrets(self, host: Host) -> None:
        """Other hosts' files are not read again: at every login of a fan-out, that would be quadratic."""
        printed = (secret for secret in self.reloader.secrets() if secret.kind == "command")
        self.redactor.learn(filter(None, (secret.known() for secret in (*host.secrets(), *printed))))

    def _select(self, caller: Caller, selector: str | None, demand: Demand, options: Options) -> list[Host]:
        try:
            hosts = select(self.view(caller), selector)
        except HostNotFound as error:
            self.gate.note(caller, selector or "", demand.summary, "refused", "unknown-host")
            raise masked(error, self.redactor.text) from None
        if options.one_host and len(hosts) > 1:
            raise InvalidArgument(f"{caller.tool} works on one host, and {selector!r} names {len(hosts)}.")
        return hosts

    def _part(self, caller: Caller, host: Host, demand: Demand, options: Options) -> Part:
        output = Output(lambda: (Cleaner(), self.redactor.stream()), str(self.config.state_dir))
        output.limit(host.max_output_bytes, host.max_stream_chars)
        job = Job(
            self.fleet.remote(host), self.config, output, demand, caller, self.registry, self.store, self.redactor
        )
        usual_s = host.default_timeout_s if demand.commands else host.transfer_timeout_s
        job.limit_s = min(options.timeout_s or usual_s or host.timeout_s, host.timeout_s)
        return Part(job, job.limit_s + options.grace_s)

    async def _work(self, run: Run, action: Action[Any], rows: list[int], batch: int | None) -> None:
        halted = False

        async def perform(job: Job) -> Any:
            if halted:
                raise NotRun("Not touched, since an earlier batch failed.")
            if not job.demand.repeats:
                await job.confirm_language()
            return await action.perform(job)

        async def work(part: Part, row: int) -> None:
            part.job.run, part.job.summary, part.job.audit_row = run.id, run.summary, row
            await part.work(perform)
            part.result, part.error = masked((part.result, part.error), self.redactor.text)
            self.gate.conclude(row, part)
            if part.job.demand.writes:
                part.job.remote.runner.changed()
            for job in part.job.with_partners:
                self.fleet.release(job.remote)

        if len(run.parts) == 1:
            await work(run.parts[0], rows[0])
            return
        size = batch or len(run.parts)
        with ExitStack() as stack:
            for part in run.parts:
                stack.enter_context(part.job.remote.among_many())
            for first in range(0, len(run.parts), size):
                parts = run.parts[first : first + size]
                await asyncio.gather(*map(work, parts, rows[first : first + size]))
                halted = halted or not all(part.succeeded for part in parts)


@asynccontextmanager
async def open_service(config: Config, reloader: Reloader | None = None) -> AsyncIterator[Service]:
    """Leaving the block stops the runs and closes the connections."""
    service = Service(config, reloader)
    try:
        yield service
    finally:
        await service.close()
