"""Reads one word of bash: its quotes, escapes and expansions. The grammar around words is in `parser`."""

import re
from abc import ABC, abstractmethod
from typing import Self

from longline.shell.budget import Budget
from longline.shell.syntax import Arithmetic, Node, Parameter, Part, Substitution, Text, Word

_BARE = re.compile(r"""[^ \t\n;&|<>()'"\\$`]+""")
_IN_QUOTES = re.compile(r'[^"\\$`]+')
_IN_BRACKETS = re.compile(r"""[^][(){}'"\\$`<>]+""")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[-0-9@*#?$!]")
_BRACED_NAME = re.compile(r"([#!](?=[\w@*#]))?([A-Za-z_][A-Za-z0-9_]*|[0-9]+|[-@*#?$!])(:?[-=?+]|##?|%%?|@)?")
_ANSI_BODY = re.compile(r"(?:[^'\\]++|\\.)*+'", re.S)
_BACKTICK_BODY = re.compile(r"(?:[^`\\]++|\\.)*+`", re.S)
_ESCAPE = r"(?s)\\([0-7]{1,3}|x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|.)"
_ESCAPED = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


class ShellSyntaxError(Exception):
    pass


def decode_escapes(text: str) -> str:
    """Decodes backslash escapes as `$'...'` and `printf` do."""

    def decode(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "01234567":
            return chr(int(code, 8) & 0xFF)
        if len(code) > 1:
            return chr(min(int(code[1:], 16), 0x10FFFF))
        return _ESCAPED.get(code, match[0])

    return re.sub(_ESCAPE, decode, text) if "\\" in text else text


class WordReader(ABC):
    def __init__(self, source: str, budget: Budget) -> None:
        self.source = source
        self.at = 0
        self.budget = budget
        self._not_arithmetic: set[int] = set()

    @abstractmethod
    def substitution_body(self) -> Node:
        """Reads commands up to and including the closing parenthesis."""

    @abstractmethod
    def script(self) -> Node:
        """Reads commands to the end of the source."""

    def nested(self, source: str) -> Self:
        self.budget.spend(len(source))
        return type(self)(source, self.budget)

    def word(self, regex: bool = False) -> Word | None:
        """Reads the word at the cursor, if there is one. After `=~`, parentheses and bars belong to it."""
        source, start = self.source, self.at
        parts: list[Part] = []
        while self.at < len(source):
            self.budget.spend()
            if bare := _BARE.match(source, self.at):
                parts.append(Text(bare[0], False))
                self.at = bare.end()
            char = source[self.at : self.at + 1]
            if char in " \t\n;&)":
                break
            if char in "'\"\\$`":
                self._special(parts, False)
            elif char == "(" and (regex or (bare and bare[0][-1] in "?*+@!")):
                self.at += 1
                parts += [Text("(", False), *self.bracketed("(", ")", False), Text(")", False)]
            elif char == "|" and regex:
                self.at += 1
            elif not self._process_substitution(parts):
                break
        return Word(parts, source[start : self.at]) if self.at > start else None

    def quoted_text(self, closer: str) -> list[Part]:
        """Reads the inside of double quotes or, with no `closer`, a whole here-document."""
        source = self.source
        parts: list[Part] = [Text("", True)]
        while True:
            self.budget.spend()
            if run := _IN_QUOTES.match(source, self.at):
                parts.append(Text(run[0], True))
                self.at = run.end()
            char = source[self.at : self.at + 1]
            if char == closer:
                self.at += len(closer)
                return parts[1:] or parts
            if not char:
                raise ShellSyntaxError("a double quote is never closed")
            if char == '"' or (char == "\\" and source[self.at + 1 : self.at + 2] not in "$`\\\n" + closer):
                parts.append(Text(char, True))
                self.at += 1
            else:
                self._special(parts, True)

    def bracketed(self, opener: str, closer: str, quoted: bool) -> list[Part]:
        """Reads up to and including the `closer` that matches an opener already passed."""
        source, depth = self.source, 0
        parts: list[Part] = []
        with self.budget:
            while True:
                run = _IN_BRACKETS.match(source, self.at)
                self.budget.spend(len(run[0]) if run else 0)
                if run:
                    parts.append(Text(run[0], quoted))
                    self.at = run.end()
                char = source[self.at : self.at + 1]
                if not char:
                    raise ShellSyntaxError(f"a closing {closer} is missing")
                if char in "'\"\\$`":
                    self._special(parts, quoted)
                elif quoted or not self._process_substitution(parts):
                    self.at += 1
                    if char == closer and not depth:
                        return parts
                    depth += (char == opener) - (char == closer)
                    parts.append(Text(char, quoted))

    def arithmetic(self) -> Arithmetic | None:
        """Reads `((...))` at the cursor, or stays put if the parentheses turn out to be two subshells."""
        start = self.at
        if not self.source.startswith("((", start) or start in self._not_arithmetic:
            return None
        self.at += 2
        parts = self.bracketed("(", ")", True)
        if self.source.startswith(")", self.at):
            self.at += 1
            return Arithmetic(parts)
        self._not_arithmetic.add(start)
        self.at = start
        return None

    def _process_substitution(self, parts: list[Part]) -> bool:
        if not self.source.startswith(("<(", ">("), self.at):
            return False
        direction = self.source[self.at]
        self.at += 2
        parts.append(Substitution(self.substitution_body(), True, direction))
        return True

    def _special(self, parts: list[Part], quoted: bool) -> None:
        source = self.source
        char = source[self.at]
        self.at += 1
        if char == "$":
            self._dollar(parts, quoted)
        elif char == '"':
            parts += self.quoted_text('"')
        elif char == "'":
            end = source.find("'", self.at)
            if end < 0:
                raise ShellSyntaxError("a single quote is never closed")
            text, self.at = source[self.at : end], end + 1
            # Within "${x:-'...'}" and arithmetic, single quotes hide a closing bracket but not a substitution.
            parts += self.nested(f"'{text}'").quoted_text("") if quoted else [Text(text, True)]
        elif char == "`":
            body = re.sub(r'\\([$`\\"])' if quoted else r"\\([$`\\])", r"\1", self._until(_BACKTICK_BODY, "backtick"))
            parts.append(Substitution(self.nested(body).script(), quoted))
        else:
            escaped = source[self.at : self.at + 1]
            self.at += len(escaped)
            if escaped != "\n":
                parts.append(Text(escaped or "\\", True))

    def _until(self, body: re.Pattern[str], what: str) -> str:
        match = body.match(self.source, self.at)
        if not match:
            raise ShellSyntaxError(f"a {what} is never closed")
        self.at = match.end()
        return match[0][:-1]

    def _dollar(self, parts: list[Part], quoted: bool) -> None:
        source = self.source
        while source.startswith("\\\n", self.at):
            self.at += 2
        char = source[self.at : self.at + 1]
        if name := _NAME.match(source, self.at):
            self.at = name.end()
            parts.append(Parameter(name[0], quoted))
        elif arithmetic := self.arithmetic():
            parts.append(arithmetic)
        elif char == "(":
            self.at += 1
            parts.append(Substitution(self.substitution_body(), quoted))
        elif char == "{":
            parts.append(self._braced(quoted))
        elif char == "[":
            self.at += 1
            parts.append(Arithmetic(self.bracketed("[", "]", True)))
        elif char == "'" and not quoted:
            self.at += 1
            parts.append(Text(decode_escapes(self._until(_ANSI_BODY, "single quote")).partition("\0")[0], True))
        elif char != '"' or quoted:
            parts.append(Text("$", quoted))

    def _braced(self, quoted: bool) -> Parameter:
        match = _BRACED_NAME.match(self.source, self.at + 1)
        if not match:
            raise ShellSyntaxError("a ${...} has no name")
        self.at = match.end()
        prefix, name, operator = match.groups("")
        operand = self.bracketed("", "}", quoted or not operator)
        if prefix == "#":
            return Parameter("#", quoted, "[]", operand)
        return Parameter(name, quoted, "[]" if prefix or (operand and not operator) else operator, operand)
