"""The rig is what it claims to be, seen through a bare SSH client."""

import asyncio
import pwd

import asyncssh
import pytest

from tests.rig import Account, Reply, alive, until


def login(entry):
    return asyncssh.connect(
        entry["host"],
        entry["port"],
        username=entry["username"],
        client_keys=entry.get("key_file"),
        password=entry.get("password"),
        known_hosts=None,
        config=None,
    )


@pytest.fixture(params=["embedded", "sshd", "dropbear"])
def server(request):
    return request.getfixturevalue(request.param)


async def test_commands_and_files_start_in_the_scratch_home(server):
    async with login(server.entry()) as ssh:
        done = await ssh.run('pwd; echo "$HOME"; cat; echo oops >&2; exit 3', input="fed")
        assert (done.stdout, done.stderr, done.exit_status) == (f"{server.home}\n{server.home}\nfed", "oops\n", 3)
        assert (await ssh.run("kill -KILL $$")).exit_signal[0] == "KILL"
        assert (await ssh.run(input="pwd\n")).stdout.endswith(f"{server.home}\n")
        (server.home / "new").write_text("new")
        (server.home / "old").write_text("old")
        async with ssh.start_sftp_client() as sftp:
            assert await sftp.realpath(".") == str(server.home)
            await sftp.posix_rename("new", "old")
        assert (server.home / "old").read_text() == "new"


async def test_terminal(server):
    async with login(server.entry()) as ssh:
        done = await ssh.run("stty size </dev/tty; echo $TERM >&2", term_type="vt100", term_size=(100, 30))
    assert (done.stdout, done.exit_status) == ("30 100\r\nvt100\r\n", 0)


async def test_large_streams_pass_whole(server):
    data = "0123456789" * 500_000
    async with login(server.entry()) as ssh:
        assert (await ssh.run("cat", input=data)).stdout == data


async def test_rekey_keeps_the_port_and_drops_connections(server):
    old = server.fingerprint
    async with login(server.entry()) as ssh:
        await ssh.run("true")
        server.rekey()
        await ssh.wait_closed()
    async with login(server.entry()) as ssh:
        assert ssh.get_server_host_key().get_fingerprint() == server.fingerprint != old
    await until(lambda: server.logins() == 2)


async def test_forwarding(server, embedded):
    async with login(server.entry()) as ssh:
        reader, _ = await ssh.open_connection("127.0.0.1", embedded.port)
        assert (await reader.readline()).startswith(b"SSH-2.0")


async def test_embedded_host_signals_the_group_after_end_of_input(embedded):
    async with login(embedded.entry()) as ssh:
        process = await ssh.create_process("sleep 60 & echo $!; wait", stdin=asyncssh.DEVNULL)
        child = await process.stdout.readline()
        process.terminate()
        assert (await process.wait()).exit_signal[0] == "TERM"
    await until(lambda: not alive(child))


async def test_commands_outlive_the_connection_but_not_the_test(server, cleanup):
    async with login(server.entry()) as ssh:
        process = await ssh.create_process("echo $$; sleep 60")
        pid = await process.stdout.readline()
    assert alive(pid)
    cleanup.close()
    assert not alive(pid)


async def test_relay_faults(embedded, make_relay):
    relay = make_relay(embedded, delay=0.001)
    async with login(relay.entry()) as ssh:
        relay.stall()
        reply = asyncio.ensure_future(ssh.run("echo through"))
        assert not (await asyncio.wait([reply], timeout=0.1))[0]
        relay.resume()
        assert (await reply).stdout == "through\n"
        relay.cut_after(50_000, "down")
        done = await ssh.run("yes")
        assert done.exit_status is None
        assert 0 < len(done.stdout) < 50_000
    relay.refuse()
    with pytest.raises(ConnectionRefusedError):
        await login(relay.entry())
    relay.accept()
    async with login(relay.entry()) as ssh:
        relay.cut()
        await ssh.wait_closed()
    assert relay.connections == 2


async def test_recorder_runs_nothing(recorder):
    async with login(recorder.entry()) as ssh:
        assert (await ssh.run("touch made", input="fed")).exit_status == 0
    assert (recorder.commands, recorder.text()) == (["touch made"], "touch made\nfed")
    assert not (recorder.home / "made").exists()


async def test_account(sshd, dropbear):
    with Account(shell="zsh", sudo="password") as account:
        by_password = account.entry(sshd, key_file=None, password=account.password)
        for entry in (account.entry(sshd), by_password, account.entry(dropbear)):
            async with login(entry) as ssh:
                done = await ssh.run("pwd; echo $ZSH_NAME; sudo -S id -u", input=f"{account.password}\n")
            assert done.stdout == f"{account.home}\nzsh\n0\n"
    assert account.name not in [user.pw_name for user in pwd.getpwall()]
    assert not account.home.exists()


def test_reply_parsing():
    reply = Reply.parse("exit 0 (1.2 s) run-abc123XYZ\na\n[longline: cut]\nb\n--- stderr ---\nc")
    assert (reply.exit, reply.id, reply.stdout, reply.stderr) == (0, "run-abc123XYZ", "a\nb", "c")
    assert reply.notes == ["[longline: cut]"]
