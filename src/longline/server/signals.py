"""Hearing that the process should end."""

import asyncio
import signal


def stop_on_signal() -> asyncio.Event:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
    return stopping
