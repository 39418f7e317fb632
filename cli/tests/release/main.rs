//! Releasing and distributing bundles, with a real registry, cosign, skopeo, crun, syft and actionlint.
#![allow(clippy::unwrap_used)]

mod faults;
mod interop;
mod keyless;
mod logins;
mod manual;
mod platforms;
mod registries;
mod support;
