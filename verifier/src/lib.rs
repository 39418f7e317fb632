//! Checks a bundle's signatures, policy and bytes, offline, from any [`BlobSource`].
//!
//! Each step gives a type that only that step can make:
//!
//! | Type | Proves |
//! |---|---|
//! | [`Image`] | The image manifest, the config and the manifest match their hashes and each other |
//! | [`TrustedManifest`] | The signatures and the policy hold |
//! | [`VerifiedRoot`] | A folder holds exactly the manifest's entries, every byte checked. Only on Linux. |
//!
//! A host verifies a bundle like this:
//!
//! ```
//! use sealcask_manifests::Policy;
//! use sealcask_verifier::{Cask, Image, TrustedManifest};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/format-1"))?;
//! let policy = Policy::parse(&std::fs::read("policy.toml")?)?;
//! let cask = Cask::open("hello.cask".as_ref())?;
//! let trusted = TrustedManifest::check(Image::load(&cask, cask.digest())?, &cask, &policy.into())?;
//! trusted.check_contents(&cask)?;
//! assert_eq!(trusted.manifest().name.as_str(), "hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admission;
mod authenticated;
mod cask;
mod config;
mod envelope;
#[cfg(target_os = "linux")]
mod fill;
mod fleet;
mod image;
pub mod keyless;
mod layer;
pub mod oci;
mod policies;
mod signature;
mod source;
mod tar_reader;
mod trusted;
mod workers;

pub use cask::Cask;
#[cfg(target_os = "linux")]
pub use fill::{Shareable, SharedTree, VerifiedRoot, index_of};
pub use fleet::FleetArtifact;
pub use image::Image;
pub use policies::{Policies, PolicyFile};
pub use signature::{Signature, SignedCask};
pub use source::{BlobSource, Pack, copy_blob};
pub use trusted::TrustedManifest;
