"""Telling what kind of shell an account has."""

import re
from enum import Enum


class Login(Enum):
    """What reads the command line of an exec request."""

    POSIX = "POSIX shell"
    OTHER_UNIX = "commands go to sh"
    CMD = "Windows: commands are PowerShell"
    POWERSHELL = "commands are PowerShell"
    RESTRICTED = "restricted shell"
    UNKNOWN = "no known shell: commands are sent as they are"

    @property
    def unix(self) -> bool:
        return self in (Login.POSIX, Login.OTHER_UNIX)

    @property
    def powershell(self) -> bool:
        return self in (Login.CMD, Login.POWERSHELL)


PROBE = "echo longline $SHELL %OS%"
"""Harmless in every shell, and each family answers it differently."""

_POSIX_SHELLS = {"sh", "bash", "zsh", "dash", "ash", "ksh", "ksh93", "mksh", "oksh", "busybox"}
_RESTRICTED_SHELLS = {"rbash", "rksh", "rzsh"}


def read_probe(answer: str, server_version: str) -> Login:
    if found := re.search(r"(?<!echo )longline (?:(/\S*) )?%OS%", answer):
        name = (found[1] or "").rpartition("/")[2]
        if name in _RESTRICTED_SHELLS:
            return Login.RESTRICTED
        return Login.POSIX if name in _POSIX_SHELLS else Login.OTHER_UNIX
    if re.search(r"longline\s+%OS%", answer):
        return Login.POWERSHELL
    return Login.CMD if "longline $SHELL Windows_NT" in answer or "Windows" in server_version else Login.UNKNOWN
