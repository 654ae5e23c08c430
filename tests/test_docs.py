"""The manual is true: its examples run, its links lead somewhere, and its generated page is fresh.

CONTRIBUTING.md says how each kind of block is checked. Only `longline` itself is ever run from a shell block, in a
scratch home whose ssh_config leads every name to the embedded host.
"""

import ast
import inspect
import json
import os
import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import click
import pytest
import yaml
from markdown_it import MarkdownIt
from mcp import Client
from mcp.client.stdio import StdioServerParameters

import longline
from longline.cli.main import longline as program
from longline.config.load import Sources, load_config
from longline.config.ssh_config import SshConfig
from longline.demo.host import write_key
from longline.guard.rules import kinds, wrappers
from scripts import tools_page
from tests.rig import LONGLINE, need, write_config

ROOT = Path(__file__).parent.parent
PAGES = {
    path: MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
LANGUAGES = {"sh", "console", "yaml", "json", "python", "sudoers", "sshd_config", "systemd", "nginx", "text"}
WEBS = ("web1", "web2", "web3", "web4")


class Example(NamedTuple):
    place: str
    text: str
    output: str = ""


def blocks(*languages):
    return [
        Example(f"{path.name}:{token.map[0] + 1}", token.content)
        for path, tokens in PAGES.items()
        for token in tokens
        if token.type == "fence" and token.info in languages
    ]


def shell_lines():
    found = [Example(block.place, line) for block in blocks("sh") for line in block.text.splitlines()]
    for block in blocks("console"):
        for step in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
            found.append(Example(block.place, *step.strip().split("\n", 1)))
    return found


def spans(path, *types):
    return [child for token in PAGES[path] for child in token.children or () if child.type in types]


def each(examples):
    assert examples
    return pytest.mark.parametrize("example", examples, ids=lambda example: example.place)


def check(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def ssh_config(embedded, scratch_home):
    """Whatever host an example names, it gets the embedded one."""
    (scratch_home / ".ssh").mkdir()
    (scratch_home / ".ssh/config").write_text(
        f"Host {' '.join(WEBS)} *\nHostName 127.0.0.1\nPort {embedded.port}\nIdentityFile {embedded.key_file}\n"
    )
    assert SshConfig().complete("web.example.com", {})["address"] == "127.0.0.1"


@pytest.fixture
def fleet(embedded, ssh_config, monkeypatch):
    """The hosts and files that the examples speak of. Gives the config file."""
    servers = {name: embedded.entry(cwd=embedded.home / name, tags=["prod"]) for name in (*WEBS, "db1", "db2")}
    for name in servers:
        (embedded.home / name / "backups").mkdir(parents=True)
        (embedded.home / name / "backups/all.sql.gz").write_text(name)
        (embedded.home / name / "shop.conf").write_text(f"db_pool = {2 if name == 'web3' else 20}\n")
    for name, text in {"site/index.html": "hello", "inventory/hosts": "[webservers]\nshop1\n"}.items():
        Path(name).parent.mkdir()
        Path(name).write_text(text)
    Path(os.environ["LONGLINE_HOME"]).mkdir(exist_ok=True)
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{Path(LONGLINE).parent}{os.pathsep}{os.environ['PATH']}")
    write_config(Path("servers.yaml"), servers)
    return write_config(Path(os.environ["LONGLINE_HOME"], "servers.yaml"), servers)


def test_the_tools_page_is_fresh():
    assert (ROOT / "docs/tools.md").read_text(encoding="utf-8") == tools_page.page(), "Run: make docs"


def test_the_picture_shows_the_tour_and_nothing_of_the_machine():
    shown = "".join(ElementTree.parse(ROOT / "docs/demo.svg").getroot().itertext())
    tour = (ROOT / "src/longline/demo/tour.py").read_text()
    captions = re.findall(r"^\d+\. (.*)", shown, re.MULTILINE)
    assert captions
    assert [caption for caption in captions if caption not in tour] == [], "Run: make picture"
    assert not re.search(r"\s/\w|\w@", shown)


def test_links_and_anchors_resolve():
    def anchors(path):
        tokens = PAGES[path]
        titles = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for path in PAGES:
        for link in spans(path, "link_open", "image"):
            address = link.attrs.get("href") or link.attrs["src"]
            file, _, anchor = address.partition("#")
            target = (path.parent / file).resolve() if file else path.resolve()
            if "://" not in address and (not target.exists() or (anchor and anchor not in anchors(target))):
                broken.append((path.name, address))
    assert broken == []


def test_the_readme_lists_every_page():
    linked = {link.attrs["href"] for link in spans(ROOT / "README.md", "link_open")}
    assert {f"docs/{path.name}" for path in ROOT.glob("docs/*.md")} - linked == set()


def params_of(name):
    command = program.get_command(click.Context(program), name)
    return command and command.params


def test_files_subcommands_and_flags_named_in_prose_exist():
    wrong = []
    for path in PAGES:
        for text in (span.content for span in spans(path, "code_inline")):
            if re.fullmatch(r"[\w./-]+/[\w-]+\.(py|jsonl)", text):
                if not any((base / text).exists() for base in (ROOT, ROOT / "src/longline")):
                    wrong.append((path.name, text))
            elif named := re.match(r"longline ([a-z]+)\b(.*)", text):
                params = params_of(named[1])
                flags = set(re.findall(r" (--[a-z-]+)", named[2].partition(" -- ")[0])) - {"--help"}
                if params is None or flags - {flag for param in params for flag in param.opts}:
                    wrong.append((path.name, text))
    assert wrong == []


def test_every_block_is_of_a_kind_that_is_checked():
    fences = {(path.name, token.info) for path, tokens in PAGES.items() for token in tokens if token.type == "fence"}
    assert {fence for fence in fences if fence[1] not in LANGUAGES} == set()


@each(blocks("yaml"))
def test_yaml_loads(example, scratch_home, tmp_path, monkeypatch):
    text, keys = example.text, yaml.safe_load(example.text).keys()
    if keys == {"ingress"}:  # cloudflared's
        return
    if not keys & {"servers", "defaults", "http"}:
        text = "servers:\n  web1:\n" + "".join(f"    {line}\n" for line in text.splitlines())
    for folder in (".ssh", "deploy"):
        (scratch_home / folder).mkdir()
    write_key(scratch_home / ".ssh/id_ed25519")
    for name in re.findall(r"env: (\w+)", text):
        monkeypatch.setenv(name, name.replace("_", "") * 4)
    (tmp_path / "servers.yaml").write_text(text)
    config = load_config(Sources(tmp_path / "servers.yaml"))
    assert config.hosts.keys() == yaml.safe_load(text).get("servers", {}).keys()


def client_entries():
    found = []
    for block in blocks("json"):
        if '"mcpServers"' in block.text:
            found.append(Example(block.place, json.dumps(json.loads(block.text)["mcpServers"]["longline"])))
        else:  # another product's entry, then ours
            theirs, ours = block.text.splitlines()
            assert json.loads(theirs)["command"] != "longline"
            found.append(Example(block.place, ours))
    return found


@each(client_entries())
async def test_a_client_entry_reaches_a_host(example, embedded, ssh_config, serve, tmp_path):
    servers = {"default": embedded.entry()}
    config_file = write_config(tmp_path / "servers.yaml", servers)
    entry = json.loads(re.sub(r"/[\w./]+servers\.yaml", str(config_file), example.text))
    if "url" in entry:
        served = serve(servers, env={"LONGLINE_TOKEN": "TOKEN" * 4})
        assert entry["url"].endswith(served.url.removeprefix(served.origin))
        headers = {name: value.replace("TOKEN", "TOKEN" * 4) for name, value in entry["headers"].items()}
        async with served.agent(None, headers=headers) as agent:
            assert (await agent.run("echo $((6 * 7))x")).stdout == "42x"
        return
    assert Path(entry["command"]).name == "longline"
    server = StdioServerParameters(command=LONGLINE, args=entry["args"], env=os.environ | entry.get("env", {}))
    async with Client(server) as client:
        tools = (await client.list_tools()).tools
        (tool,) = (tool for tool in tools if tool.name in ("ssh_exec", "ssh_execute", "execute-command"))
        arguments = dict.fromkeys(tool.input_schema["required"], "echo $((6 * 7))x")
        result = await client.call_tool(
            tool.name, arguments | dict.fromkeys(arguments.keys() & {"server_name"}, "default")
        )
    assert "42x" in result.content[0].text


@each(blocks("python"))
async def test_python_runs(example, fleet, capsys):
    names = vars(kinds) | vars(wrappers)
    running = eval(compile(example.text, example.place, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.iscoroutine(running):
        await running
        assert "web4" in capsys.readouterr().out
    else:
        assert names["RULES"] is not wrappers.RULES


def is_ours(line):
    return re.match(r"(echo '[^']*' \| )?longline ", line.text)


@each([line for line in shell_lines() if is_ours(line)])
async def test_a_longline_line_runs(example, fleet, embedded):
    line = example.text.replace("SHA256:...", embedded.fingerprint)
    subcommand = re.search(r"longline (\w+)", line)[1]
    if subcommand == "init":
        fleet.unlink()
    elif subcommand == "undo":
        async with longline.connect() as ssh:
            line = line.replace("chg-...", (await ssh.hosts("web*").write("shop.conf", "new"))["web2"].change)
    elif subcommand in ("approve", "audit"):
        write_config(fleet, {"db1": embedded.entry(mode="ask"), "db2": embedded.entry(mode="strict")})
        async with longline.connect() as ssh:
            with pytest.raises(longline.errors.ApprovalRequired) as asked:
                await ssh.host("db1").run("touch note")
            with pytest.raises(longline.errors.CommandRefused):
                await ssh.host("db2").run("touch note")
        line = line.replace("apr-...", asked.value.approval)
    elif " -i " in line:
        need("ansible-inventory")

    if "--follow" in line:
        with subprocess.Popen(shlex.split(line, comments=True), stdout=subprocess.PIPE, text=True) as following:
            shown = any("touch note" in row for row in following.stdout)
            following.terminate()
        assert shown
        return
    printed = at_a_terminal(line, "*\n\n" if subcommand == "init" else "y\n")
    assert printed
    if example.output:
        assert without_times(printed.strip()) == without_times(example.output)


def at_a_terminal(line, answer):
    """Run a line that must succeed. The answer is typed again and again, since `approve` drops what is typed ahead."""
    keyboard, terminal = os.openpty()
    options = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with open(keyboard, "w") as keys, open(terminal), subprocess.Popen(["sh", "-c", line], **options) as process:
        while process.returncode is None:
            print(answer, end="", file=keys, flush=True)
            with suppress(subprocess.TimeoutExpired):
                printed, _ = process.communicate(timeout=0.1)
    assert process.returncode == 0, printed
    return printed


def without_times(text):
    return re.sub(r"\([\d.]+ m?s\)", "", text)


@each([line for line in shell_lines() if not is_ours(line)])
def test_another_shell_line_is_well_formed_but_never_run(example):
    check("sh", "-n", input=example.text)
    if target := re.match(r"make ([a-z]+)", example.text):
        check(need("make"), "-n", target[1], cwd=ROOT)


@each(blocks("sudoers"))
def test_sudoers_parses(example):
    Path("sudoers").write_text(example.text)
    check(need("visudo"), "-c", "-f", "sudoers")


@each(blocks("sshd_config"))
def test_sshd_config_parses(example, sshd, tmp_path):
    write_key(tmp_path / "host_key")
    Path("sshd_config").write_text(example.text)
    check(need("sshd"), "-t", "-f", "sshd_config", "-h", tmp_path / "host_key")


@each(blocks("systemd"))
def test_the_unit_parses(example, tmp_path):
    unit = tmp_path / "longline.service"
    unit.write_text(example.text.replace("/opt/longline/bin/longline", LONGLINE))
    assert unit.name not in check(need("systemd-analyze"), "verify", "--man=no", unit)
