"""A recursive-descent parser of bash, and so of POSIX shell. It never guesses: what it can't read is an error."""

import re
from collections.abc import Callable

from longline.shell.budget import Budget
from longline.shell.syntax import (
    Assignment,
    For,
    Function,
    Node,
    Redirect,
    Redirected,
    Series,
    Simple,
    Test,
    Text,
    Word,
)
from longline.shell.words import ShellSyntaxError, WordReader

_BLANKS = re.compile(r"(?:[ \t]++|\\\n)*+(?:#[^\n]*+)?")
_KEYWORD = re.compile(
    r"(?:if|then|elif|else|fi|for|select|in|while|until|do|done|case|esac|function|time|coproc|[{}!]|\[\[|\]\])"
    r"(?=[ \t\n;&|<>()]|\\\n\s|\Z)"
)
_REDIRECT = re.compile(r"([0-9]{1,9}|\{\w{1,64}\})?(<<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\())|(&>>?)")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*+)(\[[^] \t\n;&|]{0,200}+\])?(\+?)=")
_EMPTY_PARENTHESES = re.compile(r"\([ \t]*+\)")
_TIME_OPTIONS = re.compile(r"(?:[ \t]++-p(?!\S))?(?:[ \t]++--(?!\S))?")
_CLOSERS = frozenset({"then", "elif", "else", "fi", "do", "done", "esac", "}"})
_DECLARATIONS = frozenset({"export", "local", "declare", "typeset", "readonly"})


class Parser(WordReader):
    """Raises ShellSyntaxError, or CommandRefused past the budget."""

    def __init__(self, source: str, budget: Budget) -> None:
        super().__init__(source, budget)
        self._documents: list[Redirect] = []
        self._in_substitution = False

    def script(self) -> Node:
        body = self._list(may_be_empty=True)
        if self.at < len(self.source):
            raise self._unexpected()
        self._read_documents()
        return body

    def line(self) -> Node | None:
        """Reads the next complete line, as a shell does before it runs one."""
        self._skip_lines()
        if self.at >= len(self.source):
            return None
        body = self._list(one_line=True)
        if not self._take("\n") and self.at < len(self.source):
            raise self._unexpected()
        self._read_documents()
        return body

    def substitution_body(self) -> Node:
        outer = self._documents, self._in_substitution
        self._documents, self._in_substitution = [], True
        body = self._list(may_be_empty=True)
        self._expect(")")
        self._documents, self._in_substitution = outer[0] + self._documents, outer[1]
        return body

    # Tokens

    def _peek(self) -> str:
        """Skips blanks and a comment, and returns the next character, or nothing at the end."""
        char = self.source[self.at : self.at + 1]
        if char in " \t\\#" and (blanks := _BLANKS.match(self.source, self.at)):
            self.at = blanks.end()
            return self.source[self.at : self.at + 1]
        return char

    def _take(self, operator: str) -> bool:
        if self._peek() == operator[0] and self.source.startswith(operator, self.at):
            self.at += len(operator)
            return True
        return False

    def _skip_lines(self) -> None:
        while self._take("\n"):
            self.budget.spend()
            self._read_documents()

    def _keyword(self) -> str:
        self._peek()
        match = _KEYWORD.match(self.source, self.at)
        return match[0] if match else ""

    def _take_keyword(self, keyword: str) -> bool:
        return self._keyword() == keyword and self._take(keyword)

    def _expect(self, token: str) -> None:
        if not (self._take(token) if token == ")" else self._take_keyword(token)):
            raise self._unexpected(f"`{token}`")

    def _unexpected(self, wanted: str = "") -> ShellSyntaxError:
        found = self.source[self.at : self.at + 20].partition("\n")[0]
        found = f"`{found}`" if found else "the end of the line"
        return ShellSyntaxError(f"expected {wanted} but found {found}" if wanted else f"did not expect {found}")

    def _required_word(self) -> Word:
        self._peek()
        if word := self.word():
            return word
        raise self._unexpected("a word")

    # Lists and pipelines

    def _list(self, may_be_empty: bool = False, one_line: bool = False) -> Node:
        commands: list[Node] = []
        with self.budget:
            while True:
                if not one_line:
                    self._skip_lines()
                if self._peek() in ");\n" or self._keyword() in _CLOSERS:
                    break
                commands.append(self._and_or())
                if self._take("&"):
                    commands[-1] = Series("background", [commands[-1]])
                elif self.source.startswith((";;", ";&"), self.at) or not (self._take(";") or self._peek() == "\n"):
                    break
        if not commands and not may_be_empty:
            raise self._unexpected("a command")
        return commands[0] if len(commands) == 1 else Series("list", commands)

    def _and_or(self) -> Node:
        first = self._pipeline()
        runs: list[list[Node]] = [[]]
        while (both := self._take("&&")) or self._take("||"):
            self._skip_lines()
            if both:
                runs[-1].append(self._pipeline())
            else:
                runs += [[self._pipeline()], []]
        rest = [Series("maybe", run) for run in runs if run]
        return Series("list", [first, *rest]) if rest else first

    def _pipeline(self) -> Node:
        while (keyword := self._keyword()) in ("!", "time"):
            options = _TIME_OPTIONS.match(self.source, self.at + len(keyword))
            end = options.end() if options else self.at
            if keyword == "time" and self.source.startswith(" -", end):
                break  # Only the program of that name has other options.
            self.budget.spend()
            self.at = end
            if self._peek() in ";\n":
                return Series("list", [])
        stages = [self._command()]
        while self._peek() == "|" and not self.source.startswith("||", self.at):
            self.at += 2 if self.source.startswith("|&", self.at) else 1
            self._skip_lines()
            stages.append(self._command())
        return Series("pipeline", stages) if len(stages) > 1 else stages[0]

    # Commands

    def _command(self) -> Node:
        self.budget.count_command()
        keyword = self._keyword()
        start = self.at
        if keyword in _COMPOUNDS:
            self.at += len(keyword)
            with self.budget:
                body = _COMPOUNDS[keyword](self)
        elif keyword and keyword != "time":
            raise self._unexpected()
        elif not self.source.startswith("(", start):
            return self._simple()
        elif arithmetic := self.arithmetic():
            body = Test([Word([arithmetic], self.source[start : self.at])])
        else:
            self.at += 1
            body = Series("subshell", [self._list()])
            self._expect(")")
        redirects: list[Redirect] = []
        while self._peek() and (redirect := self._redirect()):
            redirects.append(redirect)
        return Redirected(body, redirects, self.source[start : self.at].strip()) if redirects else body

    def _simple(self) -> Node:
        command, start = Simple(), self.at
        end = start
        while (char := self._peek()) not in "\n;|)":
            if char in "<>&0123456789{" and (redirect := self._redirect()):
                command.redirects.append(redirect)
            elif (command.declares or not command.words) and (match := _ASSIGNMENT.match(self.source, self.at)):
                command.assignments.append(self._assignment(match))
            elif word := self.word():
                if not command.words:
                    command.declares = word.text in _DECLARATIONS
                command.words.append(word)
            elif char == "(" and command.words and command.words[0].text == self.source[start:end]:
                return self._function_body(command.words[0], start, needs_parentheses=True)
            else:
                break
            end = self.at
        if end == start:
            raise self._unexpected("a command")
        command.text = self.source[start:end]
        return command

    def _assignment(self, match: re.Match[str]) -> Assignment:
        name, subscript, append = match.groups("")
        self.budget.spend()
        self.at = match.end()
        values = [Word(self.nested(subscript).quoted_text(""), subscript)] if subscript else []
        if not self.source.startswith("(", self.at):
            return Assignment(name, [*values, self.word() or Word([], "")], not subscript and not append)
        self.at += 1
        self._skip_lines()
        while not self._take(")"):
            values.append(self._required_word())
            self._skip_lines()
        return Assignment(name, values, False)

    def _redirect(self) -> Redirect | None:
        match = _REDIRECT.match(self.source, self.at)
        if not match:
            return None
        self.at = match.end()
        if match[0][-1] != "&" and self._peek().isdigit() and _REDIRECT.match(self.source, self.at):
            raise self._unexpected("a file name")
        redirect = Redirect(match[1] or "", match[2] or match[3], self._required_word())
        if redirect.operator in ("<<", "<<-"):
            self._documents.append(redirect)
        return redirect

    def _read_documents(self) -> None:
        documents, self._documents = self._documents, []
        for redirect in documents:
            parts = [part for part in redirect.target.parts if isinstance(part, Text)]
            if len(parts) < len(redirect.target.parts):
                raise ShellSyntaxError("a here-document's delimiter holds an expansion")
            quoted = any(part.quoted for part in parts)
            body = self._document("".join(part.value for part in parts), quoted, redirect.operator == "<<-")
            redirect.target = Word([Text(body, True)] if quoted else self.nested(body).quoted_text(""), body)

    def _document(self, delimiter: str, quoted: bool, strip_tabs: bool) -> str:
        source, start = self.source, self.at
        lines: list[str] = []
        continued: list[str] = []
        while self.at < len(source):
            end = source.find("\n", self.at)
            end = len(source) if end < 0 else end
            line, self.at = source[self.at : end], min(end + 1, len(source))
            if strip_tabs and not continued:
                line = line.lstrip("\t")
            if not quoted and (len(line) - len(line.rstrip("\\"))) % 2:
                continued.append(line[:-1])
                continue
            line, continued = "".join([*continued, line]), []
            if line == delimiter:
                break
            if self._in_substitution and line.startswith(delimiter) and ")" in line[len(delimiter) :]:
                self.at = end - len(line) + len(delimiter)  # bash takes `EOF)` as the end of both
                break
            lines.append(line + "\n")
        self.budget.spend(self.at - start)
        return "".join(lines + continued)

    # Compound commands, each entered just after its keyword

    def _closed_by(self, keyword: str) -> Node:
        body = self._list()
        self._expect(keyword)
        return body

    def _group(self) -> Node:
        return self._closed_by("}")

    def _if(self) -> Node:
        steps = [self._closed_by("then"), Series("maybe", [self._list()])]
        while self._take_keyword("elif"):
            steps.append(Series("maybe", [self._closed_by("then"), self._list()]))
        if self._take_keyword("else"):
            steps.append(Series("maybe", [self._list()]))
        self._expect("fi")
        return Series("list", steps)

    def _while(self) -> Node:
        return Series("loop", [self._closed_by("do"), self._closed_by("done")])

    def _for(self) -> Node:
        self._peek()
        if arithmetic := self.arithmetic():
            return Series("loop", [Test([Word([arithmetic], "")]), self._for_body()])
        name = self._required_word().text
        self._skip_lines()
        words: list[Word] | None = None
        if self._take_keyword("in"):
            words = []
            while self._peek() not in ";\n":
                words.append(self._required_word())
        return For(name, words, self._for_body())

    def _for_body(self) -> Node:
        self._take(";")
        self._skip_lines()
        if self._take_keyword("{"):
            return self._group()
        self._expect("do")
        return self._closed_by("done")

    def _case(self) -> Node:
        steps: list[Node] = [Test([self._required_word()])]
        self._skip_lines()
        self._expect("in")
        self._skip_lines()
        while not self._take_keyword("esac"):
            self._take("(")
            patterns = [self._required_word()]
            while self._take("|"):
                patterns.append(self._required_word())
            self._expect(")")
            steps.append(Series("maybe", [Test(patterns), self._list(may_be_empty=True)]))
            if not (self._take(";;&") or self._take(";;") or self._take(";&")):
                self._expect("esac")
                break
            self._skip_lines()
        return Series("list", steps)

    def _condition(self) -> Node:
        words: list[Word] = []
        self._skip_lines()
        while not self._take_keyword("]]"):
            if word := self.word(regex=bool(words) and words[-1].text == "=~"):
                words.append(word)
            elif any(self._take(operator) for operator in ("&&", "||", "(", ")", "<", ">")):
                self.budget.spend()
            else:
                raise self._unexpected("`]]`")
            self._skip_lines()
        return Test(words)

    def _function(self) -> Node:
        start = self.at - len("function")
        return self._function_body(self._required_word(), start, needs_parentheses=False)

    def _function_body(self, name: Word, start: int, needs_parentheses: bool) -> Node:
        self._peek()
        if parentheses := _EMPTY_PARENTHESES.match(self.source, self.at):
            self.at = parentheses.end()
        elif needs_parentheses:
            raise self._unexpected()
        self._skip_lines()
        if self._keyword() not in _COMPOUNDS and self._peek() != "(":
            raise self._unexpected("a function's body")
        return Function(name.text, self._command(), self.source[start : self.at].strip())

    def _coprocess(self) -> Node:
        if name := re.compile(r"[ \t]++\w++[ \t]++(?=\{\s|\()").match(self.source, self.at):
            self.at = name.end()
        return Series("background", [self._command()])


_COMPOUNDS: dict[str, Callable[[Parser], Node]] = {
    "{": Parser._group,
    "if": Parser._if,
    "while": Parser._while,
    "until": Parser._while,
    "for": Parser._for,
    "select": Parser._for,
    "case": Parser._case,
    "[[": Parser._condition,
    "function": Parser._function,
    "coproc": Parser._coprocess,
}
