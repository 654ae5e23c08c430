"""Following changes to the files of the configuration. A file that is wrong or half saved changes nothing."""

import asyncio
import logging
import os
import time
from collections.abc import Iterable
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

from longline.config.load import load_config
from longline.config.model import Config, Host
from longline.config.text_file import Inputs, file_error, read_bytes
from longline.core.errors import ConfigError
from longline.core.secret import Secret

log = logging.getLogger(__name__)

QUIET_S = 0.25  # a file that changed more recently may be in the middle of a save
PATIENCE_S = 2.0
RETRY_S = 1.0  # the fix for a refused file may lie outside it, such as a missing key

Stamp = tuple[int, int, int] | None

_LIMITS = (
    "policies",
    "timeout_s",
    "default_timeout_s",
    "transfer_timeout_s",
    "max_output_bytes",
    "max_stream_chars",
    "max_read_bytes",
    "local_paths",
)
_APART_FROM_CONNECTION = (*_LIMITS, "description", "tags", "pty", "given")
_SAFEGUARDS = (*_LIMITS, "host_key", "strict_host_key", "command_template", "username")


def same_connection(old: Host, new: Host) -> bool:
    """Whether what is open to `old` can serve `new`."""

    def bare(host: Host) -> Host:
        return replace(host, via=None, **{field: getattr(old, field) for field in _APART_FROM_CONNECTION})

    return old == new or [*map(bare, old.route)] == [*map(bare, new.route)]


class Reloader:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.problem: ConfigError | None = None
        """Why the files as they are now were not taken."""
        self._longest = config
        """The configuration before its files lost their ends, so that a save in many pieces is compared with it."""
        self._stamps: list[Stamp] | None = None
        self._retry_at = 0.0
        self._turn = asyncio.Lock()
        self._secrets = tuple(config.secrets())

    def secrets(self) -> Iterable[Secret]:
        """Those of every configuration so far: an open connection or a run may still use an old one."""
        return self._secrets

    async def refresh(self) -> None:
        """Bring `config` up to date. Where nothing has changed, this costs one stat a file."""
        if self.config.sources is None or self._is_current():
            return
        async with self._turn:
            if self._is_current():
                return
            try:
                await self._reload()
                self.problem = None
            except ConfigError as error:
                if not self.problem or self.problem.message != error.message:
                    log.error("The last good configuration stays in force. %s %s", error.message, error.suggestion)
                self.problem, self._retry_at = error, time.monotonic() + RETRY_S

    def _is_current(self) -> bool:
        return self._stamps == self._stamp() and not (self.problem and time.monotonic() > self._retry_at)

    def _stamp(self) -> list[Stamp]:
        return [_stamp(path) for path in self.config.inputs]

    async def _reload(self) -> None:
        assert self.config.sources
        stamps, self._stamps = self._stamp(), None
        if self._read() == self.config.inputs:
            # File times are coarse: a second write just after the first may leave the same stamp.
            self._stamps = None if _is_fresh(stamps) else stamps
            return
        give_up = time.monotonic() + PATIENCE_S
        while _is_fresh(stamps := self._stamp()) and time.monotonic() < give_up:
            await asyncio.sleep(QUIET_S / 5)
        try:
            new = await asyncio.to_thread(load_config, self.config.sources)
        except ConfigError:
            self._stamps = stamps
            raise
        if _is_fresh(stamps) or stamps != self._stamp():
            raise ConfigError("A file of the configuration is still being written.", "The next call reads it again.")
        self._stamps = stamps
        _refuse_if_cut(self.config, new)
        if all((old or b"").startswith(new.inputs.get(path) or b"") for path, old in self._longest.inputs.items()):
            _refuse_if_cut(self._longest, new)
        else:
            self._longest = new
        self._take(new)

    def _read(self) -> Inputs:
        return {path: read_bytes(path) if os.path.isfile(path) else None for path in self.config.inputs}

    def _take(self, new: Config) -> None:
        # Equal commands are told apart, as each remembers what its own runs printed.
        secrets = (*self._secrets, *new.secrets())
        self._secrets = tuple({id(each) if each.kind == "command" else each: each for each in secrets}.values())
        self.config = new
        log.info("The configuration was reloaded: %d host(s).", len(new.hosts))


def _stamp(path: Path) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return max(status.st_mtime_ns, status.st_ctime_ns), status.st_size, status.st_ino


def _is_fresh(stamps: list[Stamp]) -> bool:
    return any(stamp and abs(time.time() - stamp[0] / 1e9) < QUIET_S for stamp in stamps)


def _refuse_if_cut(old: Config, new: Config) -> None:
    """The start of a YAML file is often valid, and says less. So a lost end may drop hosts, but no safeguard."""
    changed = [
        name
        for name, host in new.hosts.items()
        if name in old.hosts and any(getattr(host, field) != getattr(old.hosts[name], field) for field in _SAFEGUARDS)
    ]
    for path, before in old.inputs.items():
        after = new.inputs.get(path, None if not os.path.exists(path) else before) or b""
        if before and before != after and (changed or (old.hosts and not new.hosts)) and _lost_its_end(before, after):
            effect = f"change the limits of {changed[0]}" if changed else "leave no host"
            raise file_error(
                path,
                f"is gone, empty or cut short, which would {effect}",
                "If that is meant, end the file with a new line, such as the comment `# end`, or restart Longline.",
            )


def _lost_its_end(before: bytes, after: bytes) -> bool:
    before, after = before.rstrip(), after.rstrip(b"\0 \t")
    if before.startswith(after.rstrip()):
        return before != after.rstrip()
    old, new = ([line.rstrip() for line in text.splitlines() if line.strip()] for text in (before, after))
    change, start, _, new_start, _ = SequenceMatcher(None, old, new).get_opcodes()[-1]
    mid_line = not after.endswith(b"\n") and new_start == len(new) - 1
    return change == "delete" or (change == "replace" and mid_line and old[start].startswith(new[-1]))
