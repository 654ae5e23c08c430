"""Running commands through a terminal without letting the terminal, or a shell's line editor, touch them.

One line replaces the interactive shell with a small loop, the *dispatcher*. It is sent scripts as short lines of
printable ASCII, runs each only if it came whole, and goes on listening, so a stop can follow on the same channel.
Each line is a no-op to any other shell: if a hop drops and leaves us at the bastion's prompt, nothing runs there.
"""

import re

from longline.shell.quoting import quote, through_sh

_UNSAFE = re.compile(rb"[^ -~]|[\\'!]|(?<=longline)-")  # the last, so that an echo can't be taken for a marker
_UNSAFE_IN_QUOTES = re.compile(rb"[\0\\']")
_PIECE = re.compile(r".{1,900}(?<!\\)")  # a terminal's line holds 1,024 bytes on BSD; fish would take \' for a quote

# `set -m` keeps background jobs from inheriting an ignored SIGINT.
_LOOP = (
    "stty -echo -opost -tostop; set -m; exec 2>/dev/null; _lls=; _lld=; command -v setsid >/dev/null && _lld=setsid; "
    'echo "$_llm:ready"; while IFS= read -r _ll; do case $_ll in '
    '": run "*) if [ "$_ll" = ": run ${#_lls}" ]; then eval "$(printf %b "$_lls")"; else echo "$_llm:garbled"; fi; '
    "_lls=; jobs >/dev/null;; "
    '": "?*?) _ll=${_ll#???}; _lls=$_lls${_ll%?};; esac; done'
)

# The output goes through `cat`, so the command sees no terminal, and a child that outlives it can be cut off from the
# next command's output without being hurt: the second `cat` takes over.
_JOB = (
    '{{ printf %b {stdin} | ( exec $_lld {shell} -c {script} 2>&1 ); echo "$_llm:exit $?"; }} | '
    """{{ sh -c 'echo "$0:relay $$"; exec cat' "$_llm"; echo "$_llm:drained"; exec cat >/dev/null; }} &"""
)

PING = 'echo "$_llm:pong"'


def start(name: str) -> str:
    """The line that turns any Unix shell into the dispatcher. Its leading space keeps it out of most histories."""
    return " " + through_sh(f"_llm={name}; {_LOOP}")


def job(shell: str, script: str, stdin: bytes) -> str:
    """Reports `relay` with a pid, `exit` with the status, and `drained` once nothing more can come."""
    return _JOB.format(stdin=f"'{_armour(stdin, _UNSAFE_IN_QUOTES)}'", shell=shell, script=quote(script))


def errand(shell: str, script: str) -> str:
    """Runs beside a job, silently, and reports `errand` with the status."""
    return f'{{ ( exec $_lld {shell} -c {quote(script)} ) </dev/null >/dev/null; echo "$_llm:errand $?"; }} &'


def typed(script: str) -> list[str]:
    text = _armour(script.encode(errors="surrogateescape"), _UNSAFE)
    return [*(f": '{piece}'" for piece in _PIECE.findall(text)), f": run {len(text)}"]


def _armour(data: bytes, unsafe: re.Pattern[bytes]) -> str:
    return unsafe.sub(lambda found: b"\\0%03o" % found[0][0], data).decode(errors="surrogateescape")


class Reports:
    """Takes the dispatcher's reports out of a stream, however it is cut into chunks."""

    def __init__(self, name: str) -> None:
        self.seen: dict[str, str] = {}
        self._marker = f"{name}:".encode()
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        data, output = self._held + data, b""
        while True:
            before, marker, after = data.partition(self._marker)
            report, newline, rest = after.partition(b"\n")
            if not newline:
                break
            word, _, value = report.decode(errors="surrogateescape").strip().partition(" ")
            self.seen[word] = value
            output, data = output + before, rest
        starts = range(max(len(data) - len(self._marker), 0), len(data))
        cut = len(before) if marker else next((at for at in starts if self._marker.startswith(data[at:])), len(data))
        self._held = data[cut:]
        return output + data[:cut]

    def rest(self) -> bytes:
        """What was held back as the possible start of a report, now that nothing more will come."""
        held, self._held = self._held, b""
        return b"" if held.startswith(self._marker) else held
