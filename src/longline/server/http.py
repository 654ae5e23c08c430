"""Serving streamable HTTP, and winding it down without cutting calls short."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import RequestBodyLimitMiddleware
from starlette.types import ASGIApp

from longline.config.access import Bind, Http
from longline.config.model import Config
from longline.core.errors import ConfigError
from longline.server.app import build_server
from longline.server.credentials import Credentials
from longline.server.front import Front, endpoint
from longline.server.sessionless import Sessionless
from longline.server.signals import stop_on_signal
from longline.service.door import Service, open_service
from longline.service.reload import Reloader

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 4 << 20
DRAIN_S = 10


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Its own handling would end every open response at once."""
        yield


async def serve_http(config: Config, reloader: Reloader, bind: Bind, public_names: frozenset[str]) -> None:
    credentials, stopping = Credentials(), stop_on_signal()
    await credentials.check(config)
    async with open_service(config, reloader) as service:
        mcp = build_server(service)
        usual, stateless = (
            StreamableHTTPSessionManager(mcp, stateless=flag, max_request_body_size=MAX_BODY_BYTES)
            for flag in (False, True)
        )
        app: ASGIApp = usual.handle_request
        if config.dialect == "mcp-ssh-multi":
            app = RequestBodyLimitMiddleware(Sessionless(app, stateless.handle_request), MAX_BODY_BYTES)
        front = Front(app, service, credentials, public_names | {bind.address})
        server = _Uvicorn(_settings(front, config.http))
        with _listen(bind) as listener:
            async with usual.run(), stateless.run():
                serving = asyncio.create_task(server.serve([listener]))
                serving.add_done_callback(lambda _: stopping.set())
                _announce(config, bind._replace(port=listener.getsockname()[1]))
                await stopping.wait()
                await _drain(front, service)
            server.should_exit = True
            await serving


def _settings(front: Front, http: Http) -> uvicorn.Config:
    settings = uvicorn.Config(
        front,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # a path may be a secret
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,  # longer than a proxy's, which would otherwise send a call into a closing connection
        timeout_graceful_shutdown=1,
        ssl_certfile=http.tls_cert,
        ssl_keyfile=http.tls_key,
    )
    try:
        settings.load()
    except (ssl.SSLError, OSError) as error:
        raise ConfigError(
            f"tls_cert and tls_key can't be used: {error}.", "They must be a matching pair of unencrypted PEM files."
        ) from error
    return settings


def _listen(bind: Bind) -> socket.socket:
    try:
        listener = socket.create_server(bind, family=socket.AF_INET6 if ":" in bind.address else socket.AF_INET)
    except OSError as error:
        raise ConfigError(f"Cannot listen on {bind}: {error.strerror}.", "Choose another with --bind.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(config: Config, bind: Bind) -> None:
    http = config.http
    if http.generated:
        log.info("Clients must send `Authorization: Bearer TOKEN`, with the token in %s", http.generated)
    if config.http_path and config.http_path.known() == endpoint(config):
        log.warning("MCP_SECRET_PATH could be guessed, so it is only the path, and a token is needed too")
    elif config.http_path:
        log.info("The secret path is served too, and needs no token")
    if not http.tls_cert and not bind.is_loopback:
        log.warning("Credentials cross the network in clear text: set tls_cert and tls_key, or use a TLS proxy")
    log.info("Serving MCP at %s://%s%s", "https" if http.tls_cert else "http", bind, endpoint(config))


async def _drain(front: Front, service: Service) -> None:
    """Take nothing new, and give what is at work a while to finish. What is left is then stopped, and told so."""
    front.draining = True
    for seconds in (DRAIN_S, 3):
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while front.calls or any(not run.done for run in service.registry):
                    await asyncio.sleep(0.05)
        for run in service.registry:
            run.stop()
