"""Properties of quoting, framing, cleaning and bounded output."""

import os
import subprocess
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from longline.core.output import Output, show
from longline.shell.cleaning import Cleaner, clean
from longline.shell.framing import Gate
from longline.shell.quoting import one_line, quote, quote_path, through_sh

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)
awkward = st.text(st.sampled_from(list("ab '\"\\\n\t$`!*~#;&|()<>%-017cé")), max_size=20)


def chunked(data, cuts):
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in pairwise(edges)]


def sh(script):
    return subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout.decode()


@quick
@given(awkward)
def test_wrapping_a_script_keeps_its_text(text):
    script = f"printf %s {quote(text)}"
    assert "\n" not in one_line(script) + through_sh(script)
    assert sh(one_line(script)) == sh(through_sh(script)) == text


@quick
@given(awkward)
def test_a_path_is_one_literal_word(name):
    assert sh(f"printf '<%s>' {quote_path('/' + name)} {quote_path('~/' + name)}") == (
        f"</{name}><{os.environ['HOME']}/{name}>"
    )


@quick
@given(st.binary(max_size=40), st.binary(max_size=40), st.lists(st.integers(0, 200)))
def test_a_gate_passes_exactly_what_follows_its_marker(noise, payload, cuts):
    gate = Gate("MARKER")
    stream = noise + b"MARKER 42\r\n" + payload + b"MARKER 7\n"
    assert b"".join(map(gate.feed, chunked(stream, cuts))) == payload + b"MARKER 7\n"
    assert gate.value == b"42"


@quick
@given(
    st.lists(st.sampled_from([b"a", "é".encode(), b"\n", b"\r", b"\x08", b"\x1b", b"[31m", b"]0;t\x07", b"[G"])),
    st.lists(st.integers(0, 200)),
)
def test_cleaning_does_not_depend_on_chunks(pieces, cuts):
    data, cleaner = b"".join(pieces), Cleaner()
    assert b"".join(map(cleaner.feed, chunked(data, cuts))) + cleaner.finish(b"") == clean(data)


@quick
@given(st.text("aé€😀\n", max_size=400), st.lists(st.integers(0, 2000)), st.integers(40, 200))
def test_an_excerpt_accounts_for_every_byte(text, cuts, budget):
    data, output = text.encode(), Output()
    for chunk in chunked(data, cuts):
        output.feed(chunk)
    shown, _ = output.excerpts(budget)
    assert text.startswith(shown.head)
    assert text.endswith(shown.tail)
    assert len(shown.head.encode()) + shown.omitted + len(shown.tail.encode()) == len(data)
    assert len(shown.head + shown.tail) <= budget
    assert show(output.read(0, 10_000)[1]) == text
    output.close()
