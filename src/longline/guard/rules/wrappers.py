"""Programs that run another command: the guard looks through them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from longline.guard import paths
from longline.guard.call import Call
from longline.guard.findings import COMPUTED_OPTION, PIPED_SCRIPT, READ, UNKNOWN, WRITE, Finding, worst
from longline.guard.options import Options
from longline.guard.rules.kinds import Table
from longline.guard.state import State
from longline.guard.values import COMPUTED, DOUBT, DOWNLOAD, PIPE, SPLIT, is_certain
from longline.guard.verdict import Scope


class Wrapper(NamedTuple):
    """Runs the command that follows its options and `skip` operands, after any `NAME=value`.

    `own` is what the wrapper itself does, unless an option in `write` or `unknown` is given. With no command it is
    `alone`. An option in `inspect` makes it a look-up that runs nothing; one in `code` takes shell code as its
    value; and one in `shell` starts a shell on stdin when there is no command.
    """

    values: str = ""
    skip: int = 0
    own: Finding = READ
    alone: Finding = UNKNOWN
    write: str = ""
    unknown: str = ""
    inspect: str = ""
    code: str = ""
    shell: str = ""
    chdir: str = ""
    elevates: bool = False
    same_shell: bool = False

    def __call__(self, call: Call) -> Finding:
        call.engine.elevates |= self.elevates
        options = Options(call.args, f"{self.values} {self.code} {self.chdir}", in_order=True)
        if options.has(self.inspect):
            return COMPUTED_OPTION if options.uncertain and not self.same_shell else READ
        own = WRITE if options.may_have(self.write) else UNKNOWN if options.may_have(self.unknown) else self.own
        if any(SPLIT in arg for arg in call.args[: len(call.args) - len(options.operands) + self.skip]):
            call.engine.understood = False
            own = worst(own, COMPUTED_OPTION)
        state = call.state if self.same_shell else call.state.copy()
        if call.program in ("sudo", "doas", "pkexec") and not options.has("-E --preserve-env"):
            state.exported = frozenset(call.assigns)
        if directory := options.last(self.chdir):
            state.cwd = paths.resolve(directory, state.cwd)
        argv = _after_assignments(call, options.operands[self.skip :], state)
        if code := options.last(self.code):
            call.shell(" ".join([code, *argv]), state)
        elif self.skip and argv[:1] in (["-c"], ["--command"]):
            call.shell(" ".join(argv[1:2]), state)
        elif argv:
            call.run(argv, state, wrapped=True)
        elif options.has(self.shell) or self.shell == "always":
            return worst(own, _shell_on_stdin(call, state))
        else:
            return worst(own, self.alone)
        return own


def _after_assignments(call: Call, argv: list[str], state: State) -> list[str]:
    for at, arg in enumerate(argv):
        if match := re.match(r"(\w++)=", arg):
            call.engine.assign(match[1], arg[match.end() :], state, exported=True)
            call.assigns += (match[1],)
            if SPLIT in arg:
                call.engine.understood = False
                call.engine.assign(COMPUTED, "", state)
        elif arg not in ("-", "--"):
            return argv[at:]
    return []


def _shell_on_stdin(call: Call, state: State) -> Finding:
    """With nothing fed to it, a shell is interactive: its commands are yet to come."""
    code, call.stdin = call.stdin, None
    if code is None:
        return UNKNOWN
    call.shell(code, state)
    return PIPED_SCRIPT if code.startswith(DOWNLOAD) else READ


def _shell(call: Call) -> Finding:
    args = ["-" + arg[1:] if arg in ("+o", "+O", "+e", "+x", "+u") else arg for arg in call.args]
    options = Options(args, "-o -O --rcfile --init-file", in_order=True)
    operands = options.operands[options.operands[:1] == ["-"] :]
    if options.has("-n") and "+n" not in call.args and options.only("-n -c -v -x -e"):
        return READ
    state = call.state.child()
    state.trusts_variables |= "-u" in options.given and "+u" not in call.args
    state.stops_on_error = "-e" in options.given and "+e" not in call.args
    # Other shells share bash's plain commands, but have their own ways to run code from a word.
    foreign = call.program in ("fish", "csh", "tcsh", "zsh") or options.has("--rcfile --init-file -a -k")
    own = UNKNOWN if foreign else READ
    if options.has("-c") and operands:
        state.arguments = operands[2:]
        call.shell(operands[0], state)
        return PIPED_SCRIPT if operands[0].startswith(DOWNLOAD) else own
    if operands and not options.has("-s") and operands[0] not in ("/dev/stdin", PIPE):
        return UNKNOWN
    state.arguments = operands if options.has("-s") else operands[1:]
    return worst(own, _shell_on_stdin(call, state))


def _su(call: Call) -> Finding:
    call.engine.elevates = True
    values = "-c --command --session-command -s --shell -g --group -G --supp-group -w -u --user"
    leading = Options(call.args, values, in_order=True)
    if leading.has("-u --user") and leading.operands:
        call.run(leading.operands, wrapped=True)
        return READ
    options = Options(call.args, values)
    state = call.state.child()
    if "-" in options.operands or options.has("-l --login"):
        state.cwd = None
    odd_shell = any(not re.fullmatch(r"(/usr)?/bin/(ba|da)?sh", shell) for shell in options.all("-s --shell"))
    own = UNKNOWN if odd_shell or options.uncertain or len(set(options.operands) - {"-"}) > 1 else READ
    codes = options.all("-c --command --session-command")
    for code in codes:
        call.shell(code, state)
    return own if codes else worst(own, _shell_on_stdin(call, state))


def _command(call: Call) -> Finding:
    if len(call.args) == 2 and call.args[0] == "-v" and re.fullmatch(r"\w[\w.-]*+", call.args[1]):
        call.output = f"{DOUBT}/usr/bin/{call.args[1]}\n"
    return Wrapper(inspect="-v -V", alone=READ, same_shell=True)(call)


def _xargs(call: Call) -> Finding:
    values = "-a --arg-file -d --delimiter -E -I -J -L -n --max-args -P --max-procs -s --max-chars --process-slot-var"
    if call.program == "parallel":
        values += " -j --jobs -S --colsep"
    options = Options(call.args, values, attached="-i -l -e", in_order=True)
    argv = options.operands or ["echo"]
    items = _items(None if options.has("-a --arg-file") else call.read_stdin(), options)
    if ":::" in argv:
        argv, items = argv[: argv.index(":::")] or [COMPUTED], argv[argv.index(":::") + 1 :]
    call.stdin = None
    marker = options.last("-I -J -i --replace")
    if marker is None and call.program == "parallel" and any("{}" in arg for arg in argv):
        marker = "{}"
    runs: Iterable[list[str]] = (
        [[*argv, *items]] if marker is None else (fill(argv, marker or "{}", item) for item in items)
    )
    for run in runs:
        if call.program == "parallel":
            call.shell(" ".join(run))
        else:
            call.run(run, wrapped=True)
    call.output = None
    return UNKNOWN if call.program == "parallel" or options.has("--process-slot-var") else READ


def _items(text: str | None, options: Options) -> list[str]:
    if not text or re.search(r"['\"\\]", text) or options.has("-d --delimiter"):
        return [COMPUTED + SPLIT]
    if options.has("-I -i --replace"):
        return [line.strip() for line in text.split("\n") if line.strip()]
    items = text.replace("\0", " ").split()
    # Without -0, a file name with a space in it becomes two arguments.
    whole = options.has("-0 --null")
    return [item if is_certain(item) or (whole and item[0] in "./") else item + SPLIT for item in items]


def fill(argv: list[str], marker: str, item: str) -> list[str]:
    """Puts an item in place of a marker such as `{}`, where it stays within one argument."""
    item = item.replace(SPLIT, "") if len(item) < 256 else COMPUTED
    return [arg.replace(marker, item) for arg in argv]


def _watch(call: Call) -> Finding:
    options = Options(call.args, "-n --interval -q --equexit", attached="-d", in_order=True)
    if options.has("-x --exec") and options.operands:
        call.run(options.operands, wrapped=True)
    else:
        call.shell(" ".join(options.operands))
    return READ


def _ssh(call: Call) -> Finding:
    values = "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w"
    before = Options(call.args, values, in_order=True)
    after = Options(before.operands[1:], values, in_order=True)
    settings = before.all("-o") + after.all("-o")
    quiet = r"(?i)(BatchMode|ConnectTimeout|LogLevel|Port|User|IdentityFile|IdentitiesOnly|ServerAlive\w+)[= ]\S+"
    plain = all(re.fullmatch(quiet, setting) for setting in settings) and not before.uncertain
    plain = plain and not any(given.has("-E -F -I -L -R -D -O -W -w -M -N -f") for given in (before, after))
    if before.has("-V -G -Q") and plain:
        return READ
    remote = State(Scope(cwd="~"))
    if after.operands:
        call.shell(" ".join(after.operands), remote)
        return READ if plain else UNKNOWN
    return worst(READ if plain else UNKNOWN, _shell_on_stdin(call, remote))


def _at(call: Call) -> Finding:
    if Options(call.args).has("-l -c -V"):
        return READ
    return worst(WRITE, _shell_on_stdin(call, call.state.child()))


def _tmux(call: Call) -> Finding:
    verb, *args = Options(call.args, "-L -S -f", in_order=True).operands or [""]
    options = Options(args, "-s -t -n -c -x -y -e -F -S -E", in_order=True)
    if verb in ("new", "new-session", "new-window", "neww", "split-window", "run-shell") and options.operands:
        call.shell(" ".join(options.operands))
    if call.args == ["-V"] or verb in ("ls", "has-session", "capture-pane") or verb.startswith("list-"):
        return READ if all(is_certain(arg) and ";" not in arg and "#(" not in arg for arg in args) else UNKNOWN
    return WRITE if verb.startswith(("kill", "new", "send")) else UNKNOWN


def _scheduling(call: Call) -> Finding:
    """Starts a command with a priority, shows that of a process, or changes it."""
    options = Options(call.args, "-c --class -n --classdata" * (call.program == "ionice"), in_order=True)
    if options.has("-p -P -u --pid"):
        return READ if len(call.args) == 2 and is_certain(call.args[1]) else WRITE
    return (Wrapper("-c --class -n --classdata") if call.program == "ionice" else Wrapper(skip=1))(call)


def _busybox(call: Call) -> Finding:
    if call.args and not call.args[0].startswith("-"):
        call.run(call.args, wrapped=True)
    return WRITE if "--install" in call.args else READ


_SUDO_VALUES = "-u --user -g --group -h --host -p --prompt -C --close-from -r --role -t --type -T -U --other-user -R"
_UNIT_VALUES = """-u --unit -p --property --description --slice --uid --gid --nice -E --setenv -M --machine -H --host
    --on-active --on-boot --on-calendar --on-startup --on-unit-active --timer-property --service-type"""

RULES: Table = {
    "sh bash dash ash ksh mksh zsh rbash fish csh tcsh": _shell,
    "sudo sudo-rs": Wrapper(
        _SUDO_VALUES,
        alone=READ,
        write="-e --edit",
        inspect="-l --list -V",
        shell="-i -s --login --shell",
        chdir="-D --chdir",
        elevates=True,
    ),
    "doas": Wrapper("-u -a -C", shell="-s", elevates=True),
    "pkexec run0": Wrapper("--user -u", shell="always", elevates=True),
    "su runuser": _su,
    "chroot": Wrapper("--userspec --groups", skip=1, own=UNKNOWN, shell="always", elevates=True),
    "nsenter": Wrapper("-t --target -S --setuid -G --setgid", shell="always", elevates=True),
    "systemd-run": Wrapper(_UNIT_VALUES, own=WRITE, chdir="--working-directory", elevates=True),
    "gosu su-exec setuidgid": Wrapper(skip=1, elevates=True),
    "setpriv": Wrapper("--reuid --regid --groups --inh-caps --bounding-set", elevates=True),
    "sg": Wrapper(skip=1, own=UNKNOWN),
    "env": Wrapper("-u --unset -a", alone=READ, code="-S --split-string", chdir="-C --chdir"),
    "command": _command,
    "builtin": Wrapper(alone=READ, same_shell=True),
    "exec": Wrapper("-a", alone=READ),
    "nice": Wrapper("-n --adjustment", alone=READ),
    "ionice": _scheduling,
    "chrt taskset": _scheduling,
    "timeout gtimeout": Wrapper("-s --signal -k --kill-after", skip=1),
    "time": Wrapper("-f --format -o --output", write="-o --output"),
    "stdbuf": Wrapper("-i -o -e --input --output --error"),
    "nohup setsid unbuffer chronic caffeinate eatmydata fakeroot torsocks": Wrapper(),
    "systemd-inhibit": Wrapper("--what --who --why --mode", inspect="--list", alone=READ),
    "numactl": Wrapper("-N -m -C -i -p", inspect="-H --hardware -s --show"),
    "prlimit": Wrapper("-p --pid -o", own=UNKNOWN),
    "flock": Wrapper("-w --timeout --wait -E --conflict-exit-code", skip=1, own=UNKNOWN),
    "unshare": Wrapper("-S -G -R -w", own=UNKNOWN, shell="always"),
    "strace ltrace": Wrapper("-e -o -p -s -u -E -a -P -I -b -O -S", own=UNKNOWN, write="-o --output"),
    "sshpass": Wrapper("-p -f -d -P"),
    "proxychains proxychains4": Wrapper("-f", own=UNKNOWN),
    "script": Wrapper(own=UNKNOWN, code="-c --command"),
    "screen": Wrapper("-S -c -X -p", own=WRITE, inspect="-l -v"),
    "busybox toybox": _busybox,
    "xargs parallel": _xargs,
    "watch": _watch,
    "ssh": _ssh,
    "at": _at,
    "tmux": _tmux,
}
