//! Reading the policies that hold on this host.

use std::fs;
use std::path::{Path, PathBuf};

use sealcask_jail::passwd_home;
use sealcask_keys::OwnKey;
use sealcask_manifests::{Error, Policy, Result};
use sealcask_places::{Places, expand_tilde, read_bounded, read_if_present};
use sealcask_verifier::{Policies, PolicyFile};

pub(super) const MAX_POLICY_BYTES: u64 = 16 << 20;

/// The system's policy, the user's, and what the user sealed. One that is there and cannot be read is an error.
pub(crate) fn load_policies(places: &Places) -> Result<Policies> {
    let read = |path: &Path, resolve| {
        read_if_present(path, MAX_POLICY_BYTES)?.map(|bytes| parse(path, &bytes, resolve)).transpose()
    };
    Ok(Policies {
        system: read(Path::new(Places::SYSTEM_POLICY), resolve_for_system)?,
        user: read(&places.user_policy(), resolve_for_user)?,
        own_seals: OwnKey::new(places).seals()?,
    })
}

/// One policy on its own, as `--policy` names it.
pub(crate) fn read_policy_file(path: &Path) -> Result<Policies> {
    let file = parse(path, &read_bounded(path, MAX_POLICY_BYTES)?, resolve_for_user)?;
    Ok(Policies { user: Some(file), ..Policies::default() })
}

fn parse(path: &Path, bytes: &[u8], resolve: fn(&Path) -> Result<PathBuf>) -> Result<PolicyFile> {
    let mut policy = Policy::parse(bytes).map_err(|error| error.in_file(path))?;
    policy.ceiling.locate(path, resolve).map_err(|error| error.in_file(path))?;
    let root_path = policy.trusted_root.as_ref().map(|root| path.with_file_name("").join(root));
    let trusted_root = root_path.map(|root| read_bounded(&root, MAX_POLICY_BYTES)).transpose()?;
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
