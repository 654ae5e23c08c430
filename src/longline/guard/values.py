"""Expanded words are plain strings, in which private-use characters stand for what only the host knows."""

import re

COMPUTED = "\ue000"  # any text
UNSET = "\ue001"  # a variable that may well be unset: empty when looking for harm, any text when proving a read
PLAIN = "\ue002"  # numbers or names, never an option or code: a process id, a date, a host name
DOUBT = "\ue003"  # takes no room: what follows is likely, but a branch or a glob could make it something else
SPLIT = "\ue004"  # takes no room: more words, of any text, may begin here
FOUND = COMPUTED + DOUBT * 2  # after a directory: each and every thing in it, as `find` yields them
DOWNLOAD = COMPUTED * 2 + DOUBT  # any text, fetched from the network
PIPE = "/dev/fd/63"  # what `<(...)` expands to

_DISPLAY = str.maketrans({COMPUTED: "…", UNSET: "…", PLAIN: "…", DOUBT: None, SPLIT: None})


def without_markers(text: str) -> str:
    """Text from outside that holds these characters itself is merely judged as less certain than it is."""
    return text if text.isascii() else re.sub("[\ue000-\ue01f]", COMPUTED, text)


def is_certain(value: str) -> bool:
    """Whether the value holds no text of unknown meaning."""
    return value.isascii() or not (COMPUTED in value or UNSET in value or DOUBT in value or SPLIT in value)


def is_literal(value: str) -> bool:
    return is_certain(value) and PLAIN not in value


def could_be_option(value: str) -> bool:
    if value.isascii():
        return False
    if SPLIT in value or value[0] in (COMPUTED, UNSET, DOUBT):
        return True
    return value[0] == "-" and not is_certain(value.partition("=")[0])


def may_be_several(value: str) -> bool:
    """Whether the value of an option could spill over into further options."""
    return SPLIT in value or (value.startswith(DOUBT) and value.endswith("*"))


def likely(value: str) -> str:
    """The value if every branch was taken and every unset variable is empty."""
    return value if value.isascii() else value.replace(UNSET, "").replace(DOUBT, "").replace(SPLIT, "")


def display(value: str) -> str:
    return value if value.isascii() else value.translate(_DISPLAY)
