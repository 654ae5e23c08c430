"""Samplers for the tools that have no target, which Longline alone runs."""

import re
import secrets
import socket

from bench.commands import LOG_LINE, chatter, reading
from bench.driver import HOST
from bench.files import MB, prose
from bench.timing import expect, expect_in, timed


def _checked(wanted, work, /, *args, **arguments):
    def sample():
        seconds, reply = timed(work, *args, **arguments)
        expect_in(reply, wanted)
        return seconds

    sample()
    return sample


def _id(kind, reply):
    return re.search(rf"{kind}-\w+", reply)[0]


def hosts(seat):
    return _checked(HOST, seat.driver.tool, "ssh_hosts")


def status(seat):
    return _checked("memory:", seat.driver.tool, "ssh_status")


def usage(seat):
    return _checked("Usage:", seat.driver.help)


def inspect(seat):
    return lambda: reading(lambda command: seat.driver.tool("ssh_inspect", command=command), seat.there / "data")


def talkative(megabytes, seat):
    return _checked(LOG_LINE, seat.driver.run, chatter(megabytes))


def search(megabytes, seat):
    token = secrets.token_hex(8)
    run = _id("run", seat.driver.tool("ssh_exec", command=f"{chatter(megabytes)}; echo; echo needle {token}"))
    return _checked(token, seat.driver.tool, "ssh_output", run=run, grep="^needle")


def detached(seat):
    def run(command):
        return seat.driver.tool("ssh_exec", command=command, background=True)

    return lambda: reading(run, seat.there / "data")


def terminal(seat):
    call = seat.driver.call
    id_ = _id("term", call("ssh_terminal", command="sh"))

    def run(command):
        return call("ssh_terminal", terminal=id_, text=f"{command}\n", until="[0-9a-f]{16}")

    return lambda: reading(run, seat.there / "data")


def tunnel(seat):
    """To the benchmark's own sshd: open it, read the greeting, close it."""

    def greeting():
        reply = seat.driver.tool("ssh_tunnel", port=seat.entry["port"])
        with socket.create_connection(("127.0.0.1", int(re.search(r"127\.0\.0\.1:(\d+)", reply)[1]))) as link:
            line = link.recv(100).decode()
        seat.driver.call("ssh_close", id=_id("tun", reply))
        return line

    return _checked("SSH-2.0", greeting)


def listing(count, seat):
    for number in range(count):
        (seat.there / f"f{number:06}").touch()
    return _checked("f000000", seat.driver.list_dir, seat.there)


def tail(megabytes, seat):
    with (log := seat.there / "log").open("w") as file:
        file.seek(megabytes * MB)  # a hole: what is never read takes no disk
        file.write(f"{LOG_LINE}\n" * 10_000 + (token := secrets.token_hex(8)))
    return _checked(token, seat.driver.tool, "ssh_read_file", path=log, tail=50)


def edit_and_undo(size, seat):
    (file := seat.there / "data").write_text(content := f"{prose(size)}\nport = 80\n")

    def sample():
        edit_s, reply = timed(seat.driver.tool, "ssh_edit_file", path=file, old="port = 80", new="port = 81")
        expect(file.read_text(), content.replace("port = 80", "port = 81"))
        undo_s, _ = timed(seat.driver.tool, "ssh_undo", change=_id("chg", reply))
        expect(file.read_text(), content)
        return edit_s + undo_s

    return sample


def copy(megabytes, seat):
    (source := seat.there / "source").write_bytes(content := secrets.token_bytes(megabytes * MB))

    def sample():
        (target := seat.there / "target").unlink(missing_ok=True)
        seconds, _ = timed(seat.driver.tool, "ssh_copy", path=source, to_host=HOST, to_path=target)
        expect(target.read_bytes() == content, True)
        return seconds

    return sample
