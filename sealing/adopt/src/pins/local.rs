//! Local sources that have changed, and whether their own servers could have changed them.

use std::path::PathBuf;

use sealcask_host::{Host, Pin};
use sealcask_manifests::{Name, Result};
use sealcask_sealer::{LocalSource, SourceChange};
use serde::Serialize;

use super::pinning::Pinning;

#[derive(Serialize)]
pub struct ChangedSource {
    pub name: Name,
    pub path: String,
}

/// Of the installed bundles, or the one of that name. It is offline, and runs nothing.
pub fn changed_sources(host: &Host, wanted: Option<&Name>) -> Result<Vec<ChangedSource>> {
    let installed = host.names().all()?.into_iter().filter(|(name, _)| wanted.is_none_or(|wanted| name == wanted));
    let changed = installed.filter_map(|(name, binding)| {
        let source = LocalSource::of(host, &Pin { name: name.clone(), digest: binding.digest })?;
        matches!(source.change, SourceChange::Code | SourceChange::Any)
            .then(|| ChangedSource { name, path: source.path.display().to_string() })
    });
    Ok(changed.collect())
}

/// A path that the server `name` may write, or once could, and that holds or lies in what `source` is read from.
pub(super) fn exposure(
    host: &Host,
    name: &Name,
    source: &LocalSource,
    pinnings: &[Pinning],
) -> Result<Option<PathBuf>> {
    let remembered =
        host.allowed(name)?.into_iter().filter(|(_, right)| matches!(right, sealcask_access::Right::Write(_)));
    let remembered = remembered.filter_map(|(_, right)| right.place().map(|place| PathBuf::from(&place.real)));
    let granted = pinnings.iter().flat_map(Pinning::writable).map(|path| path.canonicalize().unwrap_or(path));
    let overlaps =
        |path: &PathBuf| source.folders.iter().any(|folder| folder.starts_with(path) || path.starts_with(folder));
    Ok(host
        .activity(name)
        .map_or(Ok(Vec::new()), |it| it.ever_writable())?
        .into_iter()
        .chain(remembered)
        .chain(granted)
        .find(overlaps))
}
