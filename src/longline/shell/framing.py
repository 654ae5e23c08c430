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
