"""What every source of configuration is turned into."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from longline.core.secret import Secret
from longline.shell.template import Template

Mode = Literal["full", "ask", "readonly", "strict"]
Transport = Literal["exec", "plain", "shell", "device"]


@dataclass(frozen=True)
class Policy:
    """One source's limits on a host. An empty list sets no limit."""

    mode: Mode = "full"
    allow_sudo: bool = True
    allow_commands: frozenset[str] = frozenset()
    allow_patterns: tuple[re.Pattern[str], ...] = ()
    deny_patterns: tuple[re.Pattern[str], ...] = ()
    allowed_paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class LoginStep:
    """On the way to an interactive shell: wait for `expect`, then type `send` and Enter."""

    expect: re.Pattern[str]
    send: str | Secret


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    port: int = 22
    username: str = ""
    key_file: Path | None = None
    passphrase: Secret | None = None
    password: Secret | None = None
    agent: bool | str | None = None
    """A socket's path, True for the user's agent, or None to use that one only where `ssh` would need it."""
    host_key: str | None = None
    connect_timeout_s: float = 20
    keepalive_s: float = 10
    keepalive_count: int = 3
    description: str = ""
    tags: tuple[str, ...] = ()
    policies: tuple[Policy, ...] = ()
    """A request must pass every one, so a source that adds a policy can only tighten."""
    transport: Transport = "exec"
    shell_ready_timeout_s: float = 10
    login_steps: tuple[LoginStep, ...] = ()
    prompt: re.Pattern[str] | None = None
    pager: re.Pattern[str] | None = None
    command_template: Template | None = None
    sudo_password: Secret | None = None
    cwd: str | None = None
    timeout_s: float = 3600

    @property
    def endpoint(self) -> str:
        """The address and port as people write them."""
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"


@dataclass(frozen=True)
class Config:
    state_dir: Path
    config_dir: Path
    hosts: Mapping[str, Host] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    """The files that this was loaded from."""
    local_paths: tuple[Path, ...] = ()
    reply_after_s: float = 45

    def secrets(self) -> Iterator[Secret]:
        """Every secret, once even if many hosts share it."""
        holders = (holder for host in self.hosts.values() for holder in (host, *host.login_steps))
        values = (value for holder in holders for value in vars(holder).values())
        yield from {id(value): value for value in values if isinstance(value, Secret)}.values()
