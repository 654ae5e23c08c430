"""Finding Longline's own markers in a stream, however it is cut into chunks."""

KEPT_BYTES = 4096


class Gate:
    """Holds a stream back until a line with the marker has passed, so greetings never reach a reply."""

    def __init__(self, marker: str) -> None:
        self._marker = marker.encode()
        self.before = b""
        """The last of what came before the marker: it explains a shell that never got that far."""
        self.value: bytes | None = None
        """The rest of the marker's line, once it has passed."""

    def feed(self, data: bytes) -> bytes:
        if self.value is not None:
            return data
        before, marker, after = (self.before + data).partition(self._marker)
        value, newline, rest = after.partition(b"\n")
        self.before = before[-KEPT_BYTES:]
        if newline:
            self.value = value.strip()
        else:
            self.before += marker + value[:KEPT_BYTES]
        return rest


class Markers:
    """What a shell prints to say that it is ready, who it is, and that the command is about to start."""

    def __init__(self, token: str) -> None:
        self.ready, self.stderr, self.started, self.prompt = (
            f"longline-{token}-{word}" for word in ("ready", "err", "go", "password")
        )


class Announcement:
    """Listens to both streams of a shell, and lets through only what follows its markers."""

    def __init__(self, markers: Markers) -> None:
        self.markers = markers
        self._ready, self._started, self._stderr = map(Gate, (markers.ready, markers.started, markers.stderr))

    def feed(self, data: bytes, stderr: bool) -> bytes:
        if stderr:
            return self._stderr.feed(data)
        self._ready.feed(b"" if self.started else data)
        return self._started.feed(data)

    @property
    def ready(self) -> bool:
        return self._ready.value is not None

    @property
    def started(self) -> bool:
        return self._started.value is not None

    @property
    def pid(self) -> int | None:
        value = self._started.value
        return int(value) if value and value.isdigit() and int(value) > 1 else None

    @property
    def prompts(self) -> int:
        """How often sudo has asked for the password. The command itself can't ask: it runs after the markers."""
        return self.greeting.count(self.markers.prompt.encode())

    @property
    def greeting(self) -> bytes:
        """What was printed before the command."""
        return self._started.before + self._stderr.before


class Fence:
    """The opposite of a Gate: lets a stream through until a marker, and keeps what follows."""

    def __init__(self, marker: str) -> None:
        self._marker = marker.encode()
        self._held = b""
        self.after: bytearray | None = None

    def feed(self, data: bytes) -> bytes:
        if self.after is not None:
            self.after += data
            return b""
        before, marker, after = (self._held + data).partition(self._marker)
        if marker:
            self.after, self._held = bytearray(after), b""
            return before
        tail = before[1 - len(self._marker) :]
        at = tail.find(self._marker[:1])
        while at >= 0 and not self._marker.startswith(tail[at:]):
            at = tail.find(self._marker[:1], at + 1)
        self._held = tail[at:] if at >= 0 else b""
        return before[: len(before) - len(self._held)]
