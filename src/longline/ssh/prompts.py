"""Telling what a keyboard-interactive prompt asks for. The password never goes where a code is wanted, or is shown."""

import re
from collections.abc import Sequence
from typing import Literal

Factor = Literal["password", "code"]

_CODE = re.compile(
    r"one.time|\b[th]?otp\b|verification|\btoken\b|\bcode\b|\b[2m]fa\b|factor|authenticator|yubikey|验证码|动态",
    re.IGNORECASE,
)
_PASSWORD = re.compile(r"password|first factor|密码", re.IGNORECASE)


def factors_for(prompts: Sequence[tuple[str, bool]], unsent: set[Factor]) -> list[Factor] | None:
    """The factor that answers each prompt, or None if some prompt has no answer. None is used twice."""
    left = set(unsent)
    factors: list[Factor] = []
    for text, echoed in prompts:
        factor = _asked(re.sub(r"\S+@\S+", "", text), echoed, left)
        if factor not in left or (factor == "password" and echoed):
            return None
        left.remove(factor)
        factors.append(factor)
    return factors


def _asked(text: str, echoed: bool, left: set[Factor]) -> Factor:
    if _CODE.search(re.sub("(?i)first factor", "", text)):
        return "code"
    if _PASSWORD.search(text):
        return "password"
    if "passcode" in text.lower() and "code" in left:
        return "code"
    # A password prompt may be in any language, so it is known by being hidden and coming first.
    return "password" if "password" in left and not echoed else "code"
