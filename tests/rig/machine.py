"""Questions about this machine: its programs, ports and processes."""

import asyncio
import inspect
import os
import shutil
import socket
import time
from contextlib import suppress

import psutil
import pytest

TEST_ALL = os.environ.get("LONGLINE_TEST_ALL") == "1"


def need(program):
    """The path of a program, or a skipped test."""
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    return path or pytest.skip(f"{program} is not installed")


def free_port():
    """A closed port that a server may take. It is left in TIME_WAIT, so for a minute nobody else is given it."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"still false after {timeout} s: {inspect.getsource(condition).strip()}"
        await asyncio.sleep(0.01)


def kill(processes):
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + 5
    while any(alive(process.pid) for process in processes) and time.monotonic() < deadline:
        time.sleep(0.002)


def started_through(port):
    """The processes that logins to one test server started, detached ones included."""
    return [
        process
        for process in psutil.process_iter(["environ", "name"])
        if (process.info["environ"] or {}).get("SSH_CONNECTION", "").endswith(f" 127.0.0.1 {port}")
    ]
