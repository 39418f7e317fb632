//! `sealcask gateway`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use rayon::prelude::{IntoParallelRefIterator, ParallelIterator};
use sealcask_manifests::{Error, Name, Result, Sha256};
use sealcask_options::LaunchOptions;
use sealcask_places::{Places, expand_tilde};
use sealcask_supervisor::{Gateway, GatewayFile, Launcher, Member};
use sealcask_verifier::BlobSource;

use super::prepare::{launcher, open_trusted};
use crate::commands::trust::BundleRef;
use crate::output;

#[derive(Args)]
pub(crate) struct GatewayArgs {
    /// The TOML file that names the servers, their grants and the routes between them
    pub(crate) file: PathBuf,
}

impl GatewayArgs {
    pub(super) fn run(self) -> Result<()> {
        let (places, file) = (Places::from_env()?, GatewayFile::read(&self.file)?);
        let members = check_members(&places, &file).map_err(|error| error.in_file(&self.file))?;
        Gateway::new(&places, members, file.routes, file.max_calls).serve()
    }
}

/// Checks each bundle once, however many servers use it, and on all cores.
fn check_members(places: &Places, file: &GatewayFile) -> Result<Vec<Member>> {
    let mut by_bundle: BTreeMap<&str, Vec<(&Name, &LaunchOptions)>> = BTreeMap::new();
    file.members().for_each(|(name, bundle, options)| by_bundle.entry(bundle).or_default().push((name, options)));
    let checked: Vec<Result<Vec<Member>>> = by_bundle
        .par_iter()
        .map(|(bundle, entries)| members_of_bundle(places, &file.folder, bundle, entries))
        .collect();
    Ok(checked.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// `entries` all name the same bundle.
fn members_of_bundle(
    places: &Places,
    folder: &Path,
    bundle: &str,
    entries: &[(&Name, &LaunchOptions)],
) -> Result<Vec<Member>> {
    let about = |name: &Name, error: Error| error.with("server", name);
    let reference = locate(bundle, folder).map_err(|error| about(entries[0].0, error))?;
    let bundle = open_trusted(places, &reference).map_err(|error| about(entries[0].0, error))?;
    let member = |&(name, options): &(&Name, &LaunchOptions)| {
        let listed = launcher(places, &bundle, options).map_err(|error| about(name, error))?;
        listed.plan().warnings().iter().for_each(output::warning);
        let pinned = PinnedServer {
            places: places.clone(),
            reference: reference.clone(),
            digest: bundle.trusted.digest(),
            options: options.clone(),
            _in_use: Arc::clone(&bundle.source),
        };
        Ok(Member::new(name.clone(), options.fresh, &listed, move || pinned.prepare()))
    };
    entries.iter().map(member).collect()
}

/// An update while the gateway runs must not put another bundle behind the tools that it has listed.
struct PinnedServer {
    places: Places,
    reference: BundleRef,
    digest: Sha256,
    options: LaunchOptions,
    /// Held, the bundle is spared by `gc`.
    _in_use: Arc<dyn BlobSource>,
}

impl PinnedServer {
    fn prepare(&self) -> Result<Launcher> {
        let reference = match self.reference.clone() {
            BundleRef::Installed { name, .. } => BundleRef::Installed { name, digest: Some(self.digest) },
            other => other,
        };
        let bundle = open_trusted(&self.places, &reference)?;
        if bundle.trusted.digest() != self.digest {
            return Err(Error::mismatch(format!("{reference} was replaced after the gateway started"))
                .help("start the gateway again"));
        }
        launcher(&self.places, &bundle, &self.options)
    }
}

fn locate(bundle: &str, folder: &Path) -> Result<BundleRef> {
    Ok(match bundle.parse()? {
        BundleRef::File(path) => BundleRef::File(expand_tilde(&path).unwrap_or_else(|| folder.join(path))),
        other => other,
    })
}
