"""Asking a host how it is, with only the commands that its policy would let the model run."""

import secrets
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from longline.commands import facts, facts_powershell
from longline.commands.command import Command
from longline.commands.facts_parsers import Cpu, Disk, Gpu, Kernel, Memory, Port, Process, Service, Tasks
from longline.config.model import Host
from longline.core.errors import Unsupported
from longline.core.text import decode
from longline.guard.policy import Decision
from longline.service.action import Action, Demand, Job
from longline.service.judging import judge, refusal


@dataclass(frozen=True)
class Status:
    """One section's facts. None stands for what the host did not tell."""

    section: str
    filter: str = ""
    taken: datetime = field(default_factory=lambda: datetime.now(UTC))
    refused: tuple[str, ...] = ()
    """The facts that are missing because policy refuses their commands."""
    hung: tuple[str, ...] = ()
    hostname: str | None = None
    os: str | None = None
    kernel: Kernel | None = None
    uptime_s: int | None = None
    load: tuple[float, float, float] | None = None
    cpu: Cpu | None = None
    cpu_percent: int | None = None
    memory: Memory | None = None
    addresses: tuple[str, ...] | None = None
    disks: tuple[Disk, ...] | None = None
    gpus: tuple[Gpu, ...] | None = None
    tasks: Tasks | None = None
    services: tuple[Service, ...] | None = None
    installed: int | None = None
    """How many services are installed."""
    processes: tuple[Process, ...] | None = None
    ports: tuple[Port, ...] | None = None


@dataclass(frozen=True)
class ReadStatus(Action[Status]):
    section: str = "summary"
    filter: str = ""
    """Only carried along: matching it before redaction would let a caller guess at secrets."""
    count_installed: bool = False

    def demand(self) -> Demand:
        return Demand(f"status: {self.section}")

    async def perform(self, job: Job) -> Status:
        host, wanted = job.host, facts.SECTIONS[self.section] + (facts.INSTALLED,) * self.count_installed
        if host.transport == "device":
            raise _no_posix(job, "is a device", "its own commands, such as show version")
        probes = _permitted(host, wanted, powershell=False)
        if powershell := (await job.remote.runner.login()).powershell:
            if self.section != "summary":
                raise _no_posix(job, "runs PowerShell", "Get-Process, Get-NetTCPConnection or Get-Service")
            wanted = facts_powershell.SUMMARY
            probes = _permitted(host, wanted, powershell=True)
        found, hung = await _ask(job, probes, powershell=powershell)
        refused = dict.fromkeys(one.fact for one in wanted if one not in probes and one.fact not in found)
        status = Status(self.section, self.filter, refused=tuple(refused), hung=tuple(hung), **found)
        if self.section == "summary":
            job.remote.summary = status
        return status


def _permitted(host: Host, wanted: tuple[facts.Probe, ...], *, powershell: bool) -> list[facts.Probe]:
    """The guard can't see that our PowerShell only reads, so there the lists alone decide."""
    if powershell:
        host = replace(host, policies=tuple(replace(policy, mode="full") for policy in host.policies))
    demands = (Demand(one.command, commands=(one.command,), inspecting=not powershell) for one in wanted)
    rulings = [judge(host, demand, opaque=powershell) for demand in demands]
    probes = [one for one, ruling in zip(wanted, rulings, strict=True) if ruling.decision is Decision.ALLOW]
    if not probes:
        raise refusal(rulings[0], [host.name])
    return probes


async def _ask(job: Job, probes: list[facts.Probe], *, powershell: bool) -> tuple[dict[str, Any], list[str]]:
    mark, runner = f"fact-{secrets.token_hex(6)}", job.remote.runner
    if powershell:
        answer = await runner.collect(Command(facts_powershell.script(probes, mark), templated=True, changes=False))
    else:
        answer = await runner.capture(facts.script(probes, mark), templated=True)
    if f"\n{mark} ".encode() not in answer.stdout:
        said = decode((answer.stdout + answer.stderr)[-2000:]).strip()
        raise Unsupported(f"{job.host.name} did not run the status probes.", output=said)
    return facts.read(probes, mark, decode(answer.stdout))


def _no_posix(job: Job, why: str, instead: str) -> Unsupported:
    return Unsupported(f"This section needs a POSIX shell, and {job.host.name} {why}.", f"Use ssh_exec with {instead}.")
