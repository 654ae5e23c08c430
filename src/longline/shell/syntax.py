"""The tree that the parser returns. It keeps what decides which commands run, and drops the rest."""

from __future__ import annotations


class Text:
    """Literal characters, with quotes and escapes already removed."""

    __slots__ = ("quoted", "value")

    def __init__(self, value: str, quoted: bool) -> None:
        self.value = value
        self.quoted = quoted


class Parameter:
    """`$name` or `${name<operator><operand>}`. Lengths, subscripts and indirection have the operator `[]`."""

    __slots__ = ("name", "operand", "operator", "quoted")

    def __init__(self, name: str, quoted: bool, operator: str = "", operand: list[Part] | None = None) -> None:
        self.name = name
        self.quoted = quoted
        self.operator = operator
        self.operand = operand or []


class Substitution:
    """`$(body)` or backticks; if `process` is `<` or `>`, a process substitution."""

    __slots__ = ("body", "process", "quoted")

    def __init__(self, body: Node, quoted: bool, process: str = "") -> None:
        self.body = body
        self.quoted = quoted
        self.process = process


class Arithmetic:
    __slots__ = ("parts",)

    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts


class Word:
    __slots__ = ("parts", "text")

    def __init__(self, parts: list[Part], text: str) -> None:
        self.parts = parts
        self.text = text


class Assignment:
    """`name=value`. Appending, subscripts and arrays are not `plain`; `values` then holds each word involved."""

    __slots__ = ("name", "plain", "values")

    def __init__(self, name: str, values: list[Word], plain: bool) -> None:
        self.name = name
        self.values = values
        self.plain = plain


class Redirect:
    """For a here-document, `target` is its body."""

    __slots__ = ("descriptor", "operator", "target")

    def __init__(self, descriptor: str, operator: str, target: Word) -> None:
        self.descriptor = descriptor
        self.operator = operator
        self.target = target


class Simple:
    """The assignments of `export` and its kin are in `assignments` too, which makes it `declares`."""

    __slots__ = ("assignments", "declares", "redirects", "text", "words")

    def __init__(self) -> None:
        self.assignments: list[Assignment] = []
        self.words: list[Word] = []
        self.redirects: list[Redirect] = []
        self.declares = False
        self.text = ""


class Series:
    """Commands of one `kind`.

    `list` runs them in turn, `pipeline` joins them with `|`, `subshell` and `background` run them in a copy of the
    shell, `maybe` may stop before any of them (`&&`, `||`, a branch), and `loop` may run them any number of times.
    """

    __slots__ = ("commands", "kind")

    def __init__(self, kind: str, commands: list[Node]) -> None:
        self.kind = kind
        self.commands = commands


class For:
    """`words` is None when the loop goes over the positional parameters."""

    __slots__ = ("body", "name", "words")

    def __init__(self, name: str, words: list[Word] | None, body: Node) -> None:
        self.name = name
        self.words = words
        self.body = body


class Test:
    """Words that are expanded but not run: `[[ ]]`, `(( ))`, and the subject and patterns of `case`."""

    __slots__ = ("words",)

    def __init__(self, words: list[Word]) -> None:
        self.words = words


class Function:
    __slots__ = ("body", "name", "text")

    def __init__(self, name: str, body: Node, text: str) -> None:
        self.name = name
        self.body = body
        self.text = text


class Redirected:
    """A compound command with redirections."""

    __slots__ = ("body", "redirects", "text")

    def __init__(self, body: Node, redirects: list[Redirect], text: str) -> None:
        self.body = body
        self.redirects = redirects
        self.text = text


Part = Text | Parameter | Substitution | Arithmetic
Node = Simple | Series | For | Test | Function | Redirected
