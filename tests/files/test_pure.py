from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longline.core.errors import LocalPathNotAllowed
from longline.files import lines, paths
from longline.guard.local import LocalRules, working_folder

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
pieces = st.sampled_from([b"$'", b"'", b"\\", b"x41", b"/", b"\n", b" ", b"\xe9", "é\u202e".encode()])
texts = st.lists(st.sampled_from([b"\n", b"a", b"\r\n", b"\xff" * 3000, "€".encode() * 2000]), max_size=14).map(
    b"".join
)
HOME = PurePosixPath("/home/me")


async def chunks(data, size):
    for at in range(0, len(data), size):
        yield data[at : at + size]


def finish(coroutine):
    with pytest.raises(StopIteration) as stop:
        coroutine.send(None)
    return stop.value.value


def split(data):
    return [line for line in data.replace(b"\n", b"\n\0").split(b"\0") if line]


@seeded
@given(st.lists(pieces | st.binary(max_size=3)).map(lambda parts: b"/" + b"".join(parts).replace(b"\0", b"")))
def test_a_shown_path_reads_back(path):
    shown = paths.show(path)
    assert paths.parse(shown) == path
    assert not {"\n", "\x1b", "\u202e"} & set(shown)


@seeded
@given(texts, st.integers(50, 40_000), st.integers(0, 5), st.none() | st.integers(1, 4))
def test_head_is_the_lines_asked_for_or_their_start(data, size, skip, limit):
    part = finish(lines.head(chunks(data, size), 0, skip, limit))
    wanted = b"".join(split(data)[skip:][:limit])
    assert wanted.startswith(part.data)
    assert bool(part.data) == bool(wanted)
    assert data[part.start :].startswith(part.data)
    assert part.more == (part.start + len(part.data) < len(data))
    assert part.first_line == min(skip, len(split(data))) + 1
    assert len(lines.as_text(part.data).encode()) <= lines.PAGE_BYTES


@seeded
@given(texts, st.integers(50, 40_000), st.integers(1, 5))
def test_tail_is_the_last_lines_or_their_end(data, size, count):
    start = max(0, len(data) - lines.TAIL_WINDOW_BYTES)
    part = finish(lines.tail(chunks(data[start:], size), start, count))
    wanted = b"".join(split(data)[-count:])
    assert part.data == data[part.start :]
    assert part.data == wanted or len(lines.as_text(wanted).encode()) > lines.PAGE_BYTES
    assert part.cut or part.start == 0 or data[part.start - 1 : part.start] == b"\n"
    assert len(lines.as_text(part.data).encode()) <= lines.PAGE_BYTES


def allowed(path, write, home=HOME):
    try:
        LocalRules(home, (type(home)(home.anchor),), own=(home / "state",)).check(path, path, write=write)
    except LocalPathNotAllowed:
        return False
    return True


@pytest.mark.parametrize(
    ("path", "readable", "writable"),
    [
        ("app/main.py", True, True),
        ("app/.gitignore", True, True),
        ("app/.github/workflows/ci.yml", True, True),
        ("app/etc/profile", True, True),
        ("app/id_ed25519.pub", True, True),
        ("statement.pdf", True, True),
        ("app/.git/hooks/pre-push", True, False),
        (".zshrc", True, False),
        ("Library/LaunchAgents/x.plist", True, False),
        ("/etc/cron.d/job", True, False),
        (".SSH/config", False, False),
        ("backup/.aws/credentials", False, False),
        ("app/id_ed25519", False, False),
        ("app/.cursor/mcp.json", False, False),
        ("state/known_hosts", False, False),
    ],
)
def test_protected_local_paths(path, readable, writable):
    assert (allowed(HOME / path, False), allowed(HOME / path, True)) == (readable, writable)


@pytest.mark.parametrize(
    "path", [".ssh./config", ".mcp.json::$DATA", "AppData/Roaming/x/Start Menu/Programs/Startup/a"]
)
def test_windows_spellings(path):
    home = PureWindowsPath("C:/Users/me")
    assert not allowed(home / path, True, home)


@pytest.mark.parametrize("cwd", ["/", "/home", "/home/me"])
def test_a_folder_that_holds_the_home_is_no_working_folder(cwd):
    assert working_folder(PurePosixPath(cwd), HOME) == HOME / "Downloads" / "longline"
