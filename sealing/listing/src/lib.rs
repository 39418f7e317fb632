//! How others describe a server: the MCP Registry's `server.json`, and an MCP Bundle's manifest. Nothing here does I/O.

mod draft;
mod mcpb;
mod publishing;
mod server_json;

pub use mcpb::apply_mcpb;
pub use publishing::server_json_of;
pub use server_json::{Listed, ServerJson};
