"""Archivers and compressors."""

import posixpath

from longline.guard import paths
from longline.guard.call import Call
from longline.guard.findings import COMPUTED_OPTION, READ, UNKNOWN, WRITE, Finding, worst
from longline.guard.options import Options, names
from longline.guard.rules.kinds import Flags, Table
from longline.guard.rules.removal import removal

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
        return worst(finding, WRITE, *(removal(call, posixpath.join(directory, path)) for path in options.operands))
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
    "tar gtar bsdtar": _tar,
    """gzip gunzip pigz unpigz bzip2 bunzip2 pbzip2 xz unxz lzma unlzma zstd unzstd zstdcat lz4 unlz4 lzop brotli
    compress uncompress""": _compressor,
    "7z 7za 7zr 7zz unrar rar": _seven_zip,
    "unzip": Flags(WRITE, read="-l -t -p -Z -v -z -c", unknown="-T", values="-d -P -x"),
    "zip": Flags(WRITE, read="-sf", whole=True),
    "cpio": Flags(WRITE, read="-t --list", values="-F -I -H"),
}
