"""Who asks, and for what."""

from dataclasses import dataclass, replace

from longline.config.access import Grant
from longline.config.model import Host, Policy
from longline.shell.session import ShellState


@dataclass(frozen=True)
class Caller:
    """What one `owner` opens, no other can see or use."""

    tool: str
    client: str = ""
    owner: str = "local"
    grant: Grant = Grant()  # noqa: RUF009

    def bound(self, host: Host) -> Host:
        """The host as this caller may use it."""
        mode = self.grant.mode
        return host if mode == "full" else replace(host, policies=(*host.policies, Policy(mode=mode)))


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
    typed: str | None = None
    """The lines that keys spell in a terminal, whatever reads them; empty for opening one."""
    raised: bool = False
    """They go to a terminal in which something has raised its rights before."""
    forwards: int | None = None
    """The port of the host that a tunnel would lead to."""

    @property
    def title(self) -> str:
        how = ["With sudo"] * self.sudo + [f"In the session {self.session}"] * bool(self.session)
        return f"{'. '.join(how)}:\n{self.summary}" if how else self.summary
