"""Text tools, some of which have languages of their own that can write files or start programs."""

import re

from longline.guard import paths
from longline.guard.call import Call
from longline.guard.findings import COMPUTED_OPTION, READ, UNKNOWN, WRITE, Finding, worst
from longline.guard.options import Options
from longline.guard.rules.kinds import Flags, Table
from longline.guard.values import COMPUTED, PLAIN, could_be_option, is_certain
from longline.shell.words import decode_escapes

_BRACKET = r"\[\^?\]?(?:\[:[a-z]++:\]|[^]\n]){0,60}+\]"
_SED_SWITCHES = "-n -E -r -s -u -z --quiet --silent --regexp-extended --separate --unbuffered --null-data --posix"
_SED_PATTERN = rf"/(?:{_BRACKET}|[^/\\\n]|\\.)*+/|\\#[^#\\[]*+#|\\\|[^|\\[]*+\||\\%[^%\\[]*+%"
_SED_ADDRESS = rf"(?:[+~]?[0-9{PLAIN}]++(?:~[0-9]++)?|\$|(?:{_SED_PATTERN})[IM]*+)"
_SED_COMMAND = rf"[\s;]*+(?:{_SED_ADDRESS}(?:\s*+,\s*+{_SED_ADDRESS})?)?[ !]*+(.|$)"


def _sed(call: Call) -> Finding:
    options = Options(call.args, "-e --expression -f --file -l --line-length", attached="-i -I")
    if options.may_have("-i -I --in-place"):
        return WRITE
    if not options.only(_SED_SWITCHES) or options.has("-f --file"):
        return COMPUTED_OPTION if options.uncertain else UNKNOWN
    script = "\n".join(options.all("-e --expression") or options.operands[:1])
    finding = _sed_script(script)
    return worst(finding, READ if is_certain(script) else COMPUTED_OPTION)


def _sed_script(script: str) -> Finding:
    commands, at = re.compile(_SED_COMMAND), 0
    while match := commands.match(script, at):
        command, at = match[1], match.end()
        if not command:
            return READ
        if command in "sy":
            at = _past_sed_expression(script, at, command)
            if at < 0:
                break
            flags = re.compile(r"[gpiImM0-9 ]*+").match(script, at)
            at = flags.end() if flags else at  # A `w` or `e` flag is next read as the command of that name.
        elif command in "aicrR#wW":
            end = script.find("\n", at) % (len(script) + 1)
            if command in "wW" and not paths.is_sink(script[at:end].strip()):
                return WRITE
            at = end
        elif command in ":btTqQl":
            label = re.compile(r"[ ]*+[^;\s}]*+").match(script, at)
            at = label.end() if label else at
        elif command not in "{}=dDgGhHnNpPxzF":
            break
    return UNKNOWN


def _past_sed_expression(script: str, at: int, command: str) -> int:
    delimiter = re.escape(script[at : at + 1])
    if not re.fullmatch(r"\\?[^\w\s\\[\]]", delimiter, re.ASCII):
        return -1
    piece = rf"[^{delimiter}\\\n]|\\."
    first = f"{_BRACKET}|{piece}" if command == "s" else piece
    match = re.compile(rf"(?:{first})*+{delimiter}(?:{piece})*+{delimiter}", re.S).match(script, at + 1)
    return match.end() if match else -1


# Strings, comments, and a regular expression wherever a division could not stand.
_AWK_DATA = (
    r'"(?:[^"\\\n]|\\.)*+"?|#[^\n]*+'
    rf"|(?:^|(?<=[(,~!&|{{}};=\n?:]))[ \t]*+/(?:{_BRACKET}|[^/\\\n]|\\.)*+/?"
)


def _awk(call: Call) -> Finding:
    values = "-F --field-separator -v --assign -f --file -i --include -e --source -l --load -E --exec -W"
    options = Options(call.args, values, in_order=True)
    if any(name.startswith("inplace") for name in options.all("-i --include")):
        return WRITE
    programs = options.all("-e --source") or options.operands[:1]
    finding = worst(*map(_awk_program, programs))
    _awk_commands(call, "\n".join(programs))
    plain = options.only("--posix --traditional --re-interval -b -M") and not options.has("-f --file -i --include")
    if not plain or options.has("-l --load -E --exec -W") or not all(map(is_certain, programs)):
        return worst(finding, UNKNOWN)
    return finding


def _awk_commands(call: Call, program: str) -> None:
    """Judges the commands that a program starts with `system` or a pipe, as far as its strings spell them."""
    if "|" not in program and "system" not in program:
        return
    strings: list[str] = []

    def number(data: re.Match[str]) -> str:
        strings.append(decode_escapes(data[0][1:-1]))
        return f'"{len(strings) - 1}"' if data[0].startswith('"') else " "

    def spell(expression: str) -> str:
        pieces = re.findall(r'"([0-9]++)"|[^"\s]++', expression)
        return "".join(strings[int(piece)] if piece else COMPUTED for piece in pieces)

    for statement in re.split(r"[;{}\n]", re.sub(_AWK_DATA, number, program)):
        started = re.findall(r'\bsystem\s*+\(([^()]*+)\)|("[0-9]++"[^|()=]{0,200}+)\|\s*+getline', statement)
        for argument, source in started:
            call.shell(spell(argument or source))
        if piped := re.search(r'\bprintf?\b([^|]{0,200}+)\|\s*+("[0-9]++".*)', statement):
            call.engine.script(spell(piped[2]), call.state.child(), (spell(piped[1]) or COMPUTED) + "\n", call.text)
    call.output = None


def _awk_program(program: str) -> Finding:
    program = re.sub(r'>>?\s*+"/dev/(stderr|stdout|null)"(?=\s*+(?:[;}]|$))', "", program.replace("\\\n", ""))
    code = re.sub(_AWK_DATA, '""', program)
    # Only a `>` outside the parentheses of a print statement redirects.
    depth, printing_at = 0, None
    for token in re.findall(r"\bprintf?\b|,\s*+|&&\s*+|\|\|\s*+|>=|[][(){};>\n]", code):
        if token.startswith("print"):
            printing_at = depth
        elif token in "([" or token in ")]":
            depth += 1 if token in "([" else -1
        elif token == ">" and printing_at == depth:
            return WRITE
        elif token in "{};\n":
            printing_at = None
    # A slash that was taken for a division may have begun a regular expression that holds a quote.
    ambiguous = re.search(r'(?:[)]|\b(?:print|else|do|return))\s*+/[^/\n]{0,200}["#][^/\n]{0,200}+/', program)
    hidden = any(program.count(sign) > code.count(sign) for sign in "|>")
    runs = re.search(r"\bsystem\s*+\(|@load|@include|/inet", program) or re.search(r"@|(?<!\|)\|(?!\|)", code)
    return UNKNOWN if runs or (ambiguous and hidden) else READ


def _pager(call: Call) -> Finding:
    if any(arg.startswith("+") and not re.fullmatch(r"\+([0-9]*+[GgF]?|/[\w .-]*+)", arg) for arg in call.args):
        return UNKNOWN
    return Flags(write="-o -O --log-file --LOG-FILE", unknown="-k --lesskey*", values="-p -P -x")(call)


def _xxd(call: Call) -> Finding:
    operands = Options(call.args, "-l -s -c -g -o -n -len -cols", whole=True).operands
    if len(operands) > 1 or any("*" in operand for operand in operands):
        return paths.overwriting(operands[-1], call.state.cwd)
    return COMPUTED_OPTION if any(map(could_be_option, call.args)) else READ


RULES: Table = {
    "sed gsed": _sed,
    "awk gawk mawk nawk": _awk,
    "less zless bzless xzless zstdless": _pager,
    "xxd": _xxd,
    "sort gsort": Flags(write="-o --output", unknown="--compress-program", values="-k -t -S -T --key"),
    "uniq": Flags(operands=1, values="-f -s -w"),
    "shuf iconv sdiff base64": Flags(write="-o --output", unknown="--diff-program", values="-n -f -t -w"),
    "rg": Flags(unknown="--pre --hostname-bin", values="-e -g -t -T -A -B -C -m --glob --regexp --type"),
    "ag ack": Flags(unknown="--pager --output --ackrc"),
    "bat batcat": Flags(unknown="--pager --build --clear --generate-config-file"),
    "yq": Flags(write="-i --inplace --in-place -s --split-exp*", values="-o -p -I"),
    "xmllint": Flags(write="-o -output --output", unknown="-shell --shell", whole=True),
    "man": Flags(unknown="-P --pager -H --html -C --config-file -c -u"),
    "ldd": Flags(),
}
