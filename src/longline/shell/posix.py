"""The few lines of POSIX shell that Longline puts around a command, and the script that stops one."""

from dataclasses import dataclass

from longline.shell.framing import Markers
from longline.shell.quoting import one_line, quote, quote_path, through_sh


@dataclass(frozen=True)
class Posix:
    native: bool
    """Whether the login shell itself speaks POSIX."""
    needs_session: bool = False
    """For servers that may not give each command a session of its own, as Dropbear doesn't."""

    @property
    def shell(self) -> str:
        return '"$SHELL"' if self.native else "sh"

    def script(self, command: str, cwd: str | None) -> str:
        """`eval` keeps the command apart from our own words: its comments, quotes and syntax errors stay its own."""
        return (f"cd {quote_path(cwd)} || exit; " if cwd else "") + evaluated(command)

    def direct(self, markers: Markers, script: str) -> str:
        """The exec request that runs `script` at once."""
        return self._request(announced(markers, script))

    def waiting(self, markers: Markers) -> str:
        """The exec request for a shell that runs one line from stdin; `read` leaves the rest to the command."""
        return self._request(f'echo {markers.stderr} >&2; echo {markers.ready}; IFS= read -r _ll && eval "$_ll"')

    def line(self, markers: Markers, script: str) -> bytes:
        """What to send to a waiting shell."""
        return f"unset _ll; echo {markers.started} $$; {one_line(script)}\n".encode()

    def stop(self, pid: int, *, hang_up: bool = False) -> str:
        """TERM, then KILL, for all that descends from a command's shell. Exits 0 only if none of it is left."""
        return in_sh(f"root={pid} hang_up={'yes' * hang_up} since={_STOP}")

    def under_sudo(self, markers: Markers, command: str, cwd: str | None, *, with_password: bool) -> str:
        """The directory is an argument, so that `~` is the login's home, while root's rights enter it."""
        asking = f"-S -p {markers.prompt}" if with_password else "-n"
        script = announced(markers, ('cd "$1" || exit; shift; ' if cwd else "") + evaluated(command))
        return f"sudo {asking} -- {self.shell} -c {quote(script)}" + (f" sh {quote_path(cwd)}" if cwd else "")

    def _request(self, script: str) -> str:
        if self.needs_session:  # a group's leader must not call setsid(1), which would fork and lose the exit status
            script = (
                f"_ll={quote(f'unset _ll; {script}')}; kill -0 -$$ 2>/dev/null || ! command -v setsid >/dev/null || "
                f'exec setsid {self.shell} -c "$_ll"; eval "$_ll"'
            )
        return script if self.native else through_sh(script)


def evaluated(command: str) -> str:
    """On one line, or bash would add the lines of our quoting to those in its error messages."""
    return one_line(command) if "\n" in command else f"eval {quote(command)}"


def announced(markers: Markers, script: str) -> str:
    return f"echo {markers.stderr} >&2; echo {markers.started} $$ || exit; {script}"


def stop_younger(shell: int, since: int) -> str:
    """Interrupt a session's shell, and stop those of its processes that are younger than the process `since`."""
    return in_sh(f"root={shell} hang_up= since={since}; kill -0 $since && kill -USR1 $root || exit{_STOP}")


def stop_function(name: str) -> str:
    """Defines a function that stops all that descends from `$root`, and from the pids that are its arguments."""
    return f"{name}() ( hang_up= since={_STOP})\n"


def in_sh(script: str) -> str:
    """For Longline's own scripts, which zsh's dialect or a user's functions must not change."""
    return f"exec sh -c {quote(script)}"


# Each command's shell leads a new session, so its pid names the session and the first group.
# Targets are whole groups where possible: if a child got the signal first, its shell would run the next command.
# A hang-up reaches older groups first, so each shell before its job. The leader is frozen meanwhile, since at its exit
# the kernel would hang up on the foreground job at once.
# A round takes a signal and the pauses between its looks. They are few, since on a busy host each look is slow.
_STOP = r"""
table() {
  if [ -r /proc/self/stat ]; then cat /proc/[0-9]*/stat 2>/dev/null | sed 's/ (.*) / /'
  else ps -A -o pid= -o state= -o ppid= -o pgid= -o pgid=; fi
}
targets() {
  table | awk -v root="$root" -v since="$since" -v known=" $1 " '
    function spread(set, but,    more, p) {
      do {
        more = 0
        for (p in parent) if (!(p in set) && (parent[p] in set) && parent[p] != but) { set[p] = 1; more = 1 }
      } while (more)
    }
    $2 !~ /^[ZX]/ {
      parent[$1] = $3; group[$1] = $4; born[$1] = $21 + 0
      if ($1 == root || $4 == root || $5 == root || index(known, " " $1 " ") || index(known, " -" $4 " ")) ours[$1] = 1
    }
    END {
      if (!NR) exit 1
      spread(ours, -1)
      if (since) {
        for (p in ours) if (born[p] < born[since] || born[p] == born[since] && p + 0 <= since + 0) old[p] = 1
        spread(old, root)
        for (p in ours) if (!(p in old)) print p | "sort -n | xargs"
        exit
      }
      for (p in ours) { g = group[p]; found[(g == root || (g in ours) || index(known, " -" g " ")) ? "-" g : p] = 1 }
      for (t in found) printf "%s ", t
    }'
}
round() {
  for target in $left; do kill -s "$1" -- "$target" || kill "-$1" "$target"; done 2>/dev/null
  while shift; left=$(targets "$left") || exit; [ -n "$left" ] && [ $# -gt 0 ]; do
    sleep "$1" 2>/dev/null || { sleep 1; set -- last; }
  done
}
left=$(targets "$*") || { [ -z "$since" ] || exit; kill -TERM "-$root"; sleep 1; kill -KILL "-$root"; exit 1; }
if [ -n "$hang_up" ]; then
  left=$(printf '%s\n' $left | sort -rn | xargs)
  kill -s STOP "$root" 2>/dev/null; round HUP; kill -s CONT "$root" 2>/dev/null
fi
round TERM 0.05 0.05 0.1 0.2 0.3 0.4 0.4; round KILL 0.05 0.15; round KILL 0.05 0.15
[ -z "$left" ]
"""
