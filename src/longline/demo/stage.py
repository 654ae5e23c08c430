"""What the demo runs on: an embedded host with a small web shop's files, and a configuration that names it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from longline.config.load import Sources, load_config
from longline.config.model import Config
from longline.demo.host import EmbeddedHost

DESCRIPTION = "Demo host: its commands run on this machine, as you"


@dataclass(frozen=True)
class Stage:
    host: EmbeddedHost
    config: Config
    local: Path
    file: Path

    def set_reply_after(self, seconds: float) -> None:
        """The server reloads its file before the next call."""
        self.file.write_text(yaml.safe_dump(yaml.safe_load(self.file.read_text()) | {"reply_after": seconds}))


@contextmanager
def open_stage(webs: int = 0) -> Iterator[Stage]:
    """Everything lives in one temporary folder, Longline's state included.

    `webs` is how many more names the host goes by, each with a folder of its own.
    """
    with tempfile.TemporaryDirectory(prefix="longline-demo-") as temporary:
        folder = Path(temporary).resolve()
        local = folder / "local"
        local.mkdir()
        with EmbeddedHost(folder / "host") as host, _longline_home(folder / "longline"):
            _furnish(host.home)
            servers = {"demo": host.entry(description=DESCRIPTION)}
            for name in (f"web{number + 1}" for number in range(webs)):
                (host.home / name).mkdir()
                (host.home / name / "shop.conf").write_text(f"db_pool = {2 if name == 'web3' else 20}\n")
                servers[name] = host.entry(cwd=f"~/{name}", tags=["web"])
            file = folder / "servers.yaml"
            file.write_text(yaml.safe_dump({"servers": servers, "local_paths": [str(local)]}))
            yield Stage(host, load_config(Sources(config_file=file)), local, file)


@contextmanager
def _longline_home(folder: Path) -> Iterator[None]:
    before = os.environ.get("LONGLINE_HOME")
    os.environ["LONGLINE_HOME"] = str(folder)
    try:
        yield
    finally:
        if before is None:
            del os.environ["LONGLINE_HOME"]
        else:
            os.environ["LONGLINE_HOME"] = before


def _furnish(home: Path) -> None:
    shop = home / "shop"
    shop.mkdir()
    (shop / "shop.conf").write_text("workers = 4\ndb_pool = 2\n")
    requests = [f"{number:05} 200 GET /products/{number * 37 % 1000}\n" for number in range(1, 20_001)]
    requests[12_344] = "12345 500 POST /checkout: no free connection, db_pool = 2\n"
    (shop / "access.log").write_text("".join(requests))
