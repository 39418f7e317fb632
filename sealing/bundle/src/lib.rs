//! Writes the reproducible OCI image, and keeps the store.

mod archive;
mod export;
mod gzip;
mod layer_tar;
mod names;
mod store;
mod write;

pub use export::export;
pub use names::{Binding, Names};
pub use sealcask_verifier::Cask;
pub use store::{Collected, Store, Stored};
pub use write::write;
