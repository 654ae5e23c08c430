"""Expands words as far as is possible without the host: braces, `~`, variables, and simple substitutions."""

import re
from collections.abc import Callable

from longline.guard.state import State
from longline.guard.values import COMPUTED, DOUBT, PIPE, PLAIN, SPLIT, UNSET, is_certain, is_literal, likely
from longline.shell.budget import Budget
from longline.shell.syntax import Arithmetic, Node, Parameter, Part, Substitution, Text, Word

MAX_ALTERNATIVES = 256
_BREAK = "\ue010"  # ends a word
_OPEN, _COMMA, _CLOSE = "\ue011", "\ue012", "\ue013"  # unquoted, and so part of a brace expansion
_MARK_BRACES = str.maketrans("{,}", _OPEN + _COMMA + _CLOSE)
_UNMARK_BRACES = str.maketrans(_OPEN + _COMMA + _CLOSE, "{,}")
_BRACES = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*+){_CLOSE}")
_NOT_LITERAL = re.compile(r"^[~*?[]|^-.*[*?[]|[{(]")
_LEADING_GLOB = re.compile(r"[*?[].|\*|[@!+]\(|-[^=]*[*?[]", re.S)
# bash runs a substitution found in a subscript whenever it evaluates the text as a number or a name.
_LIVE_SUBSCRIPT = re.compile(r"\w\[[^]]{0,200}(\$\(|`)")


def hides_code(value: str) -> bool:
    return "[" in value and _LIVE_SUBSCRIPT.search(value) is not None


class Expander:
    def __init__(
        self,
        budget: Budget,
        substitute: Callable[[Node, State], str | None],
        assign: Callable[[str, str, State], None],
        distrust: Callable[[], None],
    ) -> None:
        self._budget = budget
        self._substitute = substitute
        self._assign = assign
        self._distrust = distrust
        self.process_output: str | None = None  # of the last `<(...)`

    def fields(self, words: list[Word], state: State) -> list[str]:
        fields: list[str] = []
        for word in words:
            self._budget.spend(len(word.text))
            part = word.parts[0] if len(word.parts) == 1 else None
            if isinstance(part, Text) and (part.quoted or not _NOT_LITERAL.search(part.value)):
                fields.append(part.value)
            else:
                fields += self._split(word, state)
        return fields

    def string(self, parts: list[Part], state: State) -> str:
        """Expands without splitting, as for an assignment or a here-document."""
        text = "".join(part.value if isinstance(part, Text) else self._value(part, state) for part in parts)
        self._budget.spend(len(text))
        first = parts[0] if parts else None
        return _expand_tilde(text, state) if isinstance(first, Text) and not first.quoted else text

    def _split(self, word: Word, state: State) -> list[str]:
        pieces: list[str] = []
        for part in word.parts:
            if isinstance(part, Text):
                pieces.append(part.value if part.quoted else part.value.translate(_MARK_BRACES))
            elif isinstance(part, Parameter) and part.name == "@" and not part.operator and state.arguments:
                pieces.append(_BREAK.join(state.arguments))
            elif isinstance(part, Arithmetic) or (part.quoted and not _is_list(part)):
                pieces.append(self._value(part, state))
            else:
                value = self._value(part, state)
                pieces.append(re.sub(r"[ \t\n]+", _BREAK, value if is_certain(value) else value + SPLIT))
        text = "".join(pieces)
        self._budget.spend(len(text))
        quoted = [not isinstance(part, Arithmetic) and part.quoted for part in word.parts]
        first = next((part for part in word.parts if not isinstance(part, Text) or part.value), None)
        bare_start = isinstance(first, Text | Parameter | Substitution) and not first.quoted
        fields = []
        for alternative in self._braces(text):
            for field in alternative.split(_BREAK):
                if bare_start and isinstance(first, Text):
                    field = _expand_tilde(field, state)
                if field or any(quoted):
                    globs = bare_start or (field.startswith("-") and not all(quoted))
                    fields.append(DOUBT + field if globs and _LEADING_GLOB.match(field) else field)
        return fields

    def _braces(self, text: str) -> list[str]:
        done: dict[str, None] = {}
        waiting = [text]
        while waiting:
            text = waiting.pop()
            match = _BRACES.search(text)
            if not match:
                done[text.translate(_UNMARK_BRACES)] = None
                continue
            self._budget.spend(len(text))
            choices = _choices(match[1])
            if len(done) > MAX_ALTERNATIVES and len(choices) > 1:
                choices = [COMPUTED + SPLIT]
            waiting += [text[: match.start()] + choice + text[match.end() :] for choice in reversed(choices)]
        return list(done)

    def _value(self, part: Parameter | Substitution | Arithmetic, state: State) -> str:
        if isinstance(part, Parameter):
            value = self._parameter(part, state)
            self._budget.spend(len(value))
            return value
        if isinstance(part, Arithmetic):
            for name in re.findall(r"\b([A-Za-z_]\w*+)\s*+(?:[-+*/%]?=(?!=)|\+\+|--)", self.string(part.parts, state)):
                self._assign(name, PLAIN, state)
            return PLAIN
        output = self._substitute(part.body, state)
        if part.process == ">":
            return "/dev/stdout"  # What reads the other end has just been judged.
        if part.process:
            self.process_output = output
            return PIPE
        return COMPUTED if output is None else output.rstrip("\n")

    def _parameter(self, part: Parameter, state: State) -> str:
        value = state.lookup(part.name)
        if not part.operator:
            return value
        with self._budget:
            operand = self.string(part.operand, state)
        operator = part.operator.lstrip(":")
        missing = value == UNSET or (not likely(value) and part.operator[0] == ":")
        if operator == "?":
            if missing:
                value = state.variables[part.name] = COMPUTED
            return value
        if operator in ("-", "="):
            if not operand and value == COMPUTED and part.name not in state.variables and not state.deferred:
                value = UNSET if part.name.isidentifier() else value  # `${X:-}` is the way around `set -u`
            elif missing:
                value = operand if is_literal(value) else DOUBT + operand
            elif not is_literal(value) and value != PLAIN:
                value = DOUBT + value
            if operator == "=":
                self._assign(part.name, value, state)
            return value
        if operator == "+":
            return DOUBT + operand
        if (operator == "@" and operand == "P") or operand.endswith("]@P"):
            self._distrust()
        if value == UNSET or part.name == "#":
            return value
        if operator == "%" and is_literal(value + operand) and not re.search(r"[*?[]", operand):
            return value.removesuffix(operand)
        if part.operator == "%" and operand == "/*" and is_literal(value) and "/" in value:
            return DOUBT + value.rpartition("/")[0]
        return DOUBT + value if operand in ("[@]", "[*]") else COMPUTED


def _is_list(part: Parameter | Substitution) -> bool:
    """Whether the expansion makes several words even in quotes, as "$@" and "${array[@]}" do."""
    if not isinstance(part, Parameter):
        return False
    return part.name == "@" or (part.name != "#" and any(isinstance(p, Text) and p.value == "@" for p in part.operand))


def _choices(inside: str) -> list[str]:
    if _COMMA in inside:
        return inside.split(_COMMA)
    if re.fullmatch(r"[0-9]++\.\.[0-9]++(\.\.[0-9]++)?", inside):
        return [PLAIN]
    if re.fullmatch(r"[a-z]\.\.[a-z]|[A-Z]\.\.[A-Z]", inside):
        low, high = sorted((ord(inside[0]), ord(inside[-1])))
        return [chr(code) for code in range(low, high + 1)]
    return [COMPUTED if re.fullmatch(r"-?\w++\.\.-?\w++(\.\.-?\w++)?", inside) else "{" + inside + "}"]


def _expand_tilde(text: str, state: State) -> str:
    if not text.startswith("~"):
        return text
    user, slash, rest = text[1:].partition("/")
    if user in ("", "+", "-"):
        return state.lookup({"": "HOME", "+": "PWD", "-": "OLDPWD"}[user]).replace(UNSET, COMPUTED) + slash + rest
    return {state.user: state.home, "root": "/root"}.get(user, f"/home/{user}") + slash + rest
