"""`--inventory`, read by the real ansible-inventory."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from longline.config.load import Sources, load_config
from longline.core.errors import ConfigError
from tests.rig import LONGLINE, connect

pytest.importorskip("ansible")


@pytest.fixture(autouse=True)
def no_ansible_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("ANSIBLE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ANSIBLE_HOME", str(Path.home() / ".ansible"))


def save(name, text):
    path = Path(name).absolute()
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(text)
    return path


def load(path):
    return load_config(Sources(flags={"--inventory": (str(path),)}))


def test_a_group_is_reached_through_its_jump_host(make_sshd):
    bastion, target = make_sshd(), make_sshd()
    save(Path.home() / ".ssh" / "config", f"Host gate\nHostName 127.0.0.1\nIdentityFile {bastion.key_file}\n")
    save(
        "hosts.ini",
        f"[web]\nweb[1:2]\n[db]\ndb1\n[prod:children]\nweb\n[all:vars]\nansible_host=127.0.0.1\n"
        f"ansible_port={target.port}\nansible_user={target.username}\nansible_ssh_private_key_file={target.key_file}\n"
        f"ansible_ssh_common_args='-o ProxyJump=gate:{bastion.port}'\n",
    )
    done = subprocess.run(
        [LONGLINE, "exec", "-i", "hosts.ini", "tag:prod", "--", "pwd"], capture_output=True, text=True
    )
    assert done.stdout == f"== 2 hosts (web1,web2): exit 0\n  {target.home}\n", done.stderr
    assert (bastion.logins(), target.logins()) == (1, 2)


def test_variables_mean_what_they_mean_to_ansible():
    save("ansible.cfg", "[defaults]\nremote_user = fallback\nremote_port = 2200\n")
    save("inventory/group_vars/web.yml", "ansible_user: deploy\nansible_become_pass: 123456\n")
    inventory = """
web:
  hosts:
    a: {ansible_host: old.test, ansible_ssh_host: a.test, ansible_port: "2222", ansible_password: "0123"}
    b: {ansible_password: !unsafe "{{x", ansible_ssh_common_args: '-o ProxyCommand="ssh -W %h:%p -q me@gate.test"'}
ungrouped:
  hosts:
    c.test: {ansible_ssh_extra_args: "-C -o ControlPersist=60s -o StrictHostKeyChecking=yes -J one.test,two.test"}
"""
    config = load(save("inventory/hosts.yml", inventory))
    a, b, c = (config.hosts[name] for name in ("a", "b", "c.test"))
    assert (a.endpoint, a.username, a.tags) == ("a.test:2222", "deploy", ("web",))
    assert [secret.known() for secret in (a.password, a.sudo_password, b.password)] == ["0123", "123456", "{{x"]
    assert (b.via.username, b.via.address) == ("me", "gate.test")
    assert (c.endpoint, c.username, c.tags, c.strict_host_key) == ("c.test:2200", "fallback", (), True)
    assert ([hop.address for hop in c.route], config.warnings) == (["one.test", "two.test", "c.test"], ())


def test_what_cannot_be_known_is_named():
    inventory = """
all:
  hosts:
    windows: {ansible_connection: winrm}
    templated: {ansible_host: "{{ address }}"}
    proxied: {ansible_ssh_common_args: "-o ProxyCommand='connect --token=t0ken %h'"}
    flagged: {ansible_ssh_args: "-F other.cfg"}
    octal: {ansible_password: 0123}
    su: {ansible_become_method: su, ansible_become_password: r00t}
    vaulted:
      ansible_become_password: !vault |
        $ANSIBLE_VAULT;1.1;AES256
        6162
"""
    config = load(save("hosts.yml", inventory))
    assert (sorted(config.hosts), list(config.secrets())) == (["octal", "su", "vaulted"], [])
    said = "\n".join(config.warnings)
    for words in (
        "windows: left out, since ansible_connection is winrm",
        "templated: left out, since ansible_host is a template",
        "proxied: left out, since ansible_ssh_common_args sets proxycommand",
        "flagged: left out, since ansible_ssh_args has -F",
        "octal: has no password, since ansible_password is not text",
        "su: has no sudo_password",
        "vaulted: has no sudo_password, since ansible_become_password is encrypted",
    ):
        assert words in said
    assert "t0ken" not in said


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({}, "there is nothing at"),
        ({"hosts": "[web]\na ansible_password=two s3cret\n"}, "could not read it"),
        ({"hosts": "localhost ansible_connection=local\n"}, "no host that Longline can use; localhost: left out"),
        ({"hosts": "a ansible_port=ssh\n"}, "a.ansible_port: must be a whole number"),
        ({"hosts": "a\n", "group_vars/all": "$ANSIBLE_VAULT;1.1;AES256\n6162\n"}, "encrypted with Ansible Vault"),
    ],
)
def test_a_wrong_inventory_stops_the_start(files, said):
    for name, text in files.items():
        save(name, text)
    with pytest.raises(ConfigError, match=said) as raised:
        load("hosts")
    assert "s3cret" not in raised.value.message + raised.value.suggestion


def test_without_ansible_the_error_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(ConfigError, match="needs ansible-inventory") as raised:
        load(save("hosts", "a\n"))
    assert "pipx install ansible-core" in raised.value.suggestion


async def test_a_server_follows_the_inventory_and_keeps_transfers_off_it(embedded):
    inventory = save("hosts", "[web]\nfirst.test\n")
    (embedded.home / "vars").write_text("ansible_host: elsewhere.test\n")
    async with connect({"own": embedded.entry()}, args=["--inventory", inventory]) as agent:
        assert "first.test" in await agent.call("ssh_hosts")
        for path in ("hosts", "group_vars/all.yml", "ansible.cfg"):
            error = await agent.error("ssh_download", host="own", remote_path="vars", local_path=Path(path).absolute())
            assert error["code"] == "LOCAL_PATH_NOT_ALLOWED"
        inventory.write_text("[web]\nfirst.test\nsecond.test\n")
        assert "second.test" in await agent.call("ssh_hosts")
