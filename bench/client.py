"""The thinnest MCP client, so that the time measured is the server's."""

import itertools
import json
import subprocess


class StdioClient:
    """Starts a server and makes the handshake that today's clients make."""

    def __init__(self, argv, env, folder):
        self._log = folder / "stderr.log"
        with self._log.open("ab") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self._process = subprocess.Popen(argv, env=env, cwd=folder, **pipes)
        self.pid = self._process.pid
        self._ids = itertools.count(1)
        client = {"name": "bench", "version": "1"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._send(method="notifications/initialized")

    def request(self, method, **params):
        id_ = next(self._ids)
        self._send(id=id_, method=method, params=params)
        for line in self._process.stdout:
            message = json.loads(line)
            if message.get("id") == id_:
                if "error" in message:
                    raise RuntimeError(f"{method}: {message['error']}")
                return message["result"]
        raise RuntimeError(f"{self._process.args[0]} exited:\n{self._log.read_text()[-2000:]}")

    def call(self, tool, **arguments):
        result = self.request("tools/call", name=tool, arguments=arguments)
        text = result["content"][0]["text"]
        if result.get("isError"):
            raise RuntimeError(f"{tool}: {text}")
        return text

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self._process.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _send(self, **message):
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._process.stdin.flush()
