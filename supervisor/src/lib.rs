//! Tend a running server: stdio, network relay, limits, audit log, gateway.

mod events;
mod launch;
mod limits;
mod relay;
mod server;
mod state;

pub use events::Event;
pub use launch::{Explanation, HomeChoice, Launch, Plan, Secret, SensitivePaths};
pub use limits::LimitOverrides;
pub use sealcask_jail::Pipes;
pub use server::{Server, Unsigned};
pub use state::State;
