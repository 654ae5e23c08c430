"""Logins without an MCP server around them, shared by the tests of logins and host keys."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from longline.config.load import Sources, load_config
from longline.demo.host import Connection
from longline.ssh.login import Dialer
from tests.rig import EmbeddedHost, need, write_config


class Desk:
    """One Longline process's dialer, for hosts given as YAML entries."""

    def __init__(self, **servers):
        self.file = write_config(Path.home() / "servers.yaml", servers)
        self.config = load_config(Sources(self.file))
        self.dialer = Dialer(self.config)
        self.known_hosts = self.config.state_dir / "known_hosts"

    async def log_in(self, name="web"):
        login = await self.dialer.dial(self.config.hosts[name])
        login.conn.close()
        await login.conn.wait_closed()
        return login

    async def fails(self, kind, name="web"):
        with pytest.raises(kind) as caught:
            await self.log_in(name)
        return f"{caught.value.message} {caught.value.suggestion}"


def keygen(path, *options, kind="ed25519", passphrase=""):
    path.parent.mkdir(exist_ok=True)
    subprocess.run([need("ssh-keygen"), "-q", "-t", kind, "-N", passphrase, "-a1", "-f", path, *options], check=True)
    return path


def public(key_file):
    return " ".join(Path(f"{key_file}.pub").read_text().split()[:2])


def user_known_hosts(*lines):
    path = Path.home() / ".ssh" / "known_hosts"
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def password_host(make_embedded, *, plain=True, prompt=None, hang=False):
    """A host whose password is `0123 pé`. `.heard` holds every password that it was sent."""

    class Door(Connection):
        def password_auth_supported(self):
            return plain

        def kbdint_auth_supported(self):
            return bool(prompt)

        async def validate_password(self, username, password):
            self.host.heard.append(password)
            if hang:
                await asyncio.Event().wait()
            return password == "0123 pé"

        def get_kbdint_challenge(self, username, lang, submethods):
            return "", "", "", [(prompt, False)]

        async def validate_kbdint_response(self, username, responses):
            return await self.validate_password(username, responses[0])

    class Host(EmbeddedHost):
        def listen_options(self):
            return super().listen_options() | {"server_factory": lambda: Door(self)}

    host = make_embedded(Host)
    host.heard = []
    return host
