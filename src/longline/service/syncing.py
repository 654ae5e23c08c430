"""Making one directory like another, under the rules of both ends, and saying what that comes to."""

import asyncio
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from time import monotonic

from longline.core.errors import (
    CommandRefused,
    ConnectionFailed,
    FileChanged,
    FileFailed,
    InvalidArgument,
    LonglineError,
    OutcomeUnknown,
)
from longline.core.text import size
from longline.files import sync_plan
from longline.files.backend import kind_of
from longline.files.paths import show
from longline.files.sync import Sync
from longline.files.sync_plan import Plan, Survey
from longline.files.sync_survey import differing, survey, unfit
from longline.files.tree import Node, Step, parent
from longline.guard.redact import Redactor
from longline.service.action import Job
from longline.service.transfer_ends import End, LocalEnd
from longline.service.transferred import Synced

MASK_SOUGHT_BYTES = 1 << 20
_REPLY_CHARS = 900
_PLAN_CHARS = 2000
_PREVIEW_CHARS = 10_000


@dataclass(frozen=True)
class Mirror:
    source: End
    target: End
    exclude: str = ""
    delete: bool = False

    async def preview(self, job: Job) -> str:
        plan = await self._plan()
        job.agreed = plan.fingerprint()
        heading = f"{self.source.name} to {self.target.name}: {_counts(plan)}"
        return "\n".join([heading, *_details(plan, _PREVIEW_CHARS, done=False), f"Plan {job.agreed}"])

    async def perform(self, job: Job, verb: str, began: float, *, dry_run: bool) -> Synced:
        plan = await self._plan()
        if job.agreed and job.agreed != plan.fingerprint():
            raise changed_since_approval()
        if not dry_run:
            await self._carry_out(job, plan)
        details = _details(plan, _PLAN_CHARS if dry_run else _REPLY_CHARS, done=not dry_run)
        return Synced(verb, self.source.name, self.target.name, _counts(plan), details, monotonic() - began, dry_run)

    async def _plan(self) -> Plan:
        source, target = self.source, self.target
        if target.root and not target.root.is_folder:
            raise InvalidArgument(
                f"{source.name} is a directory, and {target.name} is a {kind_of(target.root.stat.mode)}.",
                "Name the directory that is to result.",
            )
        if self.delete:
            await target.require_deletable()
        here, there = await self._survey()
        if self.delete and all(node.is_folder for node in here.nodes.values()):
            raise InvalidArgument(
                f"{source.name} has no file to copy, so delete would empty {target.name}. Nothing was changed.",
                "Check the source's path, and exclude.",
            )
        for path, old in there.nodes.items():
            if (
                (new := here.nodes.get(path))
                and new.kind == old.kind
                and new.mode != old.mode
                and target.is_vital(path)
            ):
                here.nodes[path] = new._replace(stat=new.stat._replace(mode=old.stat.mode))
        pairs = [Step(path, node, there.nodes.get(path)) for path, node in here.nodes.items()]
        plan = sync_plan.plan(here, there, await differing(source.tree, target.tree, pairs), delete=self.delete)
        if plan.conflicts:
            raise _conflict(plan.conflicts, self.delete)
        target.check(plan)
        if isinstance(source, LocalEnd):
            for step in plan.files:
                if step.old and step.new.stat.size <= MASK_SOUGHT_BYTES:
                    await _refuse_mask_in(source, step)
        return plan

    async def _survey(self) -> tuple[Survey, Survey]:
        source, target, excluded = self.source, self.target, sync_plan.excluding(self.exclude)

        def objection(path: bytes, node: Node) -> str:
            return (
                source.protects(path, write=False) or unfit(source.tree.root, path, node) or target.rejects(path, node)
            )

        def wanted(folder: bytes) -> bool:
            return folder in here.nodes or (self.delete and folder not in here.hidden)

        here = await survey(source.tree, source.root, excluded, objection)
        there = await survey(target.tree, target.root, excluded, lambda p, _: target.protects(p, write=True), wanted)
        hidden = (*here.hidden.items(), *there.hidden.items())
        sync_plan.require_one_a_line(self.exclude, [path for path, why in hidden if not why])
        return here, there

    async def _carry_out(self, job: Job, plan: Plan) -> None:
        sync = Sync(plan, self.source.tree, self.target.tree, job.progress)

        def so_far() -> str:
            deleted = f" and {sync.removed} of {len(plan.removals)} deleted" if plan.removals else ""
            return (
                f"{sync.copied} of {len(plan.files) + len(plan.links)} files were copied{deleted}; each file is whole."
            )

        try:
            await self.target.make_parents()
            await sync.run()
        except (ConnectionFailed, OutcomeUnknown) as error:
            raise ConnectionFailed(
                f"The connection was lost or stalled. At least {so_far()}", "Repeat the call to do the rest."
            ) from error
        except LonglineError as error:
            raise type(error)(f"{error.message} Before that, {so_far()}", error.suggestion) from error
        except asyncio.CancelledError:
            job.output.note(f"At least {so_far()}")
            raise
        if errors := [error for _, error in sorted(sync.failures.items())]:
            said = " ".join(error.message[:400] for error in errors[:5])
            kind = type(errors[0]) if len({error.code for error in errors}) == 1 else FileFailed
            message = f"{so_far()} {len(errors)} failed{', the first five so' * (len(errors) > 5)}: {said}"
            raise kind(message, "Mend or exclude those, then repeat the call to do the rest.")


def changed_since_approval() -> FileChanged:
    return FileChanged(
        "The files have changed since the approval. Nothing was copied.", "Repeat the call, and a person will be asked."
    )


def refuse_mask(name: str, data: bytes) -> None:
    if b"[longline-masked:" in data and b"\0" not in data and Redactor(tuple).masked(data.decode("latin-1")):
        raise CommandRefused(
            f"Refused by rule mask: {name} holds a redaction mask. Nothing was changed.",
            "A mask stands for a secret that you were not shown, and uploading it would destroy the secret. "
            "Change only the other lines, with ssh_edit_file.",
        )


async def _refuse_mask_in(source: End, step: Step) -> None:
    try:
        data = await source.tree.read(step.path, step.new)
    except LonglineError:
        return  # Copying it fails too, and is reported.
    refuse_mask(show(step.path), data)


def _conflict(steps: Sequence[Step], delete: bool) -> InvalidArgument:
    said = "; ".join(
        f"{show(path)} is a {kind_of(new.stat.mode)} in the source and a {kind_of(old.stat.mode)} in the target"
        for path, new, old in steps[:5]
        if old
    )
    more = f", and {len(steps) - 5} more differ so" if len(steps) > 5 else ""
    advice = "It holds what is excluded or protected, so delete leaves it." if delete else "Or replace it, with delete."
    return InvalidArgument(f"{said}{more}. Nothing was changed.", f"Leave it out with exclude. {advice}")


def _counts(plan: Plan) -> str:
    copies = plan.files + plan.links
    new = sum(step.old is None for step in copies)
    counts = {
        "new": new,
        "replaced": len(copies) - new,
        "with a new mode": len(plan.modes),
        "deleted": len(plan.removals),
        "unchanged": plan.unchanged,
        "excluded": plan.excluded,
        "skipped": len(plan.skipped),
        "new directories" if len(plan.folders) > 1 else "new directory": len(plan.folders),
    }
    return ", ".join([*(f"{count} {what}" for what, count in counts.items() if count), f"{size(plan.size)} of data"])


def _details(plan: Plan, room: int, *, done: bool) -> tuple[str, ...]:
    copies = plan.files + plan.links
    # Each reason has a row, so that thousands of one kind hide no other.
    reasons: dict[str, list[str]] = {}
    for path, why in plan.skipped.items():
        reasons.setdefault(why, []).append(show(path))
    rows = [
        _row("Deleted" if done else "Delete", _folded(plan.removals), 2 * room),
        _row("Replaced" if done else "Replace", [_named(step) for step in copies if step.old], room),
        _row("New", _folded([step for step in plan.folders + copies if step.path and not step.old]), room),
        _row("Mode", [f"{_named(step)} {step.mode:o}" for step in plan.new_modes], room // 2),
        *(_row(f"Skipped ({why})", names, room // 3) for why, names in reasons.items()),
        "A directory transfer can't be undone." * bool(plan.removals or any(step.old for step in copies)),
    ]
    return tuple(filter(None, rows))


def _folded(steps: Iterable[Step]) -> list[str]:
    """One name for all that is in a directory, unless that is little. Only what comes or goes whole is folded."""
    ordered = sorted(steps)
    if len(ordered) <= 20:
        return list(map(_named, ordered))
    tops: dict[bytes, bytes] = {}
    inside: dict[bytes, int] = {}
    for step in ordered:
        top = tops[step.path] = tops.get(parent(step.path), step.path)
        inside[top] = inside.get(top, -1) + 1
    kept = sorted((step for step in ordered if step.path in inside), key=lambda step: -inside[step.path])
    return [_named(step) + (f" ({inside[step.path]} entries)" if inside[step.path] else "") for step in kept]


def _named(step: Step) -> str:
    link = f" -> {show(step.new.link)}" if step.new.kind == stat.S_IFLNK else ""
    return show(step.path) + "/" * step.new.is_folder + link


def _row(label: str, names: Sequence[str], room: int) -> str:
    shown: list[str] = []
    for name in names:
        if (room := room - len(name.encode()) - 2) < 0 and shown:
            return f"{label}: {', '.join(shown)}, and {len(names) - len(shown)} more"
        shown.append(name[:500])
    return f"{label}: {', '.join(shown)}" if shown else ""
