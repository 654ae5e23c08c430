"""Declaring a tool: its function's signature is its schema, and its docstring is its description."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

from mcp import types
from pydantic import TypeAdapter, ValidationError

from longline.config.model import Config
from longline.core.errors import InvalidArgument
from longline.guard.policy import permits
from longline.guard.verdict import Risk

Handler = Callable[..., Awaitable[str | types.CallToolResult]]

_JSON_TYPES: dict[type, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}


@dataclass(frozen=True)
class Arg:
    description: str = ""
    minimum: float | None = None
    maximum: float | None = None
    verbatim: bool = False
    """The value is data, such as a file's content: it may be empty or hold NUL."""


@dataclass(frozen=True)
class Hints:
    read_only: bool = False
    destructive: bool = False
    idempotent: bool = False


READS = Hints(read_only=True, idempotent=True)
CHANGES = Hints(destructive=True)
REPLACES = Hints(destructive=True, idempotent=True)

HostArg = Annotated[str | None, Arg()]


@dataclass(frozen=True)
class _Parameter:
    name: str
    kind: type
    choices: tuple[str, ...]
    arg: Arg
    required: bool

    @classmethod
    def of(cls, parameter: inspect.Parameter) -> "_Parameter":
        hint, arg = parameter.annotation, Arg()
        if get_origin(hint) is Annotated:
            hint, arg = get_args(hint)
        if type(None) in get_args(hint):
            hint = get_args(hint)[0]
        choices = get_args(hint) if get_origin(hint) is Literal else ()
        return cls(parameter.name, str if choices else hint, choices, arg, parameter.default is parameter.empty)

    def schema(self) -> dict[str, Any]:
        extra = {"enum": list(self.choices), "description": self.arg.description}
        return {"type": _JSON_TYPES[self.kind]} | {key: value for key, value in extra.items() if value}

    def absent(self, value: object) -> bool:
        """Clients send null or "" for what the model left out."""
        return value is None or (value == "" and not self.arg.verbatim)

    def convert(self, value: object) -> object:
        try:
            converted = value if type(value) is self.kind else _adapter(self.kind).validate_python(value)
        except ValidationError:
            raise InvalidArgument(f"{self.name} must be of type {_JSON_TYPES[self.kind]}.") from None
        if self.choices and converted not in self.choices:
            raise InvalidArgument(f"{self.name} must be one of {', '.join(self.choices)}.")
        if isinstance(converted, str):
            if "\0" in converted and not self.arg.verbatim:
                raise InvalidArgument(f"{self.name} holds a NUL character.")
        elif isinstance(converted, int | float):
            if self.arg.minimum is not None and not converted >= self.arg.minimum:
                raise InvalidArgument(f"{self.name} must be at least {self.arg.minimum:g}.")
            if self.arg.maximum is not None and not converted <= self.arg.maximum:
                raise InvalidArgument(f"{self.name} must be at most {self.arg.maximum:g}.")
        return converted


@cache
def _adapter(kind: type) -> TypeAdapter[object]:
    """Clients also send numbers and booleans as strings, and a file mode as a number."""
    return TypeAdapter(kind, config={"coerce_numbers_to_str": True, "allow_inf_nan": False})


class Tool:
    def __init__(self, handler: Handler, name: str, title: str, hints: Hints, offered: Callable[[Config], bool]):
        self.handler = handler
        self.name = name
        self.title = title
        self.hints = hints
        self.offered = offered
        parameters = list(inspect.signature(handler).parameters.values())[1:]
        self._parameters = {parameter.name: _Parameter.of(parameter) for parameter in parameters}

    def definition(self) -> types.Tool:
        """Flat, with one type a property: the subset of JSON Schema that every client takes."""
        schema: dict[str, Any] = {
            "type": "object",
            "properties": {name: parameter.schema() for name, parameter in self._parameters.items()},
        }
        if required := [name for name, parameter in self._parameters.items() if parameter.required]:
            schema["required"] = required
        return types.Tool(
            name=self.name,
            title=self.title,
            description=" ".join((self.handler.__doc__ or "").split()),
            input_schema=schema,
            annotations=types.ToolAnnotations(
                read_only_hint=self.hints.read_only,
                destructive_hint=self.hints.destructive,
                idempotent_hint=self.hints.idempotent,
                open_world_hint=True,
            ),
        )

    def parse(self, arguments: Mapping[str, object]) -> dict[str, object]:
        for name in arguments.keys() - self._parameters.keys():
            close = get_close_matches(name[:80], self._parameters, 1)
            raise InvalidArgument(
                f"{self.name} has no argument {name[:80]!r}.",
                f"Did you mean {close[0]}?" if close else f"It takes: {', '.join(self._parameters) or 'nothing'}.",
            )
        parsed = {}
        for name, parameter in self._parameters.items():
            if not parameter.absent(value := arguments.get(name)):
                parsed[name] = parameter.convert(value)
            elif parameter.required:
                raise InvalidArgument(f"{self.name} needs {name}.")
        return parsed


def can_change(config: Config) -> bool:
    """For `offered`: a tool that no host permits only wastes the model's attention."""
    return not config.hosts or any(permits(host.policies, Risk.WRITE) for host in config.hosts.values())


def can_run_unknown(config: Config) -> bool:
    return not config.hosts or any(permits(host.policies, Risk.UNKNOWN) for host in config.hosts.values())


def tool(
    *, title: str, hints: Hints, name: str = "", offered: Callable[[Config], bool] = lambda config: True
) -> Callable[[Handler], Tool]:
    """Declare `async def name(call, ...)` as a tool, listed when `offered` says so."""
    return lambda handler: Tool(handler, name or handler.__name__, title, hints, offered)
