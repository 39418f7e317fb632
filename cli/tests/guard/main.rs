//! The guard, `call`, `approve`, the gateway and the audit log, through the real binary and a real jail.
#![allow(clippy::unwrap_used)]

mod approvals;
mod apps;
mod audit;
mod call;
mod clients;
mod gateway;
mod http;
mod http_clients;
mod http_rig;
mod messages;
mod resources;
mod revisions;
mod revoking;
mod rig;
mod round_trips;
mod sessions;
mod streams;
