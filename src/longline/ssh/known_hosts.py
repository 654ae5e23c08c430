"""OpenSSH's known_hosts format.

asyncssh's reader gives up on a whole file for one malformed line, decodes every key in it, and forgets line numbers.
"""

import base64
import contextlib
import hashlib
import hmac
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from longline.core.errors import ConfigError
from longline.core.text import printable

AUTHORITY = "@cert-authority"
REVOKED = "@revoked"
_LOCK_WAIT_S = 10


@dataclass(frozen=True)
class PublicKey:
    blob: bytes

    @property
    def kind(self) -> str:
        return self.blob[4 : 4 + int.from_bytes(self.blob[:4])].decode("ascii", "replace")

    @property
    def fingerprint(self) -> str:
        return "SHA256:" + base64.b64encode(hashlib.sha256(self.blob).digest()).decode().rstrip("=")

    def __str__(self) -> str:
        return f"{self.fingerprint} ({self.kind})"


@dataclass(frozen=True)
class Entry:
    marker: str
    key: PublicKey
    path: Path
    line: int

    def __str__(self) -> str:
        return f"{self.key} in {self.path}:{self.line}"


def entry_name(address: str, port: int) -> str:
    return address.lower() if port == 22 else f"[{address.lower()}]:{port}"


class _Index:
    def __init__(self, path: Path, data: bytes, earlier: "_Index | None") -> None:
        """Of a file that has only grown, only the new lines are parsed: a fleet's first use adds one for each host."""
        self._data: bytes = data
        self._exact: dict[str, list[Entry]] = {}
        self._patterns: list[tuple[Callable[[str], bool], Entry]] = []
        known = b""
        if earlier and earlier._data.endswith(b"\n") and data.startswith(earlier._data):
            known, self._exact, self._patterns = earlier._data, dict(earlier._exact), list(earlier._patterns)
        lines = data[len(known) :].decode("utf-8-sig", "replace").split("\n")
        for number, line in enumerate(lines, known.count(b"\n") + 1):
            with contextlib.suppress(ValueError):  # like ssh, pass over a malformed line
                self._add(line.split(), path, number)

    def _add(self, words: list[str], path: Path, number: int) -> None:
        marker = words.pop(0) if words and words[0] in (AUTHORITY, REVOKED) else ""
        names, kind, encoded = words[:3]
        entry = Entry(marker, PublicKey(base64.b64decode(encoded, validate=True)), path, number)
        if names.startswith(("#", "@")) or kind != entry.key.kind:
            return
        if names.startswith("|1|"):
            salt, digest = map(base64.b64decode, names[3:].split("|"))
            self._patterns.append((lambda name: hmac.digest(salt, name.encode(), "sha1") == digest, entry))
        elif re.search("[*?!]", names):
            self._patterns.append((_wildcards(names.lower().split(",")), entry))
        else:
            for name in names.lower().split(","):
                self._exact[name] = [*self._exact.get(name, ()), entry]

    def find(self, name: str) -> list[Entry]:
        return self._exact.get(name, []) + [entry for matches, entry in self._patterns if matches(name)]


def _wildcards(patterns: list[str]) -> Callable[[str], bool]:
    def any_of(chosen: list[str]) -> re.Pattern[str]:
        return re.compile("|".join(re.escape(each).replace(r"\*", ".*").replace(r"\?", ".") for each in chosen))

    wanted = any_of([each for each in patterns if not each.startswith("!")])
    excluded = any_of([each[1:] for each in patterns if each.startswith("!")])
    return lambda name: bool(wanted.fullmatch(name)) and not excluded.fullmatch(name)


class KnownHostsFile:
    """One file, read again whenever it has changed. Its methods block, and may be called from any thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._cached: tuple[tuple[int, ...], _Index] | None = None

    def find(self, name: str) -> list[Entry]:
        try:
            status = self.path.stat()
            version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            cached = self._cached
            if cached is None or cached[0] != version:
                index = _Index(self.path, self.path.read_bytes(), cached[1] if cached else None)
                cached = self._cached = (version, index)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:  # passing over the file would turn a changed key into a new host
            raise self._error("read", error) from error
        return cached[1].find(name)

    def record(self, name: str, key: PublicKey, *, replace: bool = False) -> list[Entry]:
        """Add the key, unless another process has recorded one first. Returns the entries that were in its way."""
        import filelock

        line = f"{name} {key.kind} {base64.b64encode(key.blob).decode()}".encode()
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with filelock.FileLock(f"{self.path}.lock", timeout=_LOCK_WAIT_S, mode=0o600):
                earlier = [entry for entry in self.find(name) if not entry.marker]
                if earlier and not replace:
                    return earlier
                if earlier:
                    self._rewrite({entry.line for entry in earlier}, line)
                else:
                    self._append(line)
        except OSError as error:
            raise self._error("write", error) from error
        return []

    def _append(self, line: bytes) -> None:
        with open(self.path, "a+b", opener=_private) as file:
            file.seek(max(file.tell() - 1, 0))
            unfinished = file.read(1) not in (b"", b"\n")
            file.write(b"\n" * unfinished + line + b"\n")

    def _rewrite(self, dropped: set[int], line: bytes) -> None:
        lines = self.path.read_bytes().split(b"\n")
        kept = [each for number, each in enumerate(lines, 1) if each and number not in dropped]
        draft = self.path.with_suffix(".new")
        with open(draft, "wb", opener=_private) as file:
            file.write(b"\n".join([*kept, line, b""]))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)

    def _error(self, verb: str, error: OSError) -> ConfigError:
        return ConfigError(
            printable(f"Cannot {verb} {self.path}: {error.strerror or error}. Host keys cannot be checked without it."),
            "Check the file's owner and mode, and that its disk has room.",
        )


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
