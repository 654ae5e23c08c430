"""Reading the `http` section and `--bind`."""

import re
from collections.abc import Mapping
from typing import Any, get_args

from longline.config import values
from longline.config.access import Bind, Grant, Http, Mode, OAuth, Token, is_safe_url
from longline.config.keys import Key, read_keys
from longline.config.setting import Setting
from longline.core.errors import ConfigError


def public_name(setting: Setting) -> str:
    return values.address(setting).lower()


def _url(setting: Setting) -> str:
    if not is_safe_url(url := _word(setting)):
        raise setting.error("must be an https:// URL", "Plain http:// is taken only for localhost.")
    return url


def _word(setting: Setting) -> str:
    if not re.fullmatch(r"[!#-\[\]-~]+", text := values.line(setting)):
        raise setting.error("must be one word of ASCII, with no quote or backslash", "Correct it.")
    return text


def _required(setting: Setting, table: Mapping[str, Key], *names: str) -> dict[str, Any]:
    """A grant has no defaults, so that a forgotten line or a half-saved file never widens it."""
    found = {field: value for field, value in read_keys(setting.entries(), table).items() if value is not None}
    for name in (*names, "hosts", "mode"):
        if table[name].field not in found:
            raise setting.error(f"needs `{name}`", "Add it. For no limit, write `hosts: ['*']` and `mode: full`.")
    grant = Grant(found.pop("hosts"), found.pop("mode"))
    return found | {"grant": grant}


def tokens(setting: Setting) -> tuple[Token, ...]:
    if "default" in (entries := setting.entries()):
        raise entries["default"].error("this name stands for LONGLINE_TOKEN in the audit", "Rename the token.")
    return tuple(Token(name, **_required(entry, TOKEN_KEYS, "token")) for name, entry in entries.items())


def oauth(setting: Setting) -> OAuth:
    found = OAuth(**_required(setting, OAUTH_KEYS, "issuer", "audience"))
    if not is_safe_url(found.resource or found.audience):
        raise setting.error("needs `resource`, since `audience` is no URL", "Set it to this server's public URL.")
    return found


_GRANT_KEYS = {
    "hosts": Key("hosts", values.list_of(values.line)),
    "mode": Key("mode", values.one_of(*get_args(Mode))),
}
TOKEN_KEYS = {"token": Key("secret", values.secret), **_GRANT_KEYS}
OAUTH_KEYS = {
    "issuer": Key("issuer", _url),
    "audience": Key("audience", _word),
    "resource": Key("resource", _url),
    "jwks_url": Key("jwks_url", _url),
    "scopes": Key("scopes", values.list_of(_word)),
    **_GRANT_KEYS,
}
HTTP_KEYS = {
    "public_name": Key("public_names", lambda setting: (public_name(setting),)),
    "tls_cert": Key("tls_cert", values.existing_file),
    "tls_key": Key("tls_key", values.existing_file),
    "tokens": Key("tokens", tokens),
    "oauth": Key("oauth", oauth),
}


def read_http(setting: Setting) -> Http:
    found = read_keys(setting.entries(), HTTP_KEYS)
    http = Http(**{field: value for field, value in found.items() if value is not None})
    if http.tls_key and not http.tls_cert:
        raise setting.error("has tls_key but no tls_cert", "Add the certificate.")
    return http


def read_bind(text: str | None, port: int | None) -> Bind:
    """`ADDRESS`, `PORT` or `ADDRESS:PORT`, with an IPv6 address in brackets. `port` is MCP_PORT's."""
    found = re.fullmatch(r":?(?P<only>\d+)|(?:\[(?P<six>[^]]+)\]|(?P<name>[^:]*))(?::(?P<port>\d+))?", text or "")
    number = found and (found["only"] or found["port"])
    if not found or (number and (len(number) > 5 or int(number) > 65535)):
        raise ConfigError("--bind: not an address and port.", "Write it as 127.0.0.1:8086, [::1]:8086 or 8086.")
    default = Bind()
    return Bind(found["six"] or found["name"] or default.address, int(number) if number else port or default.port)
