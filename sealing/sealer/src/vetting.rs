//! What is asked about packages before any of their code runs.

use std::path::Path;

use sealcask_host::refreshed_root;
use sealcask_manifests::{Lock, Manifest, Origin, Provenances, Result, Source, Spec};
use sealcask_verifier::keyless::TrustedRoot;

use crate::sealer::Sealer;

impl Sealer {
    /// Refuses a bundle that holds a package which is known to be malicious.
    pub fn screen_bundle(&self, manifest: &Manifest) -> Result<()> {
        let _working = self.work();
        self.sources()?.vet(manifest.packages.iter().map(|package| &package.purl))
    }

    /// A stranger may have published something malicious under the name of a project of the user's own.
    pub fn screen_lock(&self, spec: &Spec, lock: &Lock) -> Result<()> {
        let is_own = |origin| origin == Origin::Project && matches!(spec.source, Source::Path(_));
        self.sources()?.vet(lock.all_packages().filter(|package| !is_own(package.origin)).map(|package| &package.purl))
    }

    /// A policy's own Sigstore instance counts beside the public one.
    pub(crate) fn provenance_of(
        &self,
        spec: &Spec,
        folder: &Path,
        lock: &Lock,
        previous: Option<&Lock>,
    ) -> Result<Provenances> {
        let roots = || {
            let (policies, public) = (self.host().policies()?, refreshed_root(self.host().places())?);
            let named = policies.files().filter_map(|file| file.trusted_root.as_deref()).map(Some);
            named.chain([public.as_deref()]).map(TrustedRoot::given_or_embedded).collect()
        };
        sealcask_provenance::record(self.sources()?, (spec, folder), lock, previous, roots, &**self.dialogue())
    }
}
