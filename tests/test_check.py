"""`longline check` and `longline trust`, run as a person runs them."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from tests.config.dialing import keygen, public, user_known_hosts
from tests.rig import LONGLINE, free_port, write_config


def register(**servers):
    folder = Path(os.environ["LONGLINE_HOME"])
    folder.mkdir(exist_ok=True)
    return write_config(folder / "servers.yaml", servers)


def longline(*args, stdin=subprocess.DEVNULL):
    done = subprocess.run([LONGLINE, *args], stdin=stdin, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


def typing(answer, *args):
    import pty

    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        keys.write(f"{answer}\n".encode())
        return longline(*args, stdin=stdin)


def test_check_reports_each_host(host, tmp_path):
    register(
        **{"cache-eu.2": host.entry(tags=["up"])},
        down=host.entry(port=free_port()),
        locked=host.entry(key_file=keygen(tmp_path / "other")),
    )
    status, said = longline("check")
    assert status == 1
    assert re.search(rf"ok +cache-eu\.2 .* key +[\d.]+ m?s +{re.escape(host.fingerprint)} +\(first use", said)
    assert re.search(r"FAIL +down +CONNECTION_FAILED\n.*refused.*\n +Fix: ", said)
    assert re.search(r"FAIL +locked +AUTH_FAILED\n.*\n +Fix: .*authorized_keys", said)
    assert said.endswith("1 of 3 hosts reached.\n")
    status, said = longline("check", "tag:up")
    assert (status, "first use" in said) == (0, False)


def test_check_as_a_flag(embedded, tmp_path):
    status, said = longline("--config-file", write_config(tmp_path / "a.yaml", {"web": embedded.entry()}), "--check")
    assert (status, embedded.fingerprint in said) == (0, True)


def test_check_with_no_host_or_a_wrong_setting():
    status, said = longline("check")
    assert (status, "servers.yaml" in said) == (1, True)
    file = register(web={"pasword": "plum-Kettle"})
    status, said = longline("check")
    assert (status, f"{file}:3" in said, "plum" in said) == (1, True, False)


def test_trust_asks_before_it_accepts(embedded):
    register(web=embedded.entry())
    longline("check")
    old = embedded.fingerprint
    embedded.rekey()
    assert "no terminal" in longline("trust", "web")[1]
    assert typing("", "trust", "web")[0] == 1
    assert "`longline trust web`" in longline("check")[1]
    status, said = typing("y", "trust", "web")
    assert (status, old in said, embedded.fingerprint in said) == (0, True, True)
    assert longline("check")[0] == 0


def test_trust_by_fingerprint(sshd):
    register(web=sshd.entry())
    old = sshd.fingerprint
    assert longline("trust", "web", "--fingerprint", old)[0] == 0
    sshd.rekey()
    status, said = longline("trust", "web", "--fingerprint", old)
    assert (status, "Nothing was changed" in said) == (1, True)
    assert longline("trust", "web", "--fingerprint", sshd.fingerprint)[0] == 0
    assert sshd.logins() == 0
    assert longline("check")[0] == 0


def test_trust_says_how_to_drop_a_key_from_the_users_file(sshd):
    register(web=sshd.entry())
    user_known_hosts(f"[127.0.0.1]:{sshd.port} {public(sshd.host_key_file)}")
    sshd.rekey()
    status, said = longline("trust", "web", "--fingerprint", sshd.fingerprint)
    assert status == 1
    subprocess.run(shlex.split(re.search("ssh-keygen -R.*", said)[0]), check=True, capture_output=True)
    status, said = longline("check")
    assert (status, "first use" in said) == (0, False)


def test_trust_overrules_neither_a_pin_nor_a_revocation(sshd):
    register(web=sshd.entry(), pinned=sshd.entry(host_key="SHA256:" + "A" * 43))
    user_known_hosts(f"@revoked * {public(sshd.host_key_file)}")
    for name, cause in (("pinned", "host_key"), ("web", "revoked")):
        status, said = longline("trust", name, "--fingerprint", sshd.fingerprint)
        assert (status, cause in said) == (1, True)


def test_the_trust_command_for_a_jump_host_works_as_printed(sshd, embedded, tmp_path):
    file = tmp_path / "ssh_config"
    file.write_text(
        f"HostName 127.0.0.1\nHost gate\nPort {sshd.port}\nIdentityFile {sshd.key_file}\n"
        f"Host web\nPort {embedded.port}\nIdentityFile {embedded.key_file}\nProxyJump gate\n"
    )
    check = ["check", "--ssh-config-file", str(file), "--ssh-hosts", "web"]
    assert f"{embedded.port} via gate  key" in longline(*check)[1]
    sshd.rekey()
    status, said = longline(*check)
    assert (status, "HOST_KEY_CHANGED" in said) == (1, True)
    command = shlex.split(re.search("`longline (trust gate .*)`", said)[1])
    assert longline(*command, "--fingerprint", sshd.fingerprint)[0] == 0
    assert longline(*check)[0] == 0
