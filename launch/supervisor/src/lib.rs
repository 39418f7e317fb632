//! Tend a running server: stdio, network relay, limits, audit log, gateway.

mod audit;
mod caller;
mod events;
mod gateway;
mod launch;
mod limits;
mod mcp;
mod plugs;
mod relay;
mod server;
mod starting;
mod state;

pub use audit::{Audit, AuditEvent, AuditRecord, AuditSummary, Decision, PolicyDigests, Subject};
pub use caller::{Caller, Memory};
pub use gateway::{Gateway, Member};
pub use launch::{Explanation, GrantStore, Plan, Secret, SensitivePaths};
pub use mcp::{ApprovalStore, Console, Launcher, PolicySource, TrustedBundle, check_startup, make_compile_cache};
pub use plugs::{BoundSecret, Broker, Passage, Plugs, StartBroker};
pub use server::{Server, Unsigned};
pub use state::{Holder, Homes, State};
