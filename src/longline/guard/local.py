"""Which files on this machine a transfer may read or write."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase, translate
from functools import cached_property
from pathlib import PurePath
from typing import TypeVar

from longline.core.errors import LocalPathNotAllowed
from longline.core.text import printable

P = TypeVar("P", bound=PurePath)

# A pattern is a run of names. It matches at any depth and in any case, and covers all that lies below it.
# One that starts with ~ or / is tied to the home folder or the root.
_NEVER = {
    "holds credentials": """
        .ssh .gnupg .aws .azure .kube .oci .docker/config.json .config/gcloud .config/gh .config/op .config/rclone
        .config/git/credentials .config/containers/auth.json .config/sops .terraform.d .vault-token .password-store
        .netrc _netrc .git-credentials .pgpass .my.cnf .pypirc ~/.npmrc .cargo/credentials* .gem/credentials
        .local/share/keyrings Library/Keychains AppData/*/Microsoft/Credentials AppData/*/gcloud
        .mozilla .config/google-chrome .config/chromium Library/Application?Support/Google/Chrome
        Library/Application?Support/Firefox AppData/*/Google/Chrome AppData/*/Mozilla
        id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk ssh_host_*_key
        /etc/shadow* /etc/gshadow* /proc /dev/fd
    """,
    "configures an MCP client": """
        .mcp.json mcp.json mcp_config.json *mcp_settings.json claude_desktop_config.json .claude.json* ~/.claude
        .claude/settings*.json .codex .gemini opencode.json opencode.jsonc .config/opencode .local/share/opencode
    """,
}
_NEVER_WRITTEN = {
    "is read by a shell as it starts": """
        .profile .bashrc .bashrc.d .bash_profile .bash_login .bash_logout .bash_aliases .zshenv .zprofile .zshrc
        .zlogin .zlogout .cshrc .tcshrc .login .kshrc .envrc .xprofile .xinitrc .xsession* .pam_environment
        .config/fish .config/powershell .config/environment.d Documents/*PowerShell
        /etc/profile* /etc/bash* /etc/zsh* /etc/environment
    """,
    "starts programs by itself": """
        .config/autostart .config/systemd .local/share/systemd Library/LaunchAgents Library/LaunchDaemons
        Start?Menu/Programs/Startup .vscode/tasks.json
        /etc/cron* /var/spool/cron /etc/systemd /etc/init.d /etc/rc.local /etc/xdg/autostart
    """,
    "makes git run programs": ".git .gitconfig .config/git",
}


@dataclass(frozen=True)
class LocalRules:
    """All paths here and in `check` are absolute."""

    home: PurePath
    roots: tuple[PurePath, ...]
    own: tuple[PurePath, ...] = ()
    """Longline's configuration and state, and the keys and secrets that it names."""
    aliases: tuple[tuple[PurePath, PurePath], ...] = ()
    """Where each of `protected_places` really is, and its usual name. Dotfiles are often links into a repository."""

    def check(self, named: PurePath, resolved: PurePath, *, write: bool) -> None:
        if why := self.protection(named, resolved, write=write):
            raise _refusal(named, why, "No setting allows this. Use another path, or ask the user to copy the file.")
        if not any(resolved.is_relative_to(root) for root in self.roots):
            via = "" if resolved == named else f", which leads to {resolved},"
            raise LocalPathNotAllowed(
                printable(f"The local path {named}{via} is outside the folders that transfers may use."),
                printable(f"Allowed: {', '.join(map(str, self.roots)) or 'none'}. The user can add to `local_paths`."),
            )

    def check_own_choice(self, named: PurePath, resolved: PurePath) -> None:
        """For a path that a person typed: it may be anywhere, unless it holds secrets."""
        if why := self.protection(named, resolved, write=False):
            raise _refusal(named, why, "Longline never copies that. Use scp.")

    def protection(self, named: PurePath, resolved: PurePath, *, write: bool) -> str:
        """Why no transfer may touch this path, or ""."""
        if any(_within(resolved, own) for own in self.own):
            return "belongs to Longline's own configuration, keys or state"
        usual = [
            name.joinpath(*resolved.parts[len(real.parts) :]) for real, name in self.aliases if _within(resolved, real)
        ]
        paths = {named, resolved, *usual}
        names = {name for path in paths for name in _names(path) if self._last_names.match(name)}
        for why, pattern in _patterns(write) if names else ():
            if any(self._matches(path, pattern) for path in paths):
                return why
        return ""

    def may_protect(self, name: str) -> bool:
        """A quick test for an entry of a directory that is not protected itself. If false, nor is the entry."""
        return self._last_names.match(_plain(name)) is not None

    def leads_to_protected(self, path: PurePath) -> bool:
        """Whether a link here would decide what a protected path holds, as `.vscode` does for its `tasks.json`."""
        if any(_within(place, path) for place in (*self.own, *(real for real, _ in self.aliases))):
            return True
        name = _plain(path.name)
        return any(
            fnmatchcase(name, parts[count - 1]) and self._matches(path, "/".join(parts[:count]))
            for parts in (pattern.lower().split("/") for _, pattern in _patterns(write=True))
            for count in range(1, len(parts))
        )

    @cached_property
    def _last_names(self) -> re.Pattern[str]:
        patterns = [translate(pattern.lower().rpartition("/")[2]) for _, pattern in _patterns(write=True)]
        places = (*self.own, *(real for real, _ in self.aliases))
        return re.compile("|".join(patterns + sorted(re.escape(_plain(place.name)) + r"\Z" for place in places)))

    def _matches(self, path: PurePath, pattern: str) -> bool:
        names, wanted = _names(path), pattern.lower().split("/")
        if wanted[0] == "~":
            starts: Sequence[int] = [len(self.home.parts)] if _within(path, self.home) else []
        elif wanted[0] == "":
            starts = [2 if names[1:2] == ["private"] else 1]  # macOS keeps /etc and /var there
        else:
            starts = range(len(names))
        wanted = wanted[1:] if wanted[0] in ("~", "") else wanted
        return any(len(names) - at >= len(wanted) and all(map(fnmatchcase, names[at:], wanted)) for at in starts)


def working_folder(cwd: P, home: P) -> P:
    """A client may start the server anywhere, and a folder that contains the whole home is no project."""
    return home / "Downloads" / "longline" if home.is_relative_to(cwd) or cwd == cwd.parent else cwd


def protected_places(home: P) -> list[P]:
    patterns = (pattern.removeprefix("~/") for _, pattern in _patterns(write=True))
    return [home / pattern for pattern in patterns if not pattern.startswith("/") and not {"*", "?"} & set(pattern)]


def _patterns(write: bool) -> Iterator[tuple[str, str]]:
    for why, patterns in (_NEVER | _NEVER_WRITTEN if write else _NEVER).items():
        yield from ((why, pattern) for pattern in patterns.split())


def _names(path: PurePath) -> list[str]:
    return list(map(_plain, path.parts))


def _plain(name: str) -> str:
    """macOS and Windows ignore case; Windows also drops trailing dots and spaces, and reads `:` as a stream's name."""
    return name.casefold().partition(":")[0].rstrip(". ") or name


def _within(path: PurePath, folder: PurePath) -> bool:
    return _names(path)[: len(folder.parts)] == _names(folder)


def _refusal(path: PurePath, why: str, suggestion: str) -> LocalPathNotAllowed:
    return LocalPathNotAllowed(printable(f"The local path {path} is protected: it {why}."), suggestion)
