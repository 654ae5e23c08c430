"""Runs the rows against the peers and prints a Markdown table."""

import os
import platform
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
import pytest

from bench.files import GROWTH_NAME, growth
from bench.fleet import SCALE_NAME, scale
from bench.peers import CHECKOUT, PEERS, Unavailable
from bench.rows import ROWS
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


def measure(row, installed, sshd, rounds):
    """Peers take turns, in an order that reverses each round, so that drift in the machine falls on all alike."""
    with ExitStack() as stack:
        entry = stack.enter_context(link(sshd, row.round_trip_ms))
        bursts = {}
        for peer, argv in installed.items():
            if row.suits(peer):
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                bursts[peer.name] = stack.enter_context(row.prepare(peer, argv, entry, folder))
        samples = {name: [] for name in bursts}
        for round_ in range(rounds):
            for name in reversed(bursts) if round_ % 2 else bursts:
                samples[name] += bursts[name]()
        return samples


def summary(samples):
    if not samples:
        return ""
    p95 = statistics.quantiles(samples, n=20, method="inclusive")[-1]
    return f"{statistics.median(samples) * 1000:.1f} ({p95 * 1000:.1f})"


def verdict(row, samples):
    if row.baseline not in samples:
        return ["", ""]
    ratio = statistics.median(samples["Longline"]) / statistics.median(samples[row.baseline])
    return [f"{ratio:.2f}", f"{row.target:.2f}, {'met' if ratio <= row.target else '**missed**'}"]


def print_line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


@click.command()
@click.option("--only", default="", help="Run only the rows whose name holds this text.")
@click.option("--rounds", default=6, type=click.IntRange(1), show_default=True, help="Turns that each peer gets.")
def main(only, rounds):
    """Time Longline beside its peers. Figures are milliseconds: the median, and the 95th percentile in brackets."""
    installed = {}
    for peer in PEERS:
        try:
            installed[peer] = peer.install()
        except Unavailable as reason:
            print(f"Leaving out {peer.name}: {reason}.", file=sys.stderr)
    names = [peer.name for peer in installed]
    load = os.getloadavg()[0]
    with tempfile.TemporaryDirectory() as folder, Sshd(folder) as sshd:
        print_line("Work: median (p95), in ms", "Samples", *names, "Ratio", "Target")
        print_line("---", *["---:"] * (len(names) + 2), "---")
        for row in ROWS:
            if only in row.name:
                samples = measure(row, installed, sshd, rounds)
                figures = [summary(samples.get(name)) for name in names]
                print_line(row.name, len(samples["Longline"]), *figures, *verdict(row, samples))
        if only in SCALE_NAME:
            print()
            for cells in scale(sshd.entry()):
                print_line(*cells)
        if only in GROWTH_NAME:
            print()
            for cells in growth(PEERS[0], installed[PEERS[0]], sshd.entry(), Path(folder)):
                print_line(*cells)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"\n{machine}. Load average {load:.1f} before the run and {os.getloadavg()[0]:.1f} after.")


if __name__ == "__main__":
    try:
        main()
    except pytest.skip.Exception as missing:  # how the rig says that a program is absent
        sys.exit(f"The benchmark needs OpenSSH's server: {missing.msg}.")
