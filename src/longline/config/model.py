"""What every source of configuration is turned into."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from longline import __version__
from longline.config.access import Http
from longline.config.access import Mode as Mode
from longline.config.route_model import AlgorithmList, Jump, Proxy, endpoint
from longline.config.sources import Sources
from longline.core.secret import Secret
from longline.shell.template import Template

Transport = Literal["exec", "plain", "shell", "device"]


def certificate_beside(key_file: Path) -> Path:
    return Path(f"{str(key_file).removesuffix('.pub')}-cert.pub")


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
    certificate_files: tuple[Path, ...] = ()
    totp_secret: Secret | None = None
    otp: Secret | None = None
    forward_agent: bool = False
    identity_files: tuple[Path, ...] | None = None
    """ssh_config's keys, which stand in for the default ones and, like them, need not exist."""
    identities_only: bool = False
    identity_agent: str | None = None
    """ssh_config's stand-in for SSH_AUTH_SOCK; empty for no agent."""
    jump: Jump | None = None
    via: "Host | None" = None
    """The last jump host, which `link_jumps` finds from `jump`. With one, this host's own proxy is not dialled."""
    proxy: Proxy | None = None
    proxy_command: str | None = field(default=None, repr=False)
    algorithms: tuple[AlgorithmList, ...] = ()
    legacy_algorithms: bool = False
    host_key: str | None = None
    host_key_alias: str | None = None
    known_hosts_files: tuple[Path, ...] = ()
    strict_host_key: bool = False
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
    enter: Literal["lf", "cr"] = "lf"
    command_template: Template | None = None
    sudo_password: Secret | None = None
    cwd: str | None = None
    timeout_s: float = 3600
    """The ceiling: a call can only lower it."""
    default_timeout_s: float | None = None
    """For a command whose call names no timeout; a call may raise it, up to the ceiling."""
    transfer_timeout_s: float | None = None
    pty: bool | None = None
    max_output_bytes: int | None = None
    """For both streams together; 0 is no limit of the host's own."""
    max_stream_chars: int | None = None
    max_read_bytes: int | None = None
    local_paths: tuple[Path, ...] = ()
    tunnels: tuple[int, ...] = ()
    given: frozenset[str] = frozenset()
    """The fields that a setting filled, so that a dialect can put its product's defaults in the others."""

    @property
    def endpoint(self) -> str:
        """The address and port as people write them."""
        return endpoint(self.address, self.port)

    @property
    def route(self) -> "tuple[Host, ...]":
        """The jump hosts, the nearest first, and then this host."""
        return (*self.via.route, self) if self.via else (self,)

    def secrets(self) -> list[Secret]:
        """Its own, and those of the way there."""
        hops = self.route
        values = [value for hop in hops for holder in (hop, *hop.login_steps) for value in vars(holder).values()]
        values += [secret for hop in hops if hop.proxy for secret in hop.proxy.secrets]
        return [value for value in values if isinstance(value, Secret)]


@dataclass(frozen=True)
class Config:
    state_dir: Path
    config_dir: Path
    hosts: Mapping[str, Host] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    """The files that this was loaded from."""
    local_paths: tuple[Path, ...] = ()
    reply_after_s: float = 45
    pre_connect: bool = False
    log_level: str = "info"
    dialect: str | None = None
    server_name: str = "longline"
    server_version: str = __version__
    http: Http = field(default_factory=Http)
    use_working_folder: bool = True
    """For transfers. Over HTTP it is the server's, which means nothing to a caller."""
    http_port: int | None = None
    http_path: Secret | None = None
    warnings: tuple[str, ...] = ()
    sources: Sources | None = None
    """How to load this again."""
    inputs: Mapping[Path, bytes | None] = field(default_factory=dict, repr=False)
    """Every file that bears on this, ssh_config and .env too, with what it held; None for one that was absent."""

    def hops(self) -> list[Host]:
        """Every host that is logged in to: the registered ones and their jump hosts."""
        return [hop for host in self.hosts.values() for hop in host.route]

    def key_files(self) -> set[Path]:
        """Every key and certificate file that a setting names, with the certificates that lie beside the keys."""
        hops = self.hops()
        keys = {path for hop in hops for path in (hop.key_file, *(hop.identity_files or ())) if path}
        beside = {certificate_beside(path) for path in keys}
        beside |= {self.http.tls_key} if self.http.tls_key else set()
        return keys | beside | {path for hop in hops for path in hop.certificate_files}

    def secrets(self) -> Iterator[Secret]:
        """Every secret, once even if many hosts share it."""
        secrets = [secret for host in self.hosts.values() for secret in host.secrets()]
        secrets += filter(None, (self.http_path, *(token.secret for token in self.http.tokens)))
        yield from {id(secret): secret for secret in secrets}.values()
