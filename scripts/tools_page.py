"""Writes docs/tools.md, from the definitions that a client is sent."""

import textwrap
from collections.abc import Iterable, Sequence
from inspect import getmembers, isclass
from pathlib import Path

from mcp import types

from longline.config.sources import DIALECTS
from longline.core import errors
from longline.tools.catalog import toolset

INTRODUCTION = """\
# Tools

<!-- Written by `make docs`. Edit the tools, or scripts/tools_page.py. -->

The descriptions are those that the model reads. A tool that no host permits is not listed.

- `host` may be left out when only one is registered. Most tools also take [several](commands.md#many-hosts).
- Times are in seconds. An unknown argument is an error, and `null` counts as left out.
- Results are text or an image, with no structured content, since many clients would then hide the text.
- A client may use the annotations to choose what runs without a prompt. Every tool also has `openWorldHint`.
"""

ERRORS = """\
## Errors

A failed call sets `isError`. Its text is JSON with `code`, `message`, `retriable`, `suggestion` and any `output` so
far. `retriable` is true only where repeating the call is safe. A command's non-zero exit is a result, not an error.
"""

DIALECT_NOTE = """\
## Dialects

`--tools NAME` offers another product's tools in place of those above, with its units, result shapes and error codes.
[Migration](migration.md) says what differs. Required arguments are in bold.
"""

MEANINGS = {
    "APPROVAL_DENIED": "A person said no.",
    "APPROVAL_REQUIRED": "Nothing was run. Repeat the call once a person has [approved](security.md#approvals) it.",
    "AUTH_FAILED": "The login or sudo was refused, or a credential could not be used.",
    "CANCELLED": "The work was stopped before it ended.",
    "COMMAND_REFUSED": "The [guard](guard.md) or the host's policy forbids it. Nothing was sent.",
    "COMMAND_TIMEOUT": "The time limit was reached. The message says whether the stop was confirmed.",
    "CONFIG_INVALID": "A setting is wrong.",
    "CONNECTION_FAILED": "The host was not reached, or the link broke before anything could change.",
    "FILE_CHANGED": "The file is no longer what the edit, undo or transfer started from.",
    "FILE_NOT_FOUND": "The path does not exist.",
    "FILE_OPERATION_FAILED": "A file operation failed for another cause, such as a full disk.",
    "HOST_KEY_CHANGED": "[The key differs](connecting.md#checking-a-hosts-identity), so no credential was sent.",
    "HOST_KEY_UNKNOWN": "The host is new, and ssh_config has `StrictHostKeyChecking yes`.",
    "HOST_NOT_FOUND": "No registered host matches.",
    "ID_NOT_FOUND": "The caller has nothing with that id. It may have expired.",
    "INTERNAL_ERROR": "A bug in Longline. Its log has the details.",
    "INVALID_ARGUMENT": "An argument is missing, unknown or wrong.",
    "LIMIT_REACHED": "Too much is open or waiting.",
    "LOCAL_PATH_NOT_ALLOWED": "The path is protected, or outside the [local folders](transfers.md#local-paths).",
    "NOT_RUN": "An earlier batch failed, so this host was not touched.",
    "OUTCOME_UNKNOWN": "The link broke after the work was sent. It may have been done, and is not repeated.",
    "PERMISSION_DENIED": "The account may not do that to the file.",
    "REMOTE_PATH_NOT_ALLOWED": "The path is outside the host's `allowed_paths`.",
    "ROLLED_BACK": "The change failed or cut off logins, and its [rollback](commands.md#the-safety-net) ran.",
    "SESSION_LOST": "The session or terminal has ended. Open another.",
    "STORE_FAILED": "The [state file](audit.md#the-state-file) can't be used. What can't be audited is not sent.",
    "UNSUPPORTED": "The host, or its transport, can't do that.",
    "UNSUPPORTED_IN_SHELL_MODE": "It needs a second channel, which [this transport](transports.md) never opens.",
    "VALIDATION_FAILED": "The [`validate`](editing.md#validate) command did not exit 0.",
}


def page() -> str:
    native = _definitions(None)
    overview = [(f"[`{tool.name}`](#{tool.name})", tool.title or "", _annotations(tool)) for tool in native]
    parts = [INTRODUCTION, _table(("Tool", "Title", "Annotations"), overview), *map(_section, native)]
    parts += [ERRORS, _error_table(), DIALECT_NOTE, *map(_dialect, DIALECTS)]
    return "\n".join(parts)


def _definitions(dialect: str | None) -> list[types.Tool]:
    return [tool.definition() for tool in toolset(dialect).tools]


def _annotations(tool: types.Tool) -> str:
    hints = tool.annotations or types.ToolAnnotations()
    named = {
        "read-only": hints.read_only_hint,
        "destructive": hints.destructive_hint,
        "idempotent": hints.idempotent_hint,
    }
    return ", ".join(name for name, holds in named.items() if holds) or "none"


def _section(tool: types.Tool) -> str:
    rows = []
    for name, schema in tool.input_schema["properties"].items():
        kind = ", ".join(f"`{choice}`" for choice in schema.get("enum", ())) or schema["type"]
        rows.append((f"`{name}`", kind + ", required" * _is_required(tool, name), schema.get("description", "")))
    text = f"## {tool.name}\n\n{textwrap.fill(tool.description or '', 120, break_on_hyphens=False)}\n"
    return f"{text}\n{_table(('Argument', 'Type', 'Notes'), rows)}" if rows else text


def _error_table() -> str:
    kinds = [kind for _, kind in getmembers(errors, isclass) if issubclass(kind, errors.LonglineError)]
    retriable = {kind.code: kind.retriable for kind in kinds if "code" in vars(kind)}
    rows = [(f"`{code}`", "yes" * retriable[code], MEANINGS[code]) for code in sorted(retriable)]
    return _table(("Code", "Retriable", "Meaning"), rows)


def _dialect(name: str) -> str:
    rows = []
    for tool in _definitions(name):
        names = (
            f"**`{each}`**" if _is_required(tool, each) else f"`{each}`" for each in tool.input_schema["properties"]
        )
        rows.append((f"`{tool.name}`", ", ".join(names), _annotations(tool)))
    return f"### `--tools {name}`\n\n{_table(('Tool', 'Arguments', 'Annotations'), rows)}"


def _is_required(tool: types.Tool, argument: str) -> bool:
    return argument in tool.input_schema.get("required", ())


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in (head, *rows)]
    return "".join([lines[0], "|---" * len(head) + "|\n", *lines[1:]])


if __name__ == "__main__":
    (Path(__file__).parent.parent / "docs" / "tools.md").write_text(page(), encoding="utf-8")
