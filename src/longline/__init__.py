"""Longline: an MCP server through which an AI agent administers hosts over SSH."""

__version__ = "0.1.0"
