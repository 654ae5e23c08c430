"""The few lines of shell that Longline puts around a command, and the script that stops one."""

import re
from enum import Enum

from longline.shell.quoting import one_line, quote, quote_path, through_sh


class Login(Enum):
    """What reads the command line of an exec request."""

    POSIX = "a POSIX shell"
    OTHER_UNIX = "a shell that is not POSIX, so commands go to sh"
    CMD = "cmd.exe"
    POWERSHELL = "PowerShell"
    UNKNOWN = "not a known shell, so commands are sent as they are"

    @property
    def unix(self) -> bool:
        return self in (Login.POSIX, Login.OTHER_UNIX)


PROBE = "echo longline $SHELL %OS%"
"""Harmless in every shell, and each family answers it differently."""

_POSIX_SHELLS = {"sh", "bash", "zsh", "dash", "ash", "ksh", "ksh93", "mksh", "oksh", "busybox"}
_RESTRICTED_SHELLS = {"rbash", "rksh", "rzsh"}


def read_probe(answer: str) -> Login:
    if found := re.search(r"(?<!echo )longline (?:(/\S*) )?%OS%", answer):
        name = (found[1] or "").rpartition("/")[2]
        if name in _RESTRICTED_SHELLS:
            return Login.UNKNOWN
        return Login.POSIX if name in _POSIX_SHELLS else Login.OTHER_UNIX
    if "longline $SHELL Windows_NT" in answer:
        return Login.CMD
    return Login.POWERSHELL if re.search(r"longline\s+%OS%", answer) else Login.UNKNOWN


def in_directory(command: str, cwd: str | None) -> str:
    """`eval` keeps the command apart from our own words: its comments, quotes and syntax errors stay its own."""
    return (f"cd {quote_path(cwd)} || exit; " if cwd else "") + f"eval {quote(command)}"


class Markers:
    """What a shell prints to say that it is ready, who it is, and that the command is about to start."""

    def __init__(self, token: str, *, own_session: bool) -> None:
        """`own_session` is for servers that may not give each command a session, as Dropbear doesn't."""
        self._own_session = own_session
        self.ready, self.stderr, self.started = (f"longline-{token}-{word}" for word in ("ready", "err", "go"))

    def waiting_shell(self, login: Login) -> str:
        """The exec request for a shell that runs one line from stdin; `read` leaves the rest to the command."""
        return self._request(login, f'echo {self.stderr} >&2; echo {self.ready} $$; IFS= read -r _ll && eval "$_ll"')

    def line(self, script: str) -> bytes:
        """What to send to a waiting shell."""
        return f"unset _ll; echo {self.started} $$; {one_line(script)}\n".encode()

    def direct(self, login: Login, script: str) -> str:
        """The exec request that runs `script` at once."""
        return self._request(login, f"echo {self.stderr} >&2; echo {self.started} $$ || exit; {script}")

    def _request(self, login: Login, script: str) -> str:
        if self._own_session:  # a group's leader must not call setsid(1), which would fork and lose the exit status
            shell = '"$SHELL"' if login is Login.POSIX else "sh"
            script = (
                f"_ll={quote(f'unset _ll; {script}')}; kill -0 -$$ 2>/dev/null || ! command -v setsid >/dev/null || "
                f'exec setsid {shell} -c "$_ll"; eval "$_ll"'
            )
        return script if login is Login.POSIX else through_sh(script)


# Each command's shell leads a new session, so its pid names the session and the first group.
# Targets are whole groups where possible: if a child got the signal first, its shell would run the next command.
_STOP = r"""
table() {
  if [ -r /proc/self/stat ]; then cat /proc/[0-9]*/stat 2>/dev/null | sed 's/ (.*) / /'
  else ps -A -o pid= -o state= -o ppid= -o pgid= -o pgid=; fi
}
targets() {
  table | awk -v root="$root" -v known=" $1 " '
    $2 !~ /^[ZX]/ {
      parent[$1] = $3; group[$1] = $4
      if ($1 == root || $4 == root || $5 == root || index(known, " " $1 " ") || index(known, " -" $4 " ")) ours[$1] = 1
    }
    END {
      if (!NR) exit 1
      do { more = 0; for (p in parent) if (!(p in ours) && (parent[p] in ours)) { ours[p] = 1; more = 1 } } while (more)
      for (p in ours) { g = group[p]; found[(g == root || (g in ours) || index(known, " -" g " ")) ? "-" g : p] = 1 }
      for (t in found) printf "%s ", t
    }'
}
round() {
  for target in $left; do kill -s "$1" -- "$target" || kill "-$1" "$target"; done 2>/dev/null
  ticks=0
  while left=$(targets "$left") || exit; [ -n "$left" ] && [ $ticks -lt "$2" ]; do
    sleep 0.05 2>/dev/null && ticks=$((ticks + 1)) || { sleep 1; ticks=$((ticks + 20)); }
  done
}
left=$(targets) || { kill -TERM "-$root"; sleep 1; kill -KILL "-$root"; exit 1; }
round TERM 30; round KILL 4; round KILL 4
[ -z "$left" ]
"""


def stop(pid: int) -> str:
    """TERM, then KILL, for all that descends from a command's shell. Exits 0 only if none of it is left."""
    return f"root={pid}{_STOP}"
