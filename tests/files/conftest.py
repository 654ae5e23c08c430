"""The same cases run over SFTP, and over exec with GNU tools and with BusyBox."""

import shutil
import subprocess

import pytest

from tests.files.valve import Valve
from tests.rig import need


@pytest.fixture(scope="session")
def applets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busybox")
    for name in subprocess.check_output([need("busybox"), "--list"], text=True).split():
        (folder / name).symlink_to(need("busybox"))
    for program in filter(None, map(shutil.which, ("getfacl", "getfattr"))):  # as where ACLs and attributes are in use
        (folder / program.rpartition("/")[2]).symlink_to(program)
    return folder


@pytest.fixture
def make_valve(cleanup):
    return lambda target, delay=0.0: cleanup.enter_context(Valve(target, delay))


@pytest.fixture
def make_host(request, make_sshd, tmp_path_factory):
    def make(kind):
        if kind == "embedded":
            return request.getfixturevalue(kind)
        server = make_sshd() if kind == "sftp" else make_sshd(Subsystem=None)
        if kind == "busybox":
            with (server.home / ".bashrc").open("a") as rc:
                rc.write(f"PATH={request.getfixturevalue('applets')}\n")
        if kind == "bash":  # as sh, like on Red Hat and macOS
            folder = tmp_path_factory.mktemp("bash")
            (folder / "sh").symlink_to(need("bash"))
            with (server.home / ".bashrc").open("a") as rc:
                rc.write(f"PATH={folder}:$PATH\n")
        server.kind = kind
        return server

    return make


@pytest.fixture(params=["embedded", "sftp", "exec", "busybox"])
def host(request, make_host):
    return make_host(request.param)


@pytest.fixture(params=["sftp", "exec"])
def either(request, make_host):
    """For the slower cases."""
    return make_host(request.param)
