"""Copying a file between this machine and a host."""

import os
import posixpath
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from time import monotonic

from longline.config.model import Config
from longline.core.errors import InvalidArgument
from longline.core.text import printable
from longline.files import failures, local, paths
from longline.guard.local import LocalRules, protected_places, working_folder
from longline.service.action import Action, Demand, Job
from longline.service.files import Written


@dataclass(frozen=True)
class Uploaded:
    local_path: str
    written: Written
    seconds: float


@dataclass(frozen=True)
class Downloaded:
    remote_path: str
    local_path: str
    size: int
    replaced: bool
    grew: bool
    seconds: float


@dataclass(frozen=True)
class Upload(Action[Uploaded]):
    local_path: str
    remote_path: str

    def demand(self) -> Demand:
        return Demand(f"upload {self.local_path} to {self.remote_path}", writes=(self.remote_path,))

    async def preview(self, job: Job) -> str:
        rules = _rules(job)
        path = _allowed(_absolute(self.local_path, rules), rules, write=False)
        with local.source(path) as source:
            changed = datetime.fromtimestamp(path.stat().st_ctime).isoformat(" ")
            return f"{job.demand.title}\n\n{path}: {source.size} bytes, last changed {changed}"

    async def perform(self, job: Job) -> Uploaded:
        began, rules = monotonic(), _rules(job)
        named = _absolute(self.local_path, rules)
        path = _allowed(named, rules, write=False)
        with local.source(path) as source:
            check = partial(job.check_path, write=True)
            change = await job.files.write(self.remote_path, source, check, job.progress, name=os.fsencode(named.name))
        return Uploaded(printable(str(path)), Written.of(change, source.size), monotonic() - began)


@dataclass(frozen=True)
class Download(Action[Downloaded]):
    remote_path: str
    local_path: str

    def demand(self) -> Demand:
        return Demand(f"download {self.remote_path} to {self.local_path}", reads=(self.remote_path,))

    async def perform(self, job: Job) -> Downloaded:
        began, rules = monotonic(), _rules(job)
        named = _absolute(self.local_path, rules)
        if self.local_path.endswith(("/", os.sep)) or os.path.isdir(named):
            # The name comes from the caller's path, never from the host.
            named /= os.fsdecode(posixpath.basename(paths.parse(self.remote_path).rstrip(b"/")))
        path = _allowed(named, rules, write=True)
        file = await job.files.locate(self.remote_path, partial(job.check_path, write=False))
        mode, replaced = failures.regular(file).mode, os.path.exists(path)
        async with local.landing(path, mode) as sink:
            got = await job.files.fetch(file, sink, job.progress)
        return Downloaded(
            paths.show(file.path), printable(str(path)), got.size, replaced, got.grew, monotonic() - began
        )


def _absolute(text: str, rules: LocalRules) -> Path:
    if not text or b"\0" in paths.encode(text, "local path"):
        raise InvalidArgument("The local path must not be empty or hold a NUL character.")
    return Path(*rules.roots[:1], os.path.expanduser(text))


def _allowed(named: Path, rules: LocalRules, *, write: bool) -> Path:
    resolved = _real(named)
    rules.check(named, resolved, write=write)
    return resolved


def _rules(job: Job) -> LocalRules:
    """Made for each transfer, since links may have changed since the last."""
    config, home = job.config, _real(Path.home())
    roots = (working_folder(_real(Path.cwd()), home), *config.local_paths, *job.host.local_paths)
    own = (config.state_dir, config.config_dir, *config.inputs, *_credential_files(config))
    aliases = tuple((_real(place), place) for place in protected_places(home) if os.path.lexists(place))
    return LocalRules(home, tuple(map(_real, roots)), tuple(map(_real, own)), aliases)


def _credential_files(config: Config) -> set[Path]:
    return config.key_files() | {Path(secret.source) for secret in config.secrets() if secret.kind == "file"}


def _real(path: Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))
