"""Telling who is calling over HTTP. Nobody is let in without a credential."""

import hmac
from dataclasses import dataclass
from typing import TYPE_CHECKING

from longline.config.access import MIN_TOKEN_CHARS, Grant, Token, is_unguessable
from longline.config.model import Config
from longline.core.errors import ConfigError

if TYPE_CHECKING:
    from longline.server.oauth import Issuer

IDENTITY = "longline.identity"
"""Its key in the ASGI scope."""


@dataclass(frozen=True)
class Identity:
    owner: str
    grant: Grant


class MissingScope(Exception):
    """A valid OAuth token that was not issued for this use."""


class Credentials:
    """Follows the configuration that it is given each time, so a token that was removed stops working at once."""

    def __init__(self) -> None:
        self._issuer: Issuer | None = None

    async def check(self, config: Config) -> None:
        """Raises for a token that can't be read, could be guessed, or is another's too."""
        seen: dict[str, str] = {}
        for token in config.http.tokens:
            value = await token.secret.reveal()
            if len(value) < MIN_TOKEN_CHARS:
                fix = "Make one with: python -c 'import secrets; print(secrets.token_urlsafe())'"
                raise ConfigError(f"{token.secret.origin}: a token needs at least {MIN_TOKEN_CHARS} characters.", fix)
            if seen.setdefault(value, token.name) != token.name:
                raise ConfigError(f"The tokens {seen[value]} and {token.name} are the same.", "Give each its own.")

    def by_path(self, config: Config, path: str) -> Identity | None:
        secret = config.http_path.known() if config.http_path else None
        if secret and is_unguessable(secret) and _same(path.rstrip("/"), secret.rstrip("/")):
            return Identity("secret-path", Grant())
        return None

    async def by_bearer(self, config: Config, bearer: str) -> Identity | None:
        matches = [token for token in config.http.tokens if await _is(token, bearer)]
        if len(matches) == 1:
            return Identity(matches[0].owner, matches[0].grant)
        if (oauth := config.http.oauth) is None:
            return None
        if self._issuer is None or self._issuer.settings != oauth:
            from longline.server.oauth import Issuer

            self._issuer = Issuer(oauth)
        if (claims := await self._issuer.claims(bearer)) is None:
            return None
        scopes = claims.get("scope") or claims.get("scp") or ()
        if not set(oauth.scopes).issubset(scopes.split() if isinstance(scopes, str) else scopes):
            raise MissingScope
        return Identity(f"oauth:{claims['sub']}", oauth.grant)


async def _is(token: Token, bearer: str) -> bool:
    try:
        value = token.secret.known() or await token.secret.reveal()
    except ConfigError:
        return False
    return len(value) >= MIN_TOKEN_CHARS and _same(bearer, value)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))
