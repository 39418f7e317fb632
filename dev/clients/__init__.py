"""Has real MCP clients call a server that `adopt` converted. See docs/clients.md."""
