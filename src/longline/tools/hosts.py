"""What is registered, and what is open."""

from time import monotonic, time

from longline.config.access import Grant
from longline.config.model import Host, Policy
from longline.core.errors import StoreFailed
from longline.core.output import REPLY_BYTES
from longline.core.results import Launched
from longline.core.text import duration, printable
from longline.service.demand import Caller
from longline.service.detached import last_known
from longline.service.door import Service
from longline.service.masking import masked
from longline.service.selection import how_to_register, select
from longline.tools.call import Call
from longline.tools.render import note, status
from longline.tools.status import mention
from longline.tools.tool import READS, HostArg, tool

MAX_DETACHED = 30

_TRANSPORTS = {
    "shell": "one shared terminal: commands queue, stderr is merged, no file tools",
    "device": "network device: send its own CLI lines with ssh_exec; no exit codes, no file tools",
}


@tool(title="List hosts", hints=READS)
async def ssh_hosts(call: Call, host: HostArg = None) -> str:
    """List the registered SSH hosts with their tags and limits, and what is open or running on them."""
    return overview(call.service, call.caller, host)


def overview(service: Service, caller: Caller, selector: str | None = None) -> str:
    listing = _listing(service, caller, selector)
    if (problem := service.reloader.problem) and caller.grant == Grant():  # it may name any host or token
        said = service.redactor.text(f"{problem.message} {problem.suggestion}")
        return f"{note(f'the last good configuration stays in force; tell the user: {said}')}\n{listing}"
    return listing


def _listing(service: Service, caller: Caller, selector: str | None) -> str:
    config = service.view(caller)
    if not config.hosts:
        return f"No host is registered. {how_to_register(config)}"
    hosts = select(config, selector or "*")
    rows, room = [], REPLY_BYTES * 3 // 4
    for host in hosts:
        rows.append(_describe(service, caller.bound(host)))
        if (room := room - len(rows[-1])) < 0 and len(rows) < len(hosts):
            rows.append(note(f"{len(hosts) - len(rows)} more hosts; narrow the list with host, as web* or tag:prod"))
            break
    if handles := service.registry.handles(caller.owner):
        rows.append("\nOpen:")
    for handle in handles:
        state = "busy" if handle.busy else f"idle {duration(monotonic() - handle.used_at)}" if handle.alive else "ended"
        rows.append(f"{handle.id} on {handle.host}, {state}: {service.redactor.text(printable(handle.describe()))}")
    runs = [run for run in service.registry.runs(caller.owner) if run.mentioned or not run.done]
    runs = [run for run in runs if not (run.done and any(isinstance(part.result, Launched) for part in run.parts))]
    shown = sorted(runs, key=lambda run: not run.done)[-30:]
    if shown:
        rows.append("\nRuns:")
    for run in shown:
        run.mentioned = True
        part = next((part for part in run.parts if not part.done), run.parts[0])
        where = part.host if len(run.parts) == 1 else f"{len(run.parts)} hosts"
        rows.append(f"{status(run, part)} on {where}: {printable(run.summary[:80])}")
    if len(runs) > len(shown):
        rows.append(note(f"{len(runs) - len(shown)} older runs"))
    return "\n".join([*rows, *_detached(service, caller, {run.id for run in shown})])


def _detached(service: Service, caller: Caller, listed: set[str]) -> list[str]:
    hosts: dict[str, list[str]] = {}
    firsts = []
    try:
        stored = service.store.detached.of(caller.owner)
    except StoreFailed as error:
        return [note(f"detached runs can't be listed: {error.message}")]
    hidden = service.hidden_from(caller)
    for row in (row for row in stored if row.host not in hidden):
        if row.run not in hosts and row.run not in listed:
            firsts.append(row)
        hosts.setdefault(row.run, []).append(row.host)
    rows = ["\nDetached runs:"] if firsts else []
    for row in firsts[:MAX_DETACHED]:
        where = row.host if len(hosts[row.run]) == 1 else f"{row.host} (one of {len(hosts[row.run])} hosts)"
        began = f"started {duration(max(0, time() - row.started))} ago"
        rows.append(f"{last_known(row)} {row.run} on {where}, {began}: {printable(row.summary[:80])}")
    return rows + [note(f"{len(firsts) - MAX_DETACHED} older detached runs")] * (len(firsts) > MAX_DETACHED)


def _describe(service: Service, host: Host) -> str:
    remote = service.fleet.used(host)
    login = remote.runner.known_login if remote else None
    facts = [
        f"{host.name}: {host.username}@{host.endpoint}",
        "connected" if remote and remote.link.connected else "",
        host.description,
        login.value if login and login.powershell else "",
        mention(masked(remote.summary, service.redactor.text) if remote else None),
        _TRANSPORTS.get(host.transport, ""),
        f"tags: {', '.join(host.tags)}" if host.tags else "",
        f"cwd: {host.cwd}" if host.cwd else "",
        f"tunnels: {', '.join(map(str, host.tunnels))}" if host.tunnels else "",
        *(limit for policy in host.policies for limit in limits(policy)),
    ]
    return " | ".join(fact for fact in facts if fact)


def limits(policy: Policy) -> list[str]:
    lists = {
        "only these programs": sorted(policy.allow_commands),
        "only commands that match": [pattern.pattern for pattern in policy.allow_patterns],
        "no commands that match": [pattern.pattern for pattern in policy.deny_patterns],
        "file tools (not commands) only under": policy.allowed_paths,
    }
    return [
        f"mode: {policy.mode}" if policy.mode != "full" else "",
        "" if policy.allow_sudo else "no sudo",
        *(f"{label}: {', '.join(items)}" for label, items in lists.items() if items),
    ]


TOOLS = [ssh_hosts]
