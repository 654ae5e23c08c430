"""The summary of a Windows host. It asks .NET, which answers alike in every language and version of PowerShell."""

from collections.abc import Sequence

from longline.commands import facts_parsers as parse
from longline.commands.facts import Probe

_CLOCK = "[Diagnostics.Stopwatch]"

SUMMARY = (
    Probe("hostname", "[Environment]::MachineName", str.strip),
    Probe("os", "[Runtime.InteropServices.RuntimeInformation]::OSDescription", str.strip),
    Probe("uptime_s", f"[long]({_CLOCK}::GetTimestamp() / {_CLOCK}::Frequency)", parse.uptime),
    Probe("cpu", "[Environment]::ProcessorCount; $env:PROCESSOR_IDENTIFIER", parse.sysctl_cpu),
    Probe("memory", "[GC]::GetGCMemoryInfo().TotalAvailableMemoryBytes", parse.sysctl_memory),
    Probe("memory", "(Get-CimInstance Win32_ComputerSystem).TotalPhysicalMemory", parse.sysctl_memory),
    Probe(
        "addresses",
        "[Net.NetworkInformation.NetworkInterface]::GetAllNetworkInterfaces()"
        '|%{$_.GetIPProperties().UnicastAddresses}|%{"inet $($_.Address)"}',
        parse.addresses,
    ),
    Probe(
        "disks",
        "[IO.DriveInfo]::GetDrives()|?{$_.DriveType -eq 'Fixed' -and $_.IsReady}"
        '|%{"$($_.DriveFormat) $($_.TotalSize) $($_.TotalFreeSpace) $($_.AvailableFreeSpace) $($_.Name)"}',
        parse.drives,
    ),
    Probe("tasks", "@(Get-Process).Count", lambda text: parse.Tasks(int(text), None)),
)


def script(probes: Sequence[Probe], mark: str) -> str:
    """What `facts.read` reads. Every probe runs, and the last that tells a fact wins."""
    steps = (f"try{{{probe.command}}}catch{{}};'{mark} {number} 0'" for number, probe in enumerate(probes))
    return ";".join(["$ErrorActionPreference='Stop'", *steps])
