"""Every row of both tables, with its target."""

from dataclasses import dataclass, field
from functools import partial

from bench import commands, files, tools
from bench.commands import reading, warm, writing
from bench.measuring import Row
from bench.peers import EMPTY, MASTER, MULTI, OURS, PEERS, RSYNC, WAYS_IN, Peer

DIRECTIONS = ("upload", "download")
SERVERS = tuple(peer.name for peer in PEERS if peer.name not in (MASTER, RSYNC, EMPTY))


@dataclass(frozen=True)
class Section:
    """Rows that share a link and the peers' processes."""

    title: str
    rows: list[Row]
    round_trip_ms: int = 0
    hosts: int = 1
    peers: list[Peer] = field(default_factory=lambda: PEERS)


def _commands(works, target, session_target):
    for work in works:
        name = f"Command, {work.__name__}"
        yield Row(f"{name}, back to back", "run", partial(warm, work), MULTI, target, turn_s=0.9, warm_up=4)
        yield Row(f"{name}, with a pause", "run", partial(warm, work, pause_s=0.25), MULTI, target)
    yield Row(
        "Command in a session", "session", partial(warm, reading, in_session=True), MULTI, session_target, turn_s=0.9
    )


def _cold():
    yield Row("First command, 1 s after the start", "run", partial(commands.cold, pause_s=1), only=SERVERS, turn_s=0)


def _small_files(read_target=None, write_target=None):
    yield Row("Read 1 KB", "read", files.read, MULTI, read_target)
    yield Row("Write 1 KB", "write", files.write, MULTI, write_target)


def _large_files(*targets, **limits):
    for direction, target in zip(DIRECTIONS, targets, strict=True):
        name, sampler = f"{direction.capitalize()} 200 MB", partial(files.large, direction, 200)
        row = partial(Row, needs=direction, baseline=MULTI, target=target, turn_s=0, **limits)
        yield row(name, sampler=sampler)
        yield row(f"{name}, replacing", sampler=partial(sampler, replacing=True), only=(OURS, MULTI))


def _many_files():
    for direction in DIRECTIONS:
        for unchanged in (False, True):
            name = f"{direction.capitalize()} 2,000 files of 1 KB{', unchanged' * unchanged}"
            sampler = partial(files.many, direction, 2000, unchanged=unchanged)
            yield Row(name, f"{direction}_tree", sampler, RSYNC, 1, turn_s=0, limit_s=4)


def _fleet():
    row = partial(Row, needs="run_everywhere", baseline=MASTER, target=0.5, rest_s=1)
    yield row("Command, reading, back to back", sampler=commands.everywhere, warm_up=1)
    yield row("Command, reading, with a pause", sampler=partial(commands.everywhere, pause_s=1), turn_s=0)
    yield row("Command, writing, back to back", sampler=partial(commands.everywhere, writes=True), warm_up=1)


def _thousand():
    row = partial(Row, needs="run_everywhere", only=(OURS,), turn_s=0, limit_s=60, rounds=1)
    yield row("Command, reading, back to back", sampler=commands.everywhere, turn_s=24)
    yield row("Peak memory, in MB", sampler=commands.peak_memory, target=400, unit="MB")


def _process():
    yield Row("Start to `tools/list`", "connection", commands.start, EMPTY, 1, turn_s=2)
    yield Row("Start to the first command's reply", "run", partial(commands.cold, pause_s=0), only=SERVERS, turn_s=0)
    row = partial(Row, needs="run", unit="MB", turn_s=0, rounds=1)
    fifty, thousand = partial(commands.memory_growth, 50), partial(commands.memory_growth, 1000)
    yield row("Growth with 50 MB of output, in MB", sampler=fifty, only=SERVERS, limit_s=20)
    yield row("Growth with 1 GB of output, in MB", sampler=thousand, only=(OURS,), target=30, limit_s=90)


def _ways_in():
    row = partial(Row, turn_s=0.45, limit_s=30)
    once = partial(row, rounds=1)
    yield row("Command", "run", partial(warm, reading))
    yield row("Command in a session", "session", partial(warm, reading, in_session=True))
    yield once("Command with 1 MB of output", "run", partial(tools.talkative, 1))
    yield row("`ssh_inspect`", "tool", tools.inspect)
    yield row("Background command, to its end", "tool", tools.detached)
    yield row("`ssh_output`: search 20 MB", "tool", partial(tools.search, 20))
    yield row("`ssh_terminal`: a line and its answer", "tool", tools.terminal)
    yield row("`ssh_tunnel`: open, use, close", "tool", tools.tunnel)
    yield row("`ssh_hosts`", "tool", tools.hosts)
    yield row("`ssh_status`", "tool", tools.status)
    yield row("List 10 entries", "list_dir", partial(tools.listing, 10))
    yield once("List 10,000 entries", "list_dir", partial(tools.listing, 10_000))
    yield row("Read 1 KB", "read", files.read)
    yield row("Tail of a 10 GB log", "tool", partial(tools.tail, 10_000))
    yield row("Write 1 KB", "write", files.write)
    yield once("Write 1 MB", "write", partial(files.write, size=files.MB))
    yield row("Edit and undo, 1 KB", "tool", partial(tools.edit_and_undo, 1000))
    yield row("Edit and undo, 1 MB", "tool", partial(tools.edit_and_undo, files.MB))
    for direction in DIRECTIONS:
        name = direction.capitalize()
        tenfold = partial(row, only=("stdio",), turn_s=0, rounds=1, limit_s=60)
        yield once(f"{name} 200 MB", direction, partial(files.large, direction, 200))
        yield tenfold(f"{name} 2 GB", direction, partial(files.large, direction, 2000))
        yield once(f"{name} 2,000 files", f"{direction}_tree", partial(files.many, direction, 2000))
        yield tenfold(f"{name} 20,000 files", f"{direction}_tree", partial(files.many, direction, 20_000))
    yield once("`ssh_copy` 100 MB", "tool", partial(tools.copy, 100))
    yield row("`longline --help`", "help", tools.usage)


BOTH = (reading, writing)
SECTIONS = [
    Section("One process, on loopback", [*_process()]),
    Section("Loopback", [*_commands(BOTH, 0.65, 0.5), *_small_files(), *_large_files(0.5, 0.5, limit_s=6)]),
    Section(
        "40 ms",
        [
            *_commands(BOTH, 0.55, 0.55),
            *_cold(),
            *_small_files(0.33, 0.5),
            *_large_files(0.33, 0.2, rounds=2),
            *_many_files(),
        ],
        round_trip_ms=40,
    ),
    Section("150 ms", [*_commands([reading], 0.55, 0.55), *_small_files(0.33, 0.5)], round_trip_ms=150),
    Section("Longline alone", [*_ways_in()], peers=WAYS_IN),
    Section("200 connected hosts", [*_fleet()], hosts=200),
    Section("1,000 connected hosts", [*_thousand()], hosts=1000),
]
