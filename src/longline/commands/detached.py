"""Starting a run that its host keeps, following its output, and giving it orders."""

from bisect import bisect_right
from collections.abc import Callable
from time import monotonic

from longline.commands.command import Buffer, Command
from longline.commands.runner import Runner
from longline.core.errors import ConnectionFailed, OutcomeUnknown, Unsupported
from longline.core.output import Output
from longline.core.text import decode, size
from longline.shell import detached as speech
from longline.shell.detached import Plan, State
from longline.shell.posix import in_sh

SILENCE_S = 8
"""A follower speaks about once a second, so this long a silence means that the link is dead."""
MAX_HEADER_BYTES = 200


class Transcript:
    """Feeds an Output from the host's frames. However often following is broken off, each byte arrives once."""

    def __init__(self, output: Output, seen: tuple[int, int] = (0, 0)) -> None:
        self.position = 0
        self.seen: int | None = None
        """The offset in the output of the bookmark that this began with, once the host's bytes have reached it."""
        self.disk_filled = False
        self._output = output
        self._bookmark = seen
        self._landmarks = [(0, 0)]
        self._torn = self._undone = False

    def add(self, at: int, data: bytes) -> None:
        if at > self.position:
            # Half a line may hold half a secret, which redaction would miss. The \r makes cleaning drop the first half.
            self._pass_bookmark(at)
            self.seen = self.seen and min(self.seen, self._output.size)
            self._output.feed(f"\r[longline: {size(at - self.position)} of output were not kept here]\n".encode())
            self.position, self._torn = at, True
            self._landmarks.append((at, self._output.size))
        cut = max(0, self._bookmark[0] - at)
        for piece in (data[:cut], data[cut:]):
            self.position += len(piece)
            if self._torn:
                _, newline, piece = piece.partition(b"\n")
                self._torn = not newline
            self._output.feed(piece)
            self._pass_bookmark(self.position)

    def add_rollback(self, data: bytes) -> None:
        if not self._undone:
            self._undone = True
            self._output.feed(b"\n" * bool(self._output.unsettled()) + b"--- rollback ---\n" + data)

    def bookmark(self, seen: int) -> tuple[int, int]:
        """An offset in the output, in terms that hold when the output is fetched anew with other gaps."""
        if self.seen is None:
            return self._bookmark
        marks = self._landmarks if self._undone else [*self._landmarks, (self.position, self._output.size)]
        at, offset = marks[bisect_right(marks, seen, key=lambda mark: mark[1]) - 1]
        return at, seen - offset

    def _pass_bookmark(self, reached: int) -> None:
        at, past = self._bookmark
        if self.seen is None and reached >= at:
            self.seen = self._output.size + (past if self.position == at else 0)


class _Frames:
    """Lines of words, of which `data OFFSET COUNT` and `undo COUNT` are followed by that many bytes."""

    def __init__(self, transcript: Transcript, on_state: Callable[[State], None]) -> None:
        self.state: State | None = None
        self.over = self.garbled = False
        self.heard_at = monotonic()
        self.complaints = Buffer()
        self._transcript, self._on_state = transcript, on_state
        self._held = b""
        self._at = self._left = self._undo = 0

    def note(self, text: str) -> None:
        pass

    def feed(self, data: bytes, stderr: bool) -> None:
        self.heard_at = monotonic()
        if stderr:
            self.complaints.feed(data, stderr)
            return
        data, self._held = self._held + data, b""
        while data and not self.over:
            if self._left:
                piece, data = data[: self._left], data[self._left :]
                self._transcript.add(self._at, piece)
                self._at, self._left = self._at + len(piece), self._left - len(piece)
            elif self._undo and len(data) >= self._undo:
                self._transcript.add_rollback(data[: self._undo])
                data, self._undo = data[self._undo :], 0
            elif self._undo or (b"\n" not in data and len(data) < MAX_HEADER_BYTES):
                data, self._held = b"", data
            else:
                line, _, data = data.partition(b"\n")
                try:
                    self._header(*decode(line).split(" ", 1))
                except ValueError:
                    self.over = self.garbled = True

    def _header(self, word: str, rest: str = "") -> None:
        if word == "data":
            self._at, self._left = (abs(int(number)) for number in rest.split())
        elif word == "undo":
            self._undo = min(abs(int(rest)), 1 << 16)
        elif word == "full":
            self._transcript.disk_filled = True
        elif word == "state":
            self.state = State.parse(rest)
            self.over = self.state.settled
            self._on_state(self.state)
        elif word == "again":
            self.over = True
        else:
            raise ValueError(word)


class Folder:
    """A detached run's folder, reached the way that its command went: through the template, and under its sudo."""

    def __init__(self, runner: Runner, host: str, run: str, *, sudo: bool) -> None:
        self._runner, self._host, self._run, self._sudo = runner, host, run, sudo

    async def launch(self, plan: Plan, cwd: str | None) -> None:
        """Unless this raises OutcomeUnknown or is cancelled, an error means that the run will never start."""
        text, stdin = speech.launch(self._run, plan)
        said = Buffer()
        command = Command(text, cwd, stdin, sudo=self._sudo, templated=True, needs_stop=False)
        exit_ = await self._runner.run(command, said)
        if speech.STARTED in said.stdout:
            return
        if exit_.code is None or exit_.code > 128:  # a signal, or the lost link of a template's own ssh
            raise OutcomeUnknown(f"The shell on {self._host} was ended while it started the run.")
        raise Unsupported(f"{self._host} did not start the command.", output=decode(bytes(said.stderr)).strip())

    async def follow(
        self,
        transcript: Transcript,
        on_state: Callable[[State], None],
        enough: Callable[[State], bool] = lambda state: state.settled,
    ) -> State:
        """Holds a channel until a state is `enough`. Each state comes after all the output that preceded it."""
        while True:
            frames = _Frames(transcript, on_state)
            await self._listen(frames, f"follow {transcript.position}", enough)
            if frames.state and (frames.state.settled or enough(frames.state)):
                return frames.state

    async def order(self, verb: str) -> State:
        frames = _Frames(Transcript(Output()), lambda state: None)
        await self._listen(frames, verb, lambda state: True, patience_s=3 * SILENCE_S)
        if frames.state is None:
            raise self._no_answer(frames)
        return frames.state

    async def _listen(
        self, frames: _Frames, verb: str, enough: Callable[[State], bool], patience_s: float = SILENCE_S
    ) -> None:
        def satisfied() -> bool:
            return frames.over or bool(frames.state and enough(frames.state))

        script = in_sh(speech.control(self._run, verb))
        command = Command(script, stdin=None, sudo=self._sudo, templated=True, changes=False, needs_stop=False)
        async with self._runner.open(command, frames) as process:
            channel, frames.heard_at = process.channel, monotonic()
            try:
                while not await process.until(satisfied, 1):
                    if monotonic() - frames.heard_at > patience_s:
                        channel.slot.distrust()
                    elif not channel.finished and not channel.refusal:
                        continue
                    elif channel.exited:
                        raise self._no_answer(frames)
                    raise ConnectionFailed(f"The connection to {self._host} was lost.")
            finally:
                frames.over = True
        if frames.garbled:
            raise self._no_answer(frames)

    def _no_answer(self, frames: _Frames) -> Unsupported:
        said = decode(bytes(frames.complaints.stderr[-2000:])).strip()
        return Unsupported(f"{self._host} gave no proper answer about the detached run.", output=said)
