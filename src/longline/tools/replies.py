"""The first reply about a run."""

import copy
from collections.abc import Sequence

from longline.core.output import REPLY_BYTES
from longline.core.results import Exit
from longline.service.runs import Part, Run
from longline.tools.folding import render_folded
from longline.tools.render import lines, remarks_on, render, render_output, status


def render_run(run: Run, parts: Sequence[Part] = ()) -> str:
    """A failure on a lone host is raised, with the output so far."""
    parts = parts or run.parts
    if len(parts) > 1:
        return render_folded(run, parts)
    part = parts[0]
    if part.done and not part.error and not isinstance(part.result, Exit):
        return render(part.result)
    output = render_output(run, part, REPLY_BYTES)
    if part.error:
        error = copy.copy(part.error)
        error.output = lines(error.output, output)
        raise error
    remarks = remarks_on(run, part)
    return lines(status(run, part), output, *remarks)
