"""What hosts printed, for a person: all of it, and none of it able to drive the terminal."""

import codecs
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import TextIO

import click

from longline.cli.terminal import say
from longline.core.output import Output
from longline.core.results import Exit
from longline.core.text import duration, printable, size
from longline.service.folding import fold, outcome, remarks, tally
from longline.service.runs import Part, Run

_BLOCK_BYTES = 1 << 20
_LINE_STARTS = re.compile(r"\n(?=[^\n])")
_PLAIN = bytes([9, 10, *range(32, 127)])
_LINGERED = "a background child still held the output, and may end when it next prints"


class _Text:
    """A stream of bytes as harmless text. A character may be split between two pieces."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def of(self, data: bytes) -> str:
        """No data ends the stream."""
        text = self._decoder.decode(data, final=not data)
        return text if data and not data.translate(None, _PLAIN) else printable(text, keep="\n")


class Answers:
    """One host's streams are passed on as they come. Those of several are folded at the end."""

    def __init__(self) -> None:
        self.reader_left = False
        self._texts = (_Text(), _Text())

    def watch(self, run: Run) -> None:
        def pass_on(data: bytes, stderr: bool) -> None:
            self._write(self._texts[stderr].of(data), sys.stderr if stderr else sys.stdout)
            if self.reader_left:
                run.stop()

        if len(run.parts) == 1:
            run.parts[0].output.tap = pass_on

    def conclude(self, run: Run) -> None:
        if len(run.parts) > 1:
            for group in fold(run.parts, _words):
                self._section(group)
            say(f"{tally(run.parts)} ({duration(run.seconds)})")
            return
        for text, stream in zip(self._texts, (sys.stdout, sys.stderr), strict=True):
            self._write(text.of(b""), stream)
        part = run.parts[0]
        said = [*part.output.notes, *_lingered(part)]
        if part.error and not self.reader_left:
            said.append("\n".join(filter(None, (part.error.message, part.error.suggestion, part.error.output))))
        elif isinstance(part.result, Exit) and part.result.signal:
            said.append(f"The command ended by {outcome(part)}.")
        for remark in said:
            say(f"longline: {remark}")

    def _section(self, group: Sequence[Part]) -> None:
        first, names = group[0], ",".join(part.host for part in group)
        heading = printable(f"== {f'{len(group)} hosts ({names})' if group[1:] else names}: {outcome(first)}")
        if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
            heading = click.style(heading, fg="green" if first.succeeded else "red", bold=True)
        self._write(f"{heading}\n", sys.stdout)
        for piece in _indented(_whole(first.output)):
            self._write(piece, sys.stdout)
        if words := _words(first, alone=len(group) == 1):
            self._write(f"[longline: {printable(words)}]\n", sys.stdout)

    def _write(self, text: str, stream: TextIO) -> None:
        try:
            stream.buffer.write(text.encode(stream.encoding, "backslashreplace"))
            stream.buffer.flush()
        except BrokenPipeError:  # as after `| head`
            self.reader_left = True
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())


def _lingered(part: Part) -> list[str]:
    return [_LINGERED] if isinstance(part.result, Exit) and part.result.lingers else []


def _words(part: Part, *, alone: bool = False) -> str:
    return "; ".join([*remarks(part, alone=alone), *_lingered(part)]).replace("\n", " ")


def _whole(output: Output) -> Iterator[str]:
    text, offset = _Text(), 0
    while offset < output.size:
        start, data = output.read(offset, _BLOCK_BYTES)
        if start > offset:
            yield f"\n[longline: {size(start - offset)} not kept; run it on this host alone to see all]\n"
        yield text.of(data)
        offset = start + len(data)
    yield text.of(b"")


def _indented(pieces: Iterator[str]) -> Iterator[str]:
    """So that no host's line can pass for another host's heading."""
    fresh_line = True
    for piece in filter(None, pieces):
        yield "  " * (fresh_line and piece[0] != "\n") + _LINE_STARTS.sub("\n  ", piece)
        fresh_line = piece.endswith("\n")
    yield "" if fresh_line else "\n"
