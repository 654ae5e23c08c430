"""Redacting whatever an action returns or raises."""

import copy
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, cast

from longline.core.errors import LonglineError

T = TypeVar("T")


def masked(value: T, redact: Callable[[str], str]) -> T:
    """The same value, with every string in it redacted."""
    result: Any = value
    if isinstance(value, str):
        result = redact(value)
    elif type(value) in (tuple, list):
        result = type(result)(masked(item, redact) for item in result)
    elif isinstance(value, dict):
        result = {masked(key, redact): masked(item, redact) for key, item in value.items()}
    elif isinstance(value, LonglineError):
        result = copy.copy(value)
        result.message, result.suggestion, result.output = map(redact, (value.message, value.suggestion, value.output))
    elif is_dataclass(value) and not isinstance(value, type):
        result = replace(value, **{field.name: masked(getattr(value, field.name), redact) for field in fields(value)})
    return cast(T, result)
