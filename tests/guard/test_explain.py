"""`longline explain`, as a real process."""

import json
import subprocess
import sys

RUN = """
import sys
from longline.cli.main import main
try:
    main()
finally:
    assert not {"mcp", "asyncssh", "pydantic"} & set(sys.modules)
"""


def explain(*args, stdin=""):
    return subprocess.run([sys.executable, "-c", RUN, "explain", *args], input=stdin.encode(), capture_output=True)


def test_prints_class_rule_and_fragment_with_control_characters_escaped():
    result = explain("ls; rm -rf / '\x1b[2J'")
    assert result.returncode == 0
    for expected in (b"catastrophe", b"remove-root", b"fragment: rm -rf / '\\x1b[2J'"):
        assert expected in result.stdout


def test_json_lines_give_one_answer_each():
    commands = ["sudo ls", "touch f", "$(" * 99, "./run"]
    result = explain("--json", stdin="\ufeff" + "".join(json.dumps({"command": c}) + "\r\n\n" for c in commands))
    assert [json.loads(line) for line in result.stdout.splitlines()] == [
        {"class": "read", "elevates": True, "rule": "read"},
        {"class": "write", "elevates": False, "rule": "touch"},
        {"class": "catastrophe", "elevates": False, "rule": "limit"},
        {"class": "unknown", "elevates": False, "rule": "unknown-program"},
    ]


def test_a_bad_line_is_named():
    result = explain("--json", stdin='{"command": "ls"}\n["ls"]\n')
    assert (result.returncode, len(result.stdout.splitlines())) == (1, 1)
    assert b"Line 2" in result.stderr


def test_it_says_when_the_home_makes_a_command_worse():
    assert b"catastrophe (unchecked-cd)" in explain("cd build; rm -rf *").stdout
    assert b"but:" not in explain("cd build && rm -rf *").stdout
