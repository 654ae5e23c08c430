"""Drivers of other products' MCP tools, as those products or Longline's dialects offer them."""

import json
import re
from functools import partial

from bench.driver import HOST, Server
from bench.timing import expect


class MultiTools(Server):
    def _call(self, tool, **arguments):
        reply = json.loads(self.call(tool, server_name=HOST, **arguments))
        expect(reply["success"], True)
        return reply

    def run(self, command):
        return self._call("ssh_execute", command=command)["stdout"]

    def read(self, path):
        return self._call("ssh_read_file", remote_path=path)["content"]

    def write(self, path, content):
        self._call("ssh_write_file", remote_path=path, content=content)

    def list_dir(self, path):
        return str(self._call("ssh_list_dir", remote_path=path))

    def upload(self, here, there):
        self._call("ssh_upload", local_path=here, remote_path=there)

    def download(self, there, here):
        self._call("ssh_download", local_path=here, remote_path=there)


class Multi(MultiTools):
    def session(self):
        """It has none, and its plain command is still the measure of Longline's sessions."""
        return self.run


class Portal(Server):
    def configure(self):
        """Two settings in its favour: no login shell, and no limit of 10 calls a second."""
        entry = self.entry
        host = {"host": entry["host"], "port": entry["port"], "user": entry["username"], "key": entry["key_file"]}
        host |= {"strict_host_key_checking": False, "login_shell": False}
        (hosts := self.home / "hosts.yaml").write_text(json.dumps({"hosts": dict.fromkeys(self.names, host)}))
        (policies := self.home / "policies.yaml").write_text(json.dumps({"policies": {"rate_limit_rps": 100_000}}))
        return {"PORTAL_HOSTS_YAML": str(hosts), "PORTAL_POLICIES_YAML": str(policies)}

    def _run(self, tool, field, command):
        reply = json.loads(self.call(tool, host=HOST, command=command, timeout=60))
        expect(reply["exit_code"], 0)
        return reply[field]

    def run(self, command):
        return self._run("remote_exec", "stdout", command)

    def session(self):
        return partial(self._run, "remote_shell", "output")

    def run_everywhere(self, command, line):
        return self.call("remote_exec", host=self.names, command=command, timeout=60).count(line)

    def read(self, path):
        return json.loads(self.call("remote_read", host=HOST, path=path))["content"]

    def _transfer(self, direction, here, there):
        self.call("remote_transfer", direction=direction, host=HOST, local_path=here, remote_path=there)

    def upload(self, here, there):
        self._transfer("upload", here, there)

    def download(self, there, here):
        self._transfer("download", here, there)

    def upload_tree(self, here, there):
        self._transfer("sync", here, there)

    def download_tree(self, there, here):
        self._transfer("mirror", here, there)


class SshMcp(Server):
    def configure(self):
        """Its manual's profile for a development host, which asks for no approval."""
        entry = self.entry
        profile = {"name": HOST, "host": entry["host"], "port": entry["port"], "user": entry["username"]}
        profile |= {"auth": "key", "keyRef": entry["key_file"], "role": "admin", "group": "dev"}
        tables = {
            "[defaults]": {"defaultProfile": HOST, "transferRoot": str(self.work)},
            "[[profiles]]": profile | {"approvalPolicy": "auto"},
        }
        (folder := self.home / ".config" / "ssh-mcp").mkdir(0o700, parents=True)
        (folder / "config.toml").touch(0o600)
        with (folder / "config.toml").open("w") as file:
            for heading, table in tables.items():
                print(heading, *(f"{key} = {json.dumps(value)}" for key, value in table.items()), sep="\n", file=file)
        return {"XDG_CONFIG_HOME": str(folder.parent)}

    def run(self, command, **arguments):
        return self.call("run-command", command=command, **arguments)

    def session(self):
        self.call("open-session", name=HOST)
        return partial(self.run, session=HOST)

    def read(self, path):
        return self.call("sftp-download", remotePath=path)

    def write(self, path, content):
        self.call("sftp-upload", remotePath=path, content=content)

    def upload(self, here, there):
        self.call("sftp-upload-file", localPath=here, remotePath=there, overwrite=True)

    def download(self, there, here):
        self.call("sftp-download-file", localPath=here, remotePath=there, overwrite=True)


class Manager(Server):
    """Its tool for directories runs rsync with the user's own ~/.ssh, so it is left out."""

    def configure(self):
        keys = {"HOST": "host", "PORT": "port", "USER": "username", "KEYPATH": "key_file"}
        return {f"SSH_SERVER_{name.upper()}_{key}": str(self.entry[keys[key]]) for name in self.names for key in keys}

    def run(self, command):
        reply = json.loads(self.call("ssh_execute", server=HOST, command=command))
        expect(reply["code"], 0)
        return reply["stdout"]

    def session(self):
        id_ = re.search(r"Session ID: (\w+)", self.call("ssh_session_start", server=HOST))[1]
        return lambda command: self.call("ssh_session_send", session=id_, command=command)

    def run_everywhere(self, command, line):
        return self.call("ssh_execute_group", group="all", command=command, strategy="parallel").count(line)

    def upload(self, here, there):
        self.call("ssh_upload", server=HOST, localPath=here, remotePath=there)

    def download(self, there, here):
        self.call("ssh_download", server=HOST, localPath=here, remotePath=there)


class SshMcpServer(Server):
    def run(self, command):
        return self.call("execute-command", cmdString=command)

    def upload(self, here, there):
        self.call("upload", localPath=here, remotePath=there)

    def download(self, there, here):
        self.call("download", localPath=here, remotePath=there)


class Akms(Server):
    def run(self, command, **arguments):
        return self.call("ssh_exec", command=command, **arguments)

    def session(self):
        return partial(self.run, session=self.call("ssh_connect").split()[1])

    def read(self, path):
        return self.call("ssh_read_file", path=path)

    def write(self, path, content):
        self.call("ssh_write_file", path=path, content=content)

    def list_dir(self, path):
        return self.call("ssh_list_dir", path=path)

    def upload(self, here, there):
        self.call("ssh_upload", localPath=here, remotePath=there)

    def download(self, there, here):
        self.call("ssh_download", localPath=here, remotePath=there)
