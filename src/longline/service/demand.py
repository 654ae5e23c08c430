"""Who asks, and for what."""

from dataclasses import dataclass

from longline.shell.session import ShellState


@dataclass(frozen=True)
class Caller:
    """What one `owner` opens, no other can see or use."""

    tool: str
    client: str = ""
    owner: str = "local"


@dataclass(frozen=True)
class Demand:
    """All that policy needs to know of an action, before anything is sent."""

    summary: str
    commands: tuple[str, ...] = ()
    cwd: str | None = None
    stdin: str | None = None
    sudo: bool = False
    inspecting: bool = False
    """Only what is known to be read-only may run, whatever the mode."""
    session: str | None = None
    shell: ShellState | None = None
    """What the session's shell holds, if the command will see it."""
    repeats: bool = False
    """It waits for a host that may be down, and sends only reads."""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    content: str | None = None

    @property
    def title(self) -> str:
        how = ["With sudo"] * self.sudo + [f"In the session {self.session}"] * bool(self.session)
        return f"{'. '.join(how)}:\n{self.summary}" if how else self.summary
