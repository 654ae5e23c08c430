"""The reply for a run on several hosts: equal answers said once, and the odd ones first."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence

from longline.core.output import REPLY_BYTES, excerpt
from longline.core.results import Exit
from longline.core.text import duration
from longline.service.runs import Part, Run
from longline.tools.render import lines, note, outcome, render, render_excerpt, render_output

MIN_SHARE_BYTES = 400
MAX_NAMES_CHARS = 1200
MAX_COMPARED_BYTES = 1 << 20


def render_folded(run: Run, parts: Sequence[Part], budget: int = REPLY_BYTES) -> str:
    groups = fold(parts)
    usual = [groups.pop()] if len(groups[-1]) > 1 or len(groups) == 1 else []
    share = max(MIN_SHARE_BYTES, (budget - MAX_NAMES_CHARS) // (len(groups) + len(usual)))
    last = [_section(run, group, max(share, budget // 8)) for group in usual]
    sections: list[str] = []
    room = budget - sum(map(len, last)) - MAX_NAMES_CHARS
    for index, group in enumerate(groups):
        section = _section(run, group, share)
        if (room := room - len(section) - 1) < 0 and sections:
            run.mentioned = True
            rest = [part for other in groups[index:] for part in other]
            sections.append(note(f"no room for {_names(rest, 400)}; ssh_output shows those that its host selects"))
            break
        sections.append(section)
    working = not all(part.done for part in parts)
    run.mentioned |= working or any(isinstance(part.result, Exit) and part.result.lingers for part in parts)
    counts = ", ".join(f"{count} {word}" for word, count in Counter(map(outcome, parts)).most_common())
    heading = f"{'running on ' * working}{len(parts)} hosts: {counts} ({duration(run.seconds)})"
    return lines(
        heading + f" {run.id}" * run.mentioned,
        *sections,
        *last,
        note("It goes on: wait with ssh_output, or stop it with ssh_close") * working,
    )


def fold(parts: Sequence[Part]) -> list[list[Part]]:
    """Hosts with equal answers together: the smallest groups first, and among those the failures."""
    groups: dict[Hashable, list[Part]] = {}
    for part in parts:
        groups.setdefault((outcome(part), _words(part), _fingerprint(part)), []).append(part)
    return sorted(groups.values(), key=lambda group: (len(group), group[0].succeeded))


def _fingerprint(part: Part) -> Hashable:
    output = part.output
    if output.size > MAX_COMPARED_BYTES:
        return part.host
    middle = hashlib.sha256(output.read(0, output.size)[1]).digest() if output.size > REPLY_BYTES // 4 else None
    return output.excerpts(), middle


def _words(part: Part) -> str:
    """All that is said of a host besides its output, without the name that would set it apart."""
    remarks = list(part.output.notes)
    if part.error:
        text = lines(f"{part.error.message} {part.error.suggestion}".strip(), part.error.output)
        remarks.append(text.replace(f" ({part.job.host.endpoint})", "").replace(f" {part.host}", " the host"))
    result = render(part.result) if part.done and not part.error and not isinstance(part.result, Exit) else ""
    return lines(result, *map(note, remarks))


def _section(run: Run, group: Sequence[Part], share: int) -> str:
    first = group[0]
    output = render_output(run, first, share)
    for part in group[1:]:
        part.seen, part.summarised = first.seen, first.summarised
    words = _words(first).encode()
    return lines(
        f"== {_names(group, MAX_NAMES_CHARS)}: {outcome(first)}",
        output,
        render_excerpt(run, excerpt(words, words, len(words), share)),
    )


def _names(parts: Sequence[Part], room: int) -> str:
    if len(parts) == 1:
        return parts[0].host
    names = ",".join(part.host for part in parts)
    return f"{len(parts)} hosts ({names if len(names) <= room else names[:room].rpartition(',')[0] + ',...'})"
