//! Read and rewrite the server entries in MCP clients' config files.
