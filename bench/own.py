"""Drivers of Longline: its own tools over stdio and HTTP, and its command line."""

import re
from functools import partial

from bench.client import HttpClient
from bench.driver import HOST, Server, environment
from bench.programs import Program
from bench.timing import expect
from tests.rig import Reply


class Longline(Server):
    prepares = True

    def configure(self):
        entry = self.entry | {"tunnels": [self.entry["port"]]}
        return environment(self.home, dict.fromkeys(self.names, entry), local_paths=[self.work])

    def tool(self, name, /, **arguments):
        """Calls a tool, and waits for the end if it replies `running`."""
        reply = self.call(name, **{"host": HOST} | arguments)
        while running := re.match(r"running.*(run-\w+)", reply):
            reply = self.call("ssh_output", run=running[1], wait=40)
        return reply

    def run(self, command, **arguments):
        reply = Reply.parse(self.tool("ssh_exec", command=command, **arguments))
        expect(reply.exit, 0)
        return reply.stdout

    def session(self):
        return partial(self.run, session=self.tool("ssh_session").split()[0])

    def run_everywhere(self, command, line):
        heading, _, *output = self.tool("ssh_exec", host="*", command=command).split("\n")
        expect(output, [line])
        return int(re.match(r"(\d+) hosts: \1 exit 0", heading)[1])

    def read(self, path):
        return self.tool("ssh_read_file", path=path)

    def write(self, path, content):
        self.tool("ssh_write_file", path=path, content=content)

    def list_dir(self, path):
        return self.tool("ssh_list_dir", path=path)

    def upload(self, here, there):
        self.tool("ssh_upload", local_path=here, remote_path=there)

    def download(self, there, here):
        self.tool("ssh_download", local_path=here, remote_path=there)

    upload_tree, download_tree = upload, download


class OverHttp(Longline):
    connection = HttpClient


class CommandLine(Program):
    """Each call starts a process and logs in."""

    def run(self, command):
        return self.spawn(*self.argv, "exec", HOST, "--", command)

    def upload(self, here, there):
        self.spawn(*self.argv, "cp", here, f"{HOST}:{there}")

    def download(self, there, here):
        self.spawn(*self.argv, "cp", f"{HOST}:{there}", here)

    def help(self):
        return self.spawn(*self.argv, "--help")

    upload_tree, download_tree = upload, download
