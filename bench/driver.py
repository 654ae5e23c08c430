"""What the benchmark asks of a program. A driver has only the methods for which its program has a tool."""

import os
from contextlib import ExitStack

from bench.client import StdioClient
from tests.rig import write_config

HOST = "bench"


def environment(folder, entries, **settings):
    """A scratch home with a servers file, which Longline and mcp-ssh-multi both read."""
    servers = write_config(folder / "servers.yaml", entries, **settings)
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "SSH_SERVERS_FILE": str(servers)}


class Driver(ExitStack):
    """Each method raises unless the program reports success. The rows check the content.

    run(command) -> text                    session() -> a function like run
    read(path) -> text                      write(path, content)
    upload(here, there)                     download(there, here)
    upload_tree(here, there)                download_tree(there, here)
    list_dir(path) -> text                  run_everywhere(command, line) -> how many hosts printed the line
    """

    prepares = False
    """Whether it gets ready for the next commands while idle."""

    def __init__(self, argv, entry, home, hosts=1):
        super().__init__()
        self.argv, self.entry, self.home = argv, entry, home
        self.names = [HOST, *(f"h{number}" for number in range(1, hosts))]
        self.work = home / "work"
        """The local folder that transfers may use."""
        self.work.mkdir(0o700)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home)} | self.configure()

    def configure(self):
        """Writes the program's settings, and gives the variables that lead to them."""
        return environment(self.home, dict.fromkeys(self.names, self.entry))

    def start(self):
        pass


class Server(Driver):
    connection = StdioClient

    def start(self):
        self.client = self.enter_context(self.connection(self.argv, self.env, self.work, self.home / "log"))
        self.call = self.client.call
        self.tools = self.client.request("tools/list")["tools"]
