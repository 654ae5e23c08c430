"""`transport: device`, against a host that behaves like a switch's command line."""

import asyncio
import json
import subprocess

import pytest

from longline.demo.host import EmbeddedHost
from longline.shell.prompts import ANY_PROMPT, PAGER, QUESTION, Answer, ends_with, prompts_like
from tests.rig import LONGLINE, connect, limit_held_until

CONFIG = [f" line {number} <a>" for number in range(60)]


class Switch(EmbeddedHost):
    """Echoes, pages, asks, and never sends an exit status."""

    form = "{name}{mode}#"
    more = " --More-- "

    def __init__(self, folder):
        super().__init__(folder)
        self.typed = b""

    async def handle(self, session):  # noqa: C901
        assert session.command is None
        state = {"name": "edge1", "mode": ""}

        def say(text):
            session.stdout.write(text.replace("\n", "\r\n").encode())

        async def key():
            pressed = await session.stdin.readexactly(1)
            self.typed += pressed
            return pressed

        async def ask(prompt):
            say(prompt)
            line = b""
            while (pressed := await key()) not in b"\r\n":
                line += pressed
                session.stdout.write(pressed)
            say("\n")
            return line.decode()

        say("##########\n# Authorised use only #\n##########\n\n")
        while (line := await ask(self.form.format(**state))) != "exit":
            match line.split():
                case ["show", "clock"]:
                    say("12:00:00 UTC\n")
                case ["show", "run"]:
                    for number, text in enumerate(CONFIG, 1):
                        say(f"{text}\n")
                        if number % 24 == 0:
                            say(self.more)
                            assert await key() == b" "
                            say("\b" * len(self.more) + " " * len(self.more) + "\b" * len(self.more))
                case ["copy"]:
                    say("Copying [####")
                    await asyncio.sleep(0.5)
                    say("##]\nedge1# is this device's prompt\nOK\n")
                case ["conf" | "end" as word]:
                    state["mode"] = "(config)" if word == "conf" else ""
                case ["hostname", name]:
                    state["name"] = name
                case ["clear"]:
                    say("cleared\n" if await ask("Clear counters [confirm]") in ("", "y") else "kept\n")
                case ["ping"]:
                    say("!!!")
                    await session.channel.wait_closed()
                    return
                case ["crash"]:
                    return
                case _:
                    say(f"% Invalid input: {line}\n")

    async def _serve(self, process):
        try:
            await super()._serve(process)
        except asyncio.IncompleteReadError:
            return


@pytest.fixture
def switch(make_embedded):
    return make_embedded(Switch)


def entry(switch, **extra):
    return {"edge": switch.entry(transport="device", **extra)}


async def send(agent, command):
    first, _, rest = (await agent.call("ssh_exec", command=command)).partition("\n")
    assert first.startswith("done (")
    return rest


@pytest.mark.parametrize("prompt", [None, "edge1#", r"^\S+[>#]\s*$"])
async def test_it_returns_at_the_prompt_with_only_the_answer(switch, prompt):
    async with connect(entry(switch, prompt=prompt)) as agent:
        assert await send(agent, "show clock\n") == "12:00:00 UTC"
        assert await send(agent, "show run") == "\n".join(CONFIG)
        assert await send(agent, "show clock\r\nnonsense") == "12:00:00 UTC\n% Invalid input: nonsense"
        audit = subprocess.run([LONGLINE, "audit", "--json"], capture_output=True, text=True, check=True).stdout
    assert switch.typed == b"show clock\nshow run\n  show clock\nnonsense\n"
    assert {json.loads(row)["outcome"] for row in audit.splitlines()} == {"done"}


async def test_output_that_resembles_a_prompt_is_output(switch):
    async with connect(entry(switch)) as agent:
        assert await send(agent, "copy") == "Copying [######]\nedge1# is this device's prompt\nOK"


async def test_an_unusual_prompt_and_pager_can_be_configured(switch):
    switch.form, switch.more = "{name} ready: ", "[next page]"
    async with connect(entry(switch, shell_ready_timeout=3)) as agent:
        assert (await agent.error("ssh_exec", command="show run"))["output"].endswith("edge1 ready:")
    async with connect(entry(switch, prompt="ready:", pager=r"\[next page\]", enter="cr")) as agent:
        assert await send(agent, "show run") == "\n".join(CONFIG)
    assert switch.typed == b"show run\r  "


async def test_a_mode_lasts_and_its_loss_is_not_hidden(switch):
    async with connect(entry(switch)) as agent:
        assert "'edge1(config)#'" in await send(agent, "conf")
        await agent.call("ssh_close", id="edge")
        assert "Nothing was sent" in (await agent.error("ssh_exec", command="show clock"))["message"]
        assert await send(agent, "conf\nend\nshow clock") == "12:00:00 UTC"
        assert (await send(agent, "hostname core9\nshow clock")).startswith("12:00:00 UTC\n[longline: the prompt")
        assert await send(agent, "exit") == ""
        assert await send(agent, "show clock") == "12:00:00 UTC"


async def test_a_question_is_answered_only_by_the_same_command(switch):
    async with connect(entry(switch)) as agent:
        error = await agent.error("ssh_exec", command="clear\n")
        assert "[confirm]" in error["message"]
        assert await send(agent, "show clock") == "12:00:00 UTC"
        assert await send(agent, "clear\ny") == "Clear counters [confirm]\ncleared"
    assert switch.typed == b"clear\nshow clock\nclear\ny\n"


async def test_a_timeout_or_a_loss_claims_nothing(switch):
    async with connect(entry(switch)) as agent:
        await send(agent, "show clock")
        with limit_held_until(lambda: switch.typed.endswith(b"ping\n")):
            error = await agent.error("ssh_exec", command="ping\nnever", timeout=2)
        assert (error["code"], error["output"]) == ("COMMAND_TIMEOUT", "!!!")
        assert "could not be confirmed" in error["message"]
        assert (await agent.error("ssh_exec", command="crash"))["code"] == "OUTCOME_UNKNOWN"
    assert switch.typed == b"show clock\nping\ncrash\n"


async def test_what_a_device_cannot_take_is_refused_unsent(switch):
    async with connect(entry(switch, deny_patterns=["^clear"])) as agent:
        for tool, arguments, code in [
            *(("ssh_exec", {"command": f"show{key}clock"}, "INVALID_ARGUMENT") for key in "\t\r\x15\x1b\x7f\x85"),
            ("ssh_exec", {"command": "show clock\nclear"}, "COMMAND_REFUSED"),
            ("ssh_inspect", {"command": "ls"}, "COMMAND_REFUSED"),
            ("ssh_exec", {"command": "show clock", "sudo": True}, "UNSUPPORTED_IN_SHELL_MODE"),
            ("ssh_exec", {"command": "show clock", "cwd": "/"}, "UNSUPPORTED_IN_SHELL_MODE"),
            ("ssh_exec", {"command": "show clock", "stdin": "y"}, "UNSUPPORTED_IN_SHELL_MODE"),
            ("ssh_read_file", {"path": "x"}, "UNSUPPORTED_IN_SHELL_MODE"),
            ("ssh_status", {}, "UNSUPPORTED"),
        ]:
            assert (await agent.error(tool, **arguments))["code"] == code, arguments
    assert switch.logins() == 0


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("edge1>", "edge1(config-if)#"),
        ("<HUAWEI>", "[~HUAWEI-GigabitEthernet0/0/1]"),
        ("admin@mx1> ", "admin@mx1# "),
        ("RP/0/RP0/CPU0:r1#", "RP/0/RP0/CPU0:r1(config)#"),
        ("[admin@MikroTik] > ", "[admin@MikroTik] /ip> "),
        ("FGT60E # ", "FGT60E (interface) # "),
        ("Switch.1 # ", "* Switch.2 # "),
    ],
)
def test_prompts_are_known_in_every_mode(first, later):
    assert ends_with(ANY_PROMPT, first)
    assert ends_with(prompts_like(first), later)
    assert not ends_with(prompts_like(first), "Building configuration [OK]")


@pytest.mark.parametrize(
    "line", [" --More-- ", "---(more 42%)---", "  ---- More ----", "<--- More --->", "--More--(9%)"]
)
def test_pagers(line):
    assert ends_with(PAGER, line)


@pytest.mark.parametrize(
    "line", ["Password: ", "Destination filename [startup-config]? ", "Save? [yes/no]: ", "[Y/N]:"]
)
def test_questions(line):
    assert ends_with(QUESTION, line)


@pytest.mark.parametrize(
    "rubbing", [b"\b\b\b   \b\b\b", b"\r     \r", b"\x1b[42D    \x1b[42D", b"\r\x1b[K", b"\b \b\b \b"]
)
def test_a_pager_leaves_no_trace(rubbing):
    answer = Answer("show run", "edge1#")
    output = answer.feed(b"show run\r\n one\r\n --More-- ")
    answer.turn_page()
    output += b"".join(answer.feed(bytes([byte])) for byte in rubbing + b" two\r\nedge1#")
    assert (output, answer.last_line) == (b" one\n two\n", "edge1#")
