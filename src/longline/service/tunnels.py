"""Opening a tunnel, once for each caller, host and port."""

from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING

from longline.config.model import Host
from longline.service.action import Action, Demand, Job
from longline.service.handles import Handle
from longline.service.judging import judge

if TYPE_CHECKING:
    from longline.ssh.tunnel import Tunnel


class TunnelHandle(Handle):
    kind = "tun"
    noun = "tunnel"

    def __init__(self, job: Job, tunnel: "Tunnel") -> None:
        super().__init__(job.caller.owner, job.host.name)
        self.tunnel = tunnel
        self.granted = job.ruling.decision
        self._demand = job.demand
        tunnel.on_use = self._used

    def _used(self) -> None:
        self.used_at = monotonic()

    @property
    def busy(self) -> bool:
        return super().busy or self.tunnel.connections > 0

    @property
    def alive(self) -> bool:
        return self.tunnel.listening

    def outlives_reload(self, host: Host | None) -> bool:
        return host is not None and judge(host, self._demand).decision <= self.granted

    def describe(self) -> str:
        tunnel = self.tunnel
        problem = f"; the latest failed: {tunnel.problem}" if tunnel.problem else ""
        return f"{tunnel.address} to port {tunnel.remote_port}, {tunnel.connections} connection(s){problem}"

    async def close(self) -> str:
        await self.tunnel.close()
        return ""


@dataclass(frozen=True)
class Forwarded:
    id: str
    host: str
    port: int
    address: str


@dataclass(frozen=True)
class OpenTunnel(Action[Forwarded]):
    port: int

    def demand(self) -> Demand:
        return Demand(f"forward port {self.port} to a local port", forwards=self.port)

    async def perform(self, job: Job) -> Forwarded:
        from longline.ssh.tunnel import Tunnel

        while handle := self._existing(job):
            async with handle.turn():  # it may still be opening, and may fail to
                if handle.alive:
                    await handle.tunnel.check()
                    break
            await job.registry.close_handle(handle)
        else:
            handle = TunnelHandle(job, Tunnel(job.remote.link, self.port))
            async with job.registry.opening(handle):
                await handle.tunnel.open()
                if handle not in job.registry.handles():  # a reload or a disconnect came in between
                    raise TunnelHandle.missing(handle.id)
        return Forwarded(handle.id, handle.host, self.port, handle.tunnel.address)

    def _existing(self, job: Job) -> TunnelHandle | None:
        wanted = (job.host.name, self.port)
        tunnels = (handle for handle in job.registry.handles(job.caller.owner) if isinstance(handle, TunnelHandle))
        return next((handle for handle in tunnels if (handle.host, handle.tunnel.remote_port) == wanted), None)
