"""The two ends of a transfer, each with the rules that bind every entry there."""

import os
import posixpath
import re
import stat
from abc import ABC, abstractmethod
from functools import partial
from pathlib import Path
from typing import Self

from longline.config.model import Config
from longline.core.errors import InvalidArgument
from longline.core.text import printable
from longline.files import failures, paths
from longline.files.backend import KERNEL, Located
from longline.files.sync_plan import Plan
from longline.files.tree import Node, Tree, depth, join
from longline.files.tree_host import HostTree
from longline.files.tree_local import LocalTree, look
from longline.guard import paths as judged
from longline.guard.local import LocalRules, protected_places, working_folder
from longline.guard.policy import Subject, rule_on
from longline.guard.verdict import Risk, Verdict
from longline.service.action import Job
from longline.service.judging import refusal

_HOMES = re.compile(r"/(home|Users|(export|usr|var)/home|[A-Za-z]:/Users)/[^/]+|/var/root|/[A-Za-z]:/?")
_SHARED = re.compile(r"(/private)?/(tmp|var/tmp|var/log|dev/shm|mnt|media)")
_NOT_ON_WINDOWS = re.compile(r'[\\:*?"<>|\x00-\x1f]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)


class End(ABC):
    tree: Tree
    root: Node | None
    """None if nothing is there."""
    name: str

    def protects(self, path: bytes, *, write: bool) -> str:
        """Why an entry here is not to be touched, or ""."""
        return ""

    def rejects(self, path: bytes, node: Node) -> str:
        """Why an entry from elsewhere may not come here, or ""."""
        return ""

    def is_vital(self, path: bytes) -> bool:
        """A system or home directory, or a file that the system needs, keeps its mode whatever the source's is."""
        shown = paths.show(join(self.tree.root, path))
        return (
            bool(_HOMES.fullmatch(shown))
            or bool(_SHARED.fullmatch(shown))
            or judged.judge_removal(shown, None).risk is Risk.CATASTROPHE
        )

    @abstractmethod
    async def require_deletable(self) -> None: ...

    @abstractmethod
    def check(self, plan: Plan) -> None:
        """Raises unless all of the plan may be done here."""

    @abstractmethod
    async def make_parents(self) -> None: ...


class LocalEnd(End):
    def __init__(self, job: Job, named: str | Path, *, write: bool, by_person: bool = False) -> None:
        self._rules = _rules(job)
        if not named or b"\0" in (paths.encode(named, "local path") if isinstance(named, str) else b""):
            raise InvalidArgument("The local path must not be empty or hold a NUL character.")
        self.named = Path(*self._rules.roots[:1], os.path.expanduser(named))
        self.path = _real(self.named)
        if by_person:
            self._rules.check_own_choice(self.named, self.path)
        else:
            self._rules.check(self.named, self.path, write=write)
        self.tree, self.root, self.name = LocalTree(self.path), look(self.path), printable(str(self.path))

    def protects(self, path: bytes, *, write: bool) -> str:
        text = os.fsdecode(path)
        if not self._rules.may_protect(posixpath.basename(text)):
            return ""
        why = self._rules.protection(self.named / text, self.path / text, write=write)
        return why and f"protected: it {why}"

    def rejects(self, path: bytes, node: Node) -> str:
        if os.name == "nt" and _NOT_ON_WINDOWS.search(posixpath.basename(path).decode(errors="replace")):
            return "Windows can't hold its name"
        if (why := self.protects(path, write=True)) or node.kind != stat.S_IFLNK:
            return why
        # After a name, which may be a link itself, `..` could lead anywhere.
        names = [name for name in re.split(rb"[/\\]", node.link) if name not in (b"", b".")]
        ups = names.count(b"..")
        place, link = self.path / os.fsdecode(path), os.fsdecode(node.link)
        if b"\0" in node.link or Path(link).anchor or ups >= depth(path) or b".." in names[ups:]:
            return "the link leads out of the directory"
        end = Path(os.path.realpath(place.parent / link))
        if not end.is_relative_to(self.path):
            return "the link leads out of the directory"
        if self._rules.protection(end, end, write=True) or any(
            map(self._rules.leads_to_protected, (place, self.named / os.fsdecode(path)))
        ):
            return "the link leads to a protected place"
        return ""

    async def require_deletable(self) -> None:
        _require_ordinary(self.path.as_posix(), self._rules.home.as_posix(), "this machine")

    def check(self, plan: Plan) -> None:
        _check_removals(self.tree.root, plan, "this machine")

    async def make_parents(self) -> None:
        """The tree does, with the root."""


class HostEnd(End):
    tree: HostTree

    def __init__(self, job: Job, found: Located, tree: HostTree) -> None:
        self.job, self.found, self.tree = job, found, tree
        self.root = Node(found.stat) if found.stat else None
        self.name = paths.show(found.path)

    @classmethod
    async def locate(cls, job: Job, path: str, *, write: bool, name: bytes = b"") -> Self:
        """With `name`, a path that is a directory or ends in a slash stands for that entry of it."""
        check = partial(job.check_path, write=write)
        inside = bool(name) and path.endswith("/")
        found = await job.files.locate(path + paths.show(name) if inside else path, check)
        if name and not inside and found.stat and stat.S_ISDIR(found.stat.mode):
            found = await job.files.locate(paths.show(join(found.path, name)), check)
        if not write and found.stat is None:
            raise failures.not_found(found.path)
        return cls(job, found, await job.files.tree(found.path))

    async def require_deletable(self) -> None:
        home = await self.job.files.locate("~", lambda _: None)
        _require_ordinary(self.name, paths.show(home.path), self.job.host.name)

    def check(self, plan: Plan) -> None:
        for folder in self.found.missing_parents:
            self.job.check_path(paths.show(folder), write=True)
        for step in plan.writes:
            path = join(self.tree.root, step.path)
            if (path + b"/").startswith(KERNEL):
                raise InvalidArgument(f"{paths.show(path)} belongs to the kernel. Nothing was changed.")
            self.job.check_path(paths.show(path), write=True)
            if step.new.kind == stat.S_IFREG and not step.new.stat.size:
                self.check_emptying(self.job, path)
        _check_removals(self.tree.root, plan, self.job.host.name)

    @staticmethod
    def check_emptying(job: Job, path: bytes) -> None:
        found = judged.wiping(shown := paths.show(path), None)
        _refuse_catastrophe(Verdict(found.risk, False, found.rule, found.reason, shown, found.advice), job.host.name)

    async def make_parents(self) -> None:
        for folder in self.found.missing_parents:
            await (await self.job.files.tree(folder)).make_folder(b"", None)


def _require_ordinary(path: str, home: str, where: str) -> None:
    is_home = _HOMES.fullmatch(path) or posixpath.join(home, "").startswith(posixpath.join(path, ""))
    _refuse_catastrophe(judged.judge_removal(path, path if is_home else home), where)
    if _SHARED.fullmatch(path) or posixpath.basename(path) == ".ssh":
        reason = "it would remove what the system, its logins or other programs keep there"
        advice = "Name a directory of the copy's own, or leave out delete."
        _refuse_catastrophe(Verdict(Risk.CATASTROPHE, False, "delete", reason, path, advice), where)


def _check_removals(root: bytes, plan: Plan, where: str) -> None:
    for step in plan.removals:
        _refuse_catastrophe(judged.judge_removal(paths.show(join(root, step.path)), None), where)


def _refuse_catastrophe(verdict: Verdict, where: str) -> None:
    if verdict.risk is Risk.CATASTROPHE:
        raise refusal(rule_on([Subject(verdict)], ()), [where], "Nothing was changed")


def _rules(job: Job) -> LocalRules:
    """Made for each transfer, since links may have changed since the last."""
    config, home = job.config, _real(Path.home())
    working = [working_folder(_real(Path.cwd()), home)] if config.use_working_folder else []
    roots = (*working, *config.local_paths, *job.host.local_paths)
    own = (config.state_dir, config.config_dir, *config.inputs, *_credential_files(config))
    aliases = tuple((_real(place), place) for place in protected_places(home) if os.path.lexists(place))
    return LocalRules(home, tuple(map(_real, roots)), tuple(map(_real, own)), aliases)


def _credential_files(config: Config) -> set[Path]:
    return config.key_files() | {Path(secret.source) for secret in config.secrets() if secret.kind == "file"}


def _real(path: Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))
