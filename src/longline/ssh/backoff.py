"""Pauses after a refused login, so that an agent in a loop cannot get its owner's address banned."""

import time
from dataclasses import dataclass

from longline.core.errors import AuthFailed
from longline.core.text import duration

# Doubling from a minute allows four failures in ten minutes; fail2ban's default bans at five.
FIRST_PAUSE_S = 60
LONGEST_PAUSE_S = 900


@dataclass
class Backoff:
    """One host's run of failed logins."""

    _error: AuthFailed | None = None
    _credentials: int = 0
    _pause_s: float = 0
    _until: float = 0
    _abandoned: int = 0

    def check(self, credentials: int) -> None:
        """Raise the last refusal while its pause lasts, unless the user has changed the credentials since."""
        left_s = self._until - time.monotonic()
        if self._error and left_s > 0 and credentials == self._credentials:
            raise AuthFailed(
                f"{self._error.message} Not tried again for {duration(left_s)}, as repeated failures can get this "
                "machine banned.",
                f"{self._error.suggestion} `longline check` tries at once.",
            )

    def failed(self, error: AuthFailed, credentials: int) -> None:
        self._error, self._credentials = error, credentials
        self._pause_s = min(self._pause_s * 2 or FIRST_PAUSE_S, LONGEST_PAUSE_S)
        self._until = time.monotonic() + self._pause_s

    def abandoned(self, host: str, credentials: int) -> None:
        """A password went out and no verdict came. Hosts delay a refusal, so a short deadline may never see one."""
        self._abandoned += 1
        if self._abandoned > 1:
            message = f"{self._abandoned} logins to {host} in a row ended before it had accepted the password."
            self.failed(AuthFailed(message, "Check `password`, and allow the login more time."), credentials)

    def succeeded(self) -> None:
        self._error, self._pause_s, self._abandoned = None, 0, 0
