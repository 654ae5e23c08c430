"""Wiring and lifetime of the MCP server, and its transports."""
