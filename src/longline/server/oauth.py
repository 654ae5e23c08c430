"""Checking OAuth access tokens against their issuer's published keys."""

import asyncio
import logging
from contextlib import suppress
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

import httpx2
import jwt

from longline.config.access import OAuth, is_safe_url

log = logging.getLogger(__name__)

ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
KEYS_FOR_S = 300
REFETCH_AFTER_S = 5  # a stranger's made-up key ids must not become a flood of requests to the issuer
CLOCK_SKEW_S = 5


class Issuer:
    def __init__(self, settings: OAuth) -> None:
        self.settings = settings
        self._keys: list[jwt.PyJWK] = []
        self._tried_at = self._fetched_at = -float("inf")
        self._turn = asyncio.Lock()

    async def claims(self, token: str) -> dict[str, Any] | None:
        """Of a token that is signed by the issuer, meant for us and still valid."""
        try:
            key_id = jwt.get_unverified_header(token).get("kid")
        except jwt.PyJWTError:
            return None
        async with self._turn:
            stale = monotonic() - self._fetched_at > KEYS_FOR_S or not self._matching(key_id)
            if stale and monotonic() - self._tried_at > REFETCH_AFTER_S:
                await self._fetch()
        for key in self._matching(key_id):
            with suppress(jwt.PyJWTError, TypeError, ValueError):  # the last two: the key is of another algorithm
                return jwt.decode(
                    token,
                    key.key,
                    ALGORITHMS,
                    audience=self.settings.audience,
                    issuer=self.settings.issuer,
                    leeway=CLOCK_SKEW_S,
                    options={"require": ["exp", "iss", "aud", "sub"]},
                )
        return None

    def _matching(self, key_id: object) -> list[jwt.PyJWK]:
        return [key for key in self._keys if key_id in (None, key.key_id)]

    async def _fetch(self) -> None:
        """While the issuer is down, the keys that it last published stay in use."""
        try:
            async with httpx2.AsyncClient(timeout=5) as client:
                response = await client.get(self.settings.jwks_url or await self._discover(client))
            self._keys = jwt.PyJWKSet.from_dict(response.raise_for_status().json()).keys
            self._fetched_at = monotonic()
        except (httpx2.HTTPError, jwt.PyJWTError, ValueError, AttributeError) as error:
            log.error("Could not fetch the keys of %s: %s", self.settings.issuer, error)
        self._tried_at = monotonic()

    async def _discover(self, client: httpx2.AsyncClient) -> str:
        issuer = self.settings.issuer
        parts = urlsplit(issuer)
        for url in (
            f"{parts.scheme}://{parts.netloc}/.well-known/oauth-authorization-server{parts.path.rstrip('/')}",
            f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        ):
            response = await client.get(url)
            with suppress(ValueError):
                found = response.json() if response.is_success else {}
                if found.get("issuer") == issuer and is_safe_url(keys := str(found.get("jwks_uri"))):
                    return keys
        raise ValueError("it publishes no metadata under exactly that name; correct issuer, or set jwks_url")
