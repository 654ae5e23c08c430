"""The rig's fixtures. tests/rig/__init__.py describes them."""

import gc
import os
import sys
from contextlib import ExitStack
from itertools import count

import hypothesis
import pytest

pytest.register_assert_rewrite("tests.rig")

# Or each of some hundred `longline` processes would compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

hypothesis.settings.register_profile("untimed", suppress_health_check=[hypothesis.HealthCheck.too_slow])
hypothesis.settings.load_profile("untimed")

from tests.rig import TEST_ALL, Account, Dropbear, EmbeddedHost, Recorder, Relay, Sshd, free_port  # noqa: E402
from tests.rig.account import remove_spent_rules  # noqa: E402
from tests.rig.machine import kill, started_through  # noqa: E402
from tests.rig.served import Served  # noqa: E402


def pytest_xdist_auto_num_workers():
    return (os.cpu_count() or 1) + 1  # tests also wait, but more than this only makes each of them slower


def pytest_collection_finish():
    gc.freeze()  # a search through all that has been imported would pause a test


def pytest_unconfigure(config):
    if not hasattr(config, "workerinput"):
        remove_spent_rules()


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


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory):
    """Unlike pytest's `mktemp`, it doesn't list the thousands that came before."""
    numbers = count()
    return lambda name: tmp_path_factory.mktemp(f"{name}{next(numbers)}", numbered=False)


@pytest.fixture(autouse=True)
def scratch_home(new_folder, monkeypatch):
    """Keeps every test away from the real ~/.ssh, agent, state and checkout."""
    scratch = new_folder("scratch")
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
def make_embedded(cleanup, new_folder):
    def make(kind=EmbeddedHost):
        server = kind(new_folder("embedded"))
        server.port = free_port()  # still its own while it is stopped
        cleanup.callback(lambda: kill(started_through(server.port)))
        return cleanup.enter_context(server)

    return make


@pytest.fixture
def make_sshd(cleanup, new_folder):
    return lambda **options: cleanup.enter_context(Sshd(new_folder("sshd"), **options))


@pytest.fixture
def make_dropbear(cleanup, new_folder):
    return lambda *flags: cleanup.enter_context(Dropbear(new_folder("dropbear"), *flags))


@pytest.fixture
def make_account(cleanup):
    return lambda *args, **options: cleanup.enter_context(Account(*args, **options))


@pytest.fixture
def make_relay(cleanup):
    def make(target, delay=0.0):
        relay = Relay(target, delay)
        relay.port = free_port()  # still its own while it refuses
        return cleanup.enter_context(relay)

    return make


@pytest.fixture
def serve(cleanup, new_folder):
    return lambda *args, **options: cleanup.enter_context(Served(new_folder("http"), *args, **options))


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
