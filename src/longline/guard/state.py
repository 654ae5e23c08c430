"""The little that the guard remembers of a shell as it walks a command."""

import re
from itertools import pairwise

from longline.guard.options import names
from longline.guard.paths import resolve
from longline.guard.values import COMPUTED, DOUBT, PLAIN, UNSET
from longline.guard.verdict import Scope
from longline.shell.syntax import Function

_ALWAYS_PLAIN = names("? $ ! # RANDOM SECONDS UID EUID PPID LINENO BASHPID HOSTNAME EPOCHSECONDS PIPESTATUS")
_MAX_DIRECTORIES = 1000
_LONE_VARIABLE = re.compile(r'"?x?\$\{?(\w++)(?::?-)?\}?"?')


class State:
    __slots__ = (
        "arguments",
        "cwd",
        "deferred",
        "directories",
        "exported",
        "functions",
        "home",
        "machine",
        "spared",
        "stops_on_error",
        "trusts_variables",
        "unchecked_cd",
        "user",
        "variables",
    )

    def __init__(self, scope: Scope) -> None:
        self.user = scope.user or "$USER"
        self.home = scope.home or ("/root" if scope.user == "root" else f"/home/{self.user}")
        self.cwd = scope.cwd  # None stands for some ordinary directory
        if self.cwd and self.cwd.partition("/")[0] == "~":
            self.cwd = self.home + self.cwd[1:]
        self.variables = {name: COMPUTED if value is None else value for name, value in scope.variables.items()}
        self.exported = frozenset(scope.variables)
        self.arguments: list[str] | None = []  # $1 and on; None if they are not known
        self.functions: dict[str, Function] = {}
        self.trusts_variables = False  # after `set -u` or `source`, a variable never seen is not taken for empty
        self.deferred = False  # in a function or trap that is being defined, not run
        self.spared = ""  # the catastrophes that only touch a container or namespace here, by their rules
        self.machine = object()  # shared by the shells that see the same files
        self.stops_on_error = False  # after `set -e`
        self.directories: frozenset[str] = frozenset()  # those that the line has made or tested
        self.unchecked_cd: tuple[str, str] | None = None  # where it leads, and the vital directory that it leaves

    @property
    def cwd_if_cd_failed(self) -> str | None:
        return self.unchecked_cd[1] if self.unchecked_cd and self.unchecked_cd[0] == self.cwd else None

    def copy(self) -> "State":
        twin = State.__new__(State)
        twin.user, twin.home, twin.cwd, twin.arguments = self.user, self.home, self.cwd, self.arguments
        twin.variables, twin.functions = self.variables.copy(), self.functions.copy()
        twin.trusts_variables, twin.exported = self.trusts_variables, self.exported
        twin.deferred, twin.spared, twin.machine = self.deferred, self.spared, self.machine
        twin.stops_on_error, twin.unchecked_cd = self.stops_on_error, self.unchecked_cd
        twin.directories = self.directories
        return twin

    def child(self) -> "State":
        """A new shell, which sees only the variables that were exported."""
        child = self.copy()
        child.variables = {name: value for name, value in self.variables.items() if name in self.exported}
        child.functions, child.arguments, child.stops_on_error = {}, [], False
        return child

    def later(self) -> "State":
        """The shell when a function or a trap finally runs, by which time any variable may have been set."""
        later = self.copy()
        later.variables = {
            name: DOUBT + value.lstrip(DOUBT).replace(UNSET, COMPUTED) for name, value in self.variables.items()
        }
        later.trusts_variables = later.deferred = True
        return later

    def note_tests(self, words: list[str]) -> None:
        """Whoever tests a variable has thought of its being empty, or is choosing among the matches of a glob."""
        for before, word in pairwise(["", *words]):
            if not (match := _LONE_VARIABLE.fullmatch(word)):
                continue
            value = self.lookup(match[1])
            if value.lstrip(DOUBT) == UNSET:
                self.variables[match[1]] = COMPUTED
            elif value.endswith("*") and before not in ("-e", "-d", "-n", "-z"):
                self.variables[match[1]] = value[:-1] + COMPUTED

    def note_directories(self, words: list[str]) -> None:
        """Takes the expanded words of a test or of `mkdir`. A `cd` to one of them is not expected to fail."""
        if len(self.directories) < _MAX_DIRECTORIES:
            self.directories |= {resolve(word, self.cwd) for word in words}

    def lookup(self, name: str) -> str:
        if name in self.variables:
            return self.variables[name]
        if name in _ALWAYS_PLAIN:
            return PLAIN
        if (name.isascii() and name.isdigit()) or name in ("@", "*"):
            if self.arguments is None or name == "0" or len(name) > 3:
                return COMPUTED
            chosen = self.arguments if name in "@*" else self.arguments[int(name) - 1 : int(name)]
            if chosen:
                return " ".join(chosen)
        if name == "_":
            return COMPUTED
        if name == "IFS":
            return " "
        known = {"HOME": self.home, "USER": self.user, "LOGNAME": self.user, "PWD": self.cwd or "./" + COMPUTED}
        return known.get(name, COMPUTED if self.trusts_variables else UNSET)

    def doubt_changes(self, before: dict[str, str]) -> bool:
        """Marks the variables that a branch changed, since it may not have run. Says whether there were any."""
        if self.variables == before:
            return False
        for name, value in self.variables.items():
            old = before.get(name, PLAIN)  # An unset variable is no option either.
            narrowed = old.endswith("*") and value == old[:-1] + COMPUTED
            if old != value and not narrowed and not value.startswith(DOUBT) and not (value == PLAIN and old.isdigit()):
                self.variables[name] = DOUBT + value
        return True
