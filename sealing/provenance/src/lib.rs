//! Who built a registry's packages, as Sigstore vouches, and the trusted root that this rests on.

mod attestation;
mod recording;
mod trusted_root;

pub use recording::record;
pub use trusted_root::refresh_trusted_root;
