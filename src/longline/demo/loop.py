"""An event loop on a thread of its own."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class LoopThread:
    """Runs a server apart from its clients, so that it keeps answering while they block or are cancelled."""

    def __init__(self, name: str) -> None:
        self._finished = asyncio.Event()
        started: Future[asyncio.AbstractEventLoop] = Future()

        async def main() -> None:
            started.set_result(asyncio.get_running_loop())
            await self._finished.wait()

        self._thread = threading.Thread(target=lambda: asyncio.run(main()), name=name, daemon=True)
        self._thread.start()
        self._loop = started.result()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def close(self) -> None:
        """Cancel whatever still runs, and end the thread."""
        self._loop.call_soon_threadsafe(self._finished.set)
        self._thread.join()
