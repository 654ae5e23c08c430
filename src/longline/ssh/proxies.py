"""Reaching a host through a SOCKS5, HTTP or HTTPS proxy. The proxy resolves the host's name."""

import asyncio
import base64
import os
import re
import socket
import ssl
from collections.abc import Callable
from functools import cache

from longline.config.route_model import Proxy, endpoint

_MAX_REPLY_BYTES = 65536
_CHECK_CREDENTIALS = "Check the user and password in `proxy`, and that they are percent-encoded."
_CHECK_TARGET = "Check `host` and `port` as the proxy sees them, and that it allows connections to that port."
_CHECK_PROXY = "Check the scheme, address and port in `proxy`, and that the proxy is running."


class RouteFailed(ConnectionError):
    """A proxy or a ProxyCommand did not get us to the host."""

    def __init__(self, cause: str, fix: str, *, lasting: bool = False) -> None:
        super().__init__(cause)
        self.cause, self.fix, self.lasting = cause, fix, lasting


class ProxyTunnel:
    """What asyncssh takes as `tunnel`."""

    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy

    async def create_connection(
        self, factory: Callable[[], asyncio.Protocol], host: str, port: int
    ) -> tuple[object, asyncio.Protocol]:
        username, password = [
            await part.reveal() if part else "" for part in (self._proxy.username, self._proxy.password)
        ]
        connect = self._socks if self._proxy.scheme == "socks5" else self._http
        try:
            return None, await connect(factory, host, port, username, password)
        except RouteFailed:
            raise
        except ssl.SSLCertVerificationError as error:
            fix = "Check the proxy's name. For a private authority, set SSL_CERT_FILE to its certificate."
            raise RouteFailed(f"the proxy's certificate is not trusted: {error.verify_message}", fix) from error
        except OSError as error:
            raise RouteFailed(f"the proxy cannot be reached: {_reason(error)}", _CHECK_PROXY) from error

    async def _socks(
        self, factory: Callable[[], asyncio.Protocol], host: str, port: int, username: str, password: str
    ) -> asyncio.Protocol:
        from python_socks import ProxyError, ProxyType
        from python_socks.async_.asyncio import Proxy as Socks

        socks = Socks(ProxyType.SOCKS5, self._proxy.address, self._proxy.port, username, password, rdns=True)
        try:
            sock = await socks.connect(host, port)
        except ProxyError as error:
            if error.error_code:
                raise RouteFailed(f"the proxy could not connect to it: {error}", _CHECK_TARGET) from error
            if "authentication" in str(error).lower():
                raise _unauthorized(username) from error
            raise RouteFailed("the proxy does not answer as SOCKS5", _CHECK_PROXY) from error
        return (await asyncio.get_running_loop().create_connection(factory, sock=sock))[1]

    async def _http(
        self, factory: Callable[[], asyncio.Protocol], host: str, port: int, username: str, password: str
    ) -> asyncio.Protocol:
        """python-socks would drop the host's greeting where it arrives together with the proxy's reply."""
        target = endpoint(host.encode("idna").decode(), port)
        lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}"]
        if username or password:
            lines.append(f"Proxy-Authorization: Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}")
        tls = _tls(os.environ.get("SSL_CERT_FILE")) if self._proxy.scheme == "https" else None
        transport, reply = await asyncio.get_running_loop().create_connection(
            _Reply, self._proxy.address, self._proxy.port, ssl=tls
        )
        try:
            transport.write("\r\n".join([*lines, "", ""]).encode())
            await reply.ended.wait()
            status = re.match(rb"(?s)HTTP/1\.[01] ([0-9]{3})([^\r\n]{0,100}).*?\r?\n\r?\n", reply.data)
            if not status:
                raise RouteFailed("the proxy does not answer as HTTP", _CHECK_PROXY)
            if status[1] in (b"401", b"407"):
                raise _unauthorized(username)
            if not status[1].startswith(b"2"):
                raise RouteFailed(f"the proxy answered {(status[1] + status[2]).decode('latin-1')}", _CHECK_TARGET)
            if transport.is_closing():
                raise RouteFailed("the proxy closed the connection", _CHECK_TARGET)
        except BaseException:
            transport.abort()
            raise
        protocol = factory()
        transport.set_protocol(protocol)
        protocol.connection_made(transport)
        protocol.data_received(reply.data[status.end() :])
        return protocol


class _Reply(asyncio.Protocol):
    def __init__(self) -> None:
        self.data = b""
        self.ended = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self.data += data
        if (
            not b"HTTP/".startswith(self.data[:5])
            or re.search(rb"\n\r?\n", self.data)
            or len(self.data) > _MAX_REPLY_BYTES
        ):
            self.ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()


@cache
def _tls(authorities: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=authorities)


def _unauthorized(username: str) -> RouteFailed:
    cause = "the proxy refused its user and password" if username else "the proxy wants a user and password"
    return RouteFailed(cause, _CHECK_CREDENTIALS, lasting=True)


def _reason(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return "it does not answer as TLS"
    if isinstance(error, socket.gaierror) or (error.errno or 0) < 0:
        return "its name does not resolve"
    return os.strerror(error.errno) if error.errno else "it closed the connection or gave no answer"
