"""`longline exec`, as a person or a script uses it."""

import os
import pty
import re
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.rig import LONGLINE, alive, free_port, until, write_config


@pytest.fixture
def register(tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_SERVERS_FILE", str(tmp_path / "servers.yaml"))
    return lambda **servers: write_config(tmp_path / "servers.yaml", servers)


def longline(*args, stdin="", **options):
    done = subprocess.run([LONGLINE, *args], input=stdin, capture_output=True, text=True, timeout=60, **options)
    return done.returncode, done.stdout, done.stderr


def fleet(server, *roles, **extra):
    for n, role in enumerate(roles):
        (server.home / f"web{n}").mkdir()
        (server.home / f"web{n}" / "role").write_text(role)
    return {f"web{n}": server.entry(cwd=f"~/web{n}", **extra) for n in range(len(roles))}


@contextmanager
def at_a_terminal(*args):
    """Gives the process, whose stdout is a pipe, a function that types, and one that reads up to a text."""
    ours, theirs = pty.openpty()
    seen = bytearray()

    def read_until(text):
        with suppress(OSError):
            while text.encode() not in seen:
                seen.extend(os.read(ours, 4096))
        assert text.encode() in seen

    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([LONGLINE, *args], stdin=theirs, stdout=subprocess.PIPE, stderr=theirs, env=env) as process:
        os.close(theirs)
        try:
            yield process, lambda text: os.write(ours, text.encode()), read_until
        finally:
            process.kill()
            os.close(ours)


def test_one_host_gives_its_own_streams_and_code_and_is_audited(sshd, register):
    register(web=sshd.entry())
    done = longline("exec", "web", "--cwd", "/usr", "--", "pwd; seq 200000; echo oops >&2; printf end; exit 7")
    assert done == (7, "/usr\n" + "".join(f"{n}\n" for n in range(1, 200001)) + "end", "oops\n")
    assert re.search(r"web .*longline exec.*exit 7", longline("audit")[1], re.DOTALL)


def test_several_words_arrive_as_they_are_and_stdin_is_sent_on_request(embedded, register):
    register(web=embedded.entry())
    assert longline("exec", "--", "printf", "<%s>", "a b", "$HOME", "--help")[1] == "<a b><$HOME><--help>"
    assert longline("exec", "--stdin", "--", "cat", stdin="fed\n")[1] == "fed\n"
    code, _, errors = longline("exec", "web", "ls", "-p")
    assert (code, "after --" in errors) == (2, True)


def test_host_text_is_redacted_and_cannot_drive_the_terminal(embedded, register):
    register(web=embedded.entry(sudo_password="hunter2-secret"))
    (embedded.home / "text").write_bytes("\x1b]0;title\x07\x1b[2Jé\x07\x9b2J\u202e hunter2-secret\n".encode() + b"\xff")
    assert longline("exec", "--", "cat text")[1] == "é\\x07\\x9b2J\\u202e [longline-masked:secret]\n\\xff"


def test_many_hosts_fold_with_whole_output(sshd, register):
    register(**fleet(sshd, "usual\n", "== web0: exit 0\n", "usual\n"), db=sshd.entry(port=free_port()))
    code, output, errors = longline("exec", "web*", "--", "seq 9000; cat role; seq 9000; grep -q usual role")
    numbers = "".join(f"  {n}\n" for n in range(1, 9001))
    assert output == (
        f"== web1: exit 1\n{numbers}  == web0: exit 0\n{numbers}"
        f"== 2 hosts (web0,web2): exit 0\n{numbers}  usual\n{numbers}"
    )
    assert code == 1
    assert re.fullmatch(r"3 hosts: 2 exit 0, 1 exit 1 \(.*\)\n", errors)
    code, output, _ = longline("exec", "*", "--", "true")
    assert (code, output.startswith("== db: failed CONNECTION_FAILED\n[longline: ")) == (255, True)


def test_answers_that_differ_where_a_limit_hides_it_are_not_folded(embedded, register):
    register(**fleet(embedded, "a\n", "b\n", max_output_bytes=100))
    output = longline("exec", "web*", "--", "seq 200; cat role; seq 200")[1]
    assert (re.findall("^== (.*):", output, re.MULTILINE), output.count("not kept")) == (["web0", "web1"], 2)


def test_a_failing_batch_is_the_last(embedded, register):
    register(**fleet(embedded, "ok", "", "ok", "ok"))
    code, output, _ = longline("exec", "web*", "--batch", "2", "--", "touch seen; test -s role")
    assert (code, "== 2 hosts (web2,web3): not run" in output) == (1, True)
    assert sorted(path.parent.name for path in embedded.home.glob("*/seen")) == ["web0", "web1"]


def test_more_hosts_than_the_soft_limit_on_descriptors(sshd, register):
    register(**{f"web{n}": sshd.entry() for n in range(30)})
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    done = longline(
        "exec", "*", "--", "true", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (24, hard))
    )
    assert done[0] == 0, done


def test_refusals_send_nothing(recorder, register):
    register(web=recorder.entry(allow_sudo=False), asks=recorder.entry(mode="ask"))
    for args, said in [
        (["web", "--", "rm -rf /"], "rm -rf /"),
        (["web", "--sudo", "--", "id"], "sudo"),
        (["asks", "--", "touch x"], "longline approve apr-"),
        (["wbe", "--", "id"], "No registered host"),
    ]:
        code, output, errors = longline("exec", *args, stdin="yes\n")
        assert (code, output, said in errors) == (255, "", True), errors
    assert recorder.commands == []


@pytest.mark.parametrize(("answer", "code", "output"), [("yes", 0, b"done\n"), ("no", 255, b"")])
def test_a_person_at_a_terminal_is_asked(embedded, register, answer, code, output):
    register(web=embedded.entry(mode="ask"))
    with at_a_terminal("exec", "--", "touch made; echo done") as (process, type_, read_until):
        read_until("| touch made; echo done")
        read_until("Allow this once on web?")
        type_(f"{answer}\n")
        assert (process.stdout.read(), process.wait()) == (output, code)
    assert (embedded.home / "made").exists() == (answer == "yes")


def test_a_terminal_gets_a_progress_bar(embedded, register):
    register(**fleet(embedded, "go", ""))
    with at_a_terminal("exec", "web*", "--", "until test -s role; do sleep 0.05; done") as (process, _, read_until):
        read_until("1 of 2 hosts, waiting for web1")
        (embedded.home / "web1" / "role").write_text("go")
        assert (process.stdout.read(), process.wait()) == (b"== 2 hosts (web0,web1): exit 0\n", 0)


@pytest.mark.parametrize(("how", "code"), [("timeout", 124), ("ctrl-c", 130), ("term", 143), ("closed pipe", 141)])
async def test_stopping_stops_the_remote_command(sshd, register, how, code):
    register(web=sshd.entry())
    argv = [LONGLINE, "exec", *["--timeout", "5"] * (how == "timeout"), "--", "while sleep 0.1; do echo $$; done"]
    with subprocess.Popen(
        argv, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        pid = int(process.stdout.readline())
        if how == "closed pipe":
            process.stdout.close()
        elif how != "timeout":
            process.send_signal(signal.SIGINT if how == "ctrl-c" else signal.SIGTERM)
        await until(lambda: process.poll() is not None)
    assert (process.returncode, alive(pid)) == (code, False)


def test_it_does_not_load_the_mcp_sdk(embedded, register):
    register(web=embedded.entry())
    argv = [sys.executable, "-X", "importtime", "-m", "longline", "exec", "--", "kill -KILL $$"]
    done = subprocess.run(argv, capture_output=True, text=True)
    modules = set(re.findall(r"\| +(\w+)", done.stderr))
    assert (done.returncode, "asyncssh" in modules, modules & {"mcp", "pydantic", "rich"}) == (137, True, set())


def test_the_manual_names_every_subcommand():
    manual = (Path(__file__).parent.parent / "docs" / "cli.md").read_text()
    names = re.findall(r"^  (\w+)  ", longline("--help")[1].partition("Commands:")[2], re.MULTILINE)
    assert "exec" in names
    assert [name for name in names if f"`longline {name}" not in manual] == []
