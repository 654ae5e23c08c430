"""`--tools mcp-ssh-multi`, given the same calls as the real mcp-ssh-multi. docs/migration.md has the differences."""

import fcntl
import json
from contextlib import ExitStack

import pytest

from bench.client import StdioClient
from bench.peers import Unavailable, environment, install_multi
from tests.rig import LONGLINE, Sshd, connect, free_port

TOOLS = "mcp-ssh-multi"
LIMIT_BYTES = 200_000

pytestmark = pytest.mark.timeout(600)  # the first run installs the product


class Both:
    """The product and the dialect, each with the same hosts on one sshd."""

    def __init__(self, stack, folder, product):
        (folder / "sshd").mkdir()
        self.sshd = stack.enter_context(Sshd(folder / "sshd"))
        hosts = {"web": self.sshd.entry(description="Shop"), "down": self.sshd.entry(port=free_port())}
        self.local = folder / "local"
        self.local.mkdir()
        env = environment(folder, hosts) | {"SSH_MAX_OUTPUT_BYTES": str(LIMIT_BYTES)}
        argvs = (product, [LONGLINE, "--tools", TOOLS])
        self.clients = [stack.enter_context(StdioClient(argv, env, self.local)) for argv in argvs]

    def request(self, method, **params):
        return [client.request(method, **params) for client in self.clients]

    def call(self, tool, **arguments):
        """Their result and ours."""
        named = {} if tool == "ssh_list_servers" else {"server_name": "web"}
        replies = self.request("tools/call", name=tool, arguments=named | arguments)
        theirs, ours = (json.loads(reply["content"][0]["text"]) for reply in replies)
        assert [reply["structuredContent"] for reply in replies] == [theirs, ours]
        assert not replies[0].get("isError")
        assert replies[1]["isError"] == (not ours["success"])  # a difference: failures set isError
        return theirs, ours


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    try:
        with open(__file__) as lock:  # or two workers would install into one folder at once
            fcntl.flock(lock, fcntl.LOCK_EX)
            product = install_multi()
    except Unavailable as reason:
        pytest.skip(f"mcp-ssh-multi: {reason}")
    with ExitStack() as stack:
        both = Both(stack, tmp_path_factory.mktemp("both"), product)
        home = both.sshd.home
        (home / "data/sub").mkdir(parents=True)
        (home / "data/text").write_bytes("é\r\n\x1b[1mtwo".encode())
        (home / "data/link").symlink_to("text")
        (home / "log").write_text("".join(f"line {number}\n" for number in range(12_000)))
        (home / "latin").write_bytes(b"caf\xe9")
        (both.local / "file").write_bytes(b"\0\xff")
        yield both


def test_the_same_tools_and_arguments(both):
    def shape(tool):
        schema = tool["inputSchema"]
        types = {name: each.get("anyOf", [each])[0]["type"] for name, each in schema["properties"].items()}
        return types, set(schema.get("required", ()))

    theirs, ours = ({tool["name"]: tool for tool in reply["tools"]} for reply in both.request("tools/list"))
    assert theirs.keys() == ours.keys()
    for name, tool in theirs.items():
        assert shape(tool) == shape(ours[name])
        assert {"readOnlyHint": False, **tool["annotations"]}.items() <= ours[name]["annotations"].items()


def test_the_same_results(both):
    home = both.sshd.home
    for tool, arguments in [
        ("ssh_execute", {"command": "echo é; printf e >&2; test -t 1 || exit 3"}),
        ("ssh_execute", {"command": "seq 30000", "timeout": "20"}),
        ("ssh_list_servers", {"_placeholder": True}),
        ("ssh_file_exists", {"remote_path": "data"}),
        ("ssh_file_exists", {"remote_path": "data/link"}),
        ("ssh_file_exists", {"remote_path": "absent/too"}),
        ("ssh_file_exists", {"remote_path": "log/below"}),
        ("ssh_read_file", {"remote_path": "data/text"}),
        ("ssh_read_file", {"remote_path": "log"}),
        ("ssh_read_file", {"remote_path": "data/text", "max_size": 11}),
        ("ssh_write_file", {"remote_path": "written", "content": "é\n"}),
        ("ssh_write_file", {"remote_path": "empty", "content": ""}),
        ("ssh_upload", {"local_path": "file", "remote_path": "sent"}),
        ("ssh_upload", {"local_path": "file", "remote_path": str(home)}),
        ("ssh_download", {"remote_path": "log", "local_path": "new/log"}),
        ("ssh_tail_log", {"log_path": f"{home}/log"}),
        ("ssh_tail_log", {"log_path": f"{home}/log", "lines": 0}),
        ("ssh_tail_log", {"log_path": f"{home}/log", "lines": 99_999}),
        ("ssh_tail_log", {"log_path": f"{home}/absent"}),
        ("ssh_disconnect", {}),
        ("ssh_disconnect", {}),
        ("ssh_disconnect", {"server_name": "other"}),
        ("ssh_list_servers", {}),
    ]:
        theirs, ours = both.call(tool, **arguments)
        assert theirs["success"]
        assert ours == theirs, (tool, arguments)
    theirs, ours = (reply["contents"] for reply in both.request("resources/read", uri="ssh://servers"))
    assert ours == theirs


def test_the_same_errors(both):
    """The wording is our own, and every path that a call gave is echoed."""
    for tool, arguments in [
        ("ssh_execute", {"server_name": "w*", "command": "true"}),
        ("ssh_execute", {"server_name": "down", "command": "true"}),
        ("ssh_read_file", {"remote_path": "absent"}),
        ("ssh_read_file", {"remote_path": ""}),
        ("ssh_read_file", {"remote_path": "a\0b"}),
        ("ssh_file_exists", {"remote_path": "a" * 4097}),
        ("ssh_list_dir", {"remote_path": "absent"}),
        ("ssh_list_dir", {"remote_path": "log"}),
        ("ssh_upload", {"local_path": "absent", "remote_path": "sent"}),
        ("ssh_download", {"remote_path": "absent", "local_path": "got"}),
        *(("ssh_tail_log", {"log_path": path}) for path in ("log", "/a/../b", "/a b", "/" + "a" * 512)),
        *(("ssh_process_list", {"filter_name": name}) for name in ("a b", "a" * 129)),
    ]:
        theirs, ours = both.call(tool, **arguments)
        assert ours.pop("error")["code"] == theirs.pop("error")["code"], (tool, arguments)
        assert ours.items() >= theirs.items()


def test_process_lists_have_the_same_form(both):
    theirs, ours = (result["output"].splitlines() for result in both.call("ssh_process_list"))
    assert ours[0] == theirs[0]
    assert 1 < len(ours) <= 30
    busy = [float(row.split()[2]) for row in ours[1:]]
    assert busy == sorted(busy, reverse=True)
    for result in both.call("ssh_process_list", filter_name="SSHD"):
        assert result.keys() == {"success", "server_name", "filter", "output"}
        assert {"sshd" in row.lower() for row in result["output"].splitlines()[1:]} == {True}


def test_differs_listings_are_sorted_and_without_dots(both):
    theirs, ours = both.call("ssh_list_dir", remote_path="data", limit=0)
    entries = sorted((entry for entry in theirs["entries"] if entry["name"].strip(".")), key=lambda each: each["name"])
    assert ours == theirs | {"entries": entries, "total": theirs["total"] - 2}
    theirs, ours = both.call("ssh_list_dir", remote_path="data", limit=1, offset=1)
    assert ours == theirs | {"entries": entries[1:2], "total": 3}


def test_differs_no_command_is_killed_for_its_output(both):
    """The product is given less, since it never answered when much more than its limit followed."""
    theirs, ours = both.call("ssh_execute", command="seq 50000")
    assert (ours["stdout"], ours["truncated"]) == (theirs["stdout"], True)
    ours = json.loads(both.clients[1].call("ssh_execute", server_name="web", command="seq 3000000; exit 7"))
    assert (len(ours["stdout"]), ours["exit_code"]) == (LIMIT_BYTES, 7)


def test_differs_output_is_cleaned_and_notes_say_more(both):
    theirs, ours = both.call("ssh_execute", command=r"printf '\033[1mbold\r\n\351'; kill -KILL $$")
    assert theirs["stdout"] == "\x1b[1mbold\r\n\ufffd"
    assert ours == theirs | {"stdout": "bold\n\\xe9", "notes": ["it was ended by signal KILL"]}


def test_differs_a_timeout_keeps_the_output_and_stdin_is_closed(both):
    theirs, ours = both.call("ssh_execute", command="echo begun; sleep 30", timeout=3)
    assert (theirs["error"].get("details"), ours["error"]["details"]) == (None, "begun\n")
    assert ours["error"]["code"] == theirs["error"]["code"]
    assert [result["exit_code"] for result in both.call("ssh_execute", command="timeout 1 cat")] == [124, 0]


def test_differs_in_what_files_allow(both):
    def outcomes(tool, **arguments):
        return tuple(result.get("error", {"code": "ok"})["code"] for result in both.call(tool, **arguments))

    wrong = ("INTERNAL_ERROR", "VALIDATION_INVALID_PARAMETER")
    assert outcomes("ssh_read_file", remote_path="log", max_size=10) == wrong
    assert outcomes("ssh_download", remote_path="data", local_path="folder") == wrong
    assert outcomes("ssh_read_file", remote_path="latin") == ("INTERNAL_ERROR", "ok")
    assert outcomes("ssh_write_file", remote_path="no/parent", content="x") == ("FILE_NOT_FOUND", "ok")
    outside = str(both.sshd.home / "log")
    assert outcomes("ssh_upload", local_path=outside, remote_path="sent") == ("ok", "LOCAL_PATH_NOT_ALLOWED")


async def test_allowed_paths_bind_the_tail_of_a_log(sshd):
    (sshd.home / "logs").mkdir()
    (sshd.home / "logs/app").write_text("inside\n")
    (sshd.home / "private").write_text("outside\n")
    (sshd.home / "logs/link").symlink_to("../private")
    async with connect({"web": sshd.entry(mode="strict", allowed_paths=[sshd.home / "logs"])}, tools=TOOLS) as agent:
        assert "inside" in await agent.call("ssh_tail_log", server_name="web", log_path=sshd.home / "logs/app")
        failure = await agent.error("ssh_tail_log", server_name="web", log_path=sshd.home / "logs/link")
        assert failure["error"]["code"] == "REMOTE_PATH_NOT_ALLOWED"
        assert "PID" in await agent.call("ssh_process_list", server_name="web")
