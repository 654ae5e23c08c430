"""Samplers for commands: warm and cold, on one host and on many, and the memory that they take."""

import re
import secrets
import shlex
import time
from pathlib import Path

import psutil

from bench.timing import expect, expect_in, timed

LOG_LINE = "2026-01-01T00:00:00Z INFO request served path=/api/items status=200 bytes=5123 agent=curl/8.5"


def reading(run, file):
    file.write_text(f"{(token := secrets.token_hex(8))}\n")
    seconds, output = timed(run, f"cat {shlex.quote(str(file))}")
    expect_in(output, token)
    return seconds


def writing(run, file):
    seconds, _ = timed(run, f"echo {(token := secrets.token_hex(8))} > {shlex.quote(str(file))}")
    expect(file.read_text(), f"{token}\n")
    return seconds


def warm(work, seat, *, pause_s=0, in_session=False):
    run = seat.driver.session() if in_session else seat.driver.run

    def sample():
        if pause_s:
            time.sleep(pause_s)
        return work(run, seat.there / "data")

    work(run, seat.there / "data")  # logs in
    return sample


def start(seat):
    def sample():
        with seat.fresh() as driver:
            seconds, _ = timed(driver.start)
            expect(bool(driver.tools), True)
            return seconds

    sample()  # compiles the modules and fills the disk cache
    return sample


def cold(seat, *, pause_s):
    """The first command with its login. Without a pause before it, the start counts too."""

    def sample():
        with seat.fresh() as driver:
            started_s, _ = timed(driver.start)
            time.sleep(pause_s)
            return reading(driver.run, seat.there / "data") + (0 if pause_s else started_s)

    return sample


def everywhere(seat, *, writes=False, pause_s=0):
    file = seat.there / "data"
    command = f"cat {shlex.quote(str(file))}" + f"; : > {shlex.quote(f'{file}.seen')}" * writes

    def sample(pause_s=pause_s):
        time.sleep(pause_s)
        file.write_text(f"{(token := secrets.token_hex(8))}\n")
        seconds, count = timed(seat.driver.run_everywhere, command, token)
        expect(count, seat.hosts)
        return seconds

    sample(0)  # logs in
    return sample


def peak_memory(seat):
    everywhere(seat)
    return lambda: _peak_bytes(seat.driver)


def memory_growth(megabytes, seat):
    """A server may cut the output short, but has to let the command finish."""

    def sample():
        with seat.fresh() as driver:
            driver.start()
            reading(driver.run, file := seat.there / "data")
            before = _peak_bytes(driver)
            writing(lambda last: driver.run(f"{chatter(megabytes)} && {last}"), file)
            return _peak_bytes(driver) - before

    return sample


def chatter(megabytes):
    return f"yes '{LOG_LINE}' | head -c {megabytes * 1_000_000}"


def _peak_bytes(driver):
    """Linux keeps the high-water mark. Elsewhere the present size has to do."""
    pid = driver.client.process.pid
    if (status := Path(f"/proc/{pid}/status")).exists():
        return int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) * 1024
    return psutil.Process(pid).memory_info().rss
