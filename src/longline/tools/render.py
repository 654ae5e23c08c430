"""How results and errors read to the model."""

import json
from functools import singledispatch

from longline.core.errors import LonglineError
from longline.core.output import Excerpt
from longline.core.results import Exit
from longline.core.text import duration, size
from longline.service.folding import outcome
from longline.service.runs import Part, Run


@singledispatch
def render(result: object) -> str:
    """The reply for an action's result. Each tool module registers its own."""
    raise NotImplementedError(type(result))


def note(text: str) -> str:
    """Longline's own words, set apart from a host's."""
    return f"[longline: {text}]"


def lines(*parts: str) -> str:
    return "\n".join(part for part in parts if part)


def render_error(error: LonglineError) -> str:
    fields = {"code": error.code, "message": error.message, "retriable": error.retriable}
    fields |= {"suggestion": error.suggestion} | ({"output": error.output} if error.output else {})
    return json.dumps(fields, ensure_ascii=False)


def status(run: Run, part: Part) -> str:
    word = outcome(part) if part.done else "running"
    return f"{word} ({duration(part.seconds)})" + (f" {run.id}" if run.mentioned else "")


def remarks_on(run: Run, part: Part) -> list[str]:
    remarks = list(part.output.notes)
    if part.error:
        remarks.append(f"{part.error.message} {part.error.suggestion}".strip())
    elif not part.done:
        run.mentioned = True
        progress = f"{size(part.job.done)} of {size(part.job.total)} so far. " if part.job.total else ""
        remarks.append(f"{progress}It goes on: wait with ssh_output, or stop it with ssh_close")
    elif isinstance(part.result, Exit) and part.result.lingers:
        run.mentioned = True
        remarks.append("a background child lives on and holds the output; ssh_output shows what it prints")
    return [note(remark) for remark in remarks]


def render_output(run: Run, part: Part, budget: int) -> str:
    stdout, stderr = part.output.excerpts(budget)
    cut = stdout if stdout.omitted else stderr
    part.summarised = part.done and bool(cut.omitted)
    part.seen = cut.resume if part.summarised else part.output.size
    errors = render_excerpt(run, stderr)
    return lines(render_excerpt(run, stdout), errors and f"--- stderr ---\n{errors}")


def render_excerpt(run: Run, text: Excerpt) -> str:
    if not text.omitted:
        return text.head.removesuffix("\n")
    run.mentioned = True
    gap = note(f"{size(text.omitted)} omitted; ssh_output pages {run.id} from offset {text.resume}, or greps it")
    return lines(text.head.removesuffix("\n"), gap, text.tail.removesuffix("\n"))
