"""Putting a demand to the guard, and saying why it was refused."""

import posixpath
from collections.abc import Iterator, Sequence
from functools import lru_cache

from longline.commands.command import directory
from longline.config.model import Host
from longline.core.errors import CommandRefused, RemotePathNotAllowed
from longline.guard.classify import classify
from longline.guard.paths import judge_write, wiping
from longline.guard.policy import Decision, Ruling, Subject, rule_on, within
from longline.guard.verdict import Risk, Scope, Verdict
from longline.service.demand import Demand
from longline.shell.session import ShellState


def judge(host: Host, demand: Demand, *, opaque: bool = False) -> Ruling:
    if demand.forwards is not None and demand.forwards not in host.tunnels:
        reason = f"port {demand.forwards} is not among its tunnels ({', '.join(map(str, host.tunnels)) or 'none'})"
        return Ruling(Decision.REFUSE, Risk.UNKNOWN, "tunnels", reason, advice="Only the user can add a port there.")
    try:
        return rule_on(list(_subjects(host, demand, opaque)), host.policies, inspecting=demand.inspecting)
    except CommandRefused as error:
        return Ruling(Decision.REFUSE, Risk.UNKNOWN, "limit", error.message.rstrip("."), advice=error.suggestion)


def _subjects(host: Host, demand: Demand, opaque: bool) -> Iterator[Subject]:
    cwd = directory("~", directory(host.cwd, demand.cwd))
    for command in demand.commands:
        verdict = _classify(command, cwd, host.username, demand.stdin, demand.shell)
        if demand.shell and not demand.inspecting:  # an inspection is shielded from functions instead
            verdict = _mind_functions(verdict, demand.shell)
        yield Subject(verdict, command, demand.sudo, opaque)
    for path in demand.writes:
        yield Subject(_judge_write(posixpath.join(host.cwd or "", path), demand), sudo=demand.sudo)
    if demand.typed is not None:
        yield Subject(Verdict(Risk.UNKNOWN, demand.raised), demand.typed, demand.sudo, opaque=True, typed=True)
    elif demand.forwards is not None:
        yield Subject(Verdict(Risk.UNKNOWN, rule="tunnel", reason="the guard can't see what goes through a tunnel"))
    elif not demand.commands and not demand.writes:
        yield Subject(Verdict(Risk.READ, rule="read", reason="it only reads"), sudo=demand.sudo)


@lru_cache(maxsize=4)  # the hosts of a fan-out mostly share one verdict
def _classify(command: str, cwd: str | None, user: str, stdin: str | None, shell: ShellState | None) -> Verdict:
    if shell is None:
        return classify(command, Scope(cwd=cwd, user=user, stdin=stdin))
    return classify(command, Scope(cwd, user, shell.variables.get("HOME"), shell.variables, stdin))


def _mind_functions(verdict: Verdict, shell: ShellState) -> Verdict:
    if verdict.risk is Risk.READ and (called := shell.functions & verdict.programs):
        name = min(called)
        return verdict._replace(risk=Risk.UNKNOWN, rule="function", reason=f"`{name}` is a function of this session")
    return verdict


def _judge_write(path: str, demand: Demand) -> Verdict:
    if demand.content is not None and not demand.content.strip() and (found := wiping(path, None)).rule:
        return Verdict(found.risk, False, found.rule, found.reason, path, found.advice)
    return judge_write(path)


def refusal(ruling: Ruling, hosts: Sequence[str], outcome: str = "Nothing was sent") -> CommandRefused:
    where = ", ".join(hosts[:5]) + (f" and {len(hosts) - 5} more" if len(hosts) > 5 else "")
    fragment = f" At: {ruling.fragment!r}." if ruling.fragment else ""
    return CommandRefused(
        f"Refused on {where} by rule {ruling.rule}: {ruling.reason}.{fragment} {outcome}.", ruling.advice
    )


def check_resolved(host: Host, demand: Demand, roots: Sequence[Sequence[str]], path: str, *, write: bool) -> None:
    """The second look at a path, once the host has followed its links. It must lie in one root of each group."""
    for group in roots:
        if not within(path, group):
            raise RemotePathNotAllowed(
                f"{path} is outside the allowed_paths of {host.name}. Nothing was read or changed.",
                f"Allowed: {', '.join(group)}.",
            )
    if write and (verdict := _judge_write(path, demand)).risk is Risk.CATASTROPHE:
        raise refusal(rule_on([Subject(verdict)], ()), [host.name], "Nothing was changed")
