"""The event loop and the log of a `longline` process."""

import asyncio
import logging
import sys
from collections.abc import Callable, Iterable

from longline.core.secret import Secret
from longline.core.text import printable
from longline.guard.redact import Redactor


def new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


class _Safe(logging.Formatter):
    """A record is one redacted line. Only its traceback takes more, indented so that none passes for a record."""

    def __init__(self, secrets: Callable[[], Iterable[Secret]]) -> None:
        super().__init__()
        self._redactor = Redactor(lambda: filter(None, (secret.known() for secret in secrets())))

    def format(self, record: logging.LogRecord) -> str:
        self._redactor.refresh()
        lines = [f"{self.formatTime(record)} {record.levelname} {self._redactor.text(record.getMessage())}"]
        if record.exc_info:
            lines += self._redactor.text(self.formatException(record.exc_info)).split("\n")
        return "\n    ".join(map(printable, lines))


def log_to_stderr(level: str, secrets: Callable[[], Iterable[Secret]] = tuple) -> None:
    """Libraries stay at warning: at lower levels they log commands and whole messages."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Safe(secrets))
    logging.raiseExceptions = False  # its report of a bad record would print the arguments unredacted
    number = logging.CRITICAL + 1 if level == "silent" else logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(level=max(number, logging.WARNING), handlers=[handler])
    logging.getLogger("longline").setLevel(number)
