"""Importing the MCP SDK, which is most of a server's start."""

from importlib import import_module
from types import UnionType
from typing import Any, Union, get_origin

from pydantic import BaseModel, TypeAdapter


def import_sdk() -> None:
    """It declares hundreds of models and unions of them, of which a server uses a few dozen.

    With pydantic's `defer_build`, each is compiled on its first use. Both defaults are restored afterwards.
    """
    eager = TypeAdapter.__init__

    def deferring(adapter: TypeAdapter[Any], kind: Any, **options: Any) -> None:
        if get_origin(kind) in (Union, UnionType):  # unlike a model, a union has no settings of its own
            options.setdefault("config", {"defer_build": True})
        eager(adapter, kind, **options)

    BaseModel.model_config["defer_build"] = True
    TypeAdapter.__init__ = deferring  # type: ignore[method-assign, assignment]
    try:
        import_module("mcp")
    finally:
        TypeAdapter.__init__ = eager  # type: ignore[method-assign]
        del BaseModel.model_config["defer_build"]
