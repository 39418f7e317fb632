//! Decides on the JSON-RPC messages between an MCP client and a server. Nothing here does I/O or reads a clock.
//!
//! A [`Guard`] takes the lines of both sides and leaves what is to be sent, logged and recorded in its [`Effects`].
//! A message that it has no reason to change comes out byte for byte.

mod clean;
mod relay;
mod rules;
pub mod wire;

pub use clean::{Changes, Cleaner, LogStream, Outbound, images};
pub use relay::{Effects, Event, Guard, Outcome};
pub use rules::{Kind, Pins, Route, Settings, apps, in_zone, missing_routes};
