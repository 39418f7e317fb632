//! MCP's stdio transport: lines, JSON that keeps its spelling, and JSON-RPC messages.

mod framing;
mod message;
mod object;
pub mod protocol;
pub(crate) mod tokens;
pub mod write;

pub use framing::{Frame, Framer};
pub use message::{Body, Flaw, Id, Line, Message};
pub use object::{Object, edit, elements, to_value};
