"""The credentials for HTTP that come from outside the config file."""

import os
import secrets
from dataclasses import replace
from pathlib import Path

from longline.config.access import Token, is_unguessable
from longline.config.model import Config
from longline.config.text_file import decoded, read_bytes
from longline.core.secret import Secret

TOKEN_FILE = "http-token"


def with_credentials(config: Config, *, multi: bool) -> Config:
    """Add LONGLINE_TOKEN and mcp-ssh-multi's saved path. If there is then no credential, make a token."""
    http, path = config.http, config.http_path
    saved = Path.home() / ".ssh-mcp" / "secret_path.txt"
    if multi and path is None and saved.is_file():
        path = Secret("value", "/" + decoded(read_bytes(saved), saved).strip().removeprefix("/"), str(saved))
    if "LONGLINE_TOKEN" in os.environ:
        http = replace(http, tokens=(*http.tokens, Token("default", Secret("env", "LONGLINE_TOKEN", "LONGLINE_TOKEN"))))
    if not (http.tokens or http.oauth or (path and is_unguessable(path.known() or ""))):
        file = config.state_dir / TOKEN_FILE
        if not (file.exists() and file.stat().st_size):
            file.touch(0o600)
            file.write_text(secrets.token_urlsafe() + "\n", "ascii")
        http = replace(http, tokens=(Token("default", Secret("file", str(file), str(file))),), generated=file)
    return replace(config, http=http, http_path=path, use_working_folder=False)
