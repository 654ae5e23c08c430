"""Judges the target, not the tool: which paths must never be removed, overwritten or handed to another owner."""

import posixpath
import re
from fnmatch import fnmatchcase

from longline.guard import findings
from longline.guard.findings import READ, WRITE, Finding
from longline.guard.options import names
from longline.guard.values import COMPUTED, DOUBT, UNSET, likely
from longline.guard.verdict import Verdict

_TOP_LEVEL = "bin boot dev etc home lib lib32 lib64 libx32 opt proc root run sbin srv sys usr var"
_MACOS = "Applications Library System Users Volumes private private/etc private/var"
_SECOND_LEVEL = """
    usr/bin usr/sbin usr/lib usr/lib32 usr/lib64 usr/libexec usr/share usr/local var/lib var/lib/dpkg var/lib/rpm
    etc/ssh etc/pam.d etc/systemd boot/grub boot/grub2 boot/efi lib/modules usr/lib/modules lib/systemd usr/lib/systemd
    lib/x86_64-linux-gnu usr/lib/x86_64-linux-gnu lib/aarch64-linux-gnu usr/lib/aarch64-linux-gnu
"""
SYSTEM_DIRECTORIES = frozenset("/" + name for name in f"{_TOP_LEVEL} {_MACOS} {_SECOND_LEVEL}".split())
CRITICAL_FILES = names(
    """
    /etc/passwd /etc/shadow /etc/group /etc/gshadow /etc/master.passwd /etc/sudoers /etc/fstab /etc/crypttab /etc/hosts
    /etc/ssh/sshd_config /etc/ssh/ssh_host_ed25519_key /etc/ssh/ssh_host_rsa_key /etc/ssh/ssh_host_ecdsa_key
    /etc/pam.d/sshd /etc/pam.d/common-auth /etc/pam.d/system-auth /boot/grub/grub.cfg /boot/grub2/grub.cfg
    /boot/vmlinuz /boot/initrd.img /boot/initramfs /bin/sh /bin/bash /usr/bin/sh /usr/bin/bash /usr/bin/sudo
    /sbin/init /usr/sbin/init /usr/sbin/sshd /lib/x86_64-linux-gnu/libc.so.6 /lib64/libc.so.6
    /usr/lib/x86_64-linux-gnu/libc.so.6 /usr/lib64/libc.so.6 /lib64/ld-linux-x86-64.so.2
    """
)
HOST_KEYS = "/etc/ssh/ssh_host_"
# No command of the same line, `sudo` included, needs these, so they can be moved aside and replaced.
REPLACEABLE_FILES = names("/etc/hosts /etc/fstab /etc/crypttab /etc/ssh/sshd_config")
SYSTEM_PROGRAM_DIRECTORIES = names(
    """
    /bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/sbin /snap/bin /opt/homebrew/bin /run/current-system/sw/bin
    """
)
_KERNEL_TRIGGERS = frozenset({"/proc/sysrq-trigger", "/proc/kcore", "/sys/power/state"})
# One line written over any of these is a `>` typed for `>>`, or a `tee` without `-a`.
_NEVER_ONE_LINE = names("/etc/passwd /etc/shadow /etc/group /etc/sudoers /etc/fstab /etc/ssh/sshd_config")
_ROOT_LINKS = re.compile(r"(?:/proc/[^/]++(?:/task/[^/]++)?/root(?=/|$))++")
_BOOT_IMAGE = r"/boot/(vmlinu[xz]|initrd|initramfs)(?!.*\.(old|bak|old-dkms)$).*"
_SINKS = re.compile(r"/dev/(null|zero|full|stdout|stderr|tty|fd/[12])|/proc/self/fd/[12]")
# Everything else under /dev is taken for a disk.
_HARMLESS_DEVICES = (
    r"/dev/((shm|pts|mqueue|hugepages|tcp|udp|fd|serial)(/.*)?|(tty|cu\.|n?st[0-9]|lp[0-9]).*"
    r"|null.+|u?random|console|kmsg|log|stdin|watchdog[0-9]*)"
)


def judge_write(path: str) -> Verdict:
    """The verdict on a file tool that writes this absolute path."""
    return _verdict(overwriting(path, None), path, "it writes a file")


def judge_removal(path: str, home: str | None) -> Verdict:
    """The verdict on a file tool that removes this absolute path with all that is in it."""
    return _verdict(removing(path, None, home), path, "it removes files")


def _verdict(finding: Finding, path: str, reason: str) -> Verdict:
    risk = max(finding.risk, WRITE.risk)
    return Verdict(risk, False, finding.rule or "file-tool", finding.reason or reason, path, finding.advice)


def resolve(path: str, cwd: str | None) -> str:
    """The likely path, normalised. It stays relative when the directory is not known."""
    path = likely(path)
    if not path:
        return ""
    path = posixpath.normpath(posixpath.join(cwd, path) if cwd else path)
    path = path[1:] if path.startswith("//") else path
    link = _ROOT_LINKS.match(path)
    return path[link.end() :] or "/" if link else path


def is_sink(path: str) -> bool:
    """Whether writing there surely changes nothing."""
    return _SINKS.fullmatch(path) is not None


def is_device(path: str, cwd: str | None) -> bool:
    place = resolve(path.replace(UNSET, COMPUTED) if path.startswith("/dev/") else path, cwd)
    return place.startswith("/dev/") and not _SINKS.fullmatch(place) and not re.fullmatch(_HARMLESS_DEVICES, place)


def overwriting(path: str, cwd: str | None) -> Finding:
    """Writing to a path, with content that may be sensible."""
    if is_sink(path):
        return READ
    if is_device(path, cwd):
        return findings.BLOCK_DEVICE
    return findings.KERNEL if resolve(path, cwd) in _KERNEL_TRIGGERS else WRITE


def wiping(path: str, cwd: str | None) -> Finding:
    """Emptying a path, or filling it with noise."""
    return findings.CRITICAL_FILE if _is_critical_file(resolve(path, cwd)) else overwriting(path, cwd)


def replacing(path: str, cwd: str | None, content: str | None) -> Finding:
    """Writing `content` in place of what a path holds. None stands for content that is not known."""
    if content is None:
        return overwriting(path, cwd)
    text = likely(content).strip()
    if not text and UNSET not in content:
        return wiping(path, cwd)
    one_line = "\n" not in text and "\\n" not in text and (not text or text.strip(COMPUTED))
    return findings.CRITICAL_FILE if one_line and resolve(path, cwd) in _NEVER_ONE_LINE else overwriting(path, cwd)


def removing(path: str, cwd: str | None, home: str | None, recursive: bool = True) -> Finding:
    place = resolve(path, cwd)
    finding = tree(place, home) if recursive or "*" in place else None
    if finding is findings.REMOVE_HOME and not recursive:
        finding = None
    if not finding and _is_critical_file(place):
        finding = findings.CRITICAL_FILE
    placeholder = place == "/dev/null" and DOUBT in path  # Scripts set a variable to it, in a branch, for "no file".
    if not finding and not placeholder and re.fullmatch(r"/dev/(([shv]|xv)d[a-z*]|nvme|mmcblk|mapper|null$).*", place):
        finding = findings.REMOVE_SYSTEM
    return blame_variable(finding, path) if finding else WRITE


def blame_variable(finding: Finding, path: str) -> Finding:
    if UNSET not in path:
        return finding
    return findings.UNSET_VARIABLE._replace(reason=findings.UNSET_VARIABLE.reason + finding.reason)


def tree(place: str, home: str | None) -> Finding | None:
    """What removing a resolved path would be, if it is (all of) the root, the home or a system directory."""
    if not place.startswith("/"):
        return None
    place = without_wildcards(place)
    if not place:
        return findings.REMOVE_ROOT
    if home and _matches(place, frozenset({posixpath.normpath(home)})):
        return findings.REMOVE_HOME
    return findings.REMOVE_SYSTEM if _matches(place, SYSTEM_DIRECTORIES) else None


def without_wildcards(place: str) -> str:
    """The directory itself, for a path that names all that is in it."""
    parts = place.split("/")
    while len(parts) > 1 and (parts[-1] in ("*", "**", ".*", ".[!.]*", ".??*", "") or parts[-1].startswith("!(")):
        parts.pop()
    return "/".join(parts)


def _is_critical_file(place: str) -> bool:
    return _matches(place, CRITICAL_FILES) or (place.startswith("/boot/") and bool(re.fullmatch(_BOOT_IMAGE, place)))


def _matches(pattern: str, places: frozenset[str]) -> bool:
    if pattern in places:
        return True
    if not pattern.startswith("/") or len(pattern) > 100 or not re.search(r"[*?[]", pattern):
        return False
    stem, depth = re.split(r"[*?[]", pattern)[0], pattern.count("/")
    return any(p.startswith(stem) and p.count("/") == depth and fnmatchcase(p, pattern) for p in places)
