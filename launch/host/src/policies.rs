//! Reading the policies that hold on this host.

use std::fs;
use std::path::{Path, PathBuf};

use sealcask_jail::passwd_home;
use sealcask_manifests::{Error, IdentityPattern, Policy, PublicKey, Result};
use sealcask_places::{Places, expand_tilde, read_bounded, read_if_present};
use sealcask_verifier::{Policies, PolicyFile};

use crate::other_writers;

pub(crate) const MAX_POLICY_BYTES: u64 = 16 << 20;
const MAX_PUBLIC_KEY_BYTES: u64 = 64 << 10;

pub(crate) fn of_system_and_user(places: &Places) -> Result<Policies> {
    let read = |path: &Path, resolve| {
        let bytes = read_if_present(path, MAX_POLICY_BYTES)?;
        bytes.map(|bytes| parse(path, &bytes, resolve, other_writers::check_none)).transpose()
    };
    let system = read(Path::new(Places::SYSTEM_POLICY), resolve_for_system)?;
    let mut user = read(&places.user_policy(), resolve_for_user)?;
    if let Some(file) = user.as_mut().filter(|file| file.policy.trust.iter().any(|rule| !rule.identities.is_empty())) {
        file.trusted_root = file.trusted_root.take().map_or_else(|| refreshed_root(places), |named| Ok(Some(named)))?;
    }
    Ok(Policies { system, user, ..Policies::default() })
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
    policy.ceiling.locate(path, resolve).map_err(|error| error.in_file(path))?;
    let root_path = policy.trusted_root.as_ref().map(|root| path.with_file_name("").join(root));
    let trusted_root =
        root_path.map(|root| check_writers(&root).and_then(|()| read_bounded(&root, MAX_POLICY_BYTES))).transpose()?;
    Ok(PolicyFile { path: Some(path.to_owned()), policy, trusted_root })
}

fn resolve_for_user(path: &Path) -> Result<PathBuf> {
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
