//! The one function that turns signed requests, the host's grants and the policy into a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use sealcask_jail::{Home, JailPlan, MAX_PORTS, Program};
use sealcask_manifests::{Ceiling, Error, Grants, Manifest, NetRule, Permissions, Result, layout};
use sealcask_options::LaunchOptions;
use sealcask_places::Places;
use sealcask_verifier::TrustedManifest;

use super::environment::Environment;
use super::host::Host;
use super::{Secret, mounts};
use crate::state::KeptHome;

/// A launch that the policy allows. It can be started any number of times.
#[derive(Clone)]
pub struct Plan {
    pub(crate) trusted: TrustedManifest,
    pub(crate) jail: JailPlan,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) ca_roots: String,
    pub(crate) home: Option<KeptHome>,
}

impl Plan {
    /// Reads the granted secrets, and changes nothing.
    pub fn new(places: &Places, trusted: &TrustedManifest, launch: &LaunchOptions) -> Result<Self> {
        let host = Host::look_up(places, trusted, launch)?;
        let (jail, secrets) = decide(trusted.manifest(), trusted.ceiling(), launch, &host)?;
        Ok(Self {
            trusted: trusted.clone(),
            jail,
            secrets,
            ca_roots: host.ca_roots,
            home: host.home.map(|(home, _)| home),
        })
    }

    /// What the user should be told at this launch.
    pub fn warnings(&self) -> Vec<String> {
        let name = &self.trusted.manifest().name;
        let set_apart = self.home.iter().filter(|home| home.is_set_apart()).map(|_| {
            format!(
                "the first home of `{name}` belongs to another signer or package, so this bundle has a separate one; \
                 `--inherit-state` gives it that home"
            )
        });
        sealcask_jail::shortcomings().into_iter().map(|finding| finding.detail).chain(set_apart).collect()
    }
}

/// Pure: all that it knows of the machine is in `host`.
fn decide(
    manifest: &Manifest,
    ceiling: &Ceiling,
    launch: &LaunchOptions,
    host: &Host,
) -> Result<(JailPlan, Vec<Secret>)> {
    let limits = launch.limits_over(manifest.limits);
    ceiling.check_limits(&limits)?;
    check_grants(ceiling, launch, host)?;
    let grants = mounts::arrange(manifest, host)?;
    if let Some(error) = host.granted.iter().find_map(|grant| grant.unusable.clone()) {
        return Err(error);
    }

    let Environment { variables: mut env, files, secrets } = Environment::compose(manifest, launch, host)?;
    let mut tmp = Path::new("/tmp");
    if grants.iter().any(|grant| grant.inside == tmp) {
        tmp = Path::new(mounts::SPARE_TMP);
        env.entry("TMPDIR".into()).or_insert_with(|| tmp.into());
    }
    let command = manifest.entry_point.iter().chain(&launch.args).map(Into::into).collect();
    let jail = JailPlan {
        program: Program { command, env, limits, home_folders: home_folders(&manifest.permissions) },
        home: host.home.as_ref().map_or(Home::Ephemeral, |(_, folder)| Home::Kept(folder.clone())),
        grants,
        network: network_rules(manifest, launch)?,
        files,
        home_links: home_links(host),
        tmp: tmp.into(),
        working_folder: host.working_folder.clone().unwrap_or_else(|| layout::HOME.into()),
    };
    Ok((jail, secrets))
}

fn check_grants(ceiling: &Ceiling, launch: &LaunchOptions, host: &Host) -> Result<()> {
    let real_paths = |writable: bool| {
        host.granted.iter().filter(|grant| grant.writable == writable).map(|grant| grant.path.real.clone()).collect()
    };
    ceiling.check_grants(&Grants { read: real_paths(false), write: real_paths(true), ..launch.grants() })?;
    if launch.allow_sensitive {
        return ceiling.check_sensitive();
    }
    host.granted.iter().try_for_each(|grant| host.sensitive.check(&grant.path, grant.writable))
}

fn network_rules(manifest: &Manifest, launch: &LaunchOptions) -> Result<BTreeSet<NetRule>> {
    let rules: BTreeSet<NetRule> = manifest.permissions.network.iter().chain(&launch.net).cloned().collect();
    let ports = rules.iter().filter_map(|rule| if let NetRule::To { port, .. } = rule { Some(port) } else { None });
    if ports.collect::<BTreeSet<_>>().len() > MAX_PORTS {
        return Err(Error::malformed(format!("the network rules are past the limit of {MAX_PORTS} distinct ports"))
            .help("name fewer ports; for public hosts, `--net public` names none"));
    }
    Ok(rules)
}

/// The folders that the bundle's `writable` links lead to, or into.
pub(crate) fn home_folders(permissions: &Permissions) -> Vec<PathBuf> {
    let folders = permissions.writable.iter().map(|path| {
        let mut folder = PathBuf::from(path.in_home());
        if !path.is_folder() {
            folder.pop();
        }
        folder
    });
    folders.collect()
}

/// A server that is handed `~/notes` looks for it in its own home.
fn home_links(host: &Host) -> BTreeMap<PathBuf, PathBuf> {
    let is_plain = |path: &&PathBuf| {
        path.file_name().is_some() && path.components().all(|component| matches!(component, Component::Normal(_)))
    };
    let links: BTreeMap<_, _> = (host.granted.iter())
        .filter_map(|grant| Some((grant.below_tilde.as_ref().filter(is_plain)?.clone(), grant.path.spelling.clone())))
        .collect();
    let is_outermost = |link: &Path| !link.ancestors().skip(1).any(|folder| links.contains_key(folder));
    links.clone().into_iter().filter(|(link, _)| is_outermost(link)).collect()
}
