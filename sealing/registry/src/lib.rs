//! Pushes bundles to OCI registries and reads them back.
//!
//! A registry is not trusted: a [`Repository`] is one more `BlobSource`, and the verifier checks what it gives.

mod attach;
mod credentials;
mod download;
mod http;
mod login;
mod mirror;
mod platforms;
mod push;
mod reference;
mod referrers;
mod refusal;
mod repository;
mod versions;

pub use push::{Outgoing, Pushed};
pub use reference::Reference;
pub use repository::{Access, Repository};

/// Shows the user something that went wrong without stopping the work.
pub type Warn = std::sync::Arc<dyn Fn(&str) + Send + Sync>;
