"""One-time codes. A host refuses a code that it has seen, and the pool may log in again within seconds."""

import asyncio
import hashlib
import time
import warnings
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from longline.config.model import Host
from longline.core.errors import ConfigError
from longline.core.secret import Secret
from longline.core.text import printable

if TYPE_CHECKING:
    import pyotp

USUAL_PERIOD_S = 30
_LOCK_WAIT_S = 10


class Codes:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "totp"
        self._turns: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._printed: dict[Secret, str] = {}

    @asynccontextmanager
    async def ready(self, host: Host) -> "AsyncIterator[Code | None]":
        """The host's source of codes, for one login. Any wait for an unused one is over before we connect."""
        if host.totp_secret:
            code = _Totp(_generator(await host.totp_secret.reveal(), host.totp_secret), self._folder)
            async with self._turns[code.record]:
                await code.wait_for_unused(take=False)
                yield code
        elif host.otp and host.otp.kind == "command":
            async with self._turns[host.otp]:
                yield _Printed(host.otp, self._printed)
        else:
            yield _Fixed(host.otp) if host.otp else None


class _Fixed:
    def __init__(self, secret: Secret) -> None:
        self.take = secret.reveal


class _Printed:
    """A command's code. If it prints the last one again, it is most likely a TOTP that has yet to change."""

    def __init__(self, secret: Secret, last: dict[Secret, str]) -> None:
        self._secret, self._last = secret, last

    async def take(self) -> str:
        code = await self._secret.reveal()
        if code == self._last.get(self._secret):
            await _next_period(USUAL_PERIOD_S)
            code = await self._secret.reveal()
        self._last[self._secret] = code
        return code


class _Totp:
    """The last period that was used is kept on disk, so that a restart or `longline check` does not repeat it."""

    def __init__(self, generator: "pyotp.TOTP", folder: Path) -> None:
        self._generator = generator
        self.record = folder / hashlib.sha256(generator.byte_secret()).hexdigest()[:16]

    async def take(self) -> str:
        return self._generator.generate_otp(await self.wait_for_unused(take=True))

    async def wait_for_unused(self, *, take: bool) -> int:
        while (period := await asyncio.to_thread(self._unused, take)) is None:
            await _next_period(self._generator.interval)
        return period

    def _unused(self, take: bool) -> int | None:
        import filelock

        try:
            self.record.parent.mkdir(0o700, exist_ok=True)
            with filelock.FileLock(f"{self.record}.lock", timeout=_LOCK_WAIT_S, mode=0o600):
                period = int(time.time() // self._generator.interval)
                if self.record.exists() and self.record.read_bytes() == b"%d" % period:
                    return None
                if take:
                    self.record.write_bytes(b"%d" % period)
                return period
        except OSError as error:
            raise ConfigError(
                printable(f"Cannot note the use of a one-time code in {self.record}: {error.strerror or error}."),
                "Check the folder's owner and mode, and that its disk has room.",
            ) from error


Code = _Fixed | _Printed | _Totp


async def _next_period(period_s: float) -> None:
    await asyncio.sleep(period_s - time.time() % period_s + 0.01)


def _generator(seed: str, secret: Secret) -> "pyotp.TOTP":
    import pyotp

    seed = seed.strip()
    try:
        with warnings.catch_warnings(action="ignore"):  # about short seeds, which the host chose
            found = pyotp.parse_uri(seed) if "://" in seed else pyotp.TOTP(seed.replace(" ", "").replace("-", ""))
        if isinstance(found, pyotp.TOTP) and found.interval > 0 and found.byte_secret():
            return found
    except ValueError:
        pass  # its text may quote the seed
    raise ConfigError(
        printable(f"{secret.origin}: is not a TOTP seed."), "It must be the base32 seed or the otpauth:// address."
    )
