//! Decide on the JSON-RPC messages between a client and a server.
