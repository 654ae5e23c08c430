"""All that a client sees of a server: its tools, its instructions, how its errors read, and its list of hosts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mcp import types

from longline.core.errors import LonglineError
from longline.service.demand import Caller
from longline.service.door import Service
from longline.tools.tool import Tool


@dataclass(frozen=True)
class Toolset:
    tools: Sequence[Tool]
    instructions: str
    failure: Callable[[LonglineError, types.CallToolRequestParams], str | types.CallToolResult]
    servers: Callable[[Service, Caller], str] | None = None
    """The text of the resource `ssh://servers`, if there is to be one."""
    host_argument: str = "host"
