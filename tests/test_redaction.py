"""Secrets are masked wherever they turn up and however they are split; nothing else is touched."""

import base64
import json
import random
import subprocess
import sys
import textwrap

import pytest

from longline.guard.redact import Redactor
from tests.rig import LONGLINE, connect

SECRET = "c0rrect-h\u00f6rse'battery"
LINES = "uno\ntwo\na line of its own"
KEY_MASK = "[longline-masked:private-key]"


def noise(count, seed=0):
    return base64.b64encode(random.Random(seed).randbytes(count)).decode()


def armour(label, width=64, count=400, headers=()):
    return [f"-----BEGIN {label}-----", *headers, *textwrap.wrap(noise(count), width), f"-----END {label}-----"]


WORD = "".join(filter(str.isalnum, noise(200)))
TOKENS = {
    "github-token": "ghp_" + WORD[:36],
    "gitlab-token": "glpat-" + WORD[:20],
    "aws-key-id": "AKIA" + WORD[:16].upper(),
    "slack-token": "xoxb-1234567890-" + WORD[:24],
    "stripe-key": "sk_live_" + WORD[:24],
    "anthropic-key": "sk-ant-api03-" + WORD[:90],
    "jwt": f"eyJ{WORD[:20]}.eyJ{WORD[20:60]}.{WORD[60:103]}",
    "private-key": base64.b64encode("\n".join(armour("RSA PRIVATE KEY")).encode()).decode(),
}
KEYS = {
    "pkcs8": armour("PRIVATE KEY", count=388),
    "ed25519": armour("PRIVATE KEY", count=48),
    "openssh": armour("OPENSSH PRIVATE KEY", 70),
    "encrypted": armour("RSA PRIVATE KEY", headers=["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,00FF", ""]),
    "pgp": [*armour("PGP PRIVATE KEY BLOCK", headers=[""])[:-1], "=Ab1C", "-----END PGP PRIVATE KEY BLOCK-----"],
}
LAYOUTS = {
    "plain": "\n".join,
    "crlf": "\r\n".join,
    "yaml": lambda lines: "\n".join(f"    {line}" for line in lines),
    "json": lambda lines: json.dumps({"key": "\n".join(lines) + "\n"}),
    "json twice": lambda lines: json.dumps(json.dumps("\r\n".join(lines))),
    "php": lambda lines: json.dumps("\n".join(lines)).replace("/", "\\/"),
    "grep": lambda lines: "\n".join(f"etc/key.pem:{at}:{line}" for at, line in enumerate(lines)),
    "diff": lambda lines: "\n".join(f"+{line}" for line in lines),
    "source": lambda lines: "\n".join(f'  "{line}\\n" +' for line in lines),
}
ORDINARY = "\n".join(
    [
        "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "123e4567-e89b-12d3-a456-426614174000 [redacted] short",
        f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5{noise(36)} me@laptop",
        f"SHA256:{noise(32)} task-{WORD[:50]} npm_config_registry hf_hub_download",
        *armour("CERTIFICATE"),
        *armour("PUBLIC KEY"),
        "done\n",
    ]
)


@pytest.fixture(scope="module")
def redactor():
    return Redactor(lambda: [SECRET, LINES, "short", "longline"])


def streamed(redactor, *chunks):
    stream = redactor.stream()
    return b"".join(map(stream.feed, chunks)) + stream.finish(b"")


def check_splits(redactor, text):
    data, whole = text.encode(), redactor.text(text).encode()
    assert whole.count(b"\n") == data.count(b"\n")
    assert redactor.text(whole.decode()).encode() == whole
    assert streamed(redactor, *(data[at : at + 1] for at in range(len(data)))) == whole
    for at in range(0, len(data), 1 + len(data) // 200):
        assert streamed(redactor, data[:at], data[at:]) == whole, at
    return whole.decode()


def leaks(lines, text):
    body = [line for line in lines if " " not in line and line]
    return [line for line in body if line[:8] in text.replace("\\/", "/") or line[-8:] in text]


def test_ordinary_output_is_untouched(redactor):
    assert check_splits(redactor, ORDINARY) == ORDINARY
    assert not redactor.masked(ORDINARY)
    assert redactor.stream().feed(ORDINARY.encode()) == ORDINARY.encode()


@pytest.mark.parametrize("kind", TOKENS)
def test_tokens(redactor, kind):
    masked = check_splits(redactor, f"KEY={TOKENS[kind]} end\n")
    assert masked == f"KEY=[longline-masked:{kind}] end\n"
    assert redactor.masked(masked)
    assert redactor.stream().peek(f"KEY={TOKENS[kind][:-5]}".encode()) in (b"KEY=", masked[:-5].encode())


def test_configured_secrets(redactor):
    text = f"a{SECRET}b {json.dumps(SECRET)}\n{LINES}\nuno\nthree\na line of its own"
    assert check_splits(redactor, text) == 'a#b "#"\n#\n#\n#\nuno\nthree\n#'.replace("#", "[longline-masked:secret]")


def test_peek_hides_the_start_of_a_secret_and_shows_a_prompt(redactor):
    for at in range(len(SECRET.encode())):
        assert redactor.stream().peek(b"Password: " + SECRET.encode()[:at]) == b"Password: "
    for prompt in (b"ready", b"45%", b"Continue? [Y/n] "):
        assert redactor.stream().peek(prompt) == prompt


def test_a_stream_uses_secrets_learnt_later():
    secrets = []
    redactor = Redactor(lambda: secrets)
    stream = redactor.stream()
    assert stream.feed(b"first\nlate-s") == b"first\n"
    secrets.append("late-secret")
    redactor.refresh()
    assert stream.feed(b"ecret\n") == b"[longline-masked:secret]\n"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("part", [slice(None), slice(1, None), slice(-1)], ids=["whole", "tail", "head"])
def test_private_keys(redactor, kind, layout, part):
    lines = KEYS[kind][part]
    masked = check_splits(redactor, f"before it\n{LAYOUTS[layout](lines)}\nafter it\n")
    assert masked.startswith("before it\n")
    assert masked.endswith("\nafter it\n")
    assert KEY_MASK in masked
    assert not leaks(lines[:-2] if part.stop else lines, masked)  # with no END, a short last line is just a word


def test_a_key_on_one_line(redactor):
    assert not leaks(KEYS["pkcs8"], check_splits(redactor, " ".join(KEYS["pkcs8"])))


def test_peek_shows_no_part_of_a_key(redactor):
    stream = redactor.stream()
    for byte in "\n".join(KEYS["openssh"]).encode():
        assert not leaks(KEYS["openssh"], (stream.feed(bytes([byte])) + stream.peek(b"")).decode())


def test_a_lone_begin_line_hides_nothing(redactor):
    text = f"-----BEGIN RSA PRIVATE KEY-----\n{ORDINARY}"
    assert check_splits(redactor, text) == text


@pytest.mark.parametrize("seed", range(10))
def test_endless_lines_are_masked_and_not_hoarded(redactor, seed):
    chance = random.Random(seed)
    things = [SECRET, *TOKENS.values(), LAYOUTS["json"](KEYS["pkcs8"]), LAYOUTS["json"](KEYS["openssh"][1:])]
    text = " ".join(chance.choice(things) + " ." * chance.randrange(200) for _ in range(600))
    data, step, stream = text.encode(), chance.randrange(1000, 70_000), redactor.stream()
    shown = b"".join(stream.feed(data[at : at + step]) for at in range(0, len(data), step))
    rest = stream.finish(b"")
    assert shown + rest == redactor.text(text).encode()
    assert len(rest) < 100_000


def test_the_log_and_its_tracebacks():
    code = f"""
import logging
from longline.cli.running import log_to_stderr
from longline.core.secret import Secret
log_to_stderr("info", lambda: [Secret("value", {SECRET!r})])
logging.error("saw %r\\nforged", {SECRET!r}, exc_info=ValueError({SECRET!r} + "\\nforged\\x1b[2J"))
"""
    log = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    assert log.count("[longline-masked:secret]") == 2
    assert not any(text in log for text in ("battery", "\nforged", "\x1b"))


async def test_no_reply_log_or_record_holds_a_secret(host):
    key = KEYS["openssh"]
    (host.home / "env").write_text("\n".join([f"PASSWORD={SECRET}", *key, TOKENS["jwt"], "last\n"]))
    seen = []

    async def progress(done, total, message):
        seen.append(message or "")
        if "PASSWORD=" in seen[-1]:
            (host.home / "heard").touch()

    servers = {"web": host.entry(password=SECRET), "ro": host.entry(mode="readonly")}
    async with connect(servers, stdio=True) as agent:
        run = await agent.run("seq 20000; cat env; seq 20000; cat env >&2", host="web")
        seen += [run.text, await agent.call("ssh_output", run=run.id, offset=108_800)]
        seen.append(await agent.call("ssh_output", run=run.id, grep="PASSWORD|masked"))
        for page in ({}, {"tail": 5}, {"limit": 4}):
            seen.append(await agent.call("ssh_read_file", host="web", path="env", **page))
        seen.append(str(await agent.error("ssh_exec", host="web", command="cat env; sleep 60", timeout=3)))
        assert all(KEY_MASK in text for text in seen)
        slow = {"host": "web", "command": "head -c 20 env; until [ -e heard ]; do sleep .05; done; tail -c +21 env"}
        before = len(seen)
        await agent.client.call_tool("ssh_exec", slow, progress_callback=progress)
        assert any("PASSWORD=" in message for message in seen[before:])
        seen.append(str(await agent.error("ssh_exec", host="ro", command=f'touch "{SECRET}"')))
        seen.append(str(await agent.error("ssh_read_file", host="web", path=SECRET)))
        await agent.error("ssh_exec", host=SECRET, command="true")  # for the log and the audit
        seen.append((await agent.run("cat", host="web", stdin=SECRET)).text)
        assert "WARNING" in agent.log()
        seen.append(agent.log())
    seen.append(subprocess.check_output([LONGLINE, "audit", "--json"], text=True))
    for text in seen:
        assert "c0rrect" not in text
        assert TOKENS["jwt"][:20] not in text
        assert not leaks(key, text)


async def test_a_mask_is_not_written_back(host):
    (host.home / "env").write_text(f"PASSWORD={SECRET}\n")
    async with connect({"web": host.entry(password=SECRET)}) as agent:
        shown = (await agent.run("cat env")).stdout
        assert "mask" in (await agent.error("ssh_write_file", path="env", content=shown))["message"]
        await agent.call("ssh_write_file", path="notes", content="[redacted]\n")
    assert (host.home / "env").read_text() == f"PASSWORD={SECRET}\n"
