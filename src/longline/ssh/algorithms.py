"""Which algorithms are offered to a host: our defaults, changed by ssh_config, then by the host's own entry."""

from fnmatch import fnmatchcase

from asyncssh import compression, encryption, kex, mac, public_key

from longline.config.model import Host
from longline.config.route_model import AlgorithmList
from longline.core.errors import ConfigError
from longline.core.text import printable

_LEGACY = {
    "kex": ("diffie-hellman-group14-sha1", "diffie-hellman-group-exchange-sha1", "diffie-hellman-group1-sha1"),
    "cipher": ("aes128-cbc", "aes192-cbc", "aes256-cbc", "3des-cbc"),
    "serverHostKey": ("ssh-rsa", "ssh-dss"),
    "hmac": ("hmac-sha1", "hmac-sha1-96", "hmac-md5", "hmac-md5-96"),
    "signature": ("ssh-rsa", "ssh-dss"),
}


def _text(names: list[bytes], *, first: tuple[str, ...] = ()) -> list[str]:
    return list(dict.fromkeys([*first, *(name.decode() for name in names if not name.startswith(b"gss-"))]))


_KEYS = _text(public_key.get_certificate_algs() + public_key.get_public_key_algs())
_SUPPORTED = {
    "kex": _text(kex.get_kex_algs()),
    "cipher": _text(encryption.get_encryption_algs()),
    "serverHostKey": _KEYS,
    "hmac": _text(mac.get_mac_algs()),
    "compress": _text(compression.get_compression_algs()),
    "signature": _KEYS,
}
_DEFAULT = {
    "kex": _text(kex.get_default_kex_algs()),
    "cipher": _text(
        encryption.get_default_encryption_algs(), first=("aes128-gcm@openssh.com", "aes256-gcm@openssh.com")
    ),
    "serverHostKey": _text(
        public_key.get_default_certificate_algs() + public_key.get_default_public_key_algs(), first=("ssh-ed25519",)
    ),
    "hmac": _text(mac.get_default_mac_algs()),
    "compress": ["none", "zlib@openssh.com", "zlib"],
    "signature": _text(public_key.get_default_public_key_algs()),
}


def offered(host: Host, kind: str) -> list[str]:
    """The algorithms of one kind, the preferred first."""
    names = _DEFAULT[kind]
    wanted = next((each for each in host.algorithms if each.kind == kind), None)
    if wanted and wanted.from_ssh_config:
        names, wanted = _changed(names, wanted), None
    if host.legacy_algorithms:
        names = names + [name for name in _LEGACY.get(kind, ()) if name in _SUPPORTED[kind] and name not in names]
    return _changed(names, wanted) if wanted else names


def _changed(names: list[str], wanted: AlgorithmList) -> list[str]:
    supported = _SUPPORTED[wanted.kind]

    def refusal(problem: str) -> ConfigError:
        return ConfigError(printable(f"{wanted.origin}: {problem}."), f"Longline supports: {', '.join(supported)}.")

    def expand(patterns: tuple[str, ...]) -> list[str]:
        found = {pattern: [name for name in supported if fnmatchcase(name, pattern)] for pattern in patterns}
        if not wanted.from_ssh_config and not all(found.values()):
            raise refusal("names an algorithm that is not supported")
        return [name for matches in found.values() for name in matches]

    removed = expand(wanted.remove)
    listed = expand(wanted.prepend) + (expand(wanted.only) if wanted.only else names) + expand(wanted.append)
    if not (left := [name for name in dict.fromkeys(listed) if name not in removed]):
        raise refusal("leaves no supported algorithm")
    return left
