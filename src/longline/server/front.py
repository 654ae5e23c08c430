"""What every HTTP request passes before it reaches MCP: its Host and Origin, its credential, and its caller's cap."""

import ipaddress
import logging
from collections import Counter
from contextlib import suppress
from urllib.parse import urlsplit

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from longline.config.access import LOOPBACK_NAMES, OAuth, is_unguessable
from longline.config.model import Config
from longline.server.credentials import IDENTITY, Credentials, Identity, MissingScope
from longline.service.door import Service

log = logging.getLogger(__name__)

METADATA_PATH = "/.well-known/oauth-protected-resource"
MAX_REQUESTS_A_CALLER = 256


def endpoint(config: Config) -> str:
    """The path that takes bearer tokens. An MCP_SECRET_PATH that is no secret just moves it."""
    path = config.http_path.known() if config.http_path else None
    return path if path and not is_unguessable(path) else "/mcp"


class Front:
    def __init__(self, mcp: ASGIApp, service: Service, credentials: Credentials, names: frozenset[str]) -> None:
        self.draining = False
        self.calls = 0
        """Requests that are waiting for an answer, as against streams that only listen."""
        self._mcp = mcp
        self._service = service
        self._credentials = credentials
        self._names = names | LOOPBACK_NAMES
        self._open: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._service.refresh()
        config, headers = self._service.config, Headers(scope=scope)
        path = scope["path"]
        outcome = (
            self._check_origin(config, headers)
            or self._public(config, path)
            or await self._identify(config, path, headers)
        )
        if isinstance(outcome, Response):
            await outcome(scope, receive, send)
        elif self._open[outcome.owner] >= MAX_REQUESTS_A_CALLER:
            busy = _refusal(429, f"A caller may have {MAX_REQUESTS_A_CALLER} requests open.", {"Retry-After": "1"})
            await busy(scope, receive, send)
        else:
            await self._pass_on(outcome, headers, scope, receive, send)

    async def _pass_on(self, who: Identity, headers: Headers, scope: Scope, receive: Receive, send: Send) -> None:
        # The SDK ties a protocol session to `user`. The path goes no further, so no library can log a secret one.
        user = AuthenticatedUser(AccessToken(token="", client_id=who.owner, scopes=[]))
        inner = {**scope, "user": user, IDENTITY: who, "path": "/mcp", "raw_path": b"/mcp"}
        is_call = scope["method"] == "POST" and headers.get("mcp-method") != "subscriptions/listen"
        self._open[who.owner] += 1
        self.calls += is_call
        try:
            await self._mcp(inner, receive, send)
        finally:
            self.calls -= is_call
            self._open -= Counter([who.owner])

    def _check_origin(self, config: Config, headers: Headers) -> Response | None:
        """Against DNS rebinding, which needs a name of the attacker's: a bare address as Host can't be one."""
        names = self._names.union(config.http.public_names)
        hosts = [_hostname(f"//{host}") for host in headers.getlist("host")]
        if len(hosts) != 1 or not (hosts[0] in names or _is_address(hosts[0])):
            log.warning("Refused a request for the host %.100r; if that is ours, set public_name", hosts)
            return _refusal(421, "This server does not answer to that Host. Its operator can set public_name.")
        if any(_hostname(origin) not in names for origin in headers.getlist("origin")):
            return _refusal(403, "Requests from that Origin are not taken.")
        return None

    def _public(self, config: Config, path: str) -> Response | None:
        if self.draining:
            return _refusal(503, "Shutting down.", {"Connection": "close"})
        if path == "/health":
            return JSONResponse({"status": "ok"})
        oauth = config.http.oauth
        if oauth and path in (METADATA_PATH, urlsplit(_metadata_url(oauth)).path):
            metadata = {"resource": oauth.resource or oauth.audience, "authorization_servers": [oauth.issuer]}
            return JSONResponse(metadata | {"scopes_supported": oauth.scopes, "bearer_methods_supported": ["header"]})
        return None

    async def _identify(self, config: Config, path: str, headers: Headers) -> Identity | Response:
        if identity := self._credentials.by_path(config, path):
            return identity
        if path.rstrip("/") != endpoint(config).rstrip("/"):
            return _refusal(404, "Not found.")
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        given = scheme.lower() == "bearer"
        try:
            if given and (identity := await self._credentials.by_bearer(config, bearer.strip())):
                return identity
        except MissingScope:
            return _challenge(403, "The token lacks a required scope.", config, "insufficient_scope")
        if given:
            log.warning("Refused a request with an invalid token")
        return _challenge(401, "A valid bearer token is required.", config, "invalid_token" if given else "")


def _challenge(status: int, message: str, config: Config, error: str) -> Response:
    fields = {"realm": "longline", "error": error}
    if oauth := config.http.oauth:
        fields |= {"resource_metadata": _metadata_url(oauth), "scope": " ".join(oauth.scopes)}
    challenge = ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)
    return _refusal(status, message, {"WWW-Authenticate": f"Bearer {challenge}"})


def _metadata_url(oauth: OAuth) -> str:
    url = urlsplit(oauth.resource or oauth.audience)
    return f"{url.scheme}://{url.netloc}{METADATA_PATH}{url.path.rstrip('/')}"


def _refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)


def _hostname(url: str) -> str:
    with suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""


def _is_address(name: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name).version)
    return False
