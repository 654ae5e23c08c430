"""Limits on the work that one command line may cost, shared by every parse and walk that it leads to."""

from longline.core.errors import CommandRefused

MAX_BYTES = 256 * 1024
MAX_DEPTH = 48
MAX_COMMANDS = 10_000
BASE_STEPS = 50_000
BYTES_PER_EXTRA_STEP = 3
CHARACTERS_PER_STEP = 64

_ADVICE = "Write it to a file with ssh_write_file and run that file, or split it into several commands."


class Budget:
    """A step is about one word, read or expanded. As a context manager, it counts one level of nesting."""

    __slots__ = ("_commands", "_depth", "_limit", "spent")

    def __init__(self, command: str = "") -> None:
        if len(command) > MAX_BYTES or len(command.encode(errors="replace")) > MAX_BYTES:
            raise CommandRefused(f"The command is longer than {MAX_BYTES // 1024} KiB.", _ADVICE)
        self._limit = BASE_STEPS + len(command) // BYTES_PER_EXTRA_STEP
        self.spent = 0
        self._commands = 0
        self._depth = 0

    def spend(self, characters: int = 0) -> None:
        self.spent += 1 + characters // CHARACTERS_PER_STEP
        if self.spent > self._limit:
            raise CommandRefused(f"The command takes over {self._limit:,} steps to check.", _ADVICE)

    def count_command(self) -> None:
        """Stops dense input while it is parsed, long before its steps would run out."""
        self._commands += 1
        if self._commands > MAX_COMMANDS:
            raise CommandRefused(f"The text holds over {MAX_COMMANDS:,} commands.", _ADVICE)

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise CommandRefused(f"The command nests deeper than {MAX_DEPTH} levels.", _ADVICE)

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
