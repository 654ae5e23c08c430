"""Following keystrokes as a shell's line editor would, to learn which commands they enter."""

import posixpath
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from longline.shell.prompts import ASKS_SECRET, ends_with

MAX_STARTS = 16

_STROKE = re.compile(r"[^\x00-\x1f\x7f]+|\x1b\[[0-9;]*[@-~]|\x1bO[A-Z]|.", re.DOTALL)
_PROMPT = re.compile(r"[$#%>\u276f] ")
_SHELL_PROMPT = re.compile(r"[$#%\u276f] ")
_RECALLS = frozenset({"\t", "\x1b[A", "\x1b[B", "\x0e", "\x10", "\x12", "\x14", "\x19"})
_ENTERS = frozenset("\r\n\x0f")
_LEAVES = re.compile(
    r"[\x03\x04\x18\x1a\x1c]|Z[ZQ]|:(?:w?qa?|xa?|cq|sh|shell|ter\w*|sus\w*)!?\s*\r"
    r"|(?:^|\r)\s*(?:[\\.:]?q|\.?(?:sys\.)?(?:exit|quit)(?:\(\w*\))?;?)\s*\r"
)
_SHELL_ESCAPE = re.compile(r"(?:^|\x1b)(?::[%\w ,.$]*|\\)!(.+)|^!(.+)")
_CD = re.compile(r"(?:^|[;&\n])\s*cd(?:[ \t]+([^;&|\n]*))?(?=$|[;&\n])")
_ASSIGNMENT = re.compile(r"(?:^|[;&\n])\s*(?:export\s+)?([A-Za-z_]\w*)=(\S*?)[ \t]*(?=$|[;&\n])")
_LITERAL = re.compile(r"[\w/.~+@][\w/.+@-]*")


class Entered(NamedTuple):
    scripts: tuple[str, ...]
    """Every reading of what the keys would make a shell run."""
    after: "EditedLine"
    unseen: bool = False
    """Enter follows history or completion, so the line is known only to the shell."""


@dataclass(frozen=True)
class EditedLine:
    """What has been typed since the last Enter."""

    left: str = ""
    right: str = ""
    carried: str = ""
    """Earlier lines that ended in a backslash."""
    starts: tuple[int, ...] = ()
    """Where later calls took up the line. A pager may have eaten what came before, as it eats its `q`."""
    recalled: bool = False

    @property
    def text(self) -> str:
        return self.left + self.right

    def follow(self, strokes: str, shown: str) -> Entered:
        """`shown` is the screen's line at the cursor."""
        line = self._checked_against(shown)
        scripts, others, unseen = [""], list[str](), False
        for stroke in _STROKE.findall(strokes):
            if stroke == "\x03":
                line = EditedLine()
                scripts.append("")
            elif stroke not in _ENTERS:
                line = line._edited(stroke)
            else:
                unseen |= line.recalled and bool(_SHELL_PROMPT.search(shown))
                others += (line.text[start:] for start in line.starts)
                whole = f"{line.carried}{line.text}\n"
                goes_on = (len(line.text) - len(line.text.rstrip("\\"))) % 2
                scripts[-1] += "" if goes_on else whole
                line = EditedLine(carried=whole if goes_on else "")
        return Entered(tuple(script.strip() for script in (*scripts, *others) if script.strip()), line, unseen)

    def _checked_against(self, shown: str) -> "EditedLine":
        if self.recalled and (prompt := _PROMPT.search(shown)):
            return EditedLine(shown[prompt.end() :], carried=self.carried)
        if self.text and self.text.rstrip() not in shown:
            return replace(self, starts=(*self.starts, len(self.left))[-MAX_STARTS:])
        return self

    def _edited(self, stroke: str) -> "EditedLine":
        left, right = self.left, self.right
        match stroke:
            case "\x7f" | "\b":
                left = left[:-1]
            case "\x04" | "\x1b[3~":
                right = right[1:]
            case "\x15":
                left = ""
            case "\x0b":
                right = ""
            case "\x17":
                left = left[: left.rstrip().rfind(" ") + 1]
            case "\x01" | "\x1b[H":
                left, right = "", left + right
            case "\x05" | "\x1b[F":
                left, right = left + right, ""
            case "\x02" | "\x1b[D":
                left, right = left[:-1], left[-1:] + right
            case "\x06" | "\x1b[C":
                left, right = left + right[:1], right[1:]
            case _ if stroke >= " " or stroke == "\t":
                left += stroke
        return replace(self, left=left, right=right, recalled=self.recalled or stroke in _RECALLS)


def after_leaving(strokes: str) -> str:
    """The keys that follow one which may leave an editor or REPL for a shell."""
    leaves = _LEAVES.search(strokes)
    return strokes[leaves.end() :] if leaves else ""


def shell_escapes(typed: str) -> list[str]:
    """The commands in lines such as vi's `:!make` and psql's `\\! ls`."""
    return [found[1] or found[2] for line in typed.split("\r")[:-1] if (found := _SHELL_ESCAPE.search(line))]


def asks_secret(shown: str, line: EditedLine) -> bool:
    echoed = line.text.strip() and shown.rstrip().endswith(line.text.strip())
    return ends_with(ASKS_SECRET, shown[-200:]) and not echoed


def directory_after(script: str, cwd: str) -> str:
    """Only a plain `cd` is followed. After any other, the home folder is assumed."""
    for found in _CD.finditer(script):
        target = (found[1] or "~").strip().strip("'\"")
        plain = _LITERAL.fullmatch(target)
        cwd = "~" if not plain else target if target[0] == "~" else posixpath.join(cwd, target)
    return cwd


def assignments(script: str) -> dict[str, str | None]:
    """The variables that it plainly sets, with None for a value that is computed."""
    values = {name: value.strip("'\"") for name, value in _ASSIGNMENT.findall(script)}
    return {name: value if not value or _LITERAL.fullmatch(value) else None for name, value in values.items()}
