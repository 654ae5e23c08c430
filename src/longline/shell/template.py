"""An operator's `command_template`, filled so that any command arrives whole."""

import re
from dataclasses import dataclass

from longline.shell.quoting import quote

PLACEHOLDER = re.compile("<quotedCommand>|<command>")

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(?P<open>['"])""", re.DOTALL)
_SEPARATOR = re.compile(r"[;&|({\n]")
_SSH = re.compile(r"(?<![\w.-])ssh\s")
_SHELL_DASH_C = re.compile(r"(?<![\w.-])((ba|z|da|a|k)?sh|su|runuser)\s(.*\s)?(-[a-z]*c|--command)[\s=]+$")
_LAUNCHER = re.compile(r"(?<![\w.-])(sudo|doas|runuser|env|(io)?nice|nohup|timeout|flock|chroot|nsenter|exec|run)\s")


@dataclass(frozen=True)
class Template:
    text: str

    @property
    def takes_shell(self) -> bool:
        """Whether a shell will read what is put in, as with `sudo sh -c` and unlike `vtysh -c`."""
        return all(self._reaches_shell(found) for found in PLACEHOLDER.finditer(self.text))

    def fill(self, command: str) -> str:
        """In one pass, so a placeholder inside the command stays text."""
        takes_shell = self.takes_shell

        def value(found: re.Match[str]) -> str:
            _, mark, inside = _context(self.text[: found.start()])
            if found[0] == "<quotedCommand>":
                return _escaped(quote(command), mark)
            return _escaped(_placed(command, inside) if takes_shell else command, mark)

        return PLACEHOLDER.sub(value, self.text)

    def _reaches_shell(self, found: re.Match[str]) -> bool:
        outside, mark, _ = _context(self.text[: found.start()])
        words = _last_command(outside)
        if mark or found[0] == "<quotedCommand>":
            return bool(_SHELL_DASH_C.search(words) or _SSH.search(words))
        return not words.strip() or bool(_SSH.search(words) or _LAUNCHER.search(words))


def _context(before: str) -> tuple[str, str, str]:
    """The text before any quote that is still open, that quote's mark, and the text that a shell reads before us."""
    for found in _QUOTED.finditer(before):
        if found["open"]:
            return before[: found.start()], found["open"], before[found.end() :]
    return before, "", before


def _last_command(text: str) -> str:
    return _SEPARATOR.split(_QUOTED.sub("word", text))[-1]


def _placed(script: str, before: str) -> str:
    words = _last_command(before)
    if not words.strip():
        return f"eval {quote(script)}"
    if _SSH.search(words):  # ssh joins its arguments and hands them to a shell
        return quote(script)
    return f"sh -c {quote(script)}"


def _escaped(text: str, mark: str) -> str:
    if mark == "'":
        return text.replace("'", "'\\''")
    return re.sub(r'["\\$`]', r"\\\g<0>", text) if mark else text
