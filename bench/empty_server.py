"""The floor for start-up time: the official SDK's server, with one tool that does nothing."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("empty")


@server.tool()
def nothing() -> None:
    """Does nothing."""


if __name__ == "__main__":
    server.run("stdio")
