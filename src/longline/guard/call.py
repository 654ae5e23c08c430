"""One program with its expanded arguments: what a rule is given to judge."""

from typing import Protocol

from longline.guard.findings import Finding
from longline.guard.state import State
from longline.guard.values import COMPUTED
from longline.shell.budget import MAX_BYTES, Budget


class Engine(Protocol):
    """What a rule may ask of the walk."""

    elevates: bool
    understood: bool
    budget: Budget
    vacated: dict[tuple[object, bool, str], str]
    """The command that took a critical file away, by `State.machine`, `State.deferred` and the path."""

    def run(self, call: "Call") -> None: ...

    def script(self, source: str, state: State, stdin: str | None, fragment: str) -> str | None: ...

    def assign(self, name: str, value: str, state: State, exported: bool = False) -> None: ...


class Call:
    __slots__ = (
        "args",
        "assigns",
        "engine",
        "is_wrapper",
        "output",
        "path",
        "program",
        "state",
        "stdin",
        "text",
        "wrappers",
    )

    def __init__(self, engine: Engine, argv: list[str], state: State, stdin: str | None, text: str) -> None:
        self.engine = engine
        self.path = argv[0]
        self.program = argv[0].rpartition("/")[2]
        self.args = argv[1:]
        self.state = state
        self.stdin = stdin  # None if nothing is fed to it
        self.text = text
        self.wrappers: tuple[str, ...] = ()
        self.assigns: tuple[str, ...] = ()
        self.is_wrapper = False
        self.output: str | None = None  # set by a rule that can tell what the program prints

    def run(self, argv: list[str], state: State | None = None, *, wrapped: bool = False) -> None:
        """Judges a command that this one starts. A `wrapped` command takes the place of this one in the verdict."""
        inner = Call(self.engine, argv, state or self.state.copy(), self.stdin, self.text)
        if wrapped:
            self.is_wrapper = True
            inner.wrappers, inner.assigns = (*self.wrappers, self.program), self.assigns
        self.engine.run(inner)
        self.output = inner.output
        if wrapped:
            self.state.directories = inner.state.directories

    def read_stdin(self) -> str | None:
        """For a rule that goes through the whole input. Bulk data is allowed, but is not looked into."""
        if self.stdin is not None and len(self.stdin) > MAX_BYTES:
            return COMPUTED
        self.engine.budget.spend(len(self.stdin or ""))
        return self.stdin

    def shell(self, source: str, state: State | None = None) -> None:
        """Judges shell code that this program runs."""
        self.output = self.engine.script(source, state or self.state.copy(), self.stdin, self.text)


class Rule(Protocol):
    def __call__(self, call: Call, /) -> Finding: ...
