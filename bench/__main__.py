"""Runs the rows against the peers, keeps the samples and prints Markdown tables."""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import cache

import click
import pytest

from bench import report
from bench.measuring import FAILED, Seat, measure
from bench.peers import CHECKOUT, OURS, PEERS, Unavailable
from bench.plan import SECTIONS
from tests.rig import Sshd


@contextmanager
def link(sshd, round_trip_ms):
    """A host entry that far away. The relay gets a process of its own, so as not to share the timing thread's lock."""
    if not round_trip_ms:
        yield sshd.entry()
        return
    argv = [sys.executable, CHECKOUT / "tests" / "rig" / "relay.py", str(sshd.port), str(round_trip_ms / 2000)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as relay:
        yield sshd.entry(port=int(relay.stdout.readline()))


@cache
def installed(peer):
    try:
        return peer.install()
    except Unavailable as reason:
        print(f"Leaving out {peer.name}: {reason}.", file=sys.stderr)
        return None


def results_of(section, only, leave_out, rounds):
    rows = [row for row in section.rows if re.search(only, f"{section.title}: {row.name}")]
    if not rows:
        return
    with tempfile.TemporaryDirectory() as folder, Sshd(folder) as sshd, ExitStack() as stack:
        entry = stack.enter_context(link(sshd, section.round_trip_ms))
        seats = {
            peer.name: stack.enter_context(Seat(peer, installed(peer), entry, section.hosts))
            for peer in section.peers
            if not (leave_out and re.search(leave_out, peer.name))
        }
        for row in rows:
            facts = {key: getattr(row, key) for key in ("name", "baseline", "target", "unit")}
            yield facts | {"section": section.title, "cells": measure(row, seats, rounds)}


@click.command()
@click.option("--only", default="", metavar="REGEX", help="Run only these rows, as in '40 ms: Command'.")
@click.option("--leave-out", default="", metavar="REGEX", help="Skip these peers.")
@click.option("--rounds", default=3, type=click.IntRange(1), show_default=True, help="Turns that each peer gets.")
def main(only, leave_out, rounds):
    """Time Longline beside its peers. `python -m bench.report` then puts the last run in docs/performance.md."""
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    run, began = {"machine": machine, "load": os.getloadavg()[0], "rows": []}, time.monotonic()
    report.SAMPLES.parent.mkdir(exist_ok=True)
    for section in SECTIONS:
        for result in results_of(section, only, leave_out, rounds):
            run["rows"].append(result)
            run["seconds"] = time.monotonic() - began
            report.SAMPLES.write_text(json.dumps(run))
            print(f"{run['seconds']:4.0f} s  {report.progress(result)}", file=sys.stderr)
    if not run["rows"]:
        raise click.UsageError("No row matches --only.")
    print(*report.parts(run).values(), sep="\n\n")
    others = {peer.name for peer in PEERS} - {OURS}
    if any(cell == FAILED and name not in others for row in run["rows"] for name, cell in row["cells"].items()):
        sys.exit("Longline failed a row.")


if __name__ == "__main__":
    try:
        main()
    except pytest.skip.Exception as missing:  # how the rig says that a program is absent
        sys.exit(f"The benchmark needs OpenSSH's server: {missing.msg}.")
