"""The MCP tools by subject, and how results and errors read. A tool translates; the service decides."""
