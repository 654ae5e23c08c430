"""What a client waits for before it sees the tools. The time itself is measured in bench/."""

import sys

import pytest

from bench.client import StdioClient
from bench.peers import environment

HEAVY = {"asyncssh", "pathspec", "pyotp", "pyte", "python_socks", "re2", "rich", "tree_sitter"}

# Other threads don't count: one loads the SSH stack once the list is made.
WATCHED = """
import sys, threading
def watch(event, args):
    if event == "import" and threading.current_thread() is threading.main_thread():
        print(args[0], file=sys.stderr, flush=True)
sys.addaudithook(watch)
from longline.cli.main import main
main()
"""


@pytest.mark.parametrize("dialect", ["", "ssh-mcp-server", "mcp-ssh-multi", "akms"])
def test_listing_the_tools_loads_no_heavy_library(embedded, tmp_path, dialect):
    argv = [sys.executable, "-c", WATCHED, *(["--tools", dialect] if dialect else [])]
    with StdioClient(argv, environment(tmp_path, {"web": embedded.entry()}), tmp_path) as client:
        assert client.request("tools/list")["tools"]
        loaded = {name.partition(".")[0] for name in (tmp_path / "stderr.log").read_text().split()}
    assert "mcp" in loaded
    assert not loaded & HEAVY
