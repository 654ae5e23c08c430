"""The typed parts of a host that say how it is reached: jump hosts, a proxy and the algorithms."""

from dataclasses import dataclass, field

from longline.config.setting import Setting
from longline.core.secret import Secret


def endpoint(address: str, port: int) -> str:
    """An address and port as people write them."""
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


@dataclass(frozen=True)
class Jump:
    """Jump hosts as they were written, the nearest first."""

    hops: tuple[str, ...]
    setting: Setting = field(compare=False, repr=False)
    from_ssh_config: bool = False


@dataclass(frozen=True)
class Proxy:
    scheme: str
    """`socks5`, `http` or `https`."""
    address: str
    port: int
    username: Secret | None = None
    password: Secret | None = None
    secrets: tuple[Secret, ...] = ()
    """What to redact: the password, or a token that stands alone as the user, both as written and decoded."""

    def __str__(self) -> str:
        return f"{self.scheme}://{endpoint(self.address, self.port)}"


@dataclass(frozen=True)
class AlgorithmList:
    """A list that replaces the default one, or changes to it. Names may hold wildcards."""

    kind: str
    """One of ALGORITHM_KINDS, or `signature` for the user's key."""
    only: tuple[str, ...] = ()
    append: tuple[str, ...] = ()
    prepend: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    origin: str = field(default="", compare=False)
    from_ssh_config: bool = False
    """Such a list was written for `ssh`, so names that only `ssh` knows are passed over."""
