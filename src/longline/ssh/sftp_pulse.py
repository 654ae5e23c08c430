"""When a host last answered a file request, and how soon it can."""

import math
import time


class Pulse:
    """A host's channels share one, as on a slow link each waits behind the others' data."""

    def __init__(self) -> None:
        self.at = time.monotonic()
        self.round_trip_s = math.inf
        """The shortest yet."""

    def beat(self, asked_at: float | None) -> None:
        self.at = time.monotonic()
        if asked_at is not None:
            self.round_trip_s = min(self.round_trip_s, self.at - asked_at)
