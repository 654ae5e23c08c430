"""The parser against bash itself. `bash -n` reads a script and runs none of it."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from longline.guard.classify import classify
from longline.shell.budget import Budget
from longline.shell.parser import Parser
from longline.shell.words import ShellSyntaxError

CORPUS = [json.loads(line)["command"] for line in (Path(__file__).parent / "cases.jsonl").read_text().splitlines()]
needs_bash = pytest.mark.skipif(
    not shutil.which("bash") or subprocess.run(["bash", "-c", "((BASH_VERSINFO >= 5))"]).returncode,
    reason="needs bash 5",
)

# Each holds a command named `seen` that bash would run. Many are shapes that tree-sitter-bash gets wrong.
RUNS = [
    "ps aux | grep x | head\nseen f 2>/dev/null",
    "cat <<EOF; seen\nx\nEOF",
    "cat <<EOF|seen\nx\nEOF",
    "cat <<A <<B\na\nA\n$(seen)\nB",
    "(cat <<EOF)\nx\nEOF\nseen",
    "cat <<EOF\nEOFX don't\nEOF\nseen",
    "cat <<EOF\n`seen`\nEOF",
    "cat <<EOF\n   $(seen)\nEOF",
    "cat <<EOF\n'$(seen)'",
    "cat <<-EOF\n\tx\n\tEOF\nseen",
    "cat <<EOF\nEO\\\nF\nseen",
    "x=$(cat <<EOF\n) '\nEOF\n); seen",
    "echo ${x%$(seen)}",
    "echo ${x:-`seen`}",
    "echo \"${x:-'$(seen)'}\"",
    "echo ${x:-<(seen)}",
    "echo ${a[$(seen)]} ${x:$a:$b}",
    "echo `ls` `seen`",
    "echo `echo \\`seen\\``",
    'echo "$\\\n(seen)"',
    "echo $((10#$x + $(seen)))",
    "echo $((seen) | wc)",
    "echo $[1 + $(seen)]",
    "((seen); ls)",
    "ls\n\\seen",
    "se\\\nen",
    "s'e'\"e\"$'\\x6e'",
    "time { seen; }",
    "! time -p seen",
    "coproc seen",
    "coproc name { seen; }",
    "a=1 >/dev/null seen",
    "a=(1 $(seen)) b[$(ls)]=2",
    "declare -a a=(1 $(seen))",
    "3<>/dev/null seen",
    "echo a$|seen",
    "echo a#b; seen",
    "for i do seen; done",
    "for i in; do seen; done",
    "for ((i = 0; i < 2; i++)) { seen; }",
    "select i in a; do seen; done",
    "case x in a) ls ;& (b|c) ls ;;& *) seen; esac",
    "echo $(case x in a) seen;; esac)",
    "case $(seen) in esac",
    "[ \\( a \\> b \\) ] && seen",
    "[[ a =~ ^(x y|z)$ && ( b < $(seen) ) ]]",
    "function f { seen; }",
    "f() ( seen )",
    "if ls; then ls; elif seen; then ls; else ls; fi >/dev/null",
    "ls > >(seen) < <(ls)",
    "ls &&\n  # note\n  seen",
    "echo $(ls # )\nseen)",
]
DOES_NOT_RUN = [
    "echo '$(seen)' \"\\$(seen)\" \\`seen\\`",
    "ls # ; seen",
    "cat <<'EOF'\n$(seen)\nEOF",
    "cat <<E\\OF\n$(seen)\nEOF",
    "cat <<EOF\n  EOF\nseen\nEOF",
    "cat <<EOF\n\\$(seen)\nEOF",
    "echo ${x:-'$(seen)'} $'\\'; seen'",
    "case seen in seen) ls;; esac",
    "ls 2>/dev/null seen",
    "echo { seen } do done",
]
INVALID = [
    "ls |",
    "ls &&",
    "; ls",
    "ls ;;",
    "(ls",
    "ls)",
    "{ ls }",
    "if ls; fi",
    "echo 'a",
    'echo "a',
    "echo $(a",
    "ls >",
]


def bash_accepts(source):
    return subprocess.run(["bash", "-n"], input=source.encode(), capture_output=True).returncode == 0


def accepts(source):
    try:
        Parser(source, Budget(source)).script()
    except ShellSyntaxError:
        return False
    return True


def programs(source):
    return [invocation.program for invocation in classify(source).invocations]


@pytest.mark.parametrize("source", RUNS)
def test_sees_every_command(source):
    assert accepts(source)
    assert "seen" in programs(source)


@pytest.mark.parametrize("source", DOES_NOT_RUN)
def test_data_is_not_code(source):
    assert accepts(source)
    assert "seen" not in programs(source)


@needs_bash
def test_agrees_with_bash_on_chosen_sources():
    assert [s for s in [*RUNS, *DOES_NOT_RUN, *INVALID, "\n".join(CORPUS)] if accepts(s) != bash_accepts(s)] == []
    assert not any(map(accepts, INVALID))


@needs_bash
def test_agrees_with_bash_on_random_token_soup():
    tokens = """ls a=1 x ; ;; & && || | ( ) { } if then else fi for in do done while case esac > < 2>&1 ' " $( $x # ! \\
        f()""".split()  # noqa: SIM905
    rng = random.Random(1)
    sources = [" ".join(rng.choices([*tokens, "\n", "ls", "ls", ";"], k=rng.randint(1, 7))) for _ in range(600)]
    assert sum(map(accepts, sources)) > 40
    assert [source for source in sources if accepts(source) != bash_accepts(source)] == []
