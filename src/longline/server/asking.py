"""Asking the person through their MCP client, in either era of the protocol."""

import asyncio
import logging
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext

from longline.core.errors import ApprovalRequired
from longline.core.text import printable

log = logging.getLogger(__name__)

_FIRST_ERA_WITHOUT_REQUESTS = "2026-07-28"
_KEY = "approval"
_NO_FIELDS: dict[str, Any] = {
    "type": "object",
    "properties": {},
}  # Accept is the answer; a checkbox could contradict it


def can_ask(ctx: ServerRequestContext[Any, Any]) -> bool:
    capabilities = ctx.session.client_capabilities
    elicitation = capabilities.elicitation if capabilities else None
    if elicitation is None or (elicitation.url is not None and elicitation.form is None):
        return False
    return asks_by_reply(ctx) or ctx.session.can_send_request


def asks_by_reply(ctx: ServerRequestContext[Any, Any]) -> bool:
    return ctx.protocol_version >= _FIRST_ERA_WITHOUT_REQUESTS


def question_as_reply(required: ApprovalRequired) -> types.InputRequiredResult:
    """The client repeats the call with the answer. The SDK seals the state and binds it to these arguments."""
    form = types.ElicitRequestFormParams(message=_message(required), requested_schema=_NO_FIELDS)
    return types.InputRequiredResult(
        input_requests={_KEY: types.ElicitRequest(params=form)}, request_state=required.approval
    )


def accepted_in(params: types.CallToolRequestParams) -> str | None:
    """The approval that a repeated call says yes to. An answer without our sealed state counts for nothing."""
    answer = (params.input_responses or {}).get(_KEY)
    return params.request_state if isinstance(answer, types.ElicitResult) and answer.action == "accept" else None


async def ask_now(ctx: ServerRequestContext[Any, Any], required: ApprovalRequired, seconds: float) -> bool:
    try:
        async with asyncio.timeout(seconds):
            answer = await ctx.session.elicit_form(_message(required), _NO_FIELDS, related_request_id=ctx.request_id)
    except (TimeoutError, MCPError) as error:
        log.info("The client gave no answer on %s: %r", required.approval, error)
        return False
    return answer.action == "accept"


def _message(required: ApprovalRequired) -> str:
    return printable(required.question, keep="\n")
