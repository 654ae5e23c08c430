"""The thinnest MCP clients, so that the time measured is the server's."""

import http.client
import itertools
import json
import re
import secrets
import subprocess
import time

VERSION = "2025-06-18"


class Client:
    """Starts a server and makes the handshake that today's clients make."""

    def __init__(self, argv, env, folder, log=None):
        self._log = log or folder / "stderr.log"
        with self._log.open("wb") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen(argv, env=env, cwd=folder, **pipes)
        self._ids = itertools.count(1)
        try:
            self._connect()
            client = {"name": "bench", "version": "1"}
            self.request("initialize", protocolVersion=VERSION, capabilities={}, clientInfo=client)
            self._exchange({"jsonrpc": "2.0", "method": "notifications/initialized"})
        except BaseException:
            self.__exit__()
            raise

    def request(self, method, **params):
        id_ = next(self._ids)
        for line in self._exchange({"jsonrpc": "2.0", "id": id_, "method": method, "params": params}):
            message = json.loads(line)
            if message.get("id") == id_:
                if "error" in message:
                    raise RuntimeError(f"{method}: {message['error']}")
                return message["result"]
        raise self._exited()

    def call(self, tool, /, **arguments):
        result = self.request("tools/call", name=tool, arguments=json.loads(json.dumps(arguments, default=str)))
        text = result["content"][0]["text"]
        if result.get("isError"):
            raise RuntimeError(f"{tool}: {text}")
        return text

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.communicate(timeout=3)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def _exited(self):
        return RuntimeError(f"{self.process.args[0]} exited:\n{self._log.read_text()[-2000:]}")

    def _connect(self):
        pass

    def _exchange(self, message):
        """Sends a message, and gives the lines of JSON that follow."""
        raise NotImplementedError


class StdioClient(Client):
    def _exchange(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()
        return self.process.stdout


class HttpClient(Client):
    """For Longline on a free loopback port, over one kept connection."""

    def __init__(self, argv, env, folder, log=None):
        token = secrets.token_urlsafe()
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": VERSION,
        }
        super().__init__([*argv, "--http", "--bind", "127.0.0.1:0"], env | {"LONGLINE_TOKEN": token}, folder, log)

    def _connect(self):
        while not (found := re.search(r"Serving MCP at http://([\d.:]+)(\S*)", self._log.read_text())):
            if self.process.poll() is not None:
                raise self._exited()
            time.sleep(0.01)
        self._http, self._path, self._used_at = http.client.HTTPConnection(found[1]), found[2], 0.0

    def _exchange(self, message):
        if time.monotonic() - self._used_at > 4:  # the server drops a connection that has been idle for 5 s
            self._http.close()
        self._http.request("POST", self._path, json.dumps(message).encode(), self._headers)
        response = self._http.getresponse()
        body, self._used_at = response.read(), time.monotonic()
        if session := response.getheader("Mcp-Session-Id"):
            self._headers["Mcp-Session-Id"] = session
        return re.findall(rb"^(?:data: )?(\{.*)", body, re.MULTILINE)
