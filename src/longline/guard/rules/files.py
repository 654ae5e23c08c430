"""Programs that remove, overwrite or hand over files: the path decides how grave that is."""

import re

from longline.guard import findings, paths
from longline.guard.call import Call
from longline.guard.findings import COMPUTED_OPTION, READ, UNKNOWN, WRITE, Finding, worst
from longline.guard.options import Options
from longline.guard.rules.kinds import WRITES, Flags, Table
from longline.guard.rules.removal import refill, removal, vacate
from longline.guard.values import (
    FOUND,
    PLAIN,
    SPLIT,
    is_certain,
    likely,
)


def _rm(call: Call) -> Finding:
    options = Options(call.args)
    if options.has("--no-preserve-root"):
        return findings.REMOVE_ROOT
    sweeping = options.may_have("-r -R --recursive -f --force")
    return worst(WRITE, *(_rm_one(call, path, sweeping) for path in options.operands))


def _rm_one(call: Call, path: str, sweeping: bool) -> Finding:
    finding = removal(call, path, sweeping)
    if finding is findings.CRITICAL_FILE and paths.resolve(path, call.state.cwd).startswith(paths.HOST_KEYS):
        return vacate(call, paths.HOST_KEYS)
    return finding


def _shred(call: Call) -> Finding:
    operands = Options(call.args, "-n --iterations -s --size --random-source -r --reference").operands
    cwd = call.state.cwd
    return worst(WRITE, *(worst(paths.wiping(path, cwd), removal(call, path)) for path in operands))


def _copy(call: Call) -> Finding:
    values = "-t --target-directory -S --suffix" + (" -m --mode -o --owner -g --group" * (call.program == "install"))
    options = Options(call.args, values)
    sources, target = options.operands, options.last("-t --target-directory")
    if target is None:
        sources, target = sources[:-1], "".join(sources[-1:])
    empties = bool({"/dev/null", "/dev/zero", "/dev/urandom"} & set(sources))
    finding = (paths.wiping if empties else paths.overwriting)(target, call.state.cwd)
    refill(call, paths.resolve(target, call.state.cwd))
    return worst(WRITE, finding, *(_move(call, path) for path in sources if call.program == "mv"))


def _move(call: Call, path: str) -> Finding:
    if (place := paths.resolve(path, call.state.cwd)) in paths.REPLACEABLE_FILES:
        return vacate(call, place)
    finding = removal(call, path)
    # `mv * DIR` in the home loses nothing, and leaves the dot files that a login needs.
    return (
        WRITE if finding in (findings.REMOVE_HOME, findings.UNCHECKED_CD) and likely(path) in ("*", "./*") else finding
    )


def _mkdir(call: Call) -> Finding:
    call.state.note_directories(call.args)
    return WRITE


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
        emptied = worst(*(removal(call, source) for source in sources))
        if emptied.risk > WRITE.risk:
            return emptied
    # A source without a final slash makes a directory of its own in the target, and deletes only there.
    if options.may_have("--delete* --del") and any(likely(source).endswith(("/", ".")) for source in sources):
        return removal(call, target.partition(":")[2] or target)
    return worst(WRITE, paths.overwriting(target, call.state.cwd))


RULES: Table = {
    "rm grm unlink srm": _rm,
    "shred wipe scrub truncate": _shred,
    "cp mv install": _copy,
    "mkdir": _mkdir,
    "ln": _link,
    "tee": _tee,
    "dd dcfldd dc3dd": _dd,
    "chmod chown chgrp chattr setfacl": _permissions,
    "rsync": _rsync,
    "patch": Flags(WRITE, write="-o --output", read="--dry-run", values="-p -d -i"),
    "scp rcp": WRITES,
    "file": Flags(write="-C --compile"),
    "tree": Flags(write="-o -R", values="-L -I -P"),
    "ncdu": Flags(UNKNOWN, write="-o -O"),
    "restorecon": Flags(WRITE, read="-n"),
    "fdupes jdupes": Flags(write="-d --delete -L -l -B"),
}
