"""Commands that change the shell's own state, and those whose output the guard can foresee."""

import posixpath
import re

from longline.guard import paths
from longline.guard.call import Call
from longline.guard.expansion import hides_code
from longline.guard.findings import COMPUTED_CODE, COMPUTED_OPTION, READ, UNKNOWN, WRITE, Finding
from longline.guard.options import Options, names
from longline.guard.rules.kinds import OPAQUE, Flags, Table
from longline.guard.state import State
from longline.guard.values import (
    COMPUTED,
    DOUBT,
    PIPE,
    PLAIN,
    SPLIT,
    UNSET,
    could_be_option,
    is_certain,
    is_literal,
    likely,
)
from longline.shell.words import decode_escapes

_STDIN = ("-", "/dev/stdin", PIPE)


def _cd(call: Call) -> Finding:
    state = call.state
    # An unquoted variable that is unset leaves no argument, and `cd` then goes home.
    operands = [arg for arg in Options(call.args).operands if likely(arg) or SPLIT not in arg]
    target = operands[0] if operands else state.lookup("HOME")
    if target == "-" or call.program == "popd":
        target = state.variables.get("OLDPWD", COMPUTED)
    state.variables["OLDPWD"] = state.lookup("PWD")
    if likely(target):
        place = paths.resolve(target, state.cwd)
        known = place.startswith("/") and not likely(target).startswith(COMPUTED) and len(place) < 4096
        vital = state.cwd if state.cwd and paths.tree(state.cwd, state.home) else state.cwd_if_cd_failed
        unchecked = call.program == "cd" and is_literal(target) and not state.stops_on_error
        state.unchecked_cd = (place, vital) if vital and unchecked and not _surely_exists(place, state) else None
        state.cwd = place if known else None
    return READ


def _surely_exists(place: str, state: State) -> bool:
    known = (state.cwd or "", "/tmp", "/var/tmp", "/var/log", *state.directories)
    return any(f"{directory}/".startswith(f"{place}/") for directory in known)


def _set(call: Call) -> Finding:
    options = Options(call.args, "-o", in_order=True)
    if options.has("-u") or "nounset" in options.all("-o"):
        call.state.trusts_variables = True
    call.state.stops_on_error |= options.has("-e") or "errexit" in options.all("-o")
    if options.operands and options.operands[0].startswith("+"):
        call.state.stops_on_error &= not {"+e", "+eu", "+ex", "errexit"} & set(options.operands)
        call.state.trusts_variables = call.state.trusts_variables and not {"+u", "+eu", "nounset"} & set(call.args)
    elif options.operands:
        call.state.arguments = [DOUBT + operand for operand in options.operands]
    # These export every later assignment, or change how later lines are read.
    risky = options.has("-a -k -H") or names("allexport keyword histexpand").intersection(call.args)
    return UNKNOWN if risky or options.uncertain else READ


def _shift(call: Call) -> Finding:
    call.state.arguments = None
    return READ


def _declare(call: Call) -> Finding:
    """The walk has already made the assignments that are spelled out."""
    options = Options(call.args)
    if options.has("-p -F") or (options.has("-f") and call.program != "export"):
        return READ
    for operand in options.operands:
        name, equals, value = operand.partition("=")
        call.state.trusts_variables |= not is_certain(name)  # as in `export $(cat .env)`
        exported = call.program == "export" or options.has("-x")
        call.engine.assign(name, value if equals else call.state.lookup(name), call.state, exported)
    return UNKNOWN if options.has("-n -f -l -u") or options.uncertain else READ


def _unset(call: Call) -> Finding:
    for name in Options(call.args).operands:
        call.engine.assign(name, UNSET, call.state)
    return READ


def _read(call: Call) -> Finding:
    values = "-a -d -i -n -N -p -t -u" if call.program == "read" else "-d -n -O -s -u -C -c"
    options = Options(call.args, values)
    whole_line = len(options.operands) == 1 and options.given.keys() <= {"-r"}
    for name in options.operands + options.all("-a") or ["REPLY"]:
        call.engine.assign(name, _line_of(call.stdin) if whole_line else COMPUTED, call.state)
    return UNKNOWN if options.has("-C") else READ


def _line_of(text: str | None) -> str:
    line = re.fullmatch(r"([^\s\\]{1,4096}+)\n?", text or "")
    return line[1] if line else COMPUTED


def _getopts(call: Call) -> Finding:
    for name in [*call.args[1:2], "OPTARG"]:
        call.engine.assign(name, COMPUTED, call.state)
    return READ


def _let(call: Call) -> Finding:
    for arg in call.args:
        if name := re.match(r"\w++(?=[-+*/]?=|\+\+|--)", arg):
            call.engine.assign(name[0], PLAIN, call.state)
    return _test(call)


def _test(call: Call) -> Finding:
    return COMPUTED_CODE if any(map(hides_code, call.args)) else READ


def _eval(call: Call) -> Finding:
    source = " ".join(call.args)
    call.shell(source, call.state)
    call.state.trusts_variables = call.state.trusts_variables or not is_certain(source)
    return READ


def _source(call: Call) -> Finding:
    fed = call.stdin if call.args and call.args[0] in _STDIN else None
    if fed is not None:
        call.stdin = None
        call.shell(fed, call.state)
    call.state.trusts_variables = True
    return READ if fed is not None or call.args in (["/etc/os-release"], ["/etc/lsb-release"]) else UNKNOWN


def _trap(call: Call) -> Finding:
    operands = Options(call.args, in_order=True).operands
    if len(operands) < 2 or operands[0] in ("-", ""):
        return READ
    call.shell(operands[0], call.state.later())
    return READ


def _alias(call: Call) -> Finding:
    if all("=" not in arg and is_literal(arg) for arg in call.args):
        return READ
    call.engine.understood = False
    return UNKNOWN


def _echo(call: Call) -> Finding:
    args, flags = call.args, ""
    if args and re.fullmatch(r"-[neE]++", args[0]):
        flags, args = args[0], args[1:]
    text = " ".join(args)
    # Some shells decode escapes unasked.
    call.output = decode_escapes(text) if "e" in flags else DOUBT * ("\\" in text) + text
    call.output += "" if "n" in flags else "\n"
    return READ


def _printf(call: Call) -> Finding:
    options = Options(call.args, "-v", in_order=True)
    if name := options.last("-v"):
        call.engine.assign(name, COMPUTED, call.state)
    elif options.operands:
        template, *args = options.operands
        pieces = decode_escapes(template).split("%s")
        slots = len(pieces) - 1
        if not any("%" in piece for piece in pieces) and len(template) * len(args) < 1 << 16:
            rounds = [args[at : at + slots] for at in range(0, len(args) or 1, slots)] if slots else [[]]
            call.output = "".join(
                piece + "".join(given[at : at + 1]) for given in rounds for at, piece in enumerate(pieces)
            )
    return READ


def _cat(call: Call) -> Finding:
    if all(arg in _STDIN for arg in call.args):
        call.output = call.stdin
    elif call.args == ["/dev/null"]:
        call.output = ""
    elif len(call.args) == 1 and call.args[0].endswith(".pid") and is_literal(call.args[0]):
        call.output = PLAIN
    return READ


def _ls(call: Call) -> Finding:
    if set(call.args) <= {"-1", "-A", "/"}:
        call.output = DOUBT + "*\n"
    return READ


def _pwd(call: Call) -> Finding:
    call.output = call.state.lookup("PWD") + "\n"
    return READ


def _path_name(call: Call) -> Finding:
    options = Options(call.args)
    if len(options.operands) == 1 and options.only("-f -e -m") and re.fullmatch(r"/[\w./-]*+", options.operands[0]):
        path = options.operands[0].rstrip("/") or "/"
        call.output = DOUBT + (posixpath.dirname(path) if call.program == "dirname" else path) + "\n"
    return READ


def _whoami(call: Call) -> Finding:
    call.output = call.state.user + "\n"
    return READ


def _which(call: Call) -> Finding:
    if len(call.args) == 1 and re.fullmatch(r"\w[\w.-]*+", call.args[0]):
        call.output = f"{DOUBT}/usr/bin/{call.args[0]}\n"
    return READ


def _prints_plainly(call: Call) -> Finding:
    if call.program != "pgrep" or Options(call.args, "-u -U -g -G -P").only("-f -o -n -x -c"):
        call.output = PLAIN if call.program != "seq" or not any(map(_is_signed, call.args)) else None
    return READ


def _is_signed(arg: str) -> bool:
    return arg.startswith("-") or could_be_option(arg)


def _date(call: Call) -> Finding:
    options = Options(call.args, "-d --date -r --reference -f --file -s --set -v -z", attached="-I")
    sets_clock = any(not operand.startswith("+") and is_certain(operand) for operand in options.operands)
    if options.may_have("-s --set") or (sets_clock and not options.has("-j")):
        return WRITE
    if all(re.fullmatch(r"\+%(?:[\w%:.-]| (?=%))*+", operand) for operand in options.operands):
        call.output = PLAIN
    return COMPUTED_OPTION if options.uncertain else READ


def _mktemp(call: Call) -> Finding:
    call.output = f"/tmp/tmp.{PLAIN}\n"
    return READ if Options(call.args).has("-u --dry-run") else WRITE


RULES: Table = {
    "cd pushd popd": _cd,
    "set": _set,
    "shift": _shift,
    "export declare typeset local readonly": _declare,
    "unset": _unset,
    "read mapfile readarray": _read,
    "getopts": _getopts,
    "let": _let,
    "test [": _test,
    "eval": _eval,
    "source .": _source,
    "trap": _trap,
    "alias": _alias,
    "echo": _echo,
    "printf": _printf,
    "cat": _cat,
    "ls": _ls,
    "pwd": _pwd,
    "dirname realpath": _path_name,
    "whoami": _whoami,
    "which": _which,
    "pgrep pidof id uname arch nproc seq": _prints_plainly,
    "date": _date,
    "mktemp": _mktemp,
    "history": Flags(write="-c -d -w -a"),
    "jobs": Flags(unknown="-x"),
    "hash": Flags(unknown="-p"),
    "compgen": Flags(unknown="-C -F -W"),
    "enable bind fc": OPAQUE,
}
