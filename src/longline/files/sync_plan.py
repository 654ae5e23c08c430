"""What must be done to make one directory like another. No I/O."""

import hashlib
import re
import stat
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from longline.core.errors import InvalidArgument
from longline.files.paths import is_draft
from longline.files.tree import Node, Step, parent

Excluded = Callable[[bytes, bool], bool]
"""Takes a path, and whether it is a directory."""

_MAX_EXCLUDE_CHARS = 64 << 10
_RUN_TOGETHER = re.compile(r'^\["|(?<!\\)(?:[, \t]+\S|\\n)')


@dataclass
class Survey:
    """What a directory holds. It is empty if the directory does not exist; the root itself is b""."""

    nodes: dict[bytes, Node] = field(default_factory=dict)
    hidden: dict[bytes, str] = field(default_factory=dict)
    """What was not looked into, and why; "" for what `exclude` matched."""


@dataclass
class Plan:
    folders: list[Step] = field(default_factory=list)
    files: list[Step] = field(default_factory=list)
    links: list[Step] = field(default_factory=list)
    modes: list[Step] = field(default_factory=list)
    """Entries of which only the mode differs."""
    times: list[Step] = field(default_factory=list)
    """Directories that are there, and whose time differs or is about to."""
    in_the_way: list[Step] = field(default_factory=list)
    """To be removed first, since an entry of another kind or spelling takes their place."""
    extra: list[Step] = field(default_factory=list)
    """To be removed last."""
    litter: list[Step] = field(default_factory=list)
    """Drafts that a killed transfer left. They go without a word."""
    skipped: dict[bytes, str] = field(default_factory=dict)
    conflicts: list[Step] = field(default_factory=list)
    """Of another kind in the target, and not to be removed. A plan with any is not carried out."""
    unchanged: int = 0
    excluded: int = 0

    @property
    def removals(self) -> list[Step]:
        return self.in_the_way + self.extra

    @property
    def writes(self) -> list[Step]:
        return self.folders + self.files + self.links + self.modes

    @property
    def new_modes(self) -> list[Step]:
        return self.modes + [step for step in self.files if step.old and step.old.mode != step.new.mode]

    @property
    def size(self) -> int:
        return sum(step.new.stat.size for step in self.files)

    def fingerprint(self) -> str:
        return hashlib.sha256(ascii((self.writes, self.removals)).encode()).hexdigest()[:32]


def excluding(lines: str) -> Excluded:
    if not lines.strip():
        return lambda path, is_folder: False
    if len(lines) > _MAX_EXCLUDE_CHARS:
        raise InvalidArgument(f"exclude is limited to {_MAX_EXCLUDE_CHARS} characters.")
    from pathspec import GitIgnoreSpec

    try:
        spec = GitIgnoreSpec.from_lines(lines.removeprefix("\ufeff").splitlines(), backend="re2")
    except Exception as error:  # each layer of the library has errors of its own
        raise InvalidArgument(f"exclude is not valid: {error}.", "Give gitignore patterns, one a line.") from error
    # Its patterns don't match across a line break, which a name may hold.
    return lambda path, is_folder: spec.match_file(
        path.replace(b"\n", b"\v").decode(errors="replace") + "/" * is_folder
    )


def require_one_a_line(lines: str, excluded: Collection[bytes]) -> None:
    """`a, b` is one pattern to git. If it matches nothing it was meant as two, and `delete` would not spare them."""
    for line in lines.removeprefix("\ufeff").splitlines():
        if _RUN_TOGETHER.search(line) and not line.lstrip().startswith(("#", "!")):
            matches = excluding(line)
            if not any(matches(path, is_folder) for path in excluded for is_folder in (False, True)):
                raise InvalidArgument(
                    f"exclude takes {line[:200]!r} as one pattern, which matches nothing. Nothing was changed.",
                    "Give one pattern a line, not indented. Put a backslash before a comma or space that is in a name.",
                )


def looks_same(new: Node, old: Node) -> bool:
    return (new.kind, new.stat.size, new.stat.mtime) == (old.kind, old.stat.size, old.stat.mtime)


def doubtful(new: Node, old: Node) -> bool:
    """Times come in whole seconds, and some builds give every file the same one. Only the content can tell."""
    return new.kind == stat.S_IFREG and new.stat.size > 0 and looks_same(new, old)


def plan(source: Survey, target: Survey, differing: Collection[bytes], *, delete: bool) -> Plan:
    """`differing` are files that look the same and are not. In a survey, a directory precedes what it holds."""
    result = Plan(skipped={path: why for path, why in (target.hidden | source.hidden).items() if why})
    result.excluded = sum(not why for why in source.hidden.values())
    spared = _below(source.hidden, target.nodes)
    # A directory stays for as long as anything in it does.
    staying = spared | _above(spared) | _above(target.hidden)
    untouchable = _below(target.hidden, source.nodes)
    displaced = []
    for path, new in source.nodes.items():
        old = target.nodes.get(path)
        if path in untouchable:
            if target.hidden.get(path) == "":
                result.skipped[path] = "exclude matches what the target has there"
        elif old and old.kind != new.kind:
            if delete and path not in staying:
                displaced.append(path)
                _add(result, Step(path, new), differs=True)
            else:
                result.conflicts.append(Step(path, new, old))
        else:
            _add(result, Step(path, new, old), path in differing)
    first = _below(displaced, target.nodes)
    created = {_any_spelling(step.path) for step in result.files + result.links if delete and not step.old}
    for path, old in target.nodes.items():
        if path in first:
            result.in_the_way.append(Step(path, old))
        elif is_draft(path, bulk=True) and not old.is_folder:
            result.litter.append(Step(path, old))
        elif delete and path not in source.nodes and path not in staying:
            # Where a file system ignores case, removing `README` last would remove the `Readme` that was just copied.
            respelled = not old.is_folder and _any_spelling(path) in created
            (result.in_the_way if respelled else result.extra).append(Step(path, old))
    if not delete:
        result.skipped = {p: why for p, why in result.skipped.items() if p in source.hidden or p in source.nodes}
    moves = (*result.folders, *result.files, *result.links, *result.removals, *result.litter)
    disturbed = {parent(step.path) for step in moves}
    result.times = [s for s in result.times if s.path in disturbed or (s.old and s.old.stat.mtime != s.new.stat.mtime)]
    return result


def _add(result: Plan, step: Step, differs: bool) -> None:
    _, new, old = step
    if new.is_folder:
        # The root that is there keeps its mode: a private build directory must not close a web root.
        if old is None or step.path:
            (result.folders if old is None else result.modes if old.mode != new.mode else result.times).append(step)
    elif new.kind == stat.S_IFLNK:
        if old and old.link == new.link:
            result.unchanged += 1
        else:
            result.links.append(step)
    elif old is None or differs or not looks_same(new, old):
        result.files.append(step)
    elif old.mode != new.mode:
        result.modes.append(step)
    else:
        result.unchanged += 1


def _any_spelling(path: bytes) -> str:
    return unicodedata.normalize("NFC", path.decode(errors="surrogateescape")).casefold()


def _below(tops: Iterable[bytes], paths: Iterable[bytes]) -> set[bytes]:
    """Those of `paths` that are one of `tops`, or lie in one."""
    covered, found = set(tops), set()
    for path in paths if covered else ():
        if path in covered or (path and parent(path) in covered):
            covered.add(path)
            found.add(path)
    return found


def _above(paths: Iterable[bytes]) -> set[bytes]:
    found = set()
    for path in paths:
        while path and (path := parent(path)) not in found:
            found.add(path)
    return found
