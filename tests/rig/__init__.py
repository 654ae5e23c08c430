"""Real SSH servers on loopback, a faulty link, and an MCP client to drive Longline against them.

    from tests.rig import alive, connect, until

    async def test_output_and_status(host):
        async with connect({"web": host.entry()}) as agent:
            reply = await agent.run("echo hi; exit 3")
        assert (reply.exit, reply.stdout) == (3, "hi")

Fixtures (tests/conftest.py). Whatever they make is stopped and removed after the test, stray commands included.

    host                          runs the test twice: on the embedded host and on OpenSSH
    embedded, sshd, dropbear      one server of that kind
    recorder                      a server that runs nothing; `.commands` and `.text()` hold what it was sent
    make_sshd(MaxSessions=2)      OpenSSH with sshd_config options; a list repeats the option
    make_dropbear("-j")           Dropbear with more flags
    make_embedded(Subclass)       a subclass of EmbeddedHost: override `handle` or `listen_options`
    serve(servers, *flags)        `longline serve --http`; see served.py
    make_relay(host, delay=0.02)  a link to a server; `delay` is seconds each way
    make_account(shell="zsh", password="pw", sudo="password" | "nopasswd")
                                  a real account; only with LONGLINE_TEST_ALL=1, as root

Every test gets a scratch HOME, LONGLINE_HOME and working directory, and no SSH_* variables. A test that needs a
missing program is skipped (`need("zsh")`); with LONGLINE_TEST_ALL=1 a skip is a failure.

A server has `.home` (HOME and start directory of commands and SFTP), `.port`, `.fingerprint`, `.username`,
`.key_file`, `.entry(**extra)` (a YAML host entry; None drops a key), `.logins()`, `.stop()`, `.start()`, `.restart()`
and `.rekey()`. OpenSSH and Dropbear also have `.log()` and `.authorize(public_key_line)`, and their commands outlive
`stop`. OpenSSH reaches `.home` through a `cd` in the start-up files there, so append to those, don't replace them.

`account.entry(sshd, **extra)` logs in as that account, by key; add `key_file=None, password=account.password` for a
password login. It has `.name` and `.home`. It can't read pytest's `tmp_path`.

A relay has `.entry(**extra)`, `.port`, `.delay`, `.connections` (accepted so far), `.cut()`, `.cut_after(n)` (n more
bytes towards the server, or with `direction="down"` from it), `.stall()`, `.stalled`, `.resume()`, `.refuse()` and
`.accept()`.

`connect(servers, settings={top-level YAML keys}, args=[], env={}, mode="auto" | "legacy", stdio=False,
elicitation_callback=None, tools="akms")` serves in this process, or with `stdio` or `args` from a real `longline`
process. It fails the test if Longline leaves a task behind. The agent has:

    await agent.call(tool, **args)    the reply's text; fails on an error
    await agent.error(tool, **args)   the error's JSON; fails on a success
    await agent.run(command, **args)  ssh_exec, parsed: .status ("exit 0", "signal KILL", "running"), .exit, .stdout,
                                      .stderr, .id, .notes (the "[longline: ...]" lines), .text; see also `Reply.parse`
    await agent.leave_running(command)  the id of a run that has outlasted its call
    .client, .local (a folder in local_paths), .config_file, .log(), .pid

`await until(condition)` polls a plain or async function and returns its first true value. `alive(pid)` is false for
a zombie too. Servers, relays and accounts are synchronous, so they serve plain tests of the command line as well.

A busy machine may take seconds over any step, so no short limit may have to cover one:

    with limit_held_until("begun"):   # or a function; see clocks.py, also for idle limits
        error = await agent.error("ssh_exec", command="echo begun; sleep 60", timeout=0.1)

Other tests run meanwhile, so whatever a test looks for among the machine's processes must be unique to it.
"""

from longline.demo.host import EmbeddedHost
from tests.rig.account import Account
from tests.rig.agent import LONGLINE, Agent, Reply, connect, write_config
from tests.rig.clocks import hold_expiry, limit_held_until
from tests.rig.daemons import Dropbear, Sshd
from tests.rig.machine import TEST_ALL, alive, free_port, need, until
from tests.rig.recorder import Recorder
from tests.rig.relay import Relay

__all__ = [
    "LONGLINE",
    "TEST_ALL",
    "Account",
    "Agent",
    "Dropbear",
    "EmbeddedHost",
    "Recorder",
    "Relay",
    "Reply",
    "Sshd",
    "alive",
    "connect",
    "free_port",
    "hold_expiry",
    "limit_held_until",
    "need",
    "until",
    "write_config",
]
