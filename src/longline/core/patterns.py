"""Regular expressions that the model supplies. RE2 matches in linear time, so none of them can stall the server."""

from collections.abc import Iterator

from longline.core.errors import InvalidArgument
from longline.core.text import decode

MAX_PATTERN_CHARS = 2000


class Pattern:
    def __init__(self, source: str) -> None:
        import re2

        if len(source) > MAX_PATTERN_CHARS:
            raise InvalidArgument(f"A pattern may have at most {MAX_PATTERN_CHARS} characters.")
        options = re2.Options()
        options.log_errors = False
        try:
            self._regex = re2.compile(b"(?m)" + source.encode(), options)
        except re2.error as error:
            raise InvalidArgument(
                f"{source!r} is not a valid pattern: {decode(error.args[0]).replace('(?m)', '')}.",
                "Patterns are RE2: no lookaround or backreferences. Start with (?i) to ignore case.",
            ) from error

    def search(self, data: bytes) -> bool:
        return self._regex.search(data) is not None

    def lines(self, data: bytes) -> Iterator[tuple[int, int, int]]:
        """For each line with a match: where it starts, where it ends, and where the match starts."""
        at = 0
        while at < len(data) and (found := self._regex.search(data, at)):
            if found.start() == len(data) and data.endswith(b"\n"):
                return
            end = data.find(b"\n", found.start())
            end = len(data) if end < 0 else end
            yield data.rfind(b"\n", 0, found.start()) + 1, end, found.start()
            at = end + 1
