"""The MCP server, apart from any transport."""

import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.context import ServerRequestContext
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.types.methods import serialize_server_result, validate_client_request

from longline.config.model import Config
from longline.core.errors import ApprovalRequired, LonglineError
from longline.server import asking
from longline.server.credentials import IDENTITY
from longline.service.demand import Caller
from longline.service.door import Service, open_service
from longline.service.reload import Reloader
from longline.tools import catalog
from longline.tools.call import Call

Context = ServerRequestContext[Any, Any]
Reply = types.CallToolResult | types.InputRequiredResult
log = logging.getLogger(__name__)

SERVERS_URI = "ssh://servers"


@asynccontextmanager
async def open_server(config: Config, reloader: Reloader | None = None) -> AsyncIterator[Server[Any]]:
    """An MCP server over these hosts. Leaving the block stops its runs and closes its connections."""
    async with open_service(config, reloader) as service:
        yield build_server(service)


def build_server(service: Service) -> Server[Any]:
    handlers, config = _Handlers(service), service.config
    server: Server[Any] = Server(
        config.server_name,
        version=config.server_version,
        instructions=handlers.toolset.instructions,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_subscriptions_listen=ListenHandler(handlers.changes),
        on_list_resources=handlers.list_resources,
        on_list_resource_templates=handlers.list_templates,
        on_read_resource=handlers.read_resource,
        get_tool_input_schema=handlers.input_schema,
    )
    sealing = RequestStateSecurity(keys=[os.urandom(32)], bind_principal=lambda ctx: _caller(ctx, "").owner)
    server.middleware.append(RequestStateBoundary(sealing, default_audience="longline"))
    if config.pre_connect:
        service.fleet.connect_ahead()
    return server


class _Handlers:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.toolset = catalog.toolset(service.config.dialect)
        self._tools = {tool.name: tool for tool in self.toolset.tools}
        self.changes = InMemorySubscriptionBus()
        self._config = service.config

    async def _refresh(self, ctx: Context) -> None:
        """Take up a changed configuration, and tell clients if it offers other tools."""
        await self._service.refresh()
        old, self._config = self._config, self._service.config
        if old is self._config:
            return
        if any(tool.offered(old) != tool.offered(self._config) for tool in self._tools.values()):
            await self.changes.publish(ToolsListChanged())
            if not asking.asks_by_reply(ctx):  # before subscriptions, a server just sends it
                await ctx.session.send_tool_list_changed()

    def input_schema(self, name: str) -> dict[str, Any] | None:
        """Without this, the SDK lists all tools for each call over HTTP."""
        return self._tools[name].definition().input_schema if name in self._tools else None

    async def list_tools(self, ctx: Context, params: object) -> types.ListToolsResult:
        await self._refresh(ctx)
        offered = [tool.definition() for tool in self._tools.values() if tool.offered(self._service.config)]
        self._service.fleet.load_ahead().add_done_callback(lambda _: _rehearse(ctx.protocol_version))
        return types.ListToolsResult(tools=offered)

    async def call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> Reply:
        if (tool := self._tools.get(params.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name[:80]!r}.")
        arguments = params.arguments or {}
        try:
            await self._refresh(ctx)
            call = Call(self._service, _caller(ctx, tool.name), ctx.session.report_progress)
            host = str(arguments.get(self.toolset.host_argument) or "")
            with self._service.gate.witnessing(call.caller, host, arguments, reads=tool.hints.read_only):
                attempt = partial(tool.handler, call, **tool.parse(arguments))
                reply = await self._with_approval(ctx, params, attempt)
            return _text(reply) if isinstance(reply, str) else reply
        except LonglineError as error:
            return self._failure(error, params)
        except Exception as error:
            log.exception("%s failed unexpectedly", params.name)
            return self._failure(LonglineError.unexpected(error), params)

    def _failure(self, error: LonglineError, params: types.CallToolRequestParams) -> Reply:
        reply = self.toolset.failure(error, params)
        return _text(reply, failed=True) if isinstance(reply, str) else reply

    async def _with_approval(
        self, ctx: Context, params: types.CallToolRequestParams, attempt: Callable[[], Awaitable[str | Reply]]
    ) -> str | Reply:
        """Clients decline unseen, so anything but a yes leaves the request waiting for `longline approve`."""
        if approval := asking.accepted_in(params):
            self._service.gate.decide(approval)
        try:
            return await attempt()
        except ApprovalRequired as required:
            if not asking.can_ask(ctx) or (params.request_state and not approval):
                raise
            if asking.asks_by_reply(ctx):
                return asking.question_as_reply(required)
            if not await asking.ask_now(ctx, required, self._service.config.reply_after_s):
                raise
            self._service.gate.decide(required.approval)
        return await attempt()

    async def list_resources(self, ctx: Context, params: object) -> types.ListResourcesResult:
        servers = types.Resource(
            uri=SERVERS_URI, name="servers", description="Registered hosts", mime_type="text/plain"
        )
        return types.ListResourcesResult(resources=[servers] if self.toolset.servers else [])

    async def list_templates(self, ctx: Context, params: object) -> types.ListResourceTemplatesResult:
        """There are none, but a client may ask any server that has resources."""
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read_resource(self, ctx: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        if self.toolset.servers is None:
            raise MCPError(types.INVALID_PARAMS, "There are no resources.")
        if params.uri != SERVERS_URI:
            raise MCPError(types.INVALID_PARAMS, f"The only resource is {SERVERS_URI}.", {"uri": params.uri})
        await self._refresh(ctx)
        caller = _caller(ctx, SERVERS_URI)
        with self._service.gate.witnessing(caller, "", {}, reads=True):
            text = self.toolset.servers(self._service, caller)
        contents = types.TextResourceContents(uri=SERVERS_URI, mime_type="text/plain", text=text)
        return types.ReadResourceResult(contents=[contents])


def _rehearse(version: str) -> None:
    """The SDK compiles the schemas of a call when it first needs them, which would delay the first reply."""
    types.CallToolRequestParams(name="")
    with suppress(ValueError):  # a refusal compiles them just as well
        validate_client_request("tools/call", version, {})
    with suppress(ValueError):
        serialize_server_result("tools/call", version, _text("").model_dump())


def _caller(ctx: Context, tool: str) -> Caller:
    params = ctx.session.client_params
    client = params.client_info.name[:80] if params else ""
    if ctx.request is None:
        return Caller(tool, client)
    identity = ctx.request.scope[IDENTITY]
    return Caller(tool, client, identity.owner, identity.grant)


def _text(text: str, *, failed: bool = False) -> types.CallToolResult:
    text = text.encode(errors="backslashreplace").decode()  # a lone surrogate would end the server
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)
