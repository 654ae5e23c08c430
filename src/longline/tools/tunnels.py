"""Forwarding a port."""

from typing import Annotated

from longline.config.model import Config
from longline.guard.policy import permits
from longline.guard.verdict import Risk
from longline.service.door import Options
from longline.service.tunnels import Forwarded, OpenTunnel
from longline.tools.call import Call
from longline.tools.render import render
from longline.tools.tool import Arg, Hints, HostArg, tool


def _can_forward(config: Config) -> bool:
    return any(host.tunnels and permits(host.policies, Risk.UNKNOWN) for host in config.hosts.values())


@tool(title="Tunnel", hints=Hints(idempotent=True), offered=_can_forward)
async def ssh_tunnel(call: Call, port: Annotated[int, Arg(minimum=1, maximum=65535)], host: HostArg = None) -> str:
    """Forward a permitted port of the host's loopback to a local one."""
    return await call.reply(host, OpenTunnel(port), Options(one_host=True))


@render.register
def _forwarded(result: Forwarded) -> str:
    return (
        f"{result.id} forwards {result.address}, on the machine that runs Longline, to port {result.port} of "
        f"{result.host}. It closes after 15 minutes without a connection."
    )


TOOLS = [ssh_tunnel]
