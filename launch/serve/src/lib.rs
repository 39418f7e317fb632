//! Offers a sealed server, or a gateway, over MCP's Streamable HTTP.
//!
//! Each session is the supervisor's usual one, on a thread of its own and at the far end of a socket pair. This crate
//! only decides who may come in, and which HTTP response each line from there belongs to.

mod answer;
mod door;
mod endpoint;
mod mirrored;
mod refusal;
mod service;
mod session;
mod sessions;
mod streams;
mod tokens;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use sealcask_manifests::ByteSize;

pub use service::Service;

pub struct Settings {
    pub address: String,
    pub token_file: Option<PathBuf>,
    pub origins: Vec<String>,
    pub max_sessions: NonZeroUsize,
    pub warm: u8,
    pub idle: Duration,
    pub max_body: ByteSize,
    /// Requests in a second, for each token.
    pub rate: NonZeroU32,
    pub drain: Duration,
    pub warn: fn(&str),
}
