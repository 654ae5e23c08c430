"""Redacting whatever an action returns or raises."""

import copy
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, TypeVar, cast

from longline.core.errors import LonglineError

T = TypeVar("T")


def masked(value: T, redact: Callable[[str], str]) -> T:
    """The same value, with every string in it redacted."""
    if value is None or isinstance(value, int):
        return value
    result: Any = value
    if isinstance(value, str):
        result = redact(value)
    elif type(value) in (tuple, list):
        result = type(result)([masked(item, redact) for item in result])
    elif isinstance(value, dict):
        result = {masked(key, redact): masked(item, redact) for key, item in value.items()}
    elif isinstance(value, LonglineError):
        result = copy.copy(value)
        result.message, result.suggestion, result.output = map(redact, (value.message, value.suggestion, value.output))
    else:
        old = {name: getattr(value, name) for name in _field_names(result.__class__)}
        if changed := {name: new for name, item in old.items() if (new := masked(item, redact)) is not item}:
            result = replace(result, **changed)
    return cast(T, result)


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind)) if is_dataclass(kind) else ()
