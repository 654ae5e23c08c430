"""Sorting the hosts of a run by their answers, so that a model or a person reads each answer once."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from longline.core.errors import NotRun
from longline.core.results import Exit, Launched
from longline.service.runs import Part

MAX_COMPARED_BYTES = 1 << 20


def outcome(part: Part) -> str:
    if not part.done:
        return "waiting" if not part.begun else "running" if part.job.remote.link.connected else "connecting"
    if part.error:
        return "not run" if isinstance(part.error, NotRun) else f"failed {part.error.code}"
    if isinstance(part.result, Launched):
        return "running"
    if not isinstance(part.result, Exit) or not part.result.known:
        return "done"
    return f"signal {part.result.signal}" if part.result.signal else f"exit {part.result.code}"


def tally(parts: Sequence[Part]) -> str:
    counts = ", ".join(f"{count} {word}" for word, count in Counter(map(outcome, parts)).most_common())
    return f"{len(parts)} hosts: {counts}"


def remarks(part: Part, *, alone: bool = False) -> list[str]:
    """What Longline has to say of a host. Unless it stands `alone`, without the name that would set it apart."""
    if not (error := part.error):
        return list(part.output.notes)
    text = f"{error.message} {error.suggestion}".strip()
    if not alone:
        name = rf"(?<!\S){re.escape(part.host)}(?=(?:'s)?[.,:;]?(?!\S))"
        text = re.sub(name, "the host", text.replace(f" ({part.job.host.endpoint})", ""))
    return [*part.output.notes, text + f"\n{error.output}" * bool(error.output)]


def fold(parts: Sequence[Part], words: Callable[[Part], str]) -> list[list[Part]]:
    """Hosts with equal answers together: the smallest groups first, and among those the failures.

    `words` is all that will be said of a host besides its outcome and its output.
    """
    groups: dict[Hashable, list[Part]] = {}
    for part in parts:
        groups.setdefault((outcome(part), words(part), _fingerprint(part)), []).append(part)
    return sorted(groups.values(), key=lambda group: (len(group), group[0].succeeded))


def _fingerprint(part: Part) -> Hashable:
    output = part.output
    if output.size > MAX_COMPARED_BYTES:
        return part.host
    ends = output.excerpts()
    if not any(stream.omitted for stream in ends):
        return ends
    whole = output.read(0, output.size)[1]
    return (ends, hashlib.sha256(whole).digest()) if len(whole) == output.size else part.host
