"""One reader for each kind of value. A reader returns the typed value or says how to write it."""

import ipaddress
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from longline.config.model import LoginStep
from longline.config.setting import Setting
from longline.core.secret import Secret
from longline.core.text import printable
from longline.shell.template import PLACEHOLDER, Template

T = TypeVar("T")

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "1": True, "0": False}
YEAR_S = 365 * 24 * 3600
_POSIX_CLASS = re.compile(
    r"(?<!\\)\[:\^?(al(num|pha)|ascii|blank|cntrl|x?digit|graph|lower|print|punct|space|upper|word):\]"
)
_ASKS_FOR_SECRET = re.compile(r"(?i)assword|assphrase|secret|token|code|\bpin\b|密码")


def shape_of(read: Callable[[Setting], object]) -> dict[str, Any]:
    """The JSON Schema of a reader that was made for one key; schema.py knows those that keys share."""
    return getattr(read, "schema", {})


def _shaped(read: Callable[[Setting], T], **schema: object) -> Callable[[Setting], T]:
    vars(read)["schema"] = schema
    return read


def _matching(setting: Setting, pattern: str, problem: str, fix: str) -> str:
    text = setting.text().strip()
    if not (re.fullmatch(pattern, text) and text.isprintable()):
        raise setting.error(problem, fix)
    return text


def line(setting: Setting) -> str:
    return _matching(setting, ".+", "must be one line of printable text", "Remove line breaks and control characters.")


def prose(setting: Setting) -> str:
    return printable(" ".join(setting.text().split()))


def username(setting: Setting) -> str:
    return _matching(setting, "[^:]+", "is not a user name", "Write the account's name alone, on one line.")


def boolean(setting: Setting) -> bool:
    value = _BOOLEANS.get(setting.text().strip().lower())
    if value is None:
        raise setting.error("must be true or false", "Write true or false.")
    return value


def whole_number(low: int, high: int) -> Callable[[Setting], int]:
    def read(setting: Setting) -> int:
        complaint = f"must be a whole number from {low} to {high}", "Write it in digits alone."
        number = int(_matching(setting, "[0-9]{1,16}", *complaint))
        if not low <= number <= high:
            raise setting.error(*complaint)
        return number

    return _shaped(read, type=["integer", "string"], minimum=low, maximum=high, pattern="^[0-9]+$")


count = whole_number(1, 2**53)
port = whole_number(1, 65535)


def seconds(setting: Setting) -> float:
    complaint = "must be a number of seconds, above 0 and at most a year", "Write it with no unit, such as 30 or 0.5."
    number = float(_matching(setting, r"[0-9]*\.?[0-9]+", *complaint))
    if not 0 < number <= YEAR_S:
        raise setting.error(*complaint)
    return number


def one_of(*choices: str) -> Callable[[Setting], str]:
    def read(setting: Setting) -> str:
        word = setting.text().strip().lower()
        if word not in choices:
            raise setting.error("is not one of its choices", f"Write one of: {', '.join(choices)}.")
        return word

    return _shaped(read, enum=list(choices))


def list_of(
    read: Callable[[Setting], T], kind: Callable[[Iterable[T]], Iterable[T]] = tuple
) -> Callable[[Setting], Iterable[T]]:
    return _shaped(lambda setting: kind(read(item) for item in setting.items()), type="array", items=read)


def address(setting: Setting) -> str:
    text = setting.text().strip()
    if ":" in text:
        bare = text.removeprefix("[").removesuffix("]")
        try:
            ipaddress.IPv6Address(bare)
        except ValueError:
            pass
        else:
            return bare
    return _matching(
        setting,
        r"\w[\w-]{0,62}(\.[\w-]{1,63})*\.?",
        "is not a DNS name or an IP address",
        "Set `host` to the name or address alone: the account goes in `username` and the port in `port`.",
    )


def tag(setting: Setting) -> str:
    return _matching(setting, r"[\w.:/=+@-]+", "is not a tag", "Use letters, digits and . _ - : / = + @ in a tag.")


def program(setting: Setting) -> str:
    fix = "Write one program's name an item. To limit arguments too, use allow_patterns."
    return _matching(setting, r"[^\s,*?]+", "is not a program's name", fix)


def regex(setting: Setting) -> re.Pattern[str]:
    text = setting.text()
    if not text or not text.replace("\t", "").isprintable():
        # In double quotes YAML turns \b into a backspace, and the rule would never match.
        raise setting.error(
            "has a pattern that is empty or holds a control character", "Write it on one line, in single quotes."
        )
    if _POSIX_CLASS.search(text):
        raise setting.error("has a class such as [:space:], which would not match", r"Write \s, \d, \w or a range.")
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise setting.error(
            f"is not a regular expression: {error}", "Correct it, and put it in single quotes."
        ) from None


def remote_folder(setting: Setting) -> str:
    return _matching(setting, "/.*", "must hold absolute paths", "Start each path with /.")


def local_path(setting: Setting) -> Path:
    return setting.folder / os.path.expanduser(line(setting))


def key_file(setting: Setting) -> Path:
    if "PRIVATE KEY" in setting.text():
        raise setting.error("holds a key, not a path", "Save the key in a file, and give that file's path.")
    return existing_file(setting)


def existing_file(setting: Setting) -> Path:
    path = local_path(setting)
    if not os.path.isfile(path):
        raise setting.error(
            f"there is no file at {path}", f"Correct the path. A relative one starts at {setting.folder}."
        )
    return path


def agent(setting: Setting) -> bool | str:
    text = line(setting)
    if text.lower() in _BOOLEANS:
        return boolean(setting)
    if "/" not in text and "\\" not in text:
        raise setting.error("must be true, false or the path of an agent's socket", "Write true for SSH_AUTH_SOCK.")
    return str(local_path(setting))


def fingerprint(setting: Setting) -> str:
    fix = "Write it as `longline check` or `ssh-keygen -lf KEY.pub` prints it: SHA256: and 43 characters."
    return _matching(setting, "SHA256:[A-Za-z0-9+/]{43}=?", "is not a SHA256 fingerprint", fix).rstrip("=")


def secret(setting: Setting) -> Secret:
    if isinstance(setting.value, str):
        return Secret("value", setting.value, setting.origin)
    match list(setting.value.items()) if isinstance(setting.value, dict) else []:
        case [("env", name)]:
            variable = _matching(name, r"[A-Za-z_]\w*", "is not a variable's name", "Write the name alone, with no $.")
            return Secret("env", variable, setting.origin)
        case [("file", path)]:
            return Secret("file", str(local_path(path)), setting.origin)
        case [("command", command)] if command.text().strip() and "\0" not in command.text():
            return Secret("command", command.text(), setting.origin)
    raise setting.error(
        "is not a secret", 'Write the secret in single quotes, or one of {env: NAME}, {file: PATH}, {command: "..."}.'
    )


def login_step(setting: Setting) -> LoginStep:
    """A plain answer is a secret only if its question asks for one: masking a menu's `2` would garble every reply."""
    step = setting.entries()
    if step.keys() != {"expect", "send"}:
        raise setting.error("must have the keys expect and send", "Write a step as {expect: 'Pick one:', send: '2'}.")
    expect, send = regex(step["expect"]), step["send"]
    if send.value in (None, ""):
        return LoginStep(expect, "")
    if isinstance(send.value, str) and not _ASKS_FOR_SECRET.search(expect.pattern):
        return LoginStep(expect, line(send))
    return LoginStep(expect, secret(send))


def template(setting: Setting) -> Template:
    text = line(setting)
    if not PLACEHOLDER.search(text):
        raise setting.error(
            "has no place for the command", "Add <quotedCommand>, as in: sudo -u app sh -c <quotedCommand>"
        )
    return Template(text)
