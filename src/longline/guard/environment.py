"""Which assignments leave a read a read."""

import re

from longline.guard.options import names
from longline.guard.paths import SYSTEM_PROGRAM_DIRECTORIES
from longline.guard.values import UNSET

# A variable that is exported reaches the program, so it must be known to be harmless.
_HARMLESS = """
    LANG LANGUAGE TZ TERM COLUMNS LINES NO_COLOR CLICOLOR FORCE_COLOR COLORTERM LS_COLORS GREP_COLORS TIME_STYLE
    TIMEFORMAT BLOCK_SIZE BLOCKSIZE S_TIME_FORMAT S_COLORS MANWIDTH POSIXLY_CORRECT DEBIAN_FRONTEND SYSTEMD_COLORS
    XDG_RUNTIME_DIR GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS PGHOST PGPORT PGUSER PGPASSWORD PGDATABASE PGSSLMODE
    PGCONNECT_TIMEOUT PGAPPNAME MYSQL_PWD MYSQL_HOST REDISCLI_AUTH KUBECONFIG DOCKER_HOST DOCKER_CONTEXT
    COMPOSE_PROJECT_NAME COMPOSE_FILE ETCDCTL_API AWS_PROFILE AWS_REGION AWS_DEFAULT_REGION VAULT_ADDR
    CUDA_VISIBLE_DEVICES PYTHONUNBUFFERED http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY
"""
# One that is only assigned stays in the shell, unless the shell heeds it or it was exported before.
_HEEDED = (
    r"(PATH|path|IFS|ENV|HOME|SHELL|CDPATH|FPATH|PS[0-4]|PROMPT_COMMAND|SHELLOPTS|GLOBIGNORE|EXECIGNORE|HISTFILE|ZDOTDIR"
    r"|VISUAL|BROWSER|GZIP|PSQLRC|(LD_|DYLD_|BASH|GIT_|LESS|PYTHON|PERL|RUBY|NODE_|SSH_|SUDO_|XDG_|GCONV|OPENSSL_).*"
    r"|.*(PAGER|EDITOR|_OPTIONS|_OPTS?|ASKPASS))"
)


def is_harmless(name: str, value: str, exported: bool) -> bool:
    if name in names(_HARMLESS) or name.startswith("LC_"):
        return True
    if name.endswith("PAGER") and value in ("", UNSET, "cat"):
        return True
    if name == "PATH":
        return SYSTEM_PROGRAM_DIRECTORIES.issuperset(value.split(":"))
    if name == "IFS":
        return exported  # as in `IFS=: read`, where it changes no later word
    return not exported and name.isidentifier() and not re.fullmatch(_HEEDED, name)
