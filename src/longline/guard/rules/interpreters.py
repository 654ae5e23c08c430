"""Interpreters. Their programs are `unknown`: only version checks, known modules and in-place edits are told apart."""

from longline.guard.call import Call
from longline.guard.findings import PIPED_SCRIPT, READ, UNKNOWN, WRITE, Finding
from longline.guard.options import Options
from longline.guard.rules.kinds import Flags, Only, Table
from longline.guard.values import DOWNLOAD


def _python(call: Call) -> Finding:
    args = call.args
    if args[:2] == ["-m", "pip"]:
        call.run(args[1:])
        return READ
    if args[:2] == ["-m", "json.tool"]:
        call.args = args[2:]
        finding = Flags(operands=1, values="--indent")(call)
        call.args = args
        return finding
    if args[:2] in (["-m", "venv"], ["-m", "ensurepip"], ["-m", "compileall"]) or _migrates(args):
        return WRITE
    if args in ([], ["-"]) and call.stdin == DOWNLOAD:
        return PIPED_SCRIPT
    return READ if args == ["-V"] else UNKNOWN


def _migrates(args: list[str]) -> bool:
    script, verb, *_ = [*args, "", ""]
    changes = ("migrate", "collectstatic", "loaddata", "flush", "createsuperuser", "down", "up", "cache:clear")
    return script.endswith(("manage.py", "artisan")) and verb in changes and len(args) < 4 and "--plan" not in args


def _perl(call: Call) -> Finding:
    if Options(call.args, "-e -E", attached="-i -M -m -I -F -r", in_order=True).has("-i"):
        return WRITE
    return READ if call.args in (["-v"], ["-V"]) else UNKNOWN


def _php(call: Call) -> Finding:
    if len(call.args) == 2 and call.args[0] in ("-l", "--ri"):
        return READ
    return WRITE if _migrates(call.args) else Only("-v, -m, -i, --ini")(call)


RULES: Table = {
    "python pypy": _python,
    "perl ruby": _perl,
    "php": _php,
    "node nodejs deno bun lua": Only("-v"),
    "java": Only("-version"),
}
