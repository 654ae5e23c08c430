"""What the guard is told, and what it answers. Named tuples, since they are frozen and cost nothing to import."""

from collections.abc import Mapping
from enum import IntEnum
from types import MappingProxyType
from typing import NamedTuple


class Risk(IntEnum):
    READ = 0
    UNKNOWN = 1
    WRITE = 2
    CATASTROPHE = 3

    @property
    def label(self) -> str:
        return self.name.lower()


class Invocation(NamedTuple):
    """One command in a line, however deep it is nested."""

    program: str | None  # the base name; None if it is computed
    path: str  # the program as written
    wrappers: tuple[str, ...] = ()  # sudo, env, timeout and so on, outermost first
    text: str = ""  # the simple command as written
    reduced: str = ""  # without wrappers, assignments and quotes; `…` stands for computed text


class Verdict(NamedTuple):
    """`rule`, `reason`, `fragment` and `advice` describe the first of the riskiest things found."""

    risk: Risk
    elevates: bool = False
    rule: str = ""
    reason: str = ""
    fragment: str = ""
    advice: str = ""
    invocations: tuple[Invocation, ...] = ()
    redirects_to_file: bool = False
    understood: bool = True  # False if `invocations` may be incomplete: unparsed text, or computed code
    steered_by: str = ""  # a variable that it sets and that changes what programs run, such as PATH

    @property
    def programs(self) -> frozenset[str]:
        """Every name that the shell would look up, wrappers included."""
        return frozenset(name for one in self.invocations for name in (one.program, *one.wrappers) if name)


class Scope(NamedTuple):
    """What is known of the shell that will run a command."""

    cwd: str | None = None
    user: str | None = None
    home: str | None = None
    variables: Mapping[str, str | None] = MappingProxyType({})  # names known to be set; None if the value is not known
    stdin: str | None = None
