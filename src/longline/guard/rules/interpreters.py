"""Interpreters. Their programs are never reads, and are `unknown` unless they plainly write or call the shell."""

import re

from longline.guard.call import Call
from longline.guard.findings import PIPED_SCRIPT, READ, UNKNOWN, WRITE, Finding
from longline.guard.options import Options
from longline.guard.rules.kinds import Flags, Only, Table
from longline.guard.values import DOWNLOAD, could_be_option

_SHELL_CALL = (
    r"\b(?:system|popen|execSync|shell_exec|subprocess\.(?:run|call|check_call|check_output))"
    r"""\(\s*+(?:"([^"\\]*+)"|'([^'\\]*+)')\s*+[),]"""
)
_ARGUMENT_LIST = r"""\bsubprocess\.\w++\(\s*+\[((?:\s*+(?:"[^"\\]*+"|'[^'\\]*+')\s*+,?)++)\s*+\]"""
_TREE_REMOVAL = r"""\b(?:rmtree|rm_rf)\(\s*+['"]([^'"\\]++)['"]\s*+[),]"""
_WRITING_CALL = (
    r"""\bopen\([^,()]{1,200},\s*+(?:mode=)?['"](?:[wax][b+]?['"]|>)"""
    r"""|\bos\.(?:remove|rename|mkdir|makedirs|chmod|kill)\("""
    r"|\bshutil\.(?:rmtree|move|copy)|\b(?:unlink|write_text|write_bytes|file_put_contents)\("
    r"|\.(?:writeFile|appendFile|unlink|rm|mkdir|rename)Sync\("
)


def _judge_shell_calls(call: Call, code: str) -> None:
    """Judges each literal command that a program in another language hands to the shell."""
    for double_quoted, single_quoted in re.findall(_SHELL_CALL, code):
        call.shell(double_quoted or single_quoted)
    for listing in re.findall(_ARGUMENT_LIST, code):
        call.run([word[1:-1] for word in re.findall(r""""[^"]*+"|'[^']*+'""", listing)])
    for path in re.findall(_TREE_REMOVAL, code):
        call.run(["rm", "-r", "--", path])
    call.output = None


def _program(call: Call, inline: str, looks: str = "-v") -> Finding:
    """`inline` lists the options that take code, and `looks` those that alone only print facts."""
    if len(call.args) == 1 and call.args[0] in looks.split():
        return READ
    if _migrates(call.args):
        return WRITE
    options = Options(call.args, inline, attached="-M -m -I -F -W", in_order=True)
    code = "\n".join(options.all(inline))
    if not code and options.operands[:1] in ([], ["-"]):
        code = call.read_stdin() or ""
    if code == DOWNLOAD:
        return PIPED_SCRIPT
    _judge_shell_calls(call, code)
    return WRITE if re.search(_WRITING_CALL, code) else UNKNOWN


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
    if args[:2] in (["-m", "venv"], ["-m", "ensurepip"], ["-m", "compileall"]):
        return WRITE
    return _program(call, "-c", "-V")


def _migrates(args: list[str]) -> bool:
    script, verb, *_ = [*args, "", ""]
    changes = ("migrate", "collectstatic", "loaddata", "flush", "createsuperuser", "down", "up", "cache:clear")
    return script.endswith(("manage.py", "artisan")) and verb in changes and len(args) < 4 and "--plan" not in args


def _perl(call: Call) -> Finding:
    if Options(call.args, "-e -E", attached="-i -M -m -I -F -r", in_order=True).has("-i"):
        return WRITE
    return _program(call, "-e -E", "-v -V")


def _php(call: Call) -> Finding:
    if len(call.args) == 2 and call.args[0] in ("-l", "--ri") and not could_be_option(call.args[1]):
        return READ
    return _program(call, "-r", "-v -m -i --ini")


RULES: Table = {
    "python pypy": _python,
    "perl ruby": _perl,
    "php": _php,
    "node nodejs deno bun lua": lambda call: _program(call, "-e --eval -p"),
    "java": Only("-version"),
}
