"""From what Linux, BusyBox, the BSDs and macOS print to typed values. No I/O."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Kernel:
    name: str
    release: str
    machine: str


@dataclass(frozen=True)
class Cpu:
    count: int
    name: str


@dataclass(frozen=True)
class Memory:
    total_bytes: int
    available_bytes: int | None = None
    swap_bytes: int = 0
    swap_free_bytes: int = 0


@dataclass(frozen=True)
class Disk:
    device: str
    mount: str
    total_bytes: int
    used_bytes: int
    free_bytes: int
    percent: int


@dataclass(frozen=True)
class Gpu:
    name: str
    slot: str
    percent: int | None = None


@dataclass(frozen=True)
class Tasks:
    processes: int
    threads: int | None


@dataclass(frozen=True)
class Service:
    name: str
    state: str
    """`running`, `failed`, or the service manager's own word."""


@dataclass(frozen=True)
class Process:
    pid: int
    user: str
    cpu_percent: float | None
    rss_bytes: int
    command: str


@dataclass(frozen=True)
class Port:
    protocol: str
    address: str
    port: int
    program: str = ""
    pid: int | None = None


_DISK = re.compile(r"^(.+?) +(\d+) +(\d+) +(-?\d+) +(\d+)% +(/.*)$", re.MULTILINE)
_NOT_A_DISK = re.compile(r"(dev|fdesc|proc|linproc|linsys|efivar|squash)fs$|(dev)?tmpfs$|udev$|shm$|none$|map ")
_SYSTEM_MOUNT = re.compile(
    r"/(dev|proc|sys|snap|run(?!/media)|System/Volumes/(?!Data$).*|var/lib/(docker|kubelet)/.+)(/|$)"
)
_UNIT_BYTES = {"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


def _rows(text: str) -> list[list[str]]:
    return [line.split() for line in text.split("\n") if line.strip()]


def _pairs(text: str, separator: str) -> dict[str, str]:
    parts = (line.partition(separator) for line in text.split("\n"))
    return {key.strip(): value.strip().strip("\"'") for key, _, value in parts}


def count(text: str) -> int:
    return len(_rows(text))


def kernel(text: str) -> Kernel:
    name, release, *_, machine = text.split()
    return Kernel(name, release, machine)


def os_release(text: str) -> str:
    pairs = _pairs(text, "=")
    return pairs.get("PRETTY_NAME") or f"{pairs['NAME']} {pairs.get('VERSION_ID', '')}".strip()


def sw_vers(text: str) -> str:
    pairs = _pairs(text, ":")
    return f"{pairs['ProductName']} {pairs['ProductVersion']}"


def uptime(text: str) -> int:
    return int(float(text.split()[0]))


def since_boot(text: str) -> int:
    booted, *_, now = re.findall(r"\d+", text)
    return int(now) - int(booted)


def load(text: str) -> tuple[float, float, float]:
    one, five, fifteen = map(float, text.replace("{", "").split()[:3])
    return one, five, fifteen


def cpu_percent(text: str) -> int | None:
    """From two samples of /proc/stat. Time spent waiting for I/O counts as idle."""
    before, after = ([int(ticks) for ticks in row[1:9]] for row in _rows(text))
    spent = [new - old for old, new in zip(before, after, strict=True)]
    return round(100 * (1 - sum(spent[3:5]) / sum(spent))) if sum(spent) > 0 else None


def cpuinfo(text: str) -> Cpu:
    pairs = _pairs(text, ":")
    name = pairs.get("model name") or pairs.get("Model", "")
    return Cpu(sum(row[0] == "processor" for row in _rows(text)), " ".join(name.split()))


def sysctl_cpu(text: str) -> Cpu:
    number, _, name = text.strip().partition("\n")
    return Cpu(int(number), " ".join(name.split()))


def meminfo(text: str) -> Memory:
    sizes = {name: int(kib) << 10 for name, kib in re.findall(r"^(\w+): +(\d+) kB", text, re.MULTILINE)}
    reclaimable = sum(sizes.get(name, 0) for name in ("MemFree", "Buffers", "Cached"))  # before Linux 3.14
    available = sizes.get("MemAvailable", reclaimable)
    return Memory(sizes["MemTotal"], available, sizes.get("SwapTotal", 0), sizes.get("SwapFree", 0))


def sysctl_memory(text: str) -> Memory:
    return Memory(int(text))


def addresses(text: str) -> tuple[str, ...]:
    found = re.findall(r"\binet6? +(?:addr: ?)?([0-9a-f.:]{3,})", text)
    return tuple(dict.fromkeys(one for one in found if not one.startswith(("127.", "fe80:")) and one != "::1"))


def disks(text: str) -> tuple[Disk, ...]:
    """Each device once, under its shortest mount point."""
    found: dict[tuple[str, str], Disk] = {}
    for device, total, used, free, percent, mount in sorted(_DISK.findall(text), key=lambda row: len(row[5])):
        pseudo = _NOT_A_DISK.match(device) or _SYSTEM_MOUNT.match(mount) or total == "0"
        if mount == "/" or not pseudo or (mount == "/tmp" and total != "0"):
            disk = Disk(device, mount, int(total) << 10, int(used) << 10, max(int(free), 0) << 10, int(percent))
            found.setdefault((device, total), disk)
    return tuple(sorted(found.values(), key=lambda disk: disk.mount))


def drives(text: str) -> tuple[Disk, ...]:
    """From .NET: a drive's format, then its total, free and available bytes, then its name."""
    found = []
    for kind, *sizes, name in re.findall(r"^(\S*) ([1-9]\d*) (\d+) (\d+) (.+)$", text, re.MULTILINE):
        total, free, available = map(int, sizes)
        found.append(Disk(kind, name, total, total - free, available, round(100 * (1 - free / total))))
    return tuple(found)


def nvidia_gpus(text: str) -> tuple[Gpu, ...]:
    rows = re.findall(r"^([\dA-Fa-f:.]+), ([^,]*), (.+)$", text, re.MULTILINE)
    return tuple(Gpu(name, slot, int(busy) if busy.isdigit() else None) for slot, busy, name in rows)


def pci_gpus(text: str) -> tuple[Gpu, ...]:
    rows = re.findall(r"^(\S+) (?:VGA compatible|3D|Display) controller: (.+)$", text, re.MULTILINE)
    return tuple(Gpu(name, slot) for slot, name in rows)


def tasks(text: str) -> Tasks:
    header, *rows = _rows(text)
    return Tasks(len(rows), sum(int(row[1]) for row in rows) if len(header) > 1 else None)


def systemd_units(text: str) -> tuple[Service, ...]:
    rows = re.findall(r"(\S+)\.service +(\S+) +(\S+) +(\S+)", text)
    return tuple(
        Service(name, "failed" if active == "failed" else state)
        for name, loaded, active, state in rows
        if loaded != "not-found" or active == "failed"
    )


def openrc_services(text: str) -> tuple[Service, ...]:
    words = {"started": "running", "crashed": "failed"}
    rows = dict(re.findall(r"^ (\S+) +\[ *(\w+)", text, re.MULTILINE))
    return tuple(Service(name, words.get(state, state)) for name, state in rows.items())


def launchd_jobs(text: str) -> tuple[Service, ...]:
    """A negative status is a signal, which is how launchd ends idle jobs."""
    return tuple(
        Service(name, "running" if pid != "-" else "failed" if int(status) > 0 else "stopped")
        for pid, status, name in re.findall(r"^(\d+|-)\s+(-?\d+)\s+(.+)$", text, re.MULTILINE)
    )


def processes(text: str) -> tuple[Process, ...]:
    """The busiest first. BusyBox has no share of the CPU, and shortens sizes as in `1.2g`."""
    cpu = r"([\d.]+) +" if "%CPU" in text.partition("\n")[0] else "()"
    rows = re.findall(rf"^ *(\d+) +(\S+) +{cpu}([\d.]+)([kmgt]?) +(.*)$", text, re.MULTILINE)
    found = [
        Process(int(pid), user, float(busy) if busy else None, int(float(rss) * _UNIT_BYTES[unit or "k"]), command)
        for pid, user, busy, rss, unit, command in rows
    ]
    return tuple(sorted(found, key=lambda one: (-(one.cpu_percent or 0), -one.rss_bytes)))


def ports(text: str) -> tuple[Port, ...]:
    """From ss or any netstat: both give a socket's own address, then its peer's, which a listener leaves open."""
    found = []
    listeners = r"^(tcp|udp)\w* +(?:[A-Z]+ +)?\d+ +\d+ +(\S+)[:.](\d+) +\S*[:.]\*(.*)$"
    for protocol, address, port, rest in re.findall(listeners, text, re.MULTILINE):
        owner = re.search(r'"(?P<name>[^"]*)",pid=(?P<pid>\d+)', rest) or re.search(r"(?P<pid>\d+)/(?P<name>\S+)", rest)
        program, pid = (owner["name"].rstrip(":"), int(owner["pid"])) if owner else ("", None)
        if "CLOSED" not in rest:
            found.append(Port(protocol, address.replace("[", "").replace("]", ""), int(port), program, pid))
    return tuple(sorted(dict.fromkeys(found), key=lambda one: (one.port, one.protocol)))
