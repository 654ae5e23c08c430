"""Which lines of ssh_config apply to one host, and what its % tokens stand for."""

import contextlib
import getpass
import hashlib
import ipaddress
import os
import re
import socket
import subprocess
from collections.abc import Callable, Sequence

from longline.config import values
from longline.config.ssh_config_syntax import Block, Line, Patterns

EXEC_LIMIT_S = 10
_ACCUMULATING = ("identityfile", "certificatefile")
_SAME_OPTION = {"proxycommand": "proxyjump", "pubkeyacceptedkeytypes": "pubkeyacceptedalgorithms"}
_SHELL_SYNTAX = re.compile(r"""^-|[\s'`"$;&<>|(){}*?\[\]]|\\$""")


class Lookup:
    """One host's walk through the files. A `user` or `port` that is given wins, as on ssh's command line."""

    def __init__(self, alias: str, user: str | None, port: int | None, default_user: str, ran: dict[str, bool]) -> None:
        self._alias = alias
        self._user, self._port, self._default_user = user, port, default_user
        self._ran = ran
        self._lines: dict[str, list[Line]] = {}
        self._final_name: str | None = None

    def run(self, blocks: Sequence[Block], *, final_pass: bool) -> None:
        self._walk(blocks)
        canonicalize = self.word("canonicalizehostname").lower()
        if canonicalize in ("yes", "true", "always"):
            direct = canonicalize == "always" or not self.first("proxyjump")
            self._final_name = self._qualified(self.hostname) if direct else self.hostname
        elif final_pass:
            self._final_name = self.hostname
        if self._final_name:
            self._walk(blocks)

    def all(self, keyword: str) -> list[Line]:
        return self._lines.get(keyword, [])

    def first(self, keyword: str) -> Line | None:
        return next(iter(self.all(keyword)), None)

    def word(self, keyword: str) -> str:
        line = self.first(keyword)
        return line.word() if line else ""

    @property
    def hostname(self) -> str:
        if self._final_name:
            return self._final_name
        line = self.first("hostname")
        return (_substitute(line, line.word(), {"h": lambda: self._alias}) if line else self._alias).lower()

    @property
    def user(self) -> str:
        return self._user or self.word("user") or self._default_user or local_user()

    def path(self, line: Line, text: str) -> str:
        return _substitute(line, os.path.expanduser(text), self._tokens(), variables=True)

    def command(self, line: Line, text: str) -> str:
        """Names go in unquoted, as ssh puts them, so one that a shell would act on is refused."""
        tokens = self._tokens()
        for token in set(re.findall("%(.)", text)) & set("hnrk"):
            if _SHELL_SYNTAX.search(tokens[token]()):
                raise line.setting.error(f"%{token} would put shell syntax in the command", "Rename the host or user.")
        return _substitute(line, text, tokens)

    def _tokens(self) -> dict[str, Callable[[], str]]:
        tokens: dict[str, Callable[[], str]] = {
            "h": lambda: self.hostname,
            "n": lambda: self._alias,
            "p": lambda: str(self._port or self.word("port").lstrip("0") or 22),
            "r": lambda: self.user,
            "k": lambda: self.word("hostkeyalias").lower() or self._alias,
            "d": lambda: os.path.expanduser("~"),
            "u": local_user,
            "i": lambda: str(getattr(os, "getuid", int)()),
            "l": socket.gethostname,
            "L": lambda: socket.gethostname().partition(".")[0],
            "j": lambda: line.word() if (line := self.first("proxyjump")) and line.keyword == "proxyjump" else "",
            "C": lambda: hashlib.sha1("".join(tokens[each]() for each in "lhprj").encode()).hexdigest(),
        }
        return tokens

    def _walk(self, items: Sequence[Line | Block]) -> None:
        name = self._final_name or self._alias
        for item in items:
            if isinstance(item, Line):
                lines = self._lines.setdefault(_SAME_OPTION.get(item.keyword, item.keyword), [])
                if not lines or item.keyword in _ACCUMULATING:
                    lines.append(item)
            elif isinstance(item.condition, Patterns):
                if item.condition.match(name):
                    self._walk(item.body)
            elif item.condition is None or self._matches(item.condition):
                self._walk(item.body)

    def _matches(self, line: Line) -> bool:
        words = iter(line.words())
        for word in words:
            criterion, _, argument = word.removeprefix("!").partition("=")
            criterion = criterion.lower()
            if criterion not in ("all", "canonical", "final") and not (argument := argument or next(words, "")):
                raise line.setting.error(f"`{criterion}` has no argument", "Give it one.")
            if self._holds(line, criterion, argument) == word.startswith("!"):
                return False
        return True

    def _holds(self, line: Line, criterion: str, argument: str) -> bool:
        match criterion:
            case "all":
                return True
            case "canonical" | "final":
                return self._final_name is not None
            case "exec":
                return self._succeeds(line, self.command(line, argument))
            case "localnetwork":
                return any(_on_network(line, network) for network in argument.split(","))
            case "host" | "originalhost":
                name = self.hostname if criterion == "host" else self._alias.lower()
                return Patterns(argument.lower().split(",")).match(name)
        subjects = {
            "user": self.user,
            "localuser": local_user(),
            "tagged": self.word("tag"),
            "sessiontype": "exec",
            "command": "",
            "version": "Longline",
        }
        if criterion not in subjects:
            raise line.setting.error(f"`{criterion}` is not a criterion", "Correct it; `man ssh_config` lists them.")
        return Patterns(argument.split(",")).match(subjects[criterion])

    def _succeeds(self, line: Line, command: str) -> bool:
        if command not in self._ran:
            shell = os.environ.get("SHELL") or None if os.name == "posix" else None
            null = subprocess.DEVNULL  # our own streams carry MCP
            try:
                ended = subprocess.run(
                    command, shell=True, executable=shell, stdin=null, stdout=null, stderr=null, timeout=EXEC_LIMIT_S
                )
            except subprocess.TimeoutExpired:
                raise line.setting.error(
                    f"its command did not finish in {EXEC_LIMIT_S} s", "It must end without asking anything."
                ) from None
            except OSError as error:
                raise line.setting.error(
                    f"its command could not be started: {error.strerror}", "Check SHELL."
                ) from None
            self._ran[command] = ended.returncode == 0
        return self._ran[command]

    def _qualified(self, name: str) -> str:
        domains = self.first("canonicaldomains")
        line = self.first("canonicalizemaxdots")
        most_dots = values.whole_number(0, 2**31)(line.setting.holding(line.word())) if line else 1
        if domains and ":" not in name and name.count(".") <= most_dots:
            for domain in domains.words():
                with contextlib.suppress(OSError, UnicodeError):
                    socket.getaddrinfo(f"{name}.{domain}.", None)
                    return f"{name}.{domain}".lower()
        return name


def local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""


def _substitute(line: Line, text: str, tokens: dict[str, Callable[[], str]], *, variables: bool = False) -> str:
    def value(found: re.Match[str]) -> str:
        token, variable = found.groups()
        if variable:
            return os.environ.get(variable, found[0]) if variables else found[0]
        if token != "%" and token not in tokens:
            raise line.setting.error("has a % token that is not known here", "Write %% for a percent sign.")
        return "%" if token == "%" else tokens[token]()

    return re.sub(r"%(.?)|\$\{(\w+)\}", value, text)


def _on_network(line: Line, text: str) -> bool:
    """Connecting a datagram socket sends nothing, and shows which of our addresses faces that network."""
    try:
        network = ipaddress.ip_network(text)
    except ValueError:
        raise line.setting.error("has a network that is not valid", "Write it like 192.0.2.0/24.") from None
    family = socket.AF_INET if network.version == 4 else socket.AF_INET6
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((str(network[min(1, network.num_addresses - 1)]), 22))
        return ipaddress.ip_address(probe.getsockname()[0]) in network
    return False
