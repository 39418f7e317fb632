//! `sealcask gateway`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::thread;

use clap::Args;
use sealcask_manifests::{Error, Result};
use sealcask_places::Places;
use sealcask_supervisor::{Gateway, GatewayEntry, GatewayFile, Member};

use super::prepare::Trusted;
use crate::commands::trust::BundleRef;
use crate::output;

#[derive(Args)]
pub(crate) struct GatewayArgs {
    /// The TOML file that names the servers, their grants and the routes between them
    file: PathBuf,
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
    let mut by_bundle: BTreeMap<&str, Vec<&GatewayEntry>> = BTreeMap::new();
    file.entries.iter().for_each(|entry| by_bundle.entry(&entry.bundle).or_default().push(entry));
    let groups: Vec<Vec<&GatewayEntry>> = by_bundle.into_values().collect();
    let share = groups.len().div_ceil(thread::available_parallelism().map_or(1, usize::from));
    let check = |groups: &[Vec<&GatewayEntry>]| -> Result<Vec<Vec<Member>>> {
        groups.iter().map(|entries| members_of_bundle(places, &file.folder, entries)).collect()
    };
    let checked: Result<Vec<_>> = thread::scope(|scope| {
        let threads: Vec<_> = groups.chunks(share).map(|groups| scope.spawn(|| check(groups))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    Ok(checked?.into_iter().flatten().flatten().collect())
}

fn members_of_bundle(places: &Places, folder: &Path, entries: &[&GatewayEntry]) -> Result<Vec<Member>> {
    let about = |entry: &GatewayEntry, error: Error| error.with("server", &entry.name);
    let bundle = locate(&entries[0].bundle, folder).map_err(|error| about(entries[0], error))?;
    let trusted = Trusted::open(places, &bundle).map_err(|error| about(entries[0], error))?;
    let digest = trusted.manifest.digest();
    // An update while the gateway runs must not put another bundle behind the tools that it has listed.
    let bundle = match bundle {
        BundleRef::Installed { name, .. } => BundleRef::Installed { name, digest: Some(digest) },
        other => other,
    };
    let member = |entry: &&GatewayEntry| {
        let listed =
            trusted.launcher(places, &entry.launch, entry.settings.clone()).map_err(|error| about(entry, error))?;
        listed.plan().warnings().iter().for_each(output::warning);
        let (places, bundle, launch, settings) =
            (places.clone(), bundle.clone(), entry.launch.clone(), entry.settings.clone());
        Ok(Member::new(entry, &listed, move || {
            let trusted = Trusted::open(&places, &bundle)?;
            if trusted.manifest.digest() != digest {
                return Err(Error::mismatch(format!("{bundle} was replaced after the gateway started"))
                    .help("start the gateway again"));
            }
            trusted.launcher(&places, &launch, settings.clone())
        }))
    };
    entries.iter().map(member).collect()
}

fn locate(bundle: &str, folder: &Path) -> Result<BundleRef> {
    Ok(match bundle.parse()? {
        BundleRef::File(path) => {
            let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
            BundleRef::File(in_home.unwrap_or_else(|| folder.join(path)))
        }
        other => other,
    })
}
