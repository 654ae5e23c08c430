"""Following changes to the files of the configuration. A file that is wrong or half saved changes nothing."""

import asyncio
import logging
import os
import time
from collections.abc import Iterable
from dataclasses import replace
from difflib import SequenceMatcher
from operator import attrgetter
from pathlib import Path

from longline.config.load import Sources, load_config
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
_APART_FROM_CONNECTION = (*_LIMITS, "description", "tags", "pty", "tunnels", "given")
_SAFEGUARDS = attrgetter(*_LIMITS, "host_key", "strict_host_key", "command_template", "username")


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
        self._last_in = dict.fromkeys(config.hosts, config)
        """The last configuration that had each host, since a save in many pieces may drop one and bring it back."""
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
            new = await asyncio.to_thread(self._load, self.config.sources)
        except ConfigError:
            self._stamps = None if _is_fresh(stamps) else stamps
            raise
        if _is_fresh(stamps) or stamps != self._stamp():
            raise ConfigError("A file of the configuration is still being written.", "The next call reads it again.")
        self._stamps = stamps
        self._take(new)

    def _read(self) -> Inputs:
        return {path: read_bytes(path) if os.path.isfile(path) else None for path in self.config.inputs}

    def _load(self, sources: Sources) -> Config:
        """The start of a YAML file is often valid, and says less. So a lost end may drop hosts, but no safeguard."""
        new = load_config(sources)
        if new.http.generated and not self.config.http.generated:  # revoking the last token must not let another in
            new = replace(new, http=replace(new.http, tokens=(), generated=None))
        if self.config.hosts and not new.hosts and (mended := _mended(self.config, new)):
            raise _cut_short(mended, "leave no host")
        changed = {
            id(old): old
            for name, host in new.hosts.items()
            if (old := self._last_in.get(name)) and _SAFEGUARDS(old.hosts[name]) != _SAFEGUARDS(host)
        }
        for old in changed.values():
            if (mended := _mended(old, new)) and _end_matters(sources, new, mended):
                raise _cut_short(mended, "change a host's limits")
        return new

    def _take(self, new: Config) -> None:
        self._last_in |= dict.fromkeys(new.hosts, new)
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


def _mended(old: Config, new: Config) -> Inputs:
    """The files that have lost their ends since `old`, with the ends put back."""
    mended: Inputs = {}
    for path, before in old.inputs.items():
        after = new.inputs.get(path, before if os.path.exists(path) else None) or b""
        if before and before != after and (whole := _with_end(before, after)):
            mended[path] = whole
    return mended


def _with_end(before: bytes, after: bytes) -> bytes | None:
    if before.startswith(after) or not before.strip():
        return before if before.strip() and before.rstrip() != after.rstrip() else None
    old, new = ([line.rstrip() for line in text.splitlines() if line.strip()] for text in (before, after))
    change, start, _, new_start, _ = SequenceMatcher(None, old, new).get_opcodes()[-1]
    mid_line = not after.rstrip(b" \t").endswith(b"\n") and new_start == len(new) - 1
    if change == "delete" or (change == "replace" and mid_line and old[start].startswith(new[-1])):
        return b"\n".join([*new[:new_start], *old[start:], b""])
    return None


def _end_matters(sources: Sources, new: Config, mended: Inputs) -> bool:
    """Whether some host's safeguards would differ with the lost ends. In doubt, they would."""
    try:
        whole = load_config(sources, mended)
    except ConfigError:
        return True
    return any(whole.inputs.get(path) != data for path, data in mended.items()) or any(
        name not in whole.hosts or _SAFEGUARDS(whole.hosts[name]) != _SAFEGUARDS(host)
        for name, host in new.hosts.items()
    )


def _cut_short(mended: Inputs, effect: str) -> ConfigError:
    return file_error(
        next(iter(mended)),
        f"is gone, empty or cut short, which would {effect}",
        "If that is meant, end the file with a new line, such as the comment `# end`, or restart Longline.",
    )
