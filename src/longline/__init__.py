"""Longline: an MCP server through which an AI agent administers hosts over SSH.

The names of `longline.api` are here too. They are imported on first use, since every command starts with this file.
"""

__version__ = "0.1.0"
__all__ = ["Completed", "Copied", "Host", "Hosts", "HostsFailed", "Longline", "Synced", "Written", "connect", "errors"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from longline.api import Completed, Copied, Host, Hosts, HostsFailed, Longline, Synced, Written, connect, errors
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'longline' has no attribute {name!r}")
        import importlib

        return getattr(importlib.import_module("longline.api"), name)
