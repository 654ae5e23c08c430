"""mcp-ssh-multi kept no protocol sessions, so scripts written for it post a call with no handshake before it."""

import json
from dataclasses import dataclass

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send


@dataclass(frozen=True)
class Sessionless:
    """A client that shakes hands still gets a session, without which it could neither cancel nor be asked."""

    usual: ASGIApp
    stateless: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if request.method != "POST" or "mcp-session-id" in request.headers:
            await self.usual(scope, receive, send)
            return
        body = await request.body()
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await (self.usual if _is_handshake(body) else self.stateless)(scope, replay, send)


def _is_handshake(body: bytes) -> bool:
    try:
        return bool(json.loads(body)["method"] == "initialize")
    except (ValueError, LookupError, TypeError, RecursionError):
        return False
