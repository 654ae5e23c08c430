"""How a host is doing."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Annotated, Literal

from longline.core.text import duration, printable, size
from longline.service.door import Options
from longline.service.status import ReadStatus, Status
from longline.tools.call import Call
from longline.tools.render import lines, note, render
from longline.tools.tool import READS, Arg, HostArg, tool

TIMEOUT_S = 60
MAX_ROWS = 40
MAX_ROW_CHARS = 200
MAX_LISTED = 8

_LABELS = {"uptime_s": "uptime", "cpu_percent": "cpu use", "tasks": "process count"}


@tool(title="Host status", hints=READS)
async def ssh_status(
    call: Call,
    host: HostArg = None,
    section: Literal["summary", "processes", "ports", "services"] = "summary",
    filter: Annotated[str, Arg("Only rows with this text")] = "",  # noqa: A002
) -> str:
    """OS, load, memory, disks and GPUs; or the busiest processes, listening ports or failed services."""
    return await call.reply(host, ReadStatus(section, filter), Options(TIMEOUT_S))


@render.register
def _status(status: Status) -> str:
    wanted = status.filter.casefold()
    every = list(_ROWS[status.section](status))
    rows = [row for row in every if wanted in row.casefold()]
    shown = [printable(row if len(row) <= MAX_ROW_CHARS else f"{row[:MAX_ROW_CHARS]}...") for row in rows[:MAX_ROWS]]
    remarks = [f"`{command}` did not answer in time" for command in status.hung]
    if status.refused:
        left_out = ", ".join(_LABELS.get(fact, fact) for fact in status.refused)
        remarks.append(f"left out, as this host's command lists refuse their probes: {left_out}")
    if status.section != "summary" and getattr(status, status.section) is None:
        return lines(note(f"no program on this host listed its {status.section}"), *map(note, remarks))
    if len(rows) > len(shown):
        remarks.append(f"{len(rows) - len(shown)} more; narrow them with filter")
    if not rows:
        remarks.append(f"none of {len(every)} rows has that text" if wanted else "none")
    header = "PID USER CPU RSS COMMAND" if rows and status.section == "processes" else ""
    return lines(header, *shown, *map(note, remarks))


def mention(status: Status | None) -> str:
    """A summary in a few words, for the list of hosts."""
    if status is None:
        return ""
    facts = [
        status.os or (status.kernel and status.kernel.name),
        status.cpu and f"{status.cpu.count} CPUs",
        status.memory and f"{size(status.memory.total_bytes)} RAM",
    ]
    known = ", ".join(fact for fact in facts if fact)
    age = duration(max((datetime.now(UTC) - status.taken).total_seconds(), 1))
    return known and printable(f"{known[:MAX_ROW_CHARS]} (as of {age} ago)")


def _summary(status: Status) -> Iterator[str]:
    kernel, cpu, memory, tasks = status.kernel, status.cpu, status.memory, status.tasks
    rows: dict[str, Sequence[object]] = {
        "host": [status.hostname],
        "os": [status.os, kernel and f"{kernel.name} {kernel.release} {kernel.machine}"],
        "up": [None if status.uptime_s is None else _uptime(status.uptime_s)],
        "addresses": _some(list(status.addresses or ())),
        "cpu": [
            cpu and f"{cpu.count} x {cpu.name or 'CPU'}",
            None if status.cpu_percent is None else f"{status.cpu_percent}% busy",
            status.load and "load {:.2f} {:.2f} {:.2f}".format(*status.load),
        ],
        "memory": [
            memory and size(memory.total_bytes),
            memory and memory.available_bytes is not None and f"{size(memory.available_bytes)} available",
            memory and memory.swap_bytes and f"swap {size(memory.swap_free_bytes)} free of {size(memory.swap_bytes)}",
        ],
        "processes": [tasks and str(tasks.processes), tasks and tasks.threads and f"{tasks.threads} threads"],
        "services": _service_counts(status),
    }
    for label, parts in rows.items():
        if known := ", ".join(str(part) for part in parts if part):
            yield f"{label}: {known}"
    for gpu in status.gpus or ():
        yield f"gpu {gpu.slot}: {gpu.name}" + ("" if gpu.percent is None else f", {gpu.percent}% busy")
    for disk in status.disks or ():
        room = f"{size(disk.free_bytes)} free of {size(disk.total_bytes)}"
        yield f"disk {disk.mount}: {disk.percent}% used, {room} ({disk.device})"


def _uptime(seconds: int) -> str:
    return f"{seconds // 86400} days" if seconds >= 2 * 86400 else duration(seconds)


def _some(items: list[str]) -> list[str]:
    return items[:MAX_LISTED] + [f"{len(items) - MAX_LISTED} more"] * (len(items) > MAX_LISTED)


def _service_counts(status: Status) -> list[str]:
    if status.services is None:
        return []
    failed = [service.name for service in status.services if service.state == "failed"]
    running = sum(service.state == "running" for service in status.services)
    return [f"{running} running", f"failed: {' '.join(_some(failed))}" if failed else "none failed"]


def _processes(status: Status) -> Iterator[str]:
    for one in status.processes or ():
        cpu = "-" if one.cpu_percent is None else f"{one.cpu_percent:g}%"
        yield f"{one.pid} {one.user} {cpu} {size(one.rss_bytes).replace(' ', '')} {one.command}"


def _ports(status: Status) -> Iterator[str]:
    for one in status.ports or ():
        address = f"[{one.address}]" if ":" in one.address else one.address
        yield f"{one.protocol} {address}:{one.port}" + (f" {one.program} (pid {one.pid})" if one.program else "")


def _services(status: Status) -> Iterator[str]:
    """The failed ones, unless a filter asks for others."""
    if not status.filter:
        yield ", ".join(_service_counts(status))
    for service in status.services or ():
        if status.filter or service.state == "failed":
            yield f"{service.name} {service.state}"


_ROWS = {"summary": _summary, "processes": _processes, "ports": _ports, "services": _services}

TOOLS = [ssh_status]
