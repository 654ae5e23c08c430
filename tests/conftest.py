"""The rig's fixtures. tests/rig/__init__.py describes them."""

import os
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.rig")

from tests.rig import TEST_ALL, Account, Dropbear, EmbeddedHost, Recorder, Relay, Sshd  # noqa: E402
from tests.rig.machine import kill, started_through  # noqa: E402
from tests.rig.served import Served  # noqa: E402


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    servers = [value for value in item.funcargs.values() if isinstance(value, Sshd | Dropbear)]
    if report.failed and os.geteuid() and any("chown(/dev/pts/" in server.log() for server in servers):
        # Some containers mount /dev/pts without the tty group, and only root may then hand a terminal to it.
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], "on this machine only root's SSH server has terminals")
    return _forbid_skip(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    if TEST_ALL and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"LONGLINE_TEST_ALL=1 allows no skips. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory, monkeypatch):
    """Keeps every test away from the real ~/.ssh, agent, state and checkout."""
    scratch = tmp_path_factory.mktemp("scratch")
    for name in ("home", "work"):
        (scratch / name).mkdir()
    for name in list(os.environ):
        if name.startswith(("SSH_", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(scratch / "home"))
    monkeypatch.setenv("LONGLINE_HOME", str(scratch / "longline"))
    monkeypatch.chdir(scratch / "work")
    return scratch / "home"


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def make_embedded(cleanup, tmp_path_factory):
    def make(kind=EmbeddedHost):
        server = kind(tmp_path_factory.mktemp("embedded"))
        cleanup.callback(lambda: kill(started_through(server.port)))
        return cleanup.enter_context(server)

    return make


@pytest.fixture
def make_sshd(cleanup, tmp_path_factory):
    return lambda **options: cleanup.enter_context(Sshd(tmp_path_factory.mktemp("sshd"), **options))


@pytest.fixture
def make_dropbear(cleanup, tmp_path_factory):
    return lambda *flags: cleanup.enter_context(Dropbear(tmp_path_factory.mktemp("dropbear"), *flags))


@pytest.fixture
def make_account(cleanup):
    return lambda *args, **options: cleanup.enter_context(Account(*args, **options))


@pytest.fixture
def make_relay(cleanup):
    return lambda target, delay=0.0: cleanup.enter_context(Relay(target, delay))


@pytest.fixture
def serve(cleanup, tmp_path_factory):
    return lambda *args, **options: cleanup.enter_context(Served(tmp_path_factory.mktemp("http"), *args, **options))


@pytest.fixture
def embedded(make_embedded):
    return make_embedded()


@pytest.fixture
def recorder(make_embedded):
    return make_embedded(Recorder)


@pytest.fixture
def sshd(make_sshd):
    return make_sshd()


@pytest.fixture
def dropbear(make_dropbear):
    return make_dropbear()


@pytest.fixture(params=["embedded", "sshd"])
def host(request):
    return request.getfixturevalue(request.param)
