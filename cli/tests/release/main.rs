//! Releasing and distributing bundles, with a real registry, cosign, skopeo, runc, syft and actionlint.
#![allow(clippy::unwrap_used)]

mod container;
mod every_write;
mod faults;
mod fleets;
mod gates;
mod hosted;
mod interop;
mod interruptions;
mod keyless;
mod listings;
mod logins;
mod malicious;
mod manual;
mod platforms;
mod provenance;
mod registries;
mod scanning;
mod strangers;
mod support;
mod updates;
