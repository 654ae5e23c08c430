"""Disks, file systems and volumes. A tool that destroys is a catastrophe on a device and a write on an image."""

from typing import NamedTuple

from longline.guard import paths
from longline.guard.call import Call
from longline.guard.findings import BLOCK_DEVICE, COMPUTED_OPTION, READ, STORAGE, UNKNOWN, WRITE, Finding, worst
from longline.guard.options import Options, names
from longline.guard.rules.kinds import WRITES, Always, Flags, Only, Table, Verbs
from longline.guard.values import COMPUTED, DOUBT, UNSET, likely


def _on_target(call: Call) -> Finding:
    """A target that is wholly computed counts as a device: these tools are seldom pointed at anything else."""
    for arg in call.args:
        path = arg.rpartition("=")[2]
        if paths.is_device(path, call.state.cwd):
            return BLOCK_DEVICE
    last = "".join(call.args[-1:])
    computed = likely(last) == COMPUTED and not call.state.deferred  # A function is judged again at each call.
    return BLOCK_DEVICE if computed or (last.startswith(UNSET) and not likely(last)) else WRITE


class Destroys(NamedTuple):
    """Destroys its target, unless it is only given options in `read`. With `when`, only if one of those is given."""

    read: str = ""
    when: str = ""
    neutral: str = ""
    values: str = ""
    otherwise: Finding = WRITE

    def __call__(self, call: Call) -> Finding:
        options = Options(call.args, self.values)
        if options.has(self.read) and not options.given.keys() - names(f"{self.read} {self.neutral} {self.values}"):
            return COMPUTED_OPTION if options.uncertain else READ
        if self.when and not options.may_have(self.when):
            return COMPUTED_OPTION if options.uncertain and self.otherwise is READ else self.otherwise
        return _on_target(call)


def _mkfs(call: Call) -> Finding:
    options = Options(call.args, "-t -L -U -b -m -O -E -i -I -d")
    dry_run = "-N" if call.program == "mkfs.xfs" else "-n" * call.program.startswith(("mke2fs", "mkfs.ext"))
    return UNKNOWN if options.has(dry_run) else _on_target(call)


def _wipefs(call: Call) -> Finding:
    if Options(call.args, "-o -t -O").has("-n --no-act"):
        return READ
    return Destroys(when="-a --all -o --offset", values="-o -t -O", otherwise=READ)(call)


def _sgdisk(call: Call) -> Finding:
    if Options(call.args).given.keys() in ({"-b"}, {"--backup"}):
        return WRITE
    return Destroys("-p --print -v --verify -i --info -L -E -F -D -O", values="-i")(call)


def _parted(call: Call) -> Finding:
    options = Options(call.args, "-a --align")
    words = set(options.operands[1:])
    looks = names("print p free all list devices unit s B kB MB MiB GB GiB TB % align-check optimal opt minimal")
    if (options.has("-l --list") or words) and all(word in looks or word.isdigit() for word in words):
        return COMPUTED_OPTION if options.uncertain else READ
    return _on_target(call)


def _mount(call: Call) -> Finding:
    options = Options(call.args, "-t --types")
    if options.operands or not options.given.keys() <= names("-t --types -l -v --show-labels"):
        return WRITE
    return COMPUTED_OPTION if options.uncertain else READ


def _finds_devices(call: Call) -> Finding:
    """Where these print the names of devices, what is done to their output is done to a device."""
    options = Options(call.args, "-o --output")
    column = (options.last("-o --output") or "").upper()
    if (
        call.program == "findfs"
        or column in ("SOURCE", "PATH", "DEVICE")
        or (column in ("NAME", "KNAME", "PKNAME") and options.has("-p --paths"))
        or (call.program == "blkid" and options.has("-L -U --label --uuid"))
    ):
        call.output = f"{DOUBT}/dev/{COMPUTED}\n"
    return Flags(write="-g -w")(call) if call.program == "blkid" else READ


def _image(call: Call) -> Finding:
    return worst(WRITE, *(paths.overwriting(arg, call.state.cwd) for arg in call.args[-1:]))


def _ddrescue(call: Call) -> Finding:
    operands = Options(call.args, "-r -b -c -i -o -s").operands
    return worst(WRITE, *(paths.overwriting(arg, call.state.cwd) for arg in operands[1:2]))


def _fio(call: Call) -> Finding:
    writes = any("write" in arg or arg.endswith(("=rw", "=randrw", "trim")) for arg in call.args)
    return _on_target(call) if writes else UNKNOWN


def _zfs_destroy(call: Call) -> Finding:
    options = Options(call.args)
    if options.has("-n"):
        return READ
    whole_pool = any(name.isascii() and not set("/@#") & set(name) for name in options.operands)
    return STORAGE if whole_pool and options.has("-r -R") else WRITE


def _lvm(call: Call) -> Finding:
    if not call.args:
        return UNKNOWN
    call.run(call.args, wrapped=True)
    return READ


RULES: Table = {
    "mkfs mkfs.* mke2fs mkdosfs mkntfs mkexfatfs mkreiserfs newfs newfs_*": _mkfs,
    "mkswap blkdiscard pvcreate pvremove nwipe sg_format": _on_target,
    "wipefs": _wipefs,
    "fdisk gdisk cfdisk cgdisk": Destroys("-l --list -x --list-details -s", neutral="-u --bytes", values="-o -t"),
    "sfdisk": Destroys("-l --list -d --dump -J --json -s --show-size -F --list-free -V --verify -g", neutral="-q"),
    "sgdisk": _sgdisk,
    "parted": _parted,
    "badblocks": Destroys(when="-w", values="-b -c -o", otherwise=UNKNOWN),
    "hdparm": Destroys("-I -i -t -T -C -g", "--security-erase* --trim* --write-sector", neutral="--direct"),
    "mdadm": Destroys(
        "-D --detail -E --examine -Q --query",
        "--zero-superblock -C --create",
        neutral="-s --scan -b --brief -v --verbose",
    ),
    "cryptsetup": Verbs(
        "status luksDump isLuks luksUUID benchmark",
        {"luksFormat erase luksErase": _on_target},
        values="--type -c --cipher -s --key-size -h --hash -d --key-file",
    ),
    "nvme": Verbs("list* id-* smart-log error-log fw-log show-regs get-feature", {"format sanitize": _on_target}),
    "gpart": Verbs("show list status backup", {"destroy delete create": Always(BLOCK_DEVICE)}),
    "diskutil": Verbs(
        "list info activity",
        {"erase* zeroDisk randomDisk secureErase partitionDisk reformat": Always(BLOCK_DEVICE), "apfs": Verbs("list*")},
    ),
    "ddrescue": _ddrescue,
    "fio": _fio,
    "qemu-img": Verbs("info map measure compare", {"convert": _image}),
    "zpool": Verbs("list status iostat get history", {"destroy labelclear": Always(STORAGE)}, unknown_flags="-c"),
    "zfs": Verbs("list get diff holds userspace groupspace", {"destroy": _zfs_destroy}),
    "vgremove": Always(STORAGE),
    "lvm": _lvm,
    "pvscan vgscan": Flags(write="--cache --mknodes -a --activate"),
    "dmsetup": Verbs("ls info status table deps", {"remove_all wipe_table": Always(STORAGE)}),
    "btrfs": Verbs(
        verbs={
            "filesystem fi": Verbs("show df du usage"),
            "subvolume sub subvol qgroup property": Verbs("list show get get-default"),
            "device dev": Verbs("usage stats", write_flags="-z --reset"),
            "scrub balance replace": Verbs("status"),
        }
    ),
    "mount": _mount,
    "swapon": Flags(WRITE, write="-a --all", read="-s --summary --show", bare=READ, values="-L -U -o -p"),
    "losetup": Flags(write="-d -D -c --detach --detach-all --set-capacity", operands=0, values="-j -O"),
    "blkid findfs findmnt lsblk": _finds_devices,
    "xfs_admin": Flags(WRITE, write="-L -U -c -O -e -j -p", read="-l -u"),
    "blockdev": Flags(write="--set* --flushbufs --rereadpt"),
    "smartctl": Flags(write="-t --test -s --smart --set -o --offlineauto -S --saveauto -X --abort", values="-d -l -n"),
    "tune2fs": Flags(WRITE, write="-c -C -e -i -j -L -m -O -o -r -U -E", read="-l"),
    "e2label": Flags(operands=1),
    "fsck fsck.* e2fsck xfs_repair": Flags(WRITE, write="-y -p -a -D", read="-n -N"),
    "multipath": Only("-l, -ll", WRITE),
    "exportfs": Only(", -v, -s", WRITE),
    "iscsiadm": Only("-m session, -m node, -m session -P 3", WRITE),
    "partx": WRITES,
}
