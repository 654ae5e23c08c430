"""Time limits that wait for the test, so that a short one can't run out before the step that it is to interrupt.

They reach only a Longline in the test's own process.
"""

import asyncio
from contextlib import contextmanager
from unittest.mock import patch

from longline.service.registry import Registry
from longline.service.runs import Part
from tests.rig.machine import until


@contextmanager
def limit_held_until(awaited):
    """A run that starts in this block can't time out before it has printed a text, or before a function is true."""
    work = Part.work

    def has_come(part):
        if callable(awaited):
            return awaited()
        return any(awaited in excerpt.head + excerpt.tail for excerpt in part.output.excerpts())

    async def release(part, due):
        await until(lambda: has_come(part))
        part._deadline.reschedule(due)

    async def held_work(part, perform):
        async def held(job):
            releasing = asyncio.create_task(release(part, part._deadline.when()))
            part._deadline.reschedule(None)
            try:
                return await perform(job)
            finally:
                releasing.cancel()

        await work(part, held)

    with patch.object(Part, "work", held_work):
        yield


def hold_expiry(monkeypatch, kind, idle_s):
    """Gives a function. Each call of it lets one handle of this kind expire, once that has been idle for `idle_s`."""
    allowed, expire = asyncio.Semaphore(0), Registry._expire

    async def held(registry, handle):
        await allowed.acquire()
        await expire(registry, handle)

    monkeypatch.setattr(kind, "idle_limit_s", idle_s)
    monkeypatch.setattr(Registry, "_expire", held)
    return allowed.release
