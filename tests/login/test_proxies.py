"""Hosts behind real SOCKS and HTTP proxies."""

import asyncio
import socket
import ssl
import subprocess
from contextlib import suppress

import pytest

from longline.core.errors import AuthFailed, ConfigError, ConnectionFailed
from tests.rig import connect, free_port, need, until

pytestmark = pytest.mark.anyio

LOGINS = {"socks5": "ann:p%40ss%3A%2F%25w0rd", "http": "ann:pass%2Dw0rd"}  # tinyproxy takes few characters


@pytest.fixture
def make_proxy(cleanup, tmp_path):
    async def make(scheme, *, password=True, only_port=None):
        port = free_port()
        if scheme == "socks5":
            argv = [
                need("microsocks"),
                "-i",
                "127.0.0.1",
                "-p",
                str(port),
                *["-u", "ann", "-P", "p@ss:/%w0rd"] * password,
            ]
        else:
            lines = [f"Port {port}", "Listen 127.0.0.1", *["BasicAuth ann pass-w0rd"] * password]
            lines += [f"ConnectPort {only_port}"] if only_port else []
            (tmp_path / "tinyproxy.conf").write_text("\n".join([*lines, "Timeout 60", ""]))
            argv = [need("tinyproxy"), "-d", "-c", tmp_path / "tinyproxy.conf"]
        process = cleanup.enter_context(subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        cleanup.callback(process.kill)

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        await until(listening)
        return port

    return make


async def front(port, *, tls=None, greet=False):
    """Relays to `port`: behind TLS, or with `greet` as an HTTP proxy that sends its reply and the greeting as one."""

    async def pump(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        if greet:
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.1 200 OK\r\nVia: test\r\n\r\n" + await far_reader.readline())
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    return await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)


@pytest.mark.parametrize("scheme", LOGINS)
async def test_proxy_with_credentials_that_the_model_never_sees(sshd, make_proxy, scheme):
    url = f"{scheme}://{LOGINS[scheme]}@127.0.0.1:{await make_proxy(scheme)}"
    (sshd.home / "leak").write_text(f"{LOGINS[scheme][4:]} {'p@ss:/%w0rd' if scheme == 'socks5' else 'pass-w0rd'} end")
    async with connect({"web": sshd.entry(proxy=url)}, stdio=True) as agent:
        reply = await agent.run("cat leak")
        assert reply.stdout.endswith(" end")
        assert "w0rd" not in reply.text + await agent.call("ssh_hosts") + agent.log()


@pytest.mark.parametrize("scheme", LOGINS)
async def test_errors_name_the_proxy_and_the_cause(embedded, make_proxy, desk, scheme):
    place = f"127.0.0.1:{await make_proxy(scheme, only_port=embedded.port)}"
    office = desk(
        wrong=embedded.entry(proxy=f"{scheme}://ann:hunter2@{place}"),
        bare=embedded.entry(proxy=f"{scheme}://{place}"),
        beyond=embedded.entry(proxy=f"{scheme}://{LOGINS[scheme]}@{place}", port=free_port()),
        dead=embedded.entry(proxy=f"{scheme}://127.0.0.1:{free_port()}"),
        other=embedded.entry(proxy=f"{scheme}://127.0.0.1:{embedded.port}"),
    )
    said = await office.fails(AuthFailed, "wrong")
    assert f"through {scheme}://{place}: the proxy refused its user and password" in said
    assert "hunter2" not in said + repr(office.config)
    assert "wants a user and password" in await office.fails(AuthFailed, "bare")
    assert "as the proxy sees them" in await office.fails(ConnectionFailed, "beyond")
    assert "the proxy cannot be reached: Connection refused" in await office.fails(ConnectionFailed, "dead")
    assert "does not answer as" in await office.fails(ConnectionFailed, "other")
    assert embedded.logins() == 0


async def test_https_proxy_must_have_a_trusted_certificate(sshd, make_proxy, desk, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = [
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-subj",
        "/CN=proxy",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run([need("openssl"), *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    async with await front(await make_proxy("http"), tls=tls) as server:
        entry = sshd.entry(proxy=f"https://{LOGINS['http']}@127.0.0.1:{server.sockets[0].getsockname()[1]}")
        assert "certificate is not trusted" in await desk(web=entry).fails(ConnectionFailed)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        await desk(web=entry).log_in()
        async with connect({"web": entry}, stdio=True, env={"SSL_CERT_FILE": str(certificate)}) as agent:
            assert (await agent.run("wc -c", stdin="x" * 1_000_000)).stdout == "1000000"


async def test_greeting_that_arrives_with_the_proxys_reply(sshd, desk):
    async with await front(sshd.port, greet=True) as server:
        await desk(web=sshd.entry(proxy=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")).log_in()
    assert sshd.logins() == 1


async def test_proxy_leads_to_the_first_jump_host(sshd, embedded, make_proxy, desk):
    servers = {"gate": sshd.entry(), "web": embedded.entry(jump="gate", proxy=f"socks://127.0.0.1:{free_port()}")}
    assert "Cannot connect to gate " in await desk(**servers).fails(ConnectionFailed)
    servers["web"]["proxy"] = f"socks://127.0.0.1:{await make_proxy('socks5', password=False)}"
    await desk(**servers).log_in()
    assert sshd.logins() == 1


@pytest.mark.parametrize("url", ["proxy:1080", "ftp://proxy", "http://ann:hunter2/x@proxy", "http://ann:hunter2@p:x"])
async def test_wrong_url_stops_the_start(desk, url):
    with pytest.raises(ConfigError, match="proxy: is not a proxy's URL") as caught:
        desk(web={"proxy": url})
    assert "hunter2" not in caught.value.message + caught.value.suggestion
