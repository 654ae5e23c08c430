"""A real `longline serve --http` process, and clients for it."""

import os
import re
import subprocess
import time
from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.rig.agent import LONGLINE, Agent, write_config

TOKEN = "test-token-Zq81mmVw0pLk"
PLAIN = {"trust_env": False, "verify": False, "timeout": 60}  # verifying would load every root certificate each time


class Served:
    """Serves on a free loopback port inside its `with` block. `env` replaces the default LONGLINE_TOKEN."""

    def __init__(self, folder, servers, *args, env=None, **settings):
        self.local = folder / "local"
        self.local.mkdir()
        self.config_file = write_config(folder / "servers.yaml", servers, local_paths=[self.local], **settings)
        self._log = folder / "log"
        self._command = [LONGLINE, "serve", "--http", "--config-file", self.config_file, *map(str, args)]
        self._env = {"LONGLINE_TOKEN": TOKEN} if env is None else env
        if "MCP_PORT" not in self._env:
            self._command += ["--bind", "127.0.0.1:0"]

    def log(self):
        return self._log.read_text()

    def __enter__(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, env=os.environ | self._env, stderr=log)
        while not (found := re.search(r"Serving MCP at (\w+://[\d.]+:(\d+))(\S*)", self.log())):
            assert self.process.poll() is None, self.log()
            time.sleep(0.02)
        self.origin, self.port, self.url = found[1], int(found[2]), found[1] + found[3]
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @asynccontextmanager
    async def agent(self, token=TOKEN, *, url=None, headers=None, verify=False, **options):
        headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        async with (
            httpx2.AsyncClient(headers=headers, **PLAIN | {"verify": verify}) as http,
            Client(streamable_http_client(url or self.url, http_client=http), **options) as client,
        ):
            yield Agent(client, self.config_file, self.local, self.process.pid)

    def post(self, token=TOKEN, *, path=None, headers=None, content=None):
        """A bare `initialize`, for its status and headers."""
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
        body = None if content else {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        usual = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        usual |= {"Authorization": f"Bearer {token}"} if token else {}
        url = self.origin + path if path else self.url
        return httpx2.post(url, json=body, content=content, headers=usual | (headers or {}), **PLAIN)
