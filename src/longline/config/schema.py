"""The JSON Schema of servers.yaml, made from the key table. `python -m longline.config.schema` rewrites its file."""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from longline.config import http, routes, values
from longline.config.keys import BINDING_FIELDS, HOST_KEYS, TOP_KEYS, Key
from longline.config.model import Config, Host, Policy
from longline.config.setting import Setting

FILE = Path(__file__).with_name("servers.schema.json")

Schema = dict[str, Any]


def _object(properties: Schema, **more: object) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False, **more}


_TEXT: Schema = {"type": ["string", "number", "boolean"]}  # a scalar keeps its spelling, whatever YAML makes of it
_NAMES: Schema = {"type": ["string", "array", "boolean"], "items": _TEXT}
_SECRET: Schema = {"$ref": "#/definitions/secret"}
_HOST: Schema = {"$ref": "#/definitions/host"}
_ALGORITHMS: Schema = {"anyOf": [_NAMES, _object(dict.fromkeys(("append", "prepend", "remove"), _NAMES))]}
_SHAPES: dict[Callable[[Setting], object], Schema] = {
    values.boolean: {"enum": [True, False, "true", "false", "yes", "no", "on", "off", 1, 0]},
    values.seconds: {"type": ["number", "string"], "exclusiveMinimum": 0, "pattern": r"^[0-9]*\.?[0-9]+$"},
    values.fingerprint: {"type": "string", "pattern": "^SHA256:[A-Za-z0-9+/]{43}=?$"},
    values.remote_folder: {"type": "string", "pattern": "^/"},
    values.template: {"type": "string", "pattern": "<(quotedCommand|command)>"},
    values.secret: _SECRET,
    values.login_step: _object({"expect": _TEXT, "send": _SECRET}, required=["expect", "send"]),
    routes.totp_secret: _SECRET,
    routes.jump: _NAMES,
    routes.algorithms: _object(dict.fromkeys(routes.ALGORITHM_KINDS, _ALGORITHMS)),
}


def render() -> str:
    top = _properties(TOP_KEYS, Config) | {
        "defaults": _HOST,
        "http": _object(
            _properties(http.HTTP_KEYS)
            | {
                "tokens": {"type": ["object", "null"], "additionalProperties": _object(_properties(http.TOKEN_KEYS))},
                "oauth": _object(_properties(http.OAUTH_KEYS), type=["object", "null"]),
            },
            type=["object", "null"],
        ),
        "servers": {"type": ["object", "null"], "additionalProperties": _HOST},
    }
    fetched = _object(dict.fromkeys(("env", "file", "command"), _TEXT), minProperties=1, maxProperties=1)
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Longline's servers.yaml",
        **_object(top, type=["object", "null"]),
        "definitions": {
            "host": _object(_properties(HOST_KEYS, Host, Policy), type=["object", "null"]),
            "secret": {"anyOf": [_TEXT, {"type": "null"}, fetched]},
        },
    }
    return json.dumps(schema, indent=1) + "\n"


def _properties(table: Mapping[str, Key], *models: type) -> Schema:
    defaults = {field.name: field.default for model in models for field in fields(model)}
    properties = {}
    for name, (field, read) in table.items():
        shape = _shape(read) if field in BINDING_FIELDS else _or_blank(_shape(read))
        default = defaults.get(field)
        properties[name] = shape | ({"default": default} if isinstance(default, int | str) and default != "" else {})
    return properties


def _shape(read: Callable[[Setting], object]) -> Schema:
    shape = _SHAPES.get(read) or values.shape_of(read) or _TEXT
    return shape | {"items": _shape(shape["items"])} if callable(shape.get("items")) else shape


def _or_blank(shape: Schema) -> Schema:
    if "enum" in shape:
        return shape | {"enum": [*shape["enum"], None]}
    if kind := shape.get("type"):
        return shape | {"type": [*(kind if isinstance(kind, list) else [kind]), "null"]}
    return shape


if __name__ == "__main__":
    FILE.write_text(render(), encoding="utf-8", newline="\n")
