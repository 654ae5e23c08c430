"""Turning the names in `jump` into the hosts that they stand for."""

from collections.abc import Mapping
from dataclasses import replace

from longline.config.model import Host
from longline.config.route_model import Jump
from longline.config.routes import hop_fields
from longline.config.ssh_config import SshConfig

MAX_HOPS = 16


def link_jumps(hosts: Mapping[str, Host], ssh_config: SshConfig) -> dict[str, Host]:
    """The hosts with `via` set. Call it once every source has added its hosts."""

    def linked(host: Host, trail: tuple[str, ...], before: int) -> Host:
        """`trail` is the hosts that are reached through this one, by `before` hops."""
        if not (host.jump and host.jump.hops):
            return host
        trail = (*trail, host.name)
        first, *others = (_hop(text, host.jump, hosts, ssh_config) for text in host.jump.hops)
        if first.name in trail:
            raise host.jump.setting.error(
                f"the jump hosts form a loop: {' -> '.join([*trail, first.name])}",
                "Give the host that is reached directly `jump: none`, or `ProxyJump none` in ssh_config.",
            )
        if (before := before + len(host.jump.hops)) > MAX_HOPS:
            raise host.jump.setting.error(f"{trail[0]} has over {MAX_HOPS} jump hosts", "Shorten the route.")
        if host.proxy and not (first.proxy or first.proxy_command):
            first = replace(first, proxy=host.proxy)
        via = linked(first, trail, before)
        for hop in others:  # as in ssh, the chain overrules a later hop's own route
            via = replace(hop, via=via)
        names = [*(hop.name for hop in via.route), host.name]
        if len(set(names)) < len(names):
            raise host.jump.setting.error(f"the jump hosts form a loop: {' -> '.join(names)}", "Name each host once.")
        return replace(host, via=via)

    return {name: linked(host, (), 0) for name, host in hosts.items()}


def _hop(text: str, jump: Jump, hosts: Mapping[str, Host], ssh_config: SshConfig) -> Host:
    registered = hosts.get(text)
    if registered and not jump.from_ssh_config:
        return registered
    hop = Host(name=text, **ssh_config.complete(text, hop_fields(text, jump.setting)))
    # ProxyJump means what it means to ssh, so a registered host stands in only if it is the same account.
    if registered and registered.endpoint == hop.endpoint and hop.username in ("", registered.username):
        return registered
    return replace(hop, name=f"ssh://{text}") if registered else hop
