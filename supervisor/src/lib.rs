//! Tend a running server: stdio, network relay, limits, audit log, gateway.
