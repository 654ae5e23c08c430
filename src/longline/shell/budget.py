"""Limits on the work that one command line may cost, shared by every parse and walk that it leads to."""

from longline.core.errors import CommandRefused

MAX_BYTES = 256 * 1024
MAX_DEPTH = 48
MAX_STEPS = 60_000
CHARACTERS_PER_STEP = 64

_ADVICE = "Write it to a file with ssh_write_file and run that file, or split it into several commands."


class Budget:
    """A step is about one word, read or expanded. As a context manager, it counts one level of nesting."""

    __slots__ = ("_depth", "_steps")

    def __init__(self, command: str = "") -> None:
        if len(command) > MAX_BYTES or len(command.encode(errors="replace")) > MAX_BYTES:
            raise CommandRefused(f"The command is longer than {MAX_BYTES // 1024} KiB. Nothing was sent.", _ADVICE)
        self._steps = MAX_STEPS
        self._depth = 0

    def spend(self, characters: int = 0) -> None:
        self._steps -= 1 + characters // CHARACTERS_PER_STEP
        if self._steps < 0:
            raise CommandRefused(f"The command takes over {MAX_STEPS:,} steps to check. Nothing was sent.", _ADVICE)

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise CommandRefused(f"The command nests deeper than {MAX_DEPTH} levels. Nothing was sent.", _ADVICE)

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
