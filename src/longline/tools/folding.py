"""The reply for a run on several hosts: equal answers said once, and the odd ones first."""

from collections.abc import Sequence

from longline.core.output import REPLY_BYTES, excerpt
from longline.core.results import Exit, Launched
from longline.core.text import duration
from longline.service.folding import fold, outcome, remarks, tally
from longline.service.runs import Part, Run
from longline.tools.render import lines, note, render, render_excerpt, render_output

MIN_SHARE_BYTES = 400
MAX_NAMES_CHARS = 1200


def render_folded(run: Run, parts: Sequence[Part], budget: int = REPLY_BYTES) -> str:
    groups = fold(parts, _words)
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
    working = any(not part.done or isinstance(part.result, Launched) for part in parts)
    run.mentioned |= working or any(isinstance(part.result, Exit) and part.result.lingers for part in parts)
    heading = f"{'running on ' * working}{tally(parts)} ({duration(run.seconds)})"
    return lines(
        heading + f" {run.id}" * run.mentioned,
        *sections,
        *last,
        note("It goes on: wait with ssh_output, or stop it with ssh_close") * working,
    )


def _words(part: Part, *, alone: bool = False) -> str:
    told = part.done and not part.error and not isinstance(part.result, Exit | Launched)
    result = render(part.result) if told else ""
    return lines(result, *map(note, remarks(part, alone=alone)))


def _section(run: Run, group: Sequence[Part], share: int) -> str:
    first = group[0]
    output = render_output(run, first, share)
    for part in group[1:]:
        part.seen, part.summarised = first.seen, first.summarised
    words, names = _words(first, alone=len(group) == 1).encode(), _names(group, MAX_NAMES_CHARS)
    run.mentioned |= names.endswith("...)")  # ssh_output tells of the hosts that are not named
    return lines(
        f"== {names}: {outcome(first)}",
        output,
        render_excerpt(run, excerpt(words, words, len(words), share)),
    )


def _names(parts: Sequence[Part], room: int) -> str:
    if len(parts) == 1:
        return parts[0].host
    names = ",".join(part.host for part in parts)
    return f"{len(parts)} hosts ({names if len(names) <= room else names[:room].rpartition(',')[0] + ',...'})"
