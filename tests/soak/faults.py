"""What goes wrong during the soak."""

import asyncio
import os
import subprocess
from collections import Counter
from contextlib import contextmanager, suppress


@contextmanager
def small_disk(folder):
    own, parents = (os.readlink(f"/proc/{pid}/ns/mnt") for pid in ("self", os.getppid()))
    assert own != parents, "the soak mounts only in a namespace of its own: use make soak"
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m,mode=700", "soak", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


class Faults:
    def __init__(self, chance, relays, disks):
        self.chance, self.relays, self.disks = chance, relays, disks
        self.counts = Counter()
        self._deck = []

    async def run(self):
        """Dealt from a deck, so that a short run meets every kind."""
        while True:
            await asyncio.sleep(self.chance.uniform(0.2, 0.8))
            if not self._deck:
                self._deck = [self.cut, self.cut_midway, self.stall, self.restart, self.full_disk] * 2
                self.chance.shuffle(self._deck)
            fault = self._deck.pop()
            self.counts[fault.__name__] += 1
            await fault(self.chance.choice(self.relays))

    async def cut(self, relay):
        relay.cut()

    async def cut_midway(self, relay):
        relay.cut_after(self.chance.randrange(1, 20_000), self.chance.choice(["up", "down"]))

    async def stall(self, relay):
        """Some outlast a call's deadline, and the first outlasts the allowance for a stop as well."""
        relay.stall()
        try:
            await asyncio.sleep(15 if self.counts["stall"] == 1 else self.chance.choice([0.1, 0.3, 0.3, 1, 1, 5]))
            if self.chance.random() < 0.3:
                relay.cut()
        finally:
            relay.resume()

    async def restart(self, relay):
        relay.target.restart()

    async def full_disk(self, _):
        ballast = self.disks[self.counts["full_disk"] % len(self.disks)] / "ballast"
        try:
            with suppress(OSError), ballast.open("wb", buffering=0) as file:
                while file.write(bytes(1 << 20)):
                    pass
            await asyncio.sleep(0.5)
        finally:
            ballast.unlink(missing_ok=True)
