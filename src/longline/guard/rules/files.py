"""Programs that remove, overwrite or hand over files: the path decides how grave that is."""

import posixpath
import re
from collections.abc import Iterator

from longline.guard import findings, paths
from longline.guard.call import Call
from longline.guard.findings import COMPUTED_OPTION, READ, UNKNOWN, WRITE, Finding, worst
from longline.guard.options import Options, names
from longline.guard.rules.kinds import Flags, Table
from longline.guard.rules.wrappers import fill
from longline.guard.values import (
    COMPUTED,
    DOUBT,
    FOUND,
    PLAIN,
    SPLIT,
    could_be_option,
    is_certain,
    likely,
    may_be_several,
)


def _removal(call: Call, path: str, recursive: bool = True) -> Finding:
    return paths.removing(path.replace(FOUND, ""), call.state.cwd, call.state.home, recursive or FOUND in path)


def _rm(call: Call) -> Finding:
    options = Options(call.args)
    if options.has("--no-preserve-root"):
        return findings.REMOVE_ROOT
    sweeping = options.may_have("-r -R --recursive -f --force")
    return worst(WRITE, *(_removal(call, path, sweeping) for path in options.operands))


def _shred(call: Call) -> Finding:
    operands = Options(call.args, "-n --iterations -s --size --random-source -r --reference").operands
    cwd = call.state.cwd
    return worst(WRITE, *(worst(paths.wiping(path, cwd), _removal(call, path)) for path in operands))


def _copy(call: Call) -> Finding:
    values = "-t --target-directory -S --suffix" + (" -m --mode -o --owner -g --group" * (call.program == "install"))
    options = Options(call.args, values)
    sources, target = options.operands, options.last("-t --target-directory")
    if target is None:
        sources, target = sources[:-1], "".join(sources[-1:])
    empties = bool({"/dev/null", "/dev/zero", "/dev/urandom"} & set(sources))
    finding = (paths.wiping if empties else paths.overwriting)(target, call.state.cwd)
    if call.program == "mv":
        # `mv * DIR` in the home loses nothing, and leaves the dot files that a login needs.
        moved = ((path, _removal(call, path)) for path in sources)
        kept = (found for path, found in moved if not (found is findings.REMOVE_HOME and likely(path) in ("*", "./*")))
        return worst(WRITE, finding, *kept)
    return worst(WRITE, finding)


def _link(call: Call) -> Finding:
    operands = Options(call.args).operands
    replaces = operands[:1] == ["/dev/null"] and len(operands) == 2 and not operands[1].startswith("/dev/")
    return worst(WRITE, paths.wiping(operands[1], call.state.cwd)) if replaces else WRITE


def _tee(call: Call) -> Finding:
    options = Options(call.args)
    call.output = call.stdin
    unfed = None if call.state.deferred else ""
    content = None if options.has("-a --append") else unfed if call.stdin is None else call.stdin
    return worst(*(paths.replacing(path, call.state.cwd, content) for path in options.operands))


def _dd(call: Call) -> Finding:
    pairs = [arg.partition("=") for arg in call.args]
    noise = any(likely(key) == "if" and value.startswith("/dev/") for key, _, value in pairs)
    found = [READ if all(is_certain(key) and SPLIT not in value for key, _, value in pairs) else COMPUTED_OPTION]
    for target in (value for key, _, value in pairs if likely(key) == "of"):
        found.append(paths.wiping(target, call.state.cwd))
        if noise and re.match(r"/(boot|etc|s?bin|lib(64)?|usr/(s?bin|lib))/(?!.*(swap|test|key))", likely(target)):
            found.append(findings.CRITICAL_FILE)
    return worst(*found)


def _permissions(call: Call) -> Finding:
    options = Options(call.args, "--reference --from" + " -m -x -M -X" * (call.program == "setfacl"))
    if options.has("--no-preserve-root"):
        return findings.PERMISSIONS
    recursive = options.may_have("-R --recursive")
    for path in options.operands:
        place = paths.resolve(path.replace(FOUND, ""), call.state.cwd)
        sweeping = recursive or FOUND in path or place == "/*"
        # People rightly take over or tighten these trees, and sort the files from the folders in the last two.
        spared = place.startswith(("/usr/local", "/etc/ssh", "/etc/systemd", *["/opt", "/srv"] * (FOUND in path)))
        tree = paths.tree(place, call.state.home)
        if (tree is findings.REMOVE_HOME or place == "/root") and _keeps_home_private(call, options.operands[0]):
            continue
        if sweeping and not spared and tree:
            return paths.blame_variable(findings.PERMISSIONS, path)
        needed = re.fullmatch(r"/|/(etc|usr|var|lib(64)?)|(/usr)?/s?bin(/\*)?", place)
        if needed and call.program == "chmod" and re.fullmatch(r"[0-7]?[0-7]{2}[0246]|\w*-\w*x", call.args[0]):
            return paths.blame_variable(findings.PERMISSIONS, path)
    return WRITE


def _keeps_home_private(call: Call, change: str) -> bool:
    """Giving a home back to its user, or closing it to others, is a repair."""
    if call.program == "chmod":
        return re.fullmatch(r"(?:(?:[go]++-[rwxX]++|[go]++=|u\+[rwxX]++|u=rwX),?)++|0?7[05]0", change) is not None
    return call.program in ("chown", "chgrp") and likely(change).partition(":")[0] in (call.state.user, PLAIN)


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
            found += [WRITE, *(_removal(call, item) for item in _found(call, roots, narrowed, name))]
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


def _rsync(call: Call) -> Finding:
    values = """-e --rsh --exclude --include --exclude-from --include-from --files-from -f --filter --bwlimit --port
        --chmod --chown --link-dest --backup-dir --log-file --rsync-path --timeout -T --temp-dir --password-file"""
    options = Options(call.args, values)
    if options.has("-n --dry-run --list-only") or len(options.operands) == 1:
        risky = options.uncertain or options.may_have(
            "-e --rsh --rsync-path --log-file --write-batch --only-write-batch --read-batch --daemon"
        )
        return UNKNOWN if risky else READ
    if len(options.operands) < 2:
        return WRITE
    *sources, target = options.operands
    if options.has("--remove-source-files") and not options.has("--include --files-from -f --filter"):
        emptied = worst(*(_removal(call, source) for source in sources))
        if emptied.risk > WRITE.risk:
            return emptied
    # A source without a final slash makes a directory of its own in the target, and deletes only there.
    if options.may_have("--delete* --del") and any(likely(source).endswith(("/", ".")) for source in sources):
        return _removal(call, target.partition(":")[2] or target)
    return worst(WRITE, paths.overwriting(target, call.state.cwd))


_TAR_VALUES = "-f --file -C --directory -T --files-from -X --exclude-from --exclude -I -b -g -F -H -K -L -N -V"


def _tar_options(args: list[str]) -> Options:
    """In the old style, as in `tar xzfC FILE DIR`, the values follow all the letters."""
    if not args or not args[0].isalpha():
        return Options(args, _TAR_VALUES)
    rest = iter(args[1:])
    letters = [f"-{letter}" for letter in args[0]]
    spelled = [word for flag in letters for word in ([flag, next(rest, "")] if flag in names(_TAR_VALUES) else [flag])]
    return Options([*spelled, *rest], _TAR_VALUES)


def _tar(call: Call) -> Finding:
    options = _tar_options(call.args)
    archive = options.last("-f --file") or "-"
    creates = options.may_have("-c --create")
    if creates or options.may_have("-r -u -A --append --update --concatenate --catenate --delete"):
        finding = READ if creates and archive == "-" else paths.overwriting(archive, call.state.cwd)
    elif options.may_have("-x --extract --get"):
        finding = READ if options.has("-O --to-stdout") else WRITE
    else:
        finding = READ if options.has("-t --list -d --diff --compare") else UNKNOWN
    if options.has("--remove-files"):
        directory = options.last("-C --directory") or "."
        return worst(finding, WRITE, *(_removal(call, posixpath.join(directory, path)) for path in options.operands))
    if options.may_have("--remove-files --index-file -g --listed-incremental --volno-file"):
        return worst(finding, WRITE)
    runs = "-I -F --use-compress-program --to-command --checkpoint-action --info-script --new-volume-script"
    if options.may_have(runs + " --rsh-command --rmt-command") or options.has("--fi --fil") or ":" in archive:
        return worst(finding, UNKNOWN)
    return worst(finding, COMPUTED_OPTION if options.uncertain else READ)


def _compressor(call: Call) -> Finding:
    options = Options(call.args, "-S --suffix -o -T --threads -p")
    if options.may_have("-o --output --rm --output-dir* --files* --filelist"):
        return WRITE
    filters = call.program == "zstdcat" or all(operand == "-" for operand in options.operands)
    if (
        filters
        or options.has("-c --stdout --to-stdout -t --test")
        or (options.has("-l --list") and call.program != "lz4")
    ):
        return COMPUTED_OPTION if options.uncertain else READ
    return WRITE


def _seven_zip(call: Call) -> Finding:
    return READ if call.args[:1] in ([], ["l"], ["t"], ["i"]) else WRITE


RULES: Table = {
    "rm grm unlink srm": _rm,
    "shred wipe scrub truncate": _shred,
    "cp mv install": _copy,
    "ln": _link,
    "tee": _tee,
    "dd dcfldd dc3dd": _dd,
    "chmod chown chgrp chattr setfacl": _permissions,
    "find gfind": _find,
    "rsync": _rsync,
    "tar gtar bsdtar": _tar,
    """gzip gunzip pigz unpigz bzip2 bunzip2 pbzip2 xz unxz lzma unlzma zstd unzstd zstdcat lz4 unlz4 lzop brotli
    compress uncompress""": _compressor,
    "7z 7za 7zr 7zz unrar rar": _seven_zip,
    "unzip": Flags(WRITE, read="-l -t -p -Z -v -z -c", unknown="-T", values="-d -P -x"),
    "zip": Flags(WRITE, read="-sf", whole=True),
    "cpio": Flags(WRITE, read="-t --list", values="-F -I -H"),
    "patch": Flags(WRITE, write="-o --output", read="--dry-run", values="-p -d -i"),
    "scp rcp": Flags(WRITE),
    "file": Flags(write="-C --compile"),
    "tree": Flags(write="-o -R", values="-L -I -P"),
    "fd fdfind": _fd,
    "ncdu": Flags(UNKNOWN, write="-o -O"),
    "restorecon": Flags(WRITE, read="-n"),
    "fdupes jdupes": Flags(write="-d --delete -L -l -B"),
}
