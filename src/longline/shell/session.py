"""What Longline says to a session's shell, and what it understands of the answers.

The shell is interactive, without a terminal: only such a shell outlives a syntax error, and can be made to abandon a
command line. Its own output, prompts included, goes nowhere. Commands write to two pipes (descriptors 6 and 7) that
`cat` relays to the channel (8 and 9). After a command that may have left a child behind, the pipes are replaced, and
the old ones are drained into nothing: the child neither dies nor talks into a later reply.
"""

import re
import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from longline.shell.quoting import quote, quote_path

SHELL = """exec 8>&1 9>&2 >/dev/null 2>&1; export HISTFILE=/dev/null
case ${BASH_VERSION:+bash}${ZSH_VERSION:+zsh} in
bash) exec "$BASH" --norc --noprofile --noediting +H +m +o history -i ;;
zsh) exec zsh -f -i -o interactivecomments -o rmstarsilent +o banghist +o zle +o monitor +o hup ;;
*) ENV=; exec sh +m -i ;;
esac"""

_RELAYS = """trap '' HUP
relay() { exec 3<"$1"; { cat <&3 >&4 & echo $!; exec >/dev/null 4>&-; wait; exec cat <&3; } & }
exec 4>&8 5>&9 8>&- 9>&-; out=$(exec 5>&-; relay "$1.o"); exec 4>&5 5>&-; err=$(relay "$1.e")
rm -f "$1.o" "$1.e"; echo "$out $err" """

HANG_UP = 'trap "" HUP; "$_ll_own" kill -HUP -$$'
"""As a terminal would at logout."""

_OWN = '"$_ll_own"'  # before a builtin, so that no function of the user's stands in for it
_AWAIT_STOP = f'{_OWN} trap "$_ll_stop" USR1'
_STATE_MAY_CHANGE = re.compile(
    r"=|\(\(|\b(cd|pushd|popd|unset|read|for|select|let|getopts|mapfile|readarray|printf|declare|typeset)\b"
)
_DEFINES = re.compile(r"([\w.:+-]{1,80})\s{0,8}\(\s{0,8}\)|\bfunction\s{1,8}([\w.:+-]{1,80})")
_FUNCTION = re.compile(r"^([\w.:+-]+)(?: ?\(\) ?)?$", re.MULTILINE)
_ENTRY = re.compile(r"""(?:\$'(?:\\.|[^'\\])*+'|'[^']*+'|"(?:\\.|[^"\\])*+"|\\.|[^\n])++""", re.DOTALL)
_VOLATILE = ("_", "PWD")  # the guard follows these itself
MAX_VALUE_CHARS = 1000


@dataclass(frozen=True, eq=False)
class ShellState:
    cwd: str
    variables: Mapping[str, str | None] = field(default_factory=dict)
    """None where the value is too intricate to be sure of."""
    functions: frozenset[str] = frozenset()


def _word(marker: str) -> str:
    """Split by quotes, so that `set -x` and `set -v` don't print the marker itself."""
    return f"'{marker[:4]}'{marker[4:]}"


def _tool(arguments: str) -> str:
    """One of our own helpers, whatever the user has since done to PATH or defined as a function."""
    return f"PATH=$_ll_path \\command {arguments}"


def set_up(token: str) -> str:
    """`_ll_code` is empty while a command runs, and only then does SIGUSR1 interrupt the shell.

    If a trap interrupts bash while it waits for input, it runs again what earlier lines have left in its buffer.
    """
    interrupt = f'case ${{_ll_code-}} in "") _ll_code=130; {_OWN} trap - INT; {_OWN} kill -INT $$ ;; esac'
    return (
        f"_ll_path=$PATH _ll_pipe=${{TMPDIR:-/tmp}}/longline-{token} _ll_code=0 PS1= PS2=; "
        "unset HISTFILE TMOUT; "
        # After an error, dash and ash drop their pending input, unless `command` has caught it.
        '_ll_own=command; [ -z "$BASH_VERSION$ZSH_VERSION" ] || _ll_own=builtin; '
        # An interactive shell goes on if its child survives a SIGINT, so the shell interrupts itself once that is gone.
        f"_ll_stop='{interrupt}'; {_AWAIT_STOP}; trap '{HANG_UP}' EXIT\n" + new_pipes()
    )


def new_pipes() -> str:
    """Without a writable temporary folder, commands write to the channel itself."""
    relays = _tool(f'sh -c {quote(_RELAYS)} sh "$_ll_pipe" 6>&- 7>&- </dev/null')
    pipes = _tool('mkfifo -m 600 "$_ll_pipe.o" "$_ll_pipe.e"')
    return (
        f'{_OWN} kill -9 "${{_ll_cats% *}}" "${{_ll_cats#* }}"; _ll_cats=; '
        f'if {pipes}; then exec 6<>"$_ll_pipe.o" 7<>"$_ll_pipe.e"; _ll_cats=$({relays}); else exec 6>&8 7>&9; fi\n'
    )


def command_line(start: str, command: str, cwd: str | None, stdin: str | None, shielded: Collection[str] | None) -> str:
    """With `shielded`, it runs in a subshell where those names are not functions."""
    run = f"{_OWN} eval {quote(command)}"
    if cwd:
        run = f"{_OWN} cd {quote_path(cwd)} && {run}"
    if shielded is not None:
        unset = f"{_OWN} unset -f _ll {' '.join(map(quote, shielded))}"
        # zsh fails for a name that is no function, and bash only for a function that is read-only.
        shield = f"case ${{BASH_VERSION:+bash}} in bash) {unset} || {_OWN} exit 126 ;; *) {unset} 2>/dev/null ;; esac"
        run = f"( {shield}; {_OWN} hash -r; {run} )"
    source, feed = "/dev/null", ""
    if stdin:
        source = '"$_ll_pipe.i"'
        writer = f"{{ {_tool(f'rm -f {source}')}; {_OWN} printf %s {quote(stdin)}; }} >{source} 6>&- 7>&- 8>&- 9>&-"
        feed = f"{_tool(f'mkfifo -m 600 {source}')} 2>&7 && ( {writer} & ) && "
    return (
        f'_ll_code=; {_OWN} echo {_word(start)} "$$ ${{_ll_cats#* }}" >&6; {_OWN} echo {_word(start)} >&7; '
        f"{feed}{{ {run}; }} <{source} >&6 2>&7 6>&- 7>&- 8>&- 9>&-; _ll_code=$?\n"
    )


def trailer(end: str, *, with_state: bool) -> str:
    """What is meant for one script ends with it.

    Under `set -e` or `set -u`, a later command's first miss would end the session. Under a trap, or with arguments
    that the guard doesn't know, it would do more than was judged.
    """
    state = f"{_OWN} unalias -a; {_OWN} set >&6; case ${{ZSH_VERSION:+zsh}} in zsh) {_OWN} typeset +f >&6 ;; esac; "
    return (
        f'{_OWN} printf \'%s%s\\n%s\\0\' {_word(end)} "${{_ll_code:=$?}}" "$PWD" >&6; '
        f"{_OWN} set +eu --; {_AWAIT_STOP}; {_OWN} trap - ERR DEBUG; "
        f"{state * with_state}{_OWN} printf %s {_word(end)} >&7; {_OWN} printf %s {_word(end)} >&6\n"
    )


def can_interrupt(command: str) -> bool:
    """A command that traps the signal itself would go on with its next line."""
    return not ("trap" in command and "USR1" in command.upper())


def may_change_state(command: str) -> bool:
    """For a command that only reads: whether it might still set a variable."""
    return bool(_STATE_MAY_CHANGE.search(command))


def read_trailer(text: str, command: str, before: ShellState) -> tuple[int, ShellState]:
    code, _, rest = text.partition("\n")
    cwd, _, listing = rest.partition("\0")
    if not listing:
        return int(code), before if cwd == before.cwd else ShellState(cwd, before.variables, before.functions)
    # dash can't list its functions, so those that were seen being defined count too.
    defined = {first or second for first, second in _DEFINES.findall(command)}
    return int(code), ShellState(cwd, _variables(listing), before.functions.union(_FUNCTION.findall(listing), defined))


def _variables(listing: str) -> dict[str, str | None]:
    """A line inside a quoted value is no assignment, and nor is one in the functions that bash lists last."""
    variables = {}
    for entry in _ENTRY.finditer(listing):
        name, assigned, value = entry[0].partition("=")
        if not assigned and name.endswith(" () "):
            break
        if assigned and name.isidentifier() and name not in _VOLATILE and not name.startswith("_ll"):
            variables[name] = _value(value)
    return variables


def _value(quoted: str) -> str | None:
    if len(quoted) <= MAX_VALUE_CHARS and not quoted.startswith(("(", "$'")):
        with suppress(ValueError):
            return " ".join(shlex.split(quoted)) if "'" in quoted or "\\" in quoted else quoted
    return None
