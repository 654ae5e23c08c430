"""Give an agent in this process Longline's tools, with no child process and no socket.

python examples/embed_server.py servers.yaml web1
"""

import asyncio
import sys

from mcp import Client
from mcp.types import TextContent

import longline


async def main(config_file: str, host: str) -> None:
    async with longline.connect(config_file) as ssh, Client(ssh.mcp_server()) as client:
        print(*(tool.name for tool in (await client.list_tools()).tools))
        reply = await client.call_tool("ssh_inspect", {"host": host, "command": "uname -s"})
        print(*(block.text for block in reply.content if isinstance(block, TextContent)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
