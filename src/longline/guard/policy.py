"""From a verdict and a host's policies to one of three answers: run it, ask a person, or refuse."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from longline.config.model import Mode, Policy
from longline.guard.verdict import Invocation, Risk, Verdict


class Decision(IntEnum):
    ALLOW = 0
    ASK = 1
    REFUSE = 2


class Ruling(NamedTuple):
    decision: Decision
    risk: Risk
    rule: str = ""
    reason: str = ""
    fragment: str = ""
    advice: str = ""
    elevates: bool = False
    programs: frozenset[str] = frozenset()


class Subject(NamedTuple):
    """One thing that a request would do."""

    verdict: Verdict
    command: str | None = None
    """None for the work of a file tool, which the lists of commands don't bind."""
    sudo: bool = False
    opaque: bool = False
    """Not POSIX shell, so the verdict can't vouch for it: PowerShell, a device's language, or typed keys."""
    typed: bool = False
    """Keys for a terminal, where no list can tell which program they will start."""


_ALLOW, _ASK, _REFUSE = Decision
MODES: dict[Mode, dict[Risk, Decision]] = {
    "full": {Risk.READ: _ALLOW, Risk.UNKNOWN: _ALLOW, Risk.WRITE: _ALLOW},
    "ask": {Risk.READ: _ALLOW, Risk.UNKNOWN: _ASK, Risk.WRITE: _ASK},
    "readonly": {Risk.READ: _ALLOW, Risk.UNKNOWN: _ALLOW, Risk.WRITE: _REFUSE},
    "strict": {Risk.READ: _ALLOW, Risk.UNKNOWN: _REFUSE, Risk.WRITE: _REFUSE},
}

_USERS_CALL = "This limit is the user's choice: tell them what you need, and don't work around it."
_SEPARATORS = frozenset(";&|`\r\n(){}<>")


def rule_on(subjects: Sequence[Subject], policies: Sequence[Policy], *, inspecting: bool = False) -> Ruling:
    """The strictest answer for any subject under any policy, and the first reason for it."""
    rulings = [ruling for subject in subjects for ruling in _rulings(subject, policies, inspecting)]
    strictest = max(rulings, key=lambda ruling: (ruling.decision, ruling.risk))
    return strictest._replace(
        risk=max(ruling.risk for ruling in rulings),
        elevates=any(subject.verdict.elevates for subject in subjects),
        programs=frozenset().union(*(subject.verdict.programs for subject in subjects)),
    )


def permits(policies: Sequence[Policy], risk: Risk) -> bool:
    """Whether work of this class can ever run."""
    return all(MODES[policy.mode][risk] is not _REFUSE for policy in policies)


def within(path: str, roots: Iterable[str]) -> bool:
    return any(posixpath.join(path, "").startswith(posixpath.join(root, "")) for root in roots)


def _rulings(subject: Subject, policies: Sequence[Policy], inspecting: bool) -> Iterator[Ruling]:
    verdict = subject.verdict
    risk = max(verdict.risk, Risk.UNKNOWN) if subject.opaque else verdict.risk
    found = Ruling(_ALLOW, risk, verdict.rule, verdict.reason, verdict.fragment, verdict.advice)
    if risk is Risk.CATASTROPHE:
        advice = f"{verdict.advice} No mode or approval allows this; if it is meant, a person must do it themselves."
        yield found._replace(decision=_REFUSE, advice=advice.strip())
        return
    if subject.opaque:
        found = found._replace(rule="not-shell", reason="the guard can't read what this would do", advice="")
    yield found
    for policy in policies:
        for rule, reason, fragment in _breaches(subject, policy):
            yield Ruling(_REFUSE, risk, rule, reason, fragment if len(fragment) <= 500 else "", _USERS_CALL)
            break
        decision = MODES[policy.mode][Risk.WRITE if subject.opaque else risk]
        if decision is not _ALLOW:
            reason = f"{found.reason}, and the host is in {policy.mode} mode"
            yield found._replace(decision=decision, reason=reason, advice=f"{found.advice} {_USERS_CALL}".strip())
        elif policy.mode == "ask" and (subject.sudo or verdict.elevates):
            yield Ruling(_ASK, risk, "sudo", "it runs with raised rights, and the host is in ask mode")
    if inspecting and risk is not Risk.READ:
        reason = f"{found.reason}, and ssh_inspect runs only what is known to be read-only"
        advice = "Use ssh_exec." if permits(policies, risk) else _USERS_CALL
        yield found._replace(decision=_REFUSE, reason=reason, advice=advice)


def _breaches(subject: Subject, policy: Policy) -> Iterator[tuple[str, str, str]]:
    """The limits besides the mode that `subject` breaks, each as a rule, a reason and a fragment."""
    verdict, command = subject.verdict, subject.command
    if not policy.allow_sudo and (subject.sudo or verdict.elevates):
        yield "allow_sudo", "raising rights is switched off on this host", command or "sudo"
    if command is None:
        return
    invocations = _lines_of(command) if subject.opaque else verdict.invocations
    if subject.sudo:
        invocations = tuple(one._replace(text=f"sudo {one.text}") for one in invocations)
    for pattern in policy.deny_patterns:
        for text in (command, *(text for one in invocations for text in (one.text, one.reduced))):
            if pattern.search(text):
                yield "deny_patterns", f"it matches the denied pattern {pattern.pattern}", text
    if policy.allow_commands or policy.allow_patterns:
        yield from _outside_lists(subject, command, invocations, policy)


def _outside_lists(
    subject: Subject, command: str, invocations: Sequence[Invocation], policy: Policy
) -> Iterator[tuple[str, str, str]]:
    verdict = subject.verdict
    rule = "allow_commands" if policy.allow_commands else "allow_patterns"
    if subject.typed:
        yield rule, "an allow-list can't bind what is typed in a terminal", ""
    if subject.opaque and not _SEPARATORS.isdisjoint(command.replace("\n", "")):
        yield rule, "in this language the guard can check only plain commands, one a line", command
    if not subject.opaque and not verdict.understood:
        yield rule, "the guard can't tell every program that it would run", command
    if verdict.redirects_to_file:
        yield rule, "a redirection that writes a file gets around an allow-list", command
    if verdict.steered_by:
        yield rule, f"setting {verdict.steered_by} could change what an allowed program does", command
    names = ", ".join(sorted(policy.allow_commands))
    for one in invocations:
        if policy.allow_commands and policy.allow_commands.isdisjoint((one.program, one.path)):
            yield "allow_commands", f"`{one.path}` is not among the allowed programs ({names})", one.text
        if policy.allow_patterns and not any(pattern.search(one.text) for pattern in policy.allow_patterns):
            yield "allow_patterns", "it matches none of the allowed patterns", one.text
    if policy.allow_commands and (subject.sudo or verdict.elevates) and policy.allow_commands.isdisjoint(_ELEVATORS):
        yield "allow_commands", f"`sudo` is not among the allowed programs ({names})", command


_ELEVATORS = ("sudo", "doas", "su", "runuser", "pkexec")


def _lines_of(command: str) -> tuple[Invocation, ...]:
    lines = [line.strip() for line in command.splitlines() if line.strip()]
    return tuple(Invocation(line.split()[0], line.split()[0], text=line, reduced=line) for line in lines)
