"""Who may call over HTTP, and what each may do."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from longline.core.secret import Secret

Mode = Literal["full", "ask", "readonly", "strict"]

MIN_TOKEN_CHARS = 16
LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1"})


@dataclass(frozen=True)
class Grant:
    hosts: tuple[str, ...] = ("*",)
    """Names, patterns and tags."""
    mode: Mode = "full"
    """Binds on top of each host's own policy."""


@dataclass(frozen=True)
class Token:
    name: str
    secret: Secret
    grant: Grant = Grant()

    @property
    def owner(self) -> str:
        return f"token:{self.name}"


@dataclass(frozen=True)
class OAuth:
    issuer: str
    audience: str
    grant: Grant
    resource: str | None = None
    jwks_url: str | None = None
    scopes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Http:
    public_names: tuple[str, ...] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tokens: tuple[Token, ...] = ()
    oauth: OAuth | None = None
    generated: Path | None = None
    """The file of the token that Longline made, when no credential was configured."""

    def grant_of(self, owner: str) -> Grant:
        """What a caller may do now. One whose credential has been removed has no host."""
        if owner.startswith("oauth:"):
            return self.oauth.grant if self.oauth else Grant(())
        if owner.startswith("token:"):
            return next((token.grant for token in self.tokens if token.owner == owner), Grant(()))
        return Grant()


class Bind(NamedTuple):
    address: str = "127.0.0.1"
    port: int = 8086

    def __str__(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return self.address in LOOPBACK_NAMES or bool(re.fullmatch(r"127\.[0-9.]+", self.address))


def is_unguessable(path: str) -> bool:
    """Whether a URL path looks like at least 22 random characters, rather than like words."""
    return any(map(_looks_random, re.findall(r"[\w-]{22,}", path)))


def _looks_random(part: str) -> bool:
    """Random text falls into scraps of one or two characters where a name falls into words and numbers."""
    mixed = len(re.findall("[0-9]", part)) >= 6 or len(re.findall("[A-Z]", part)) >= 3
    scraps = sum(len(piece) < 3 for piece in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+", part))
    made_by_multi = re.fullmatch(r"private_[\w-]{22}", part)
    return len(set(part)) >= 10 and mixed and bool(scraps >= 3 or made_by_multi)


def is_safe_url(url: str) -> bool:
    """Whether what is fetched from there can be trusted to come from there."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return bool(parts.hostname) and (
        parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK_NAMES)
    )
