import asyncio
import base64
import random
import subprocess

import asyncssh
import pytest
from mcp.types import ElicitResult

from longline.files.diffs import unified
from tests.files.test_writing import litter, serving
from tests.rig import connect, need

SECRET = "plum-Kettle-41-walnut"


def private_key():
    return asyncssh.generate_private_key("ssh-ed25519").export_private_key().decode()


async def test_an_edit_returns_its_diff_and_touches_nothing_else(either):
    (file := either.home / "f").write_bytes(b"caf\xe9\nport 80\nend")
    file.chmod(0o640)
    async with connect({"web": either.entry()}) as agent:
        reply = await agent.call("ssh_edit_file", path="f", old="80", new="8080")
        assert "@@ -1,3 +1,3 @@\n caf\\xe9\n-port 80\n+port 8080\n end\n" in reply
        assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"caf\xe9\nport 8080\nend", 0o640)
        inode = file.stat().st_ino
        assert "Nothing changed" in await agent.call("ssh_edit_file", path="f", old="end", new="end")
        assert file.stat().st_ino == inode
        assert (await agent.error("ssh_edit_file", path="gone", old="a", new="b"))["code"] == "FILE_NOT_FOUND"
    assert not litter(either.home)


async def test_line_ends_and_escapes(embedded):
    cases = [
        (b"a\r\nb\r\nc", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc"),
        (b"a\r\nb\r\nc", "\nb", "\nx", b"a\r\nx\r\nc"),
        (b"a\r\nb\r\nc", "c", "c\nd", b"a\r\nb\r\nc\r\nd"),
        (b"a\r\nb\nc\r\n", "b", "b\nx", b"a\r\nb\nx\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"caf\xe9 = 1\n", r"caf\xe9 = 1", r"caf\xe9 = 2", b"caf\xe9 = 2\n"),
        (b"\x1b[1m \xe2\x80\x8b.", r"\x1b[1m \u200b", r"\x1b[0m", b"\x1b[0m."),
        (b"\xe9 s = '\\xe9'", r"'\xe9'", r"b'\xe9'", b"\xe9 s = b'\\xe9'"),
        (b"\xef\xbb\xbfa.b axb", "a.b", r"\1", b"\xef\xbb\xbf\\1 axb"),
        (b"only", "only", "", b""),
    ]
    async with connect({"web": embedded.entry()}) as agent:
        for before, old, new, after in cases:
            (embedded.home / "f").write_bytes(before)
            await agent.call("ssh_edit_file", path="f", old=old, new=new)
            assert (embedded.home / "f").read_bytes() == after


async def test_no_match_or_several_show_the_places(embedded):
    content = "".join(f"filler {n}\n" for n in range(50)) + "\tlisten 80;\nx\nx\nx\n"
    (file := embedded.home / "f").write_text(content)
    async with connect({"web": embedded.entry()}) as agent:
        assert "51:\tlisten 80;" in (await agent.error("ssh_edit_file", path="f", old="  listen 80;", new=""))["output"]
        error = await agent.error("ssh_edit_file", path="f", old="x\nx\n", new="")
        assert ("2 times" in error["message"], "52:x\n53:x\n" in error["output"]) == (True, True)
        assert (await agent.error("ssh_edit_file", path="f", old="", new="x"))["code"] == "INVALID_ARGUMENT"
        assert file.read_text() == content
        assert "50 places" in await agent.call("ssh_edit_file", path="f", old="filler", new="f", all=True)
        assert file.read_text() == content.replace("filler", "f")
        file.write_text("a," * 100_000 + "debug=0," + "b," * 100_000)
        reply = await agent.call("ssh_edit_file", path="f", old="debug=0", new="debug=1")
        assert ("debug=1" in reply, len(reply) < 1000) == (True, True)


async def test_parallel_edits_all_land(either):
    (file := either.home / "f").write_text("".join(f"<{n}>" for n in range(12)))
    async with connect({"web": either.entry()}) as agent:
        await asyncio.gather(*(agent.call("ssh_edit_file", path="f", old=f"<{n}>", new=f"[{n}]") for n in range(12)))
    assert file.read_text() == "".join(f"[{n}]" for n in range(12))


async def test_parallel_edits_through_other_names_are_never_lost_in_silence(sshd):
    async def edit(number, host, path):
        arguments = {"host": host, "path": path, "old": f"<{number}>", "new": f"[{number}]"}
        return not (await agent.client.call_tool("ssh_edit_file", arguments)).is_error

    (file := sshd.home / "f").touch()
    (sshd.home / "link").hardlink_to(file)
    async with connect({"web": sshd.entry(), "admin": sshd.entry()}) as agent:
        for other, all_land in [(("admin", "f"), True), (("web", "link"), False)]:
            file.write_text("".join(f"<{n}>" for n in range(12)))
            landed = await asyncio.gather(*(edit(n, *[("web", "f"), other][n % 2]) for n in range(12)))
            assert file.read_text() == "".join(f"[{n}]" if done else f"<{n}>" for n, done in enumerate(landed))
            assert all(landed) if all_land else any(landed)


async def test_a_file_that_changes_underneath_is_left_alone(make_embedded):
    def write(self, file, offset, data):
        (host.home / "f").write_text("theirs 1")
        return asyncssh.SFTPServer.write(self, file, offset, data)

    host = make_embedded(serving(write=write))
    (host.home / "f").write_text("before 1")
    async with connect({"web": host.entry()}) as agent:
        assert (await agent.error("ssh_edit_file", path="f", old="1", new="2"))["code"] == "FILE_CHANGED"
    assert ((host.home / "f").read_text(), litter(host.home)) == ("theirs 1", [])


async def test_no_page_shows_a_part_of_a_secret(either):
    key = private_key()
    (either.home / "key").write_text(key)
    (either.home / "conf").write_text(f"{'x' * 15_990}{SECRET} and more\n")
    async with connect({"web": either.entry(sudo_password=SECRET)}) as agent:
        for page in ({"offset": 2, "limit": 3}, {"from_byte": 60, "limit": 2}, {"tail": 2}):
            reply = await agent.call("ssh_read_file", path="key", **page)
            assert "[longline-masked:private-key]" in reply
            assert not any(line[-10:] in reply for line in key.splitlines()[1:-1])
        assert "x[longline-masked:secret]\n[" in await agent.call("ssh_read_file", path="conf")
        reply = await agent.call("ssh_read_file", path="conf", from_byte=15_995)
        assert reply.startswith("[longline-masked:secret] and more\n")


async def test_an_edit_tells_nothing_of_a_secret(embedded):
    key, seen = private_key(), []
    wireguard = base64.b64encode(bytes(range(32))).decode()
    (file := embedded.home / "f").write_text(content := f"password={SECRET}\nPrivateKey = {wireguard}\n{key}last\n")

    async def person(context, params):
        seen.append(params.message)
        return ElicitResult(action="accept")

    entry = embedded.entry(sudo_password=SECRET, mode="ask")
    async with connect({"web": entry}, elicitation_callback=person) as agent:
        right, wrong = [await agent.error("ssh_edit_file", path="f", old=f"password={c}", new="") for c in "pq"]
        assert right == wrong
        for old, new, why in (
            ("password=[longline-mask", "", "not in the file"),
            (key.splitlines()[2][:30], "", "not in the file"),
            ("PrivateKey", "Other", "uncover"),
            ("last", "[longline-masked:secret]", "mask"),
        ):
            seen.append(str(await agent.error("ssh_edit_file", path="f", old=old, new=new)))
            assert why in seen[-1]
        assert file.read_text() == content
        seen.append(await agent.call("ssh_edit_file", path="f", old="last", new="final"))
        assert "-last\n+final" in seen[-2]
        seen.append(await agent.call("ssh_edit_file", path="f", old="=[longline-masked:secret]", new="=rotated"))
        assert file.read_text() == content.replace(SECRET, "rotated").replace("last\n", "final\n")
    assert not any(secret in "".join(seen) for secret in (SECRET, wireguard, *key.splitlines()[1:-1]))


async def test_images(embedded):
    picture = b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(200_000)
    (embedded.home / "shot").write_bytes(picture)
    (embedded.home / "huge.jpg").write_bytes(b"\xff\xd8\xff" + bytes(4 << 20))
    async with connect({"a": embedded.entry(), "b": embedded.entry()}) as agent:
        _, image = (await agent.client.call_tool("ssh_read_file", {"host": "a", "path": "shot"})).content
        assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", picture)
        assert "up to 3 MiB" in await agent.call("ssh_read_file", host="a", path="huge.jpg")
        assert "one host at a time" in await agent.call("ssh_read_file", host="a,b", path="shot")


@pytest.mark.parametrize("length", [6, 40, 3000])
def test_git_applies_our_diffs(length, tmp_path):
    chance = random.Random(length)
    for _ in range(8):
        old = [b"%d\n" % chance.randrange(length) for _ in range(length)]
        new = [b"new\n" * chance.randrange(3) if chance.random() < 0.1 else line for line in old]
        before, after = b"".join(old), b"".join(new) + chance.choice([b"end", b"end\n"])
        (tmp_path / "f").write_bytes(before)
        patch = f"--- a/f\n+++ b/f\n{unified(before, after, lambda data: [])}\n"
        subprocess.run([need("git"), "apply"], input=patch, text=True, cwd=tmp_path, check=True)
        assert (tmp_path / "f").read_bytes() == after
