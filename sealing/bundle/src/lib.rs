//! Writes the reproducible OCI image.

mod archive;
mod export;
mod gzip;
mod layer_tar;
mod write;

pub use export::export;
pub use write::{Prepacked, write, write_reusing};
