//! The formats of sealcask and their strict parsing. Nothing here does I/O.

pub mod about;
pub mod address;
mod address_pattern;
pub mod bounds;
pub mod catalog;
mod ceiling;
mod census;
pub mod credential;
mod definitions;
mod digest;
mod entry;
mod error;
mod grants;
pub mod hidden;
mod identity;
pub mod json;
mod json_shapes;
pub mod labels;
pub mod layout;
mod lock;
mod manifest;
mod name;
mod net_rule;
mod package;
mod package_range;
pub mod pem;
mod permissions;
mod platform;
mod policy;
mod policy_editor;
pub mod programs;
mod provenance;
mod public_key;
mod release;
mod remote_project;
mod revocation;
pub mod secret_host;
pub mod shell;
mod source;
mod spec;
pub mod text;
pub mod token_formats;
pub mod toml_file;
mod tree_path;
mod units;
mod version_set;

pub use about::{About, Need, NeedKind};
pub use address_pattern::AddressPattern;
pub use ceiling::{Ceiling, GuardSwitch};
pub use definitions::{Definitions, Observed, Pinned, Profile, View};
pub use digest::{Blake3, Integrity, Sha256};
pub use entry::{Entry, EntryKind};
pub use error::{Error, ErrorKind, IoContext, Result};
pub use grants::{EnvGrant, Grants, SecretGrant, SecretSource};
pub use identity::IdentityPattern;
pub use layout::Layer;
pub use lock::{Lock, LockedPackage, LockedPlatform, Origin};
pub use manifest::Manifest;
pub use name::{Name, VariableName};
pub use net_rule::{HostPattern, NetRule};
pub use package::{Package, Purl};
pub use package_range::PackageRange;
pub use permissions::{Limits, Permissions, WritablePath};
pub use platform::Platform;
pub use policy::{AuditRules, Policy, SystemLog, TrustRule};
pub use policy_editor::{PolicyEditor, Trustee};
pub use provenance::{Provenance, Provenances};
pub use public_key::{KeyId, PublicKey, Signer};
pub use release::Release;
pub use remote_project::RemoteProject;
pub use revocation::{Revocation, Revoked};
pub use secret_host::{SecretHost, SecretHosts};
pub use source::{Checksum, PlatformBinary, Source};
pub use spec::{Browser, Build, Check, CheckCall, Spec};
pub use tree_path::TreePath;
pub use units::{ByteSize, CutOff, Span};

/// Makes a type read and write as the string that its `FromStr` and `Display` agree on.
macro_rules! serde_as_string {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
                from.deserialize_str($crate::ParseVisitor(std::marker::PhantomData))
            }
        }
    };
}
pub(crate) use serde_as_string;

/// Parses a string where it lies. A manifest has three for each file, and is read at every launch.
struct ParseVisitor<T>(std::marker::PhantomData<T>);

impl<T: std::str::FromStr<Err = Error>> serde::de::Visitor<'_> for ParseVisitor<T> {
    type Value = T;

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("a string")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(|error: Error| E::custom(error.summary()))
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
