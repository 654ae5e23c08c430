"""Readers for the settings that say how a host is reached."""

import re
from urllib.parse import unquote, urlsplit

from longline.config import values
from longline.config.route_model import AlgorithmList, Jump, Proxy
from longline.config.setting import Setting
from longline.core.secret import Secret

ALGORITHM_KINDS = ("kex", "cipher", "serverHostKey", "hmac", "compress")
_PROXY_PORTS = {"socks": 1080, "socks5": 1080, "socks5h": 1080, "http": 80, "https": 443}
_HOP = re.compile(r"(?:ssh://)?(?:(?P<user>[^:]+)@)?(?P<host>\[[^\]]+\]|[^:@]+)(?::(?P<port>[0-9]+))?")


def jump(setting: Setting) -> Jump:
    hops = _names(setting)
    return Jump(() if [hop.lower() for hop in hops] in (["none"], ["false"]) else hops, setting)


def hop_fields(text: str, setting: Setting) -> dict[str, object]:
    """What `user@host:port` says, by field of Host."""
    parts = _HOP.fullmatch(text)
    if not parts:
        raise setting.error("is not a jump host", "Write a registered host, an ssh_config alias or user@host:port.")
    readers = {
        "host": ("address", values.address),
        "user": ("username", values.username),
        "port": ("port", values.port),
    }
    return {name: read(setting.holding(parts[part])) for part, (name, read) in readers.items() if parts[part]}


def proxy(setting: Setting) -> Proxy | None:
    text = values.line(setting)
    if text.lower() in ("none", "false"):
        return None
    complaint = setting.error(
        "is not a proxy's URL",
        "Write socks5://, http:// or https://, then user:password@ if needed, then host:port. "
        "Percent-encode / ? # @ [ ] and % in the user and password.",
    )
    try:
        url = urlsplit(text)
        port = url.port
        username, password = (unquote(part or "", errors="strict") for part in (url.username, url.password))
    except ValueError:
        raise complaint from None
    if (
        url.scheme not in _PROXY_PORTS
        or not url.hostname
        or port == 0
        or url.path.strip("/") + url.query + url.fragment
    ):
        raise complaint

    def secret(value: str) -> Secret:
        return Secret("value", value, setting.origin)

    hidden = dict.fromkeys([password, url.password] if password else [username, url.username])
    return Proxy(
        "socks5" if url.scheme.startswith("socks") else url.scheme,
        values.address(setting.holding(url.hostname)),
        port or _PROXY_PORTS[url.scheme],
        secret(username) if username else None,
        secret(password) if password else None,
        tuple(secret(value) for value in hidden if value),
    )


def algorithms(setting: Setting) -> tuple[AlgorithmList, ...]:
    return tuple(_algorithm_list(kind, item) for kind, item in _entries(setting, ALGORITHM_KINDS).items())


def _algorithm_list(kind: str, setting: Setting) -> AlgorithmList:
    if not isinstance(setting.value, dict):
        if not (only := _names(setting)):
            raise setting.error("is an empty list", "Name an algorithm, or remove the key.")
        return AlgorithmList(kind, only, origin=setting.origin)
    changes = _entries(setting, ("append", "prepend", "remove"))
    append, prepend, remove = (
        _names(changes[key]) if key in changes else () for key in ("append", "prepend", "remove")
    )
    return AlgorithmList(kind, (), append, prepend, remove, setting.origin)


def _entries(setting: Setting, keys: tuple[str, ...]) -> dict[str, Setting]:
    for key, item in setting.entries().items():
        if key not in keys:
            raise item.error("unknown key", f"The keys here are: {', '.join(keys)}.")
    return setting.entries()


def _names(setting: Setting) -> tuple[str, ...]:
    items = setting.value if isinstance(setting.value, list) else [setting]
    return tuple(name.strip() for item in items for name in values.line(item).split(","))


def totp_secret(setting: Setting) -> Secret:
    """A seed written in the file is checked now; one that is fetched, when it is used."""
    secret = values.secret(setting)
    seed = r"otpauth://totp/\S+|[A-Za-z2-7 -]{8,}=*"
    if secret.kind == "value" and not re.fullmatch(seed, secret.source.strip()):
        raise setting.error(
            "is not a TOTP seed", "Write the base32 seed or the otpauth:// address. A code itself goes in `otp`."
        )
    return secret
