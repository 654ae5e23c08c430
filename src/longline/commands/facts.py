"""What Longline can learn about a host. A fact is a command and a pure parser, with others to fall back on."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from longline.commands import facts_parsers as parse
from longline.shell.quoting import quote

PATIENCE_S = 4
_KILLED = "137"


@dataclass(frozen=True)
class Probe:
    fact: str
    command: str
    parse: Callable[[str], Any]
    """Gives None, or raises ValueError or LookupError, for text that it does not understand."""
    may_hang: bool = False
    """Such a command must be a single program, so that it can be killed."""


_UNITS = "systemctl list-units --type=service --all --no-legend --plain --no-pager"
_SERVICES = (
    Probe("services", _UNITS, parse.systemd_units, may_hang=True),
    Probe("services", "rc-status --all", parse.openrc_services, may_hang=True),
    Probe("services", "launchctl list", parse.launchd_jobs, may_hang=True),
)

SECTIONS: dict[str, tuple[Probe, ...]] = {
    "summary": (
        Probe("cpu_percent", "head -n 1 /proc/stat && sleep 0.1 && head -n 1 /proc/stat", parse.cpu_percent),
        Probe("hostname", "uname -n", str.strip),
        Probe("kernel", "uname -srm", parse.kernel),
        Probe("os", "cat /etc/os-release", parse.os_release),
        Probe("os", "sw_vers", parse.sw_vers),
        Probe("uptime_s", "cat /proc/uptime", parse.uptime),
        Probe("uptime_s", "sysctl -n kern.boottime && date +%s", parse.since_boot),
        Probe("load", "cat /proc/loadavg", parse.load),
        Probe("load", "sysctl -n vm.loadavg", parse.load),
        Probe("cpu", "grep -E '^(processor|model name|Model)' /proc/cpuinfo", parse.cpuinfo),
        Probe("cpu", "sysctl -n hw.ncpu machdep.cpu.brand_string", parse.sysctl_cpu),
        Probe("cpu", "sysctl -n hw.ncpu hw.model", parse.sysctl_cpu),
        Probe("memory", "cat /proc/meminfo", parse.meminfo),
        Probe("memory", "sysctl -n hw.memsize", parse.sysctl_memory),
        Probe("memory", "sysctl -n hw.physmem", parse.sysctl_memory),
        Probe("addresses", "ip -o addr", parse.addresses),
        Probe("addresses", "ifconfig -a", parse.addresses),
        Probe("disks", "df -Pkl", parse.disks, may_hang=True),
        Probe("disks", "df -Pk", parse.disks, may_hang=True),
        Probe(
            "gpus",
            "nvidia-smi --query-gpu=pci.bus_id,utilization.gpu,name --format=csv,noheader,nounits",
            parse.nvidia_gpus,
            may_hang=True,
        ),
        Probe("gpus", "lspci", parse.pci_gpus, may_hang=True),
        Probe("tasks", "ps -A -o pid,nlwp", parse.tasks, may_hang=True),
        Probe("tasks", "ps -A -o pid", parse.tasks, may_hang=True),
        *_SERVICES,
    ),
    "processes": (
        Probe("processes", "ps -A -ww -o pid,user,pcpu,rss,args", parse.processes, may_hang=True),
        Probe("processes", "ps -o pid,user,rss,args", parse.processes, may_hang=True),
    ),
    "ports": (
        Probe("ports", "ss -lntup", parse.ports, may_hang=True),
        Probe("ports", "netstat -lntup", parse.ports, may_hang=True),
        Probe("ports", "netstat -an", parse.ports, may_hang=True),
    ),
    "services": _SERVICES,
}

INSTALLED = Probe("installed", "systemctl list-unit-files --type=service --no-legend", parse.count, may_hang=True)
"""In no section, since it takes longer than all of the summary together."""

# `patient` runs a program beside a watchdog. Both succeed once a fact is settled, so that its fallbacks are skipped.
_PRELUDE = f"""exec 2>/dev/null; export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"
plain() {{ eval "$2"; code=$?; echo; echo "$mark $1 $code"; [ $code = 0 ] || [ $code = {_KILLED} ]; }}
patient() {{ plain "$1" "watched $2"; }}
watched() {{
  "$@" & probe=$!
  ( trap 'kill $!; exit' TERM; sleep {PATIENCE_S} & wait $!; kill -9 $probe ) >/dev/null & dog=$!
  wait $probe; code=$?; kill $dog; return $code
}}
"""


def script(probes: Sequence[Probe], mark: str) -> str:
    chains: dict[str, list[str]] = {}
    for number, probe in enumerate(probes):
        way = "patient" if probe.may_hang else "plain"
        chains.setdefault(probe.fact, []).append(f"{way} {number} {quote(probe.command)}")
    return f"mark={mark}; {_PRELUDE}" + "\n".join(" || ".join(chain) for chain in chains.values())


def read(probes: Sequence[Probe], mark: str, output: str) -> tuple[dict[str, Any], list[str]]:
    """The facts that were learnt, and the commands that did not answer in time."""
    facts: dict[str, Any] = {}
    hung = []
    pieces = re.split(rf"^{mark} (\d+) (\d+)$", output.replace("\r\n", "\n"), flags=re.MULTILINE)
    for text, number, code in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False):
        probe = probes[int(number)]
        if code == _KILLED:
            hung.append(probe.command)
        elif text.strip():
            others = "\n".join(line for line in text.strip("\n").split("\n") if mark not in line)  # not our own shell
            try:
                value = probe.parse(others)
            except (ValueError, LookupError):
                continue
            if value is not None and (code == "0" or value):  # df fails for one bad mount, yet lists the rest
                facts[probe.fact] = value
    return facts, hung
