"""The rows for files: small reads and writes, one large file, and many small ones."""

import filecmp
import os
import secrets
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from bench.client import StdioClient
from bench.peers import HOST, environment
from bench.timing import expect, timed

MB = 1_000_000
GROWTH_NAME = "Growth of transfers"


def _link(round_trip_ms):
    return f"{round_trip_ms} ms" if round_trip_ms else "loopback"


@contextmanager
def _server(peer, argv, entry, folder):
    """Gives a function that calls a tool on the host. The login is over, and transfers may use `folder / "work"`."""
    (work := folder / "work").mkdir()
    (folder / "host").mkdir()
    host = {"host": HOST} if peer.name == "Longline" else {"server_name": HOST}
    with StdioClient(argv, environment(folder, {HOST: entry}), work) as client:
        call = partial(client.call, **host)
        (work / "first").write_text("x")
        call("ssh_upload", local_path=str(work / "first"), remote_path=str(folder / "host" / "first"))
        yield call


def _fill(path, megabytes):
    with path.open("wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(MB))
        os.fsync(file.fileno())


def _plant(root, count):
    """Files of 1 KB, a hundred to a directory."""
    for number in range(count):
        (folder := root / f"d{number // 100}").mkdir(parents=True, exist_ok=True)
        (folder / f"f{number}").write_bytes(os.urandom(1000))


def _same_trees(one, other):
    names = sorted(path.relative_to(one) for path in one.rglob("f*"))
    expect(filecmp.cmpfiles(one, other, names, shallow=False)[1:], ([], []))


def _ends(direction, folder):
    """The source, the target and the tool's arguments."""
    here, there = folder / "work" / "data", folder / "host" / "data"
    paths = {"local_path": str(here), "remote_path": str(there)}
    return (here, there, paths) if direction == "upload" else (there, here, paths)


@dataclass(frozen=True)
class SmallFile:
    work: str
    round_trip_ms: int
    target: float
    baseline = "mcp-ssh-multi"

    @property
    def name(self):
        return f"File: {self.work} 1 KB, {_link(self.round_trip_ms)}"

    def suits(self, peer):
        return peer.run is not None

    @contextmanager
    def prepare(self, peer, argv, entry, folder):
        file = folder / "host" / "data"
        path = {"path" if peer.name == "Longline" else "remote_path": str(file)}
        with _server(peer, argv, entry, folder) as call:

            def sample():
                old, new = (" ".join(secrets.token_hex(2) for _ in range(200)) for _ in range(2))
                file.write_text(old)
                if self.work == "read":
                    seconds, reply = timed(lambda: call("ssh_read_file", **path))
                    expect(old in reply, True)
                else:
                    seconds, _ = timed(lambda: call("ssh_write_file", content=new, **path))
                    expect(file.read_text(), new)
                return seconds

            sample()
            yield lambda: [sample() for _ in range(4 if self.round_trip_ms else 20)]


@dataclass(frozen=True)
class LargeFile:
    direction: str
    replacing: bool
    round_trip_ms: int
    target: float
    megabytes: int = 200
    baseline = "mcp-ssh-multi"

    @property
    def name(self):
        how = "replacing" if self.replacing else "new"
        return f"File: {self.direction} {self.megabytes} MB, {how}, {_link(self.round_trip_ms)}"

    def suits(self, peer):
        return peer.run is not None

    @contextmanager
    def prepare(self, peer, argv, entry, folder):
        source, target, paths = _ends(self.direction, folder)
        with _server(peer, argv, entry, folder) as call:
            _fill(source, self.megabytes)

            def sample():
                if self.replacing:
                    _fill(target, 1)
                seconds, _ = timed(lambda: call(f"ssh_{self.direction}", **paths))
                filecmp.clear_cache()
                expect(filecmp.cmp(source, target, shallow=False), True)
                target.unlink()
                return seconds

            yield lambda: [sample()]


@dataclass(frozen=True)
class ManyFiles:
    direction: str
    unchanged: bool
    round_trip_ms: int
    count: int = 2000
    target = 1.0
    baseline = "rsync"

    @property
    def name(self):
        how = "unchanged" if self.unchanged else "new"
        return f"File: {self.direction} {self.count:,} of 1 KB, {how}, {_link(self.round_trip_ms)}"

    def suits(self, peer):
        return peer.name in ("Longline", "rsync")

    @contextmanager
    def prepare(self, peer, argv, entry, folder):
        source, target, paths = _ends(self.direction, folder)
        with (self._rsync if peer.name == "rsync" else self._longline)(peer, argv, entry, folder, paths) as sync:
            _plant(source, self.count)

            def sample():
                if not self.unchanged:
                    shutil.rmtree(target, ignore_errors=True)
                seconds, _ = timed(sync)
                filecmp.clear_cache()
                _same_trees(source, target)
                return seconds

            if self.unchanged:
                sync()
            yield lambda: [sample()]

    @contextmanager
    def _longline(self, peer, argv, entry, folder, paths):
        with _server(peer, argv, entry, folder) as call:
            yield lambda: call(f"ssh_{self.direction}", **paths)

    @contextmanager
    def _rsync(self, peer, argv, entry, folder, paths):
        """Each run logs in, as rsync does unless it is set up otherwise."""
        (folder / "work").mkdir()
        (folder / "host").mkdir()
        ssh = ["ssh", "-F", os.devnull, "-p", str(entry["port"]), "-i", str(entry["key_file"]), "-oBatchMode=yes"]
        ssh += [f"-oUserKnownHostsFile={folder}/known", "-oStrictHostKeyChecking=accept-new", "-oLogLevel=error"]
        ends = [f"{paths['local_path']}/", f"{entry['username']}@{entry['host']}:{paths['remote_path']}/"]
        ends = ends if self.direction == "upload" else ends[::-1]
        yield lambda: subprocess.run([*argv, "-a", "-e", shlex.join(ssh), *ends], check=True)


def growth(peer, argv, entry, folder):
    """Rows of a table: Longline alone, at ten times the size."""
    yield "Work, on loopback", "Seconds", "At ten times the size", "Growth"
    yield "---", "---:", "---:", "---:"
    for direction in ("upload", "download"):
        for rows in (
            [LargeFile(direction, False, 0, 1, megabytes) for megabytes in (200, 2000)],
            [ManyFiles(direction, False, 0, count) for count in (2000, 20_000)],
        ):
            seconds = []
            for row in rows:
                (scratch := folder / "growth").mkdir()
                with row.prepare(peer, argv, entry, scratch) as burst:
                    seconds += burst()
                shutil.rmtree(scratch)
            name = rows[0].name.removeprefix("File: ").removesuffix(", new, loopback")
            yield name, f"{seconds[0]:.2f}", f"{seconds[1]:.2f}", f"{seconds[1] / seconds[0]:.1f}x"


FILE_ROWS = [
    SmallFile("read", 40, 0.33),
    SmallFile("write", 40, 0.5),
    *(
        LargeFile(direction, replacing, round_trip_ms, target)
        for direction, round_trip_ms, target in (
            ("upload", 40, 1 / 3),
            ("download", 40, 0.2),
            ("upload", 0, 0.5),
            ("download", 0, 0.5),
        )
        for replacing in (False, True)
    ),
    *(ManyFiles(direction, unchanged, 40) for direction in ("upload", "download") for unchanged in (False, True)),
]
