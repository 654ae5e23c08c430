"""Programs that find files, and may remove them or run a command on each."""

import re
from collections.abc import Iterator

from longline.guard import paths
from longline.guard.call import Call
from longline.guard.findings import COMPUTED_OPTION, READ, WRITE, Finding, worst
from longline.guard.options import Options, names
from longline.guard.rules.kinds import Flags, Table
from longline.guard.rules.removal import removal
from longline.guard.rules.wrappers import fill
from longline.guard.values import (
    COMPUTED,
    DOUBT,
    FOUND,
    SPLIT,
    could_be_option,
    likely,
    may_be_several,
)

_FIND_NARROWS = """-name -iname -path -ipath -wholename -iwholename -regex -iregex -lname -ilname -newer -anewer -cnewer
    -mtime -atime -ctime -mmin -amin -cmin -size -user -group -uid -gid -perm -inum -samefile -links -newermt -newerct
    -newerat -xtype -used"""
_FIND_VALUES = _FIND_NARROWS + " -type -maxdepth -mindepth -printf -fstype -regextype -D"
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


def _find(call: Call) -> Finding:
    args = call.args
    start = 0
    while start < len(args) and args[start] in ("--", "-H", "-L", "-P", "-E", "-x", "-O1", "-O2", "-O3"):
        start += 1
    end = next((at for at in range(start, len(args)) if args[at][:1] in ("-", "(", "!")), len(args))
    roots = args[start:end] or ["."]
    found = [COMPUTED_OPTION if any(map(could_be_option, roots)) else READ]
    narrowed, negated, prints_paths, name = False, False, True, ""
    rest = iter(args[end:])
    for arg in rest:
        if arg in names(_FIND_VALUES):
            value = next(rest, "")
            narrowed |= arg in names(_FIND_NARROWS) and value != "*" and not negated
            prints_paths &= arg != "-printf"
            name = value if arg == "-name" and not negated else name
            found.append(COMPUTED_OPTION if may_be_several(value) else READ)
        elif arg in _FIND_RUNS:
            argv = _until_terminator(rest)
            prints_paths = False
            found.append(COMPUTED_OPTION if any(SPLIT in word for word in argv) else READ)
            removes = bool({"rm", "/bin/rm", "unlink", "shred"}.intersection(argv))
            for item in _found(call, roots, narrowed, name, removes) if argv else []:
                call.run(fill(argv, "{}", item))
            narrowed |= argv[:1] in (["test"], ["["], ["grep"])
        elif likely(arg) == "-delete":
            found += [WRITE, *(removal(call, item) for item in _found(call, roots, narrowed, name))]
        elif likely(arg).startswith(("-fprint", "-fls")):
            found.append(paths.overwriting(next(rest, ""), call.state.cwd))
        elif could_be_option(arg):
            found.append(COMPUTED_OPTION)
        narrowed |= arg in ("-empty", "-nouser", "-nogroup")
        prints_paths &= arg != "-ls"
        negated = arg in ("!", "-not")
    call.output = "\n".join(_found(call, roots, narrowed, name)) + "\n" if prints_paths else None
    return worst(*found)


def _until_terminator(rest: Iterator[str]) -> list[str]:
    argv: list[str] = []
    for arg in rest:
        if arg == ";" or (arg == "+" and argv[-1:] == ["{}"]):
            break
        argv.append(arg)
    return argv


def _found(call: Call, roots: list[str], narrowed: bool, name: str, removes: bool = True) -> list[str]:
    """What `find` yields under each root. Deleting from / counts as deleting all of it, as one slip in a test would."""
    items = []
    for root in roots:
        call.engine.budget.spend(len(root))
        if not narrowed or (removes and paths.resolve(root, call.state.cwd) in ("/", "/*")):
            items.append(root + "/" + FOUND)
        else:
            items.append(root + "/" + (DOUBT + name if re.fullmatch(r"\w{1,64}", name) else COMPUTED))
    return items


def _fd(call: Call) -> Finding:
    args = call.args
    at = next((at for at, arg in enumerate(args) if arg in ("-x", "-X", "--exec", "--exec-batch")), len(args))
    values = "-e --extension -t --type -d --max-depth -E --exclude -S --size --changed-within --changed-before"
    options = Options(args[:at], values)
    if argv := _until_terminator(iter(args[at + 1 :])):
        pattern, *roots = options.operands or ["."]
        narrowed = pattern not in (".", "", ".*") or options.has("-e --extension -S --changed-within --changed-before")
        for item in _found(call, roots or ["."], narrowed, "", "rm" in argv):
            call.run(fill(argv if any("{" in arg for arg in argv) else [*argv, "{}"], "{}", item))
    return Flags(unknown="-x -X --exec --exec-batch", values=values)(call)


RULES: Table = {"find gfind": _find, "fd fdfind": _fd}
