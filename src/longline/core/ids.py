"""Unguessable ids that carry their kind, such as `run-3f9c0a51d2e87b46`."""

import secrets


def new_id(kind: str) -> str:
    return f"{kind}-{secrets.token_hex(8)}"


def kind_of(id_: str) -> str:
    return id_.partition("-")[0]
