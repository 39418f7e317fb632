//! From a gateway's file to its members, each checked as a launch of its own is.

use std::collections::BTreeMap;
use std::path::Path;

use rayon::prelude::{IntoParallelRefIterator, ParallelIterator};
use sealcask_manifests::{Error, Name, Result};
use sealcask_options::LaunchOptions;
use sealcask_supervisor::{Gateway, Member};

use crate::bundle_ref::BundleRef;
use crate::gateway_file::GatewayFile;
use crate::host::Host;
use crate::recipe::Recipe;

impl Host {
    /// Checks each bundle once, however many servers use it, and on all cores. It starts nothing.
    pub fn gateway(&self, path: &Path, warn: fn(&str)) -> Result<Gateway> {
        self.gateway_of(GatewayFile::read_any(path)?, path, warn)
    }

    pub(crate) fn gateway_of(&self, file: GatewayFile, path: &Path, warn: fn(&str)) -> Result<Gateway> {
        let mut by_bundle: BTreeMap<&str, Vec<(&Name, &LaunchOptions)>> = BTreeMap::new();
        file.members().for_each(|(name, bundle, options)| by_bundle.entry(bundle).or_default().push((name, options)));
        let checked: Vec<Result<Vec<Member>>> =
            by_bundle.par_iter().map(|(bundle, entries)| self.members(&file.folder, bundle, entries, warn)).collect();
        let members = checked.into_iter().collect::<Result<Vec<_>>>().map_err(|error| error.in_file(path))?;
        Ok(Gateway::new(self.audit(), members.into_iter().flatten().collect(), file.routes, file.max_calls))
    }

    /// `entries` all name the same bundle.
    fn members(
        &self,
        folder: &Path,
        bundle: &str,
        entries: &[(&Name, &LaunchOptions)],
        warn: fn(&str),
    ) -> Result<Vec<Member>> {
        let about = |name: &Name, error: Error| error.with("server", name);
        let reference = BundleRef::written_in(bundle, folder).map_err(|error| about(entries[0].0, error))?;
        let bundle = self.open_trusted(&reference).map_err(|error| about(entries[0].0, error))?;
        let member = |&(name, options): &(&Name, &LaunchOptions)| {
            let (recipe, listed) =
                Recipe::new(self, &reference, &bundle, options).map_err(|error| about(name, error))?;
            listed.plan().warnings().iter().for_each(|warning| warn(warning));
            Ok(Member::new(name.clone(), listed, move || recipe.launcher()))
        };
        entries.iter().map(member).collect()
    }
}
