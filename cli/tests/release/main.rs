//! Releasing and distributing bundles, with a real registry, cosign, skopeo, runc, syft and actionlint.
#![allow(clippy::unwrap_used)]

mod container;
mod every_write;
mod faults;
mod gates;
mod hosted;
mod interop;
mod interruptions;
mod keyless;
mod logins;
mod manual;
mod platforms;
mod registries;
mod support;
mod updates;
