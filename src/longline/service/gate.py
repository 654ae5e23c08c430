"""Judging, approval and the audit of a request: what stands between a tool and a host."""

import asyncio
import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from longline.core.errors import ApprovalDenied, ApprovalRequired, LonglineError
from longline.core.results import Exit, Launched
from longline.guard.policy import Decision, Ruling
from longline.guard.redact import Redactor
from longline.guard.verdict import Risk
from longline.service.action import Action, Job
from longline.service.demand import Caller, Demand
from longline.service.judging import judge, refusal
from longline.service.runs import Part, Run
from longline.store.approvals import Request
from longline.store.audit import Entry
from longline.store.database import Store

log = logging.getLogger(__name__)

_MASK_ADVICE = (
    "A mask stands for a secret that you were not shown, and writing it would destroy the secret. "
    "Change only the other lines, with ssh_edit_file."
)


@dataclass
class _Trace:
    """What one call has left in the audit."""

    recorded: bool = False
    unconcluded: list[int] = field(default_factory=list)
    """Its rows that no run will conclude."""


_TRACE: ContextVar[_Trace | None] = ContextVar("trace", default=None)


class Gate:
    def __init__(self, store: Store, redactor: Redactor) -> None:
        self._store = store
        self._redactor = redactor

    async def admit(self, caller: Caller, run: Run, action: Action[Any], patience_s: float) -> list[int]:
        """Raises unless the run may start on every one of its hosts. Gives its audit rows, which are on disk."""
        jobs = [part.job for part in run.parts]
        jobs += [partner for job in jobs for partner in job.partners]
        for job in jobs:
            job.ruling = self._judge(job)
        if refused := [job for job in jobs if job.ruling.decision is Decision.REFUSE]:
            self._record(caller, refused, "refused")
            first = refused[0].ruling
            error = refusal(first, [job.host.name for job in refused if job.ruling.rule == first.rule])
            log.warning("%s: %s (request: %.1000s)", caller.tool, error.message, run.summary)
            raise error
        if asking := [part.job for part in run.parts if _asks(part.job)]:
            await self._require_approval(caller, asking, action, patience_s)
            for job in _with_partners(asking):
                job.approved = True
        rows = self._record(caller, jobs, "approved" if asking else "allowed", run.id)
        for job, row in zip(jobs, rows, strict=True):
            job.audit_row = row
        return rows[: len(run.parts)]

    def conclude(self, row: int, part: Part) -> None:
        if isinstance(part.result, Launched):
            return
        ending = part.result if isinstance(part.result, Exit) and part.result.known else None
        outcome = "done" if ending is None else f"signal {ending.signal}" if ending.signal else "exit"
        if part.error and part.error.code.endswith(("_REFUSED", "_NOT_ALLOWED")):
            log.warning("%s", part.error.message)
        try:
            for each in (row, *(partner.audit_row for partner in part.job.partners)):
                self._store.audit.conclude(
                    each, part.error.code if part.error else outcome, ending.code if ending else None, part.seconds
                )
        except LonglineError as error:  # the work is done, and its caller must still hear the truth
            log.error("The outcome on %s is not in the audit: %s", part.host, error.message)

    def note(self, caller: Caller, host: str, request: str, decision: str, rule: str = "") -> None:
        """Audit a request that has no run of its own."""
        redact = self._redactor.text
        entry = Entry(caller.client, caller.owner, redact(host), caller.tool, redact(request), "", rule, decision)
        rows = self._write([entry])
        if entry.admitted and (trace := _TRACE.get()):
            trace.unconcluded += rows

    def note_ending(self, caller: Caller, host: str, request: str) -> None:
        """Audit a stop or a close. Unlike new work, that must go ahead even if the store's disk is full."""
        try:
            self.note(caller, host, request, "allowed")
        except LonglineError as error:
            log.error("`%s` is not in the audit: %s", request, error.message)

    @contextmanager
    def witnessing(self, caller: Caller, host: str, arguments: Mapping[str, object], *, reads: bool) -> Iterator[None]:
        """Around a whole call, so that one which starts no run still gets a row, and its rows get an outcome.

        Unless it only `reads`, its arguments may hold a file or a typed password, so only their names are kept.
        """
        trace, began, outcome = _Trace(), monotonic(), "CANCELLED"
        token = _TRACE.set(trace)
        try:
            yield
            outcome = "done"
        except Exception as error:
            outcome = error.code if isinstance(error, LonglineError) else LonglineError.unexpected(error).code
            raise
        finally:
            try:
                if not trace.recorded:
                    request = " ".join(f"{name}={value if reads else '...'}" for name, value in arguments.items())
                    verdict = ("allowed", "") if reads or outcome == "done" else ("refused", outcome)
                    self.note(caller, host, request, *verdict)
                for row in trace.unconcluded:
                    self._store.audit.conclude(row, outcome, None, monotonic() - began)
            except LonglineError as error:  # a broken store must not keep a run from being read
                log.error("A call of %s is not in the audit: %s", caller.tool, error.message)
            _TRACE.reset(token)

    def decide(self, approval: str) -> None:
        """The person said yes in their MCP client."""
        self._store.approvals.decide(approval, approved=True)

    def _judge(self, job: Job) -> Ruling:
        demand = job.demand
        ruling = judge(job.host, demand, opaque=job.remote.opaque)
        if ruling.decision is not Decision.REFUSE and ruling.risk is not Risk.READ:
            texts = (*demand.commands, demand.stdin, demand.content)
            if any(text and self._redactor.masked(text) for text in texts):
                return Ruling(Decision.REFUSE, ruling.risk, "mask", "it holds a redaction mask", advice=_MASK_ADVICE)
        return ruling

    async def _require_approval(
        self, caller: Caller, jobs: Sequence[Job], action: Action[Any], patience_s: float
    ) -> None:
        shown = await _preview(jobs, action, patience_s)
        jobs = sorted(_with_partners(jobs), key=lambda job: job.ruling.decision is not Decision.ASK)
        hosts = tuple(dict.fromkeys(job.host.name for job in jobs))
        # The preview is part of the request, so an approved diff doesn't cover a file that has changed since.
        asked_for = (caller.owner, caller.tool, [(job.host.name, job.host.endpoint) for job in jobs], action, shown)
        digest = hashlib.sha256(ascii(asked_for).encode()).hexdigest()
        claim = self._store.approvals.claim(digest)
        if claim and claim.approved:
            return
        if claim:
            self._record(caller, jobs, "denied")
            raise ApprovalDenied("A person denied this request. Nothing was run.", "Ask the user what they want.")
        shown, reason = self._redactor.text(shown), self._redactor.text(jobs[0].ruling.reason)
        approval = self._store.approvals.ask(
            Request(digest, caller.owner, caller.client, hosts, caller.tool, shown, reason)
        )
        self._record(caller, jobs, "asked")
        raise ApprovalRequired(
            f"A person must approve this first ({approval}): {reason}. Nothing was run.",
            f"Ask the user to run `longline approve {approval}` in a terminal, then repeat this call unchanged. "
            "If they have already said no, leave it.",
            approval=approval,
            question=f"Allow {caller.tool} on {', '.join(hosts)}?\n\n{shown}",
        )

    def _write(self, entries: Sequence[Entry]) -> list[int]:
        if trace := _TRACE.get():
            trace.recorded = True
        return self._store.audit.record(entries)

    def _record(self, caller: Caller, jobs: Sequence[Job], decision: str, run: str = "") -> list[int]:
        demand: Demand = jobs[0].demand
        request = self._redactor.text(demand.summary + (f"  # in {demand.cwd}" if demand.cwd else ""))
        stdin = self._redactor.text(demand.stdin or "")
        who = (caller.client, caller.owner)
        return self._write(
            [
                Entry(
                    *who,
                    job.host.name,
                    caller.tool,
                    request,
                    job.ruling.risk.label,
                    job.ruling.rule,
                    decision,
                    run,
                    demand.sudo,
                    stdin,
                )
                for job in jobs
            ]
        )


def _with_partners(jobs: Sequence[Job]) -> list[Job]:
    return [each for job in jobs for each in job.with_partners]


def _asks(job: Job) -> bool:
    return any(each.ruling.decision is Decision.ASK for each in job.with_partners)


async def _preview(jobs: Sequence[Job], action: Action[Any], patience_s: float) -> str:
    parts = [Part(job, patience_s) for job in jobs]
    await asyncio.gather(*(part.work(action.preview) for part in parts))
    previews: dict[str, list[str]] = {}
    for part in parts:
        if part.error:
            raise part.error
        previews.setdefault(part.result, []).append(part.host)
    if len(previews) == 1:
        return next(iter(previews))
    return "\n\n".join(f"On {', '.join(hosts)}:\n{text}" for text, hosts in previews.items())
