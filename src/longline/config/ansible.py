"""Asking Ansible what an inventory holds, so that every format and plugin means what it means to Ansible."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from longline.config.setting import Setting
from longline.config.text_file import Inputs, read_bytes

PATIENCE_S = 60
_DUMP_SSH_OPTIONS = ("ansible-config", "dump", "-t", "connection", "ssh", "--only-changed", "--format=json")


def ask_ansible(path: Path, setting: Setting) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inventory, and what ansible.cfg and the environment set for SSH, by the name of the plugin's option."""
    with ThreadPoolExecutor() as pool:
        listed = pool.submit(_run, setting, "ansible-inventory", f"--inventory={path}", "--list")
        dumped = pool.submit(_run, setting, *_DUMP_SSH_OPTIONS)
    inventory = listed.result()
    return inventory, {option["name"]: option["value"] for each in dumped.result() for option in each.get("ssh", ())}


def inputs_of(path: Path) -> Inputs:
    """The files that Ansible reads. Their folders are listed too, so that no download can add a host's variables."""
    beside = {path if path.is_dir() else path.parent, Path.cwd()}
    roots = [path, Path.cwd() / "ansible.cfg", Path.home() / ".ansible.cfg"]
    roots += [folder / name for folder in beside for name in ("group_vars", "host_vars")]
    files = (file for root in roots for file in (root, *root.rglob("*")) if file.is_file())
    return dict.fromkeys(roots) | {file: read_bytes(file) for file in files if ".git" not in file.parts}


def _run(setting: Setting, name: str, *arguments: str) -> Any:
    program = shutil.which(name) or shutil.which(name, path=os.path.dirname(sys.executable))
    if not program:
        raise setting.error(
            f"needs {name}, which is not on PATH",
            "Install it with `pipx install ansible-core`. An MCP client may need PATH set in its entry for Longline.",
        )
    # Left to itself, Ansible only warns of a file that it can't parse, and lists no hosts.
    env = os.environ | {"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true", "ANSIBLE_ASK_VAULT_PASS": "false"}
    by_hand = f"Run `{' '.join((name, *arguments))}` to see why."  # its messages quote lines, passwords included
    try:
        done = subprocess.run(
            [program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, env=env, timeout=PATIENCE_S
        )
        if not done.returncode:
            return json.loads(done.stdout)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise setting.error(f"{name} gave no usable answer ({type(error).__name__})", by_hand) from None
    if b"vault secrets" in done.stderr or b"Decryption failed" in done.stderr:
        raise setting.error(
            "has a file that is encrypted with Ansible Vault and could not be opened",
            "Set ANSIBLE_VAULT_PASSWORD_FILE, or vault_password_file in ansible.cfg.",
        )
    raise setting.error(f"{name} could not read it", by_hand)
