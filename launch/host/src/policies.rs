//! Reading the policies that hold on this host.

use std::fs;
use std::path::{Path, PathBuf};

use sealcask_jail::passwd_home;
use sealcask_manifests::{Error, IdentityPattern, Policy, PublicKey, Result};
use sealcask_places::{Places, expand_tilde, list_folder, read_bounded, read_if_present};
use sealcask_verifier::{Policies, PolicyFile};

use crate::fleet::Fleet;
use crate::other_writers;

pub(crate) const MAX_POLICY_BYTES: u64 = 16 << 20;
const MAX_PUBLIC_KEY_BYTES: u64 = 64 << 10;

/// A file that may hold one of this host's policies.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    System,
    DropIn(PathBuf),
    /// Its revocations.
    Fleet,
    User,
}

impl Place {
    pub(crate) const FIXED: [Self; 3] = [Self::System, Self::Fleet, Self::User];

    pub(crate) fn drop_ins() -> Result<Vec<Self>> {
        // Editors and package managers leave other names beside a file.
        let counts = |path: &PathBuf| {
            path.extension().is_some_and(|it| it == "toml")
                && path.file_name().is_some_and(|it| !it.as_encoded_bytes().starts_with(b"."))
        };
        Ok(list_folder(Places::SYSTEM_POLICIES.as_ref())?.into_iter().filter(counts).map(Self::DropIn).collect())
    }

    pub(crate) fn path(&self, places: &Places) -> PathBuf {
        match self {
            Self::System => Places::SYSTEM_POLICY.into(),
            Self::DropIn(path) => path.clone(),
            Self::Fleet => places.fleet(),
            Self::User => places.user_policy(),
        }
    }

    pub(crate) fn read(&self, places: &Places) -> Result<Option<PolicyFile>> {
        let path = self.path(places);
        if *self == Self::Fleet {
            return Ok(Fleet::read(places)?.map(|fleet| fleet.file.as_policy(&path)));
        }
        let Some(bytes) = read_if_present(&path, MAX_POLICY_BYTES)? else { return Ok(None) };
        let resolve = if *self == Self::User { resolve_for_user } else { resolve_for_system };
        let mut file = parse(&path, &bytes, resolve, other_writers::check_none)?;
        let is_keyless = file.policy.trust.iter().chain(&file.policy.fleet).any(|rule| !rule.identities.is_empty());
        if *self == Self::User && is_keyless && file.trusted_root.is_none() {
            file.trusted_root = refreshed_root(places)?;
        }
        Ok(Some(file))
    }

    pub(crate) fn add_to(&self, policies: &mut Policies, file: PolicyFile) {
        match self {
            Self::User => policies.user = Some(file),
            Self::System => policies.system.push(file),
            _ if !file.policy.trust.is_empty() || file.policy.allow_local_keys.is_some() => policies.system.push(file),
            _ => policies.narrowing.push(file),
        }
    }
}

/// What `trust refresh` last fetched for this user.
pub fn refreshed_root(places: &Places) -> Result<Option<Vec<u8>>> {
    let (path, root) = (places.trusted_root(), read_if_present(&places.trusted_root(), MAX_POLICY_BYTES)?);
    root.map(|root| other_writers::check_none(&path).map(|()| root)).transpose()
}

/// One policy on its own, in place of this host's.
pub fn read_policy_file(path: &Path) -> Result<Policies> {
    let file = parse(path, &read_bounded(path, MAX_POLICY_BYTES)?, resolve_for_user, other_writers::check_mode_alone)?;
    Ok(Policies { user: Some(file), ..Policies::default() })
}

/// In place of this host's: any one of these signers will do. `root` stands in for Sigstore's public trusted root.
pub fn policy_trusting(keys: &[PathBuf], identity: Option<IdentityPattern>, root: Option<&Path>) -> Result<Policies> {
    let keys = keys.iter().map(|path| read_public_key(path)).collect::<Result<_>>()?;
    let policy = Policy::trusting(keys, identity.into_iter().collect());
    let trusted_root = root.map(|path| read_bounded(path, MAX_POLICY_BYTES)).transpose()?;
    Ok(Policies { user: Some(PolicyFile { path: None, policy, trusted_root }), ..Policies::default() })
}

pub fn read_public_key(path: &Path) -> Result<PublicKey> {
    PublicKey::parse(&read_bounded(path, MAX_PUBLIC_KEY_BYTES)?).map_err(|error| error.in_file(path))
}

fn parse(
    path: &Path,
    bytes: &[u8],
    resolve: fn(&Path) -> Result<PathBuf>,
    check_writers: fn(&Path) -> Result<()>,
) -> Result<PolicyFile> {
    check_writers(path)?;
    let mut policy = Policy::parse(bytes).map_err(|error| error.in_file(path))?;
    for ceiling in policy.servers.values_mut().chain([&mut policy.ceiling]) {
        ceiling.locate(path, resolve).map_err(|error| error.in_file(path))?;
    }
    let root_path = policy.trusted_root.as_ref().map(|root| path.with_file_name("").join(root));
    let trusted_root =
        root_path.map(|root| check_writers(&root).and_then(|()| read_bounded(&root, MAX_POLICY_BYTES))).transpose()?;
    Ok(PolicyFile { path: Some(path.to_owned()), policy, trusted_root })
}

pub(crate) fn resolve_for_user(path: &Path) -> Result<PathBuf> {
    let expanded = if path.starts_with("~") { expand_tilde(path).ok_or_else(no_home)? } else { path.to_owned() };
    Ok(without_links(&expanded))
}

/// Users control `HOME` and the links in their home, so neither may move the system's ceiling.
fn resolve_for_system(path: &Path) -> Result<PathBuf> {
    let Ok(in_home) = path.strip_prefix("~") else { return Ok(without_links(path)) };
    Ok(without_links(&passwd_home().ok_or_else(no_home)?).join(in_home))
}

/// A path that does not exist has nothing in it to grant.
fn without_links(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

fn no_home() -> Error {
    Error::other("the ceiling has a path that starts with `~`, and this user has no home").help("write it in full")
}
