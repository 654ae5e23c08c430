"""ssh_config files as blocks of lines, with their includes in place. Nothing here depends on the host."""

import glob
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from longline.config.setting import Setting
from longline.config.text_file import Inputs, decoded, read_bytes
from longline.core.errors import ConfigError
from longline.core.text import printable

MAX_DEPTH = 16
_LINE = re.compile(r"([^\s=#][^\s=]*)\s*=?\s*(.*)")
_PIECE = re.compile(r"""\\(["'\\ ])|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([ \t]+)|([^"'])""")
_ESCAPE = re.compile(r"""\\(["'\\])""")


@dataclass(frozen=True)
class Line:
    keyword: str
    """In lower case."""
    setting: Setting
    """The rest of the line as it was written."""

    def words(self) -> list[str]:
        """The arguments as ssh splits them: quotes group, and a word that starts with # ends the line."""
        text, at = self.setting.text(), 0
        words: list[str] = []
        between = True
        while at < len(text) and not (between and text[at] == "#"):
            piece = _PIECE.match(text, at)
            if not piece:
                raise self.setting.error("has a quote that is not closed", "Close it.")
            at = piece.end()
            if between and not piece[4]:
                words.append("")
            between = bool(piece[4])
            if not between:
                words[-1] += piece[1] or piece[5] or _ESCAPE.sub(r"\1", piece[2] or piece[3] or "")
        if not words:
            raise self.setting.error("has no value", "Give it one, or remove the line.")
        return words

    def word(self) -> str:
        first, *others = self.words()
        if others:
            raise self.setting.error("takes one value", "Put a value that holds a space in double quotes.")
        return first


class Patterns:
    """Names with * and ?. One that starts with ! vetoes the rest."""

    def __init__(self, patterns: list[str]) -> None:
        self.names = [each for each in patterns if not re.search("^!|[*?]", each)]
        self._wanted = _any_of([each for each in patterns if each not in self.names and not each.startswith("!")])
        self._vetoed = _any_of([each[1:] for each in patterns if each.startswith("!")])

    def match(self, name: str) -> bool:
        wanted = name in self.names or (self._wanted and self._wanted.fullmatch(name))
        return bool(wanted) and not (self._vetoed and self._vetoed.fullmatch(name))


def _any_of(patterns: list[str]) -> re.Pattern[str] | None:
    choices = [re.escape(each).replace(r"\*", ".*").replace(r"\?", ".") for each in patterns]
    return re.compile("|".join(choices)) if choices else None


@dataclass
class Block:
    condition: Patterns | Line | None = None
    """A Host line's patterns, a Match line, or None at the top of a file."""
    body: "list[Line | Block]" = field(default_factory=list)


class Reader:
    def __init__(self) -> None:
        self.inputs: Inputs = {}
        self.final_pass = False
        """Whether some `Match final`, applicable or not, asks for the files to be gone through twice."""

    def read(self, path: Path, folder: Path, *, trusted: bool = False, depth: int = 0) -> list[Block]:
        """`folder` is where a relative Include starts. A file that the user named is `trusted` whatever its mode."""
        blocks = [Block()]
        for number, text in enumerate(self._text(path, trusted).split("\n"), 1):
            if not (parts := _LINE.fullmatch(text.strip())):
                continue
            line = Line(parts[1].lower(), Setting(parts[2], f"{path}:{number}", parts[1], Path.cwd()))
            if line.keyword == "host":
                blocks.append(Block(Patterns(line.words())))
            elif line.keyword == "match":
                blocks.append(Block(line))
                self.final_pass |= any(word.lower() in ("final", "!final") for word in line.words())
            elif line.keyword == "include":
                blocks[-1].body += self._included(line, folder, depth + 1)
            else:
                blocks[-1].body.append(line)
        return blocks

    def _included(self, line: Line, folder: Path, depth: int) -> list[Block]:
        if depth > MAX_DEPTH:
            raise line.setting.error(
                f"nests too deeply: over {MAX_DEPTH} levels", "Check that no file includes itself."
            )
        patterns = [os.path.join(glob.escape(str(folder)), os.path.expanduser(word)) for word in line.words()]
        paths = [Path(name) for pattern in patterns for name in sorted(glob.glob(pattern)) if os.path.isfile(name)]
        return [block for path in paths for block in self.read(path, folder, depth=depth)]

    def _text(self, path: Path, trusted: bool) -> str:
        data, status = read_bytes(path), path.stat()
        if (
            sys.platform != "win32"
            and not trusted
            and (status.st_mode & 0o002 or status.st_uid not in (0, os.getuid()))
        ):
            raise ConfigError(
                printable(f"{path} can be changed by another user, and it can name commands to run."),
                "Make it yours, with mode 600. `ssh` refuses it too.",
            )
        if path.is_file():  # a pipe can be read only once
            self.inputs[path] = data
        return decoded(data, path, "surrogateescape")  # ssh takes a comment in any encoding
