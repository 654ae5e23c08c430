"""Judges one redirection, by its operator, its target and what is written."""

import re

from longline.guard import findings, paths
from longline.guard.call import Call
from longline.guard.findings import READ, Finding
from longline.guard.values import is_certain
from longline.shell.syntax import Redirect

_SILENT: tuple[list[str], ...] = ([], [":"], ["true"], ["echo"], ["echo", "-n"], ["cat", "/dev/null"])
_EMPTY_OR_NOISE = ([""], ["-n", ""], ["/dev/zero"], ["/dev/urandom"], ["/dev/random"])
_HARMLESS_SYSRQ = [[key] for key in "hlmpqstw"]  # sync, or log a report


def judge_redirect(redirect: Redirect, target: str, argv: list[str] | None, cwd: str | None) -> Finding:
    """`argv` is None for a compound command."""
    operator = redirect.operator
    if ">" not in operator:
        # Opening a file as stdout would make /dev/stdout a way to write it.
        return findings.REDIRECT if redirect.descriptor in ("1", "2") else READ
    if operator == ">&" and re.fullmatch(r"[0-9]*+-?", target):
        return READ
    silent = argv is not None and (argv in _SILENT or argv[1:] in _EMPTY_OR_NOISE)
    if target.startswith(("/dev/tcp/", "/dev/udp/")) and ".." not in target:
        return READ if argv in _SILENT and is_certain(target) else findings.SOCKET
    if target == "/proc/sysrq-trigger" and argv and argv[0] == "echo" and argv[1:] in _HARMLESS_SYSRQ:
        return findings.REDIRECT
    truncates = ">>" not in operator and operator != "<>"
    finding = paths.wiping(target, cwd) if truncates and silent else paths.overwriting(target, cwd)
    return findings.REDIRECT if finding is findings.WRITE else finding


def judge_output(target: str, call: Call) -> Finding:
    """What `judge_redirect` can't know before the command is judged: what takes the place of the file's content."""
    # The shell empties the file before the command gets to read it.
    content = "" if target in call.args and call.program not in ("echo", "printf") else call.output
    finding = paths.replacing(target, call.state.cwd, content)
    return finding if finding is findings.CRITICAL_FILE else READ
