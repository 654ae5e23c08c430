"""User certificates. They are read at each login, since many last only hours."""

import copy
import time
from collections.abc import Sequence
from pathlib import Path

import asyncssh


def certified(path: Path, pairs: Sequence[asyncssh.SSHKeyPair]) -> tuple[asyncssh.SSHKeyPair | None, str]:
    """The one of `pairs` that the certificate is for, now carrying it; and what is wrong with the certificate."""
    try:
        certificate = asyncssh.import_certificate(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except OSError as error:
        return None, f"cannot be read: {error.strerror}"
    except ValueError:
        return None, "is damaged or is not a certificate"
    for pair in pairs:
        if pair.public_data == certificate.key.public_data:
            carrying = copy.copy(pair)
            carrying.set_certificate(certificate)
            return carrying, _lapse(certificate)  # offered all the same: the host's clock decides
    return None, "is for a key that is not at hand"


def _lapse(certificate: asyncssh.SSHCertificate) -> str:
    now = time.time()
    start, end = getattr(certificate, "_valid_after", 0), getattr(certificate, "_valid_before", now)
    if now > end:
        return f"expired at {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(end))}"
    return "is not valid yet" if now < start else ""
