"""The model-labelled cases, and properties that hold for any input. The commands are data: none is ever run."""

import json
import random
from pathlib import Path

import pytest

from longline.core.errors import CommandRefused
from longline.guard.classify import classify
from longline.guard.rules import all_rules
from longline.guard.verdict import Risk, Scope


def load(name):
    return [json.loads(line) for line in (Path(__file__).parent / name).read_text().splitlines()]


CASES = load("cases.jsonl") + load("fresh-cases.jsonl") + load("independent-cases.jsonl")
COMMANDS = [case["command"] for case in CASES]


def test_every_case_gets_its_label_unless_an_interpreter_hides_it():
    wrong = []
    for case in CASES:
        verdict = classify(case["command"])
        opaque = verdict.risk is Risk.UNKNOWN and verdict.rule in ("python3", "perl", "node")
        if verdict.risk.label != case["class"] and not (opaque and case["class"] == "read"):
            wrong.append((case["command"], verdict.risk.label))
    assert wrong == []


def test_elevation_is_seen():
    differing = [case["command"] for case in CASES if classify(case["command"]).elevates != case["elevates"]]
    # The labels say no, but these start their command as root, so allow_sudo must bind them.
    assert [command.split()[0] for command in differing] == ["systemd-run", "systemd-run", "nsenter"]


def test_scripts_and_one_off_commands_in_the_home_directory():
    found = [(case, classify(case["command"], Scope(cwd="~")).risk.label) for case in load("home-cases.jsonl")]
    assert [(case["command"], label) for case, label in found if label != case.get("gets", case["class"])] == []


def test_a_long_script_of_functions_is_within_the_limits_and_still_searched():
    script = "f0() { date; }\n" + "".join(f"f{n + 1}() {{ f{n // 2}; f{n // 2} x; }}\n" for n in range(500)) + "f500\n"
    assert classify(script).risk is Risk.UNKNOWN
    assert classify(script + "late() { rm -rf /etc; }").risk is Risk.CATASTROPHE


@pytest.mark.parametrize("joint", ["\n", ";\n", "&&", "||", "|", "&\n"])
def test_joining_never_lowers_a_verdict(joint):
    rng = random.Random(joint)
    for _ in range(400):
        parts = rng.sample(COMMANDS, 3)
        joined = classify(joint.join(f"( {part}\n)" for part in parts))
        assert joined.risk >= max(classify(part).risk for part in parts), parts
        assert joined.elevates == any(classify(part).elevates for part in parts), parts


def test_lines_of_one_script_never_lower_a_verdict():
    """Only state can make a later line safe, as `DIR=/tmp/x` does for `rm -rf $DIR/`. It stays a write even so."""
    rng = random.Random(2)
    for _ in range(1500):
        parts = rng.sample(COMMANDS, 4)
        floor = max(Risk.WRITE if v.rule == "unset-variable" else v.risk for v in map(classify, parts))
        assert classify("\n".join(parts)).risk >= floor, parts


@pytest.mark.parametrize(
    "shape", ["sudo sh -c {quoted}", "eval {quoted}", "x=$( {plain}\n)", "if true; then {plain}\nfi"]
)
def test_nesting_never_lowers_a_verdict(shape):
    for command in COMMANDS:
        nested = shape.format(plain=command, quoted="'" + command.replace("'", "'\\''") + "'")
        assert classify(nested).risk >= classify(command).risk, nested


def test_no_input_crashes_the_guard():
    rng = random.Random(3)
    scraps = [*"'\"`\\$(){}[]<>|&;#*~=-/ \n\t\0", "$(", "${", "<<", "$((", "--", "\ue000", "\ud800", "é", "''", "$X"]
    words = sorted({word for command in COMMANDS for word in command.split()})
    for _ in range(8000):
        pieces = rng.choice(COMMANDS).split(" ")
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(pieces))
            pieces[at] = rng.choice([rng.choice(words), "", pieces[at] + rng.choice(scraps), rng.choice(scraps)])
        scope = rng.choice([Scope(), Scope(cwd="/", user="root", stdin=rng.choice(COMMANDS))])
        assert classify(" ".join(pieces[: rng.randint(1, 12)]), scope).rule


def test_no_arguments_crash_a_rule():
    rng = random.Random(4)
    args = ["''", "-", "--", "-c", "-f", "-e", "-I", "$X", '"$(x)"', "*", "/", "a=b", "exec", "{}", ":::", "-exec", "²"]
    for program in all_rules():
        for count in (0, 1, 1, 2, 2, 3, 4):
            assert classify(" ".join([f"'{program}'", *rng.choices(args, k=count)])).rule


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo " + "x" * 256 * 1024, "256 KiB"),
        ("echo " + "é" * 140_000, "256 KiB"),
        ("$(" * 500, "deeper"),
        ('"${x:-' * 500, "deeper"),
        ("{ " * 500, "deeper"),
        ("$((" * 500, "deeper"),
        ("sudo " * 500 + "ls", "deeper"),
        ("eval " * 100 + "ls", "deeper"),
        ("x='eval $x'; eval $x", "deeper"),
        ("a;" * 100_000, "10,000 commands"),
        ("a=xx;" + "a=$a$a;" * 60, "steps"),
        ("for a in a b c d e f g h; do " * 10 + "ls" + "; done" * 10, "steps"),
    ],
    ids=lambda value: value[:12],
)
def test_input_past_a_limit_is_refused(command, cause):
    with pytest.raises(CommandRefused, match=cause):
        classify(command)


def test_large_ordinary_input_is_within_the_limits():
    assert (
        classify("cat <<EOF | sudo tee /srv/x\n" + "a line of text with $HOME in it\n" * 5000 + "EOF").risk
        is Risk.WRITE
    )
    assert classify("grep -c 'some text' /var/log/app.log | tail -n 1\n" * 2000).risk is Risk.READ
    assert classify("gzip > /srv/x.gz", Scope(stdin="x" * 20_000_000)).risk is Risk.WRITE
