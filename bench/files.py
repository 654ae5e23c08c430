"""Samplers for files: reads and writes, one large file, and many small ones."""

import filecmp
import os
import secrets
import shutil

from bench.timing import expect, expect_in, timed

MB = 1_000_000


def prose(size):
    """Short random words, which no server takes for a secret."""
    return (secrets.token_bytes(size * 2 // 5).hex(" ", 2).replace(" 0", "\n0") + ".")[:size]


def read(seat):
    def sample():
        (file := seat.there / "data").write_text(content := prose(1000))
        seconds, reply = timed(seat.driver.read, file)
        expect_in(reply, content)
        return seconds

    sample()
    return sample


def write(seat, *, size=1000):
    def sample():
        (file := seat.there / "data").write_text(prose(size))
        seconds, _ = timed(seat.driver.write, file, content := prose(size))
        expect(file.read_text(), content)
        return seconds

    sample()
    return sample


def large(direction, megabytes, seat, *, replacing=False):
    source, target = _ends(direction, seat)
    transfer = getattr(seat.driver, direction)
    source.write_text("x")
    transfer(source, target)  # logs in
    _fill(source, megabytes)

    def sample():
        # A virtual machine's first touch of a page costs several times the next. These have just been touched.
        shutil.copyfile(source, target)
        target.unlink()
        if replacing:
            _fill(target, 1)
        seconds, _ = timed(transfer, source, target)
        filecmp.clear_cache()
        expect(filecmp.cmp(source, target, shallow=False), True)
        return seconds

    return sample


def many(direction, count, seat, *, unchanged=False):
    """Files of 1 KB, a hundred to a directory."""
    source, target = _ends(direction, seat)
    transfer = getattr(seat.driver, f"{direction}_tree")
    source.mkdir()
    transfer(source, target)  # logs in
    names = [f"d{number // 100}/f{number}" for number in range(count)]
    for name in names:
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_bytes(os.urandom(1000))
        os.utime(source / name, (1e9, 1e9))
    if unchanged:
        shutil.copytree(source, target, dirs_exist_ok=True)

    def sample():
        if not unchanged:
            shutil.rmtree(target, ignore_errors=True)
        seconds, _ = timed(transfer, source, target)
        filecmp.clear_cache()
        expect(filecmp.cmpfiles(source, target, names, shallow=False)[1:], ([], []))
        return seconds

    return sample


def _ends(direction, seat):
    ends = seat.local() / "data", seat.there / "data"
    return ends if direction == "upload" else ends[::-1]


def _fill(path, megabytes):
    block = os.urandom(MB - 16)
    with path.open("wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(16) + block)
        file.flush()
        os.fsync(file.fileno())
