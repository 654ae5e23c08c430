"""A relay that can hold a transfer at a given byte, so that a test need not race it."""

import asyncio
import math
from collections import Counter
from types import SimpleNamespace

from tests.rig import Relay, until


class Valve(Relay):
    def __init__(self, target, delay=0.0):
        super().__init__(target, delay)
        self.passed = Counter()
        self._hold_at = {}
        self._holding = None

    def hold_after(self, size, direction):
        """Holds one direction of the connection that passes the mark. All else flows on."""
        self._hold_at[direction] = self.passed[direction] + size

    @property
    def is_holding(self):
        return self._holding is not None

    async def held(self):
        await until(lambda: self.is_holding, timeout=60)

    def release(self):
        holding, self._holding = self._holding, None
        self._in_loop(holding.set)

    async def _deliver(self, in_flight, writer, direction):
        async def get():
            due, data = await in_flight.get()
            self.passed[direction] += len(data)
            if self.passed[direction] > self._hold_at.get(direction, math.inf):
                del self._hold_at[direction]
                self._holding = holding = asyncio.Event()
                await holding.wait()
            return due, data

        await super()._deliver(SimpleNamespace(get=get), writer, direction)
