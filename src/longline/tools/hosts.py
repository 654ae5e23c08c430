"""What is registered, and what is open."""

from time import monotonic

from longline.config.model import Host, Policy
from longline.core.output import REPLY_BYTES
from longline.core.text import duration, printable
from longline.service.demand import Caller
from longline.service.door import Service
from longline.service.masking import masked
from longline.service.selection import how_to_register, select
from longline.tools.call import Call
from longline.tools.render import note, status
from longline.tools.status import mention
from longline.tools.tool import READS, HostArg, tool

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
    if problem := service.reloader.problem:
        said = service.redactor.text(f"{problem.message} {problem.suggestion}")
        return f"{note(f'the last good configuration stays in force; tell the user: {said}')}\n{listing}"
    return listing


def _listing(service: Service, caller: Caller, selector: str | None) -> str:
    if not service.config.hosts:
        return f"No host is registered. {how_to_register(service.config)}"
    hosts = select(service.config, selector or "*")
    rows, room = [], REPLY_BYTES * 3 // 4
    for host in hosts:
        rows.append(_describe(service, host))
        if (room := room - len(rows[-1])) < 0 and len(rows) < len(hosts):
            rows.append(note(f"{len(hosts) - len(rows)} more hosts; narrow the list with host, as web* or tag:prod"))
            break
    if handles := service.registry.handles(caller.owner):
        rows.append("\nOpen:")
    for handle in handles:
        state = "busy" if handle.busy else f"idle {duration(monotonic() - handle.used_at)}" if handle.alive else "ended"
        rows.append(f"{handle.id} on {handle.host}, {state}: {service.redactor.text(printable(handle.describe()))}")
    runs = [run for run in service.registry if run.owner == caller.owner and (run.mentioned or not run.done)]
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
    return "\n".join(rows)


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
        *(limit for policy in host.policies for limit in _limits(policy)),
    ]
    return " | ".join(fact for fact in facts if fact)


def _limits(policy: Policy) -> list[str]:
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
