"""The shapes that most rules take. Lists of names are strings, apart by spaces."""

from collections.abc import Mapping
from typing import NamedTuple

from longline.guard.call import Call, Rule
from longline.guard.findings import COMPUTED_OPTION, READ, UNKNOWN, WRITE, Finding
from longline.guard.options import Options, names
from longline.guard.values import is_literal

Table = dict[str, Rule]  # Each key lists the programs, or the verbs, that share a rule.

_IDLE_OPTIONS = """-v -V -h -n -e -l -a -s -p -t -4 -6 --help --version --verbose --all --failed --user --json
    --no-pager --no-legend --plain --static --status-all"""
# These have no prompt of their own, and only print help when `--help` follows any verb.
_HELPFUL = "git docker podman kubectl helm systemctl apt apt-get dnf yum pip npm terraform"


class Always(NamedTuple):
    finding: Finding

    def __call__(self, call: Call) -> Finding:
        return self.finding


READS, WRITES, OPAQUE = Always(READ), Always(WRITE), Always(UNKNOWN)


class Flags(NamedTuple):
    """A program whose options decide. The first of these that applies wins.

    An option in `write`, or in `unknown`; an option in `read`; no argument at all (`bare`); more than `operands`
    operands, which is a write; and else the `default`.
    """

    default: Finding = READ
    write: str = ""
    unknown: str = ""
    read: str = ""
    operands: int | None = None
    bare: Finding | None = None
    values: str = ""
    attached: str = ""
    whole: bool = False

    def __call__(self, call: Call) -> Finding:
        options = Options(call.args, self.values, attached=self.attached, whole=self.whole)
        if options.may_have(self.write):
            return WRITE
        if options.may_have(self.unknown):
            return UNKNOWN
        if options.has(self.read):
            finding = READ
        elif self.bare and not call.args:
            finding = self.bare
        elif self.operands is not None and _count(options.operands) > self.operands:
            finding = WRITE if len(options.operands) > self.operands else COMPUTED_OPTION
        else:
            finding = self.default
        return COMPUTED_OPTION if finding is READ and options.uncertain else finding


class Only(NamedTuple):
    """A program that reads only when called with exactly one of these lines of arguments, apart by commas."""

    read: str
    otherwise: Finding = UNKNOWN

    def __call__(self, call: Call) -> Finding:
        return READ if call.args in [line.split() for line in self.read.split(",")] else self.otherwise


class Verbs(NamedTuple):
    """A program with subcommands. A verb in neither `read`, `unknown` nor `verbs` is `other`: by default, a write.

    A listed `name*` stands for a family. `skip` operands come before the verb. `write_flags` and `unknown_flags`
    count wherever they stand.
    """

    read: str = ""
    verbs: Mapping[str, Rule] | None = None
    unknown: str = ""
    other: Finding = WRITE
    bare: Finding = READ
    values: str = ""
    write_flags: str = ""
    unknown_flags: str = ""
    skip: int = 0
    whole: bool = False

    def __call__(self, call: Call) -> Finding:
        args = call.args
        finding = self._by_verb(call)
        call.args = args
        if finding.risk >= WRITE.risk or not (self.write_flags or self.unknown_flags):
            return finding
        anywhere = Options(args, whole=self.whole)
        if anywhere.may_have(self.write_flags):
            return WRITE
        if anywhere.may_have(self.unknown_flags):
            return UNKNOWN
        return COMPUTED_OPTION if anywhere.uncertain and Options(args, self.values).uncertain else finding

    def _by_verb(self, call: Call) -> Finding:
        options = first = Options(call.args, self.values, in_order=True, whole=self.whole)
        for _ in range(self.skip):
            options = Options(options.operands[1:], self.values, in_order=True, whole=self.whole)
        if not options.operands:
            # With no verb, many tools take one from stdin, or from an option.
            unfed = call.stdin is None or call.program in names(_HELPFUL)
            idle = unfed and first.only(_IDLE_OPTIONS) and options.only(_IDLE_OPTIONS)
            return UNKNOWN if self.bare is READ and not idle else self.bare
        verb, *call.args = options.operands
        if not is_literal(verb):
            return COMPUTED_OPTION
        if call.args == ["--help"] and call.program in names(_HELPFUL):
            return READ
        rule = next((rule for listing, rule in (self.verbs or {}).items() if is_listed(verb, listing)), None)
        if rule:
            finding = rule(call)
        elif (
            is_listed(verb, self.read) or verb == "help" or (verb == "version" and not self.skip and _no_operand(call))
        ):
            finding = READ
        else:
            finding = UNKNOWN if is_listed(verb, self.unknown) else self.other
        return COMPUTED_OPTION if (first.uncertain or options.uncertain) and finding is READ else finding


class Words(NamedTuple):
    """A program whose verb may stand anywhere among its operands. Any word in `write` makes it a write."""

    read: str = ""
    write: str = ""
    other: Finding = UNKNOWN
    values: str = ""

    def __call__(self, call: Call) -> Finding:
        options = Options(call.args, self.values)
        if any(is_listed(word, self.write) for word in options.operands):
            return WRITE
        finding = READ if any(is_listed(word, self.read) for word in options.operands[:5]) else self.other
        return COMPUTED_OPTION if options.uncertain and finding is READ else finding


def is_listed(word: str, listing: str) -> bool:
    listed = names(listing)
    return word in listed or ("*" in listing and any(n[-1] == "*" and word.startswith(n[:-1]) for n in listed))


def _no_operand(call: Call) -> bool:
    return not Options(call.args, "-o --output -f --format").operands


def _count(operands: list[str]) -> int:
    """A glob may be any number of operands, such as both the input and the output of `uniq`."""
    return sum(1_000 if "*" in operand or "?" in operand else 1 for operand in operands)
