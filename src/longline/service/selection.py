"""From what the model wrote in `host` to registered hosts. It can name hosts, never addresses."""

from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase

from longline.config.access import Grant
from longline.config.folders import DEFAULT_FILE
from longline.config.model import Config, Host
from longline.core.errors import HostNotFound, InvalidArgument

MAX_SELECTOR_CHARS = 64_000
MAX_PATTERNS = 64
MAX_PATTERN_CHARS = 255


def select(config: Config, selector: str | None) -> list[Host]:
    """Hosts by name, `web*` or `tag:prod`, joined by commas. A term that matches nothing is an error."""
    hosts = config.hosts
    if not hosts:
        raise HostNotFound("No host is registered.", how_to_register(config))
    if selector and selector in hosts:
        return [hosts[selector]]
    terms = dict.fromkeys(term.strip() for term in (selector or "").split(",") if term.strip())
    if len(selector or "") > MAX_SELECTOR_CHARS or len(terms.keys() - hosts.keys()) > MAX_PATTERNS:
        raise InvalidArgument(f"host takes at most {MAX_SELECTOR_CHARS} characters and {MAX_PATTERNS} patterns.")
    if any(len(term) > MAX_PATTERN_CHARS for term in terms.keys() - hosts.keys()):  # fnmatch is quadratic in `[`
        raise InvalidArgument(f"A pattern in host may have at most {MAX_PATTERN_CHARS} characters.")
    if not terms and len(hosts) > 1:
        raise InvalidArgument("Several hosts are registered, so host is required.", _choices(config, ""))
    chosen: dict[str, Host] = {} if terms else dict(hosts)
    for term in terms:
        found = [hosts[term]] if term in hosts else [host for host in hosts.values() if _matches(host, term)]
        if not found:
            raise HostNotFound(f"No registered host matches {term[:200]!r}.", _choices(config, term[:200]))
        chosen.update((host.name, host) for host in found)
    return list(chosen.values())


def granted(config: Config, grant: Grant) -> Config:
    """The configuration as a caller sees it. Other hosts don't exist for it, not even in suggestions."""
    if "*" in grant.hosts:
        return config
    hosts = {name: host for name, host in config.hosts.items() if any(_matches(host, term) for term in grant.hosts)}
    return replace(config, hosts=hosts)


def how_to_register(config: Config) -> str:
    file = config.files[0] if config.files else config.config_dir / DEFAULT_FILE
    return f"Ask the user to run `longline init`, or to add one under `servers:` in {file}. No tool can add a host."


def _matches(host: Host, term: str) -> bool:
    if term.startswith("tag:"):
        return term.removeprefix("tag:") in host.tags
    return fnmatchcase(host.name, term)


def _choices(config: Config, term: str) -> str:
    names = [*config.hosts, *sorted({f"tag:{tag}" for host in config.hosts.values() for tag in host.tags})]
    if close := get_close_matches(term, names, 3):
        return f"Did you mean {' or '.join(close)}?"
    return f"Registered: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}. ssh_hosts describes them."
