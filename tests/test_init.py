"""`longline init` and shell completion, as a new user meets them."""

import getpass
import os
import pty
import subprocess
from pathlib import Path

import pytest
import yaml

from longline.config.load import Sources, load_config
from tests.rig import LONGLINE, free_port, need


def longline(*args, typed=None, **env):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, (typed or "").encode())
    stdin = subprocess.DEVNULL if typed is None else terminal
    try:
        return subprocess.run([LONGLINE, *args], stdin=stdin, capture_output=True, text=True, env=os.environ | env)
    finally:
        os.close(keyboard)
        os.close(terminal)


@pytest.fixture
def config():
    return Path(os.environ["LONGLINE_HOME"], "servers.yaml")


@pytest.fixture(autouse=True)
def ssh_config(scratch_home):
    path = scratch_home / ".ssh" / "config"
    path.parent.mkdir()
    path.write_text("Host web1 web2 db null 007\n  HostName 127.0.0.1\nHost web*\n  User deploy\n")
    return path


def test_from_ssh_config_to_a_command(ssh_config, sshd, config):
    login = f"HostName 127.0.0.1\nUser {sshd.username}\nIdentityFile {sshd.key_file}"
    ssh_config.write_text(f"Host web\n{login}\nPort {sshd.port}\nHost down\n{login}\nPort {free_port()}\n")
    done = longline("init", "--hosts", "web")
    assert (done.returncode, config.stat().st_mode & 0o777) == (0, 0o600)
    assert "1 of 1 host reached" in done.stdout
    assert longline("exec", "--", "echo hi").stdout == "hi\n"
    assert "longline approve" in longline("exec", "--", "touch x").stderr

    done = longline("init", "--hosts", "*", "--force")
    assert (done.returncode, list(load_config(Sources()).hosts)) == (1, ["web", "down"])
    assert "CONNECTION_FAILED" in done.stdout


def test_odd_names_survive_and_no_host_turns_to_root(config):
    assert longline("init", "--hosts", "!web2", "--no-check", LOGNAME="sam").returncode == 0
    users = {name: host.username for name, host in load_config(Sources()).hosts.items()}
    assert users.pop("web1") == "deploy"
    assert users.keys() == {"db", "null", "007"}
    assert set(users.values()) <= {"sam", getpass.getuser()}
    assert "username" in yaml.safe_load(config.read_text())["servers"]["db"]


def test_a_person_picks_hosts_and_a_mode(config):
    done = longline("init", "--no-check", typed="9\n1-2 db\nstrict\n")
    assert "deploy@127.0.0.1" in done.stdout
    assert "No host of ssh_config matches 9" in done.stdout
    written = yaml.safe_load(config.read_text())
    assert (list(written["servers"]), written["defaults"]) == (["web1", "web2", "db"], {"mode": "strict"})


def test_a_file_is_replaced_only_when_asked(config):
    config.parent.mkdir()
    config.write_text("mine")
    assert longline("init", "--hosts", "db").returncode == longline("init", typed="\n").returncode == 1
    assert config.read_text() == "mine"
    done = longline("init", "--no-check", typed="y\ndb\n\n")
    assert (list(load_config(Sources()).hosts), config.stat().st_mode & 0o777) == (["db"], 0o600)
    assert Path(done.stdout.partition("as it was: ")[2].split("\n")[0]).read_text() == "mine"


@pytest.mark.parametrize(("args", "said"), [((), "--hosts"), (("--hosts", "db,wbe*"), "matches wbe*")])
def test_it_never_guesses_hosts(config, args, said):
    done = longline("init", *args)
    assert (done.returncode, said in done.stderr, config.exists()) == (1, True, False)


def test_without_ssh_config_it_writes_an_example_that_loads(ssh_config, config, scratch_home):
    ssh_config.unlink()
    assert "no hosts yet" in longline("init").stdout
    assert not load_config(Sources()).hosts
    (scratch_home / ".ssh" / "id_ed25519").touch()
    head, mark, example = config.read_text().partition("  # example:")
    config.write_text(head + (mark + example).replace("\n  # ", "\n  ").replace("# example", "example"))
    assert load_config(Sources()).hosts["example"].username == "deploy"


BASH = 'eval "$(longline completion bash)"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); '
BASH += '_longline_completion longline; printf "%s\\n" "${COMPREPLY[@]}"'


@pytest.mark.parametrize(
    ("shell", "line", "offered"),
    [
        ("bash", "longline in", ["init", "install"]),
        ("bash", "longline exec db,w", ["db,web1", "db,web2"]),
        ("bash", "longline check --config-file other.yaml m", ["mail"]),
        ("fish", "longline install cl", ["claude-code", "claude-desktop"]),
        ("fish", "longline trust w", ["web1", "web2"]),
    ],
)
def test_a_tab_offers_commands_and_hosts(config, monkeypatch, shell, line, offered):
    monkeypatch.setenv("PATH", f"{Path(LONGLINE).parent}:{os.environ['PATH']}")
    config.parent.mkdir()
    config.write_text("servers: {web1: , web2: , db: , w$x: }")
    Path("other.yaml").write_text("servers: {mail: }")
    script = [BASH, "bash"] if shell == "bash" else ["longline completion fish | source; complete -C $argv[1]"]
    done = subprocess.run([need(shell), "-c", *script, line], capture_output=True, text=True)
    assert ([row.split("\t")[0] for row in done.stdout.splitlines()], done.stderr) == (offered, "")


def test_zsh_takes_the_script(config, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(LONGLINE).parent}:{os.environ['PATH']}")
    config.parent.mkdir()
    config.write_text("servers: {web1: , db: }")
    script = """compdef() { complete=$1 }; compadd() { print -l ${(P)@[-1]} }; eval "$(longline completion zsh)"
        words=(longline check w); CURRENT=3; $complete"""
    assert subprocess.run([need("zsh"), "-c", script], capture_output=True, text=True).stdout == "web1\n"
