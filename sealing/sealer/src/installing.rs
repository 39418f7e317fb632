//! Installing someone else's bundle, which may ask for more than the one before it.

use sealcask_host::{BundleRef, InstallOptions, Opened};
use sealcask_manifests::{Error, Manifest, Permissions, Result};
use sealcask_review::{ChangeKind, diff};
use sealcask_supervisor::make_compile_cache;
use sealcask_verifier::{BlobSource, TrustedManifest};

use crate::anywhere;
use crate::sealer::Sealer;

impl Sealer {
    /// `introduce` shows what the bundle permits, once it is known to be trusted.
    pub fn install(
        &self,
        bundle: &BundleRef,
        allow_downgrade: bool,
        introduce: impl Fn(&Manifest),
    ) -> Result<TrustedManifest> {
        let origin = if let BundleRef::Registry(reference) = bundle { Some(reference.clone()) } else { None };
        self.install_opened(&anywhere::open(bundle, None, self.dialogue())?, origin, allow_downgrade, introduce)
    }

    pub(crate) fn install_opened(
        &self,
        opened: &Opened,
        origin: Option<String>,
        allow_downgrade: bool,
        introduce: impl Fn(&Manifest),
    ) -> Result<TrustedManifest> {
        let trusted =
            self.host().install(opened, InstallOptions { allow_downgrade, origin }, |trusted, replaced| {
                let new = trusted.manifest();
                introduce(new);
                let Some(digest) = replaced.filter(|digest| *digest != trusted.digest()) else { return Ok(()) };
                let is_wider =
                    match self.host().open(&BundleRef::Installed { name: new.name.clone(), digest: Some(digest) }) {
                        Ok(old) => {
                            let diff = diff(&old.image.manifest().into(), &new.into());
                            let is_wider = diff.kinds().contains(&ChangeKind::Permissions);
                            is_wider.then(|| self.dialogue().show(&diff.to_text())).transpose()?.is_some()
                        }
                        // The store is not trusted, so damage to it must not spare the question.
                        Err(_) => new.permissions != Permissions::default(),
                    };
                if is_wider { self.ask_for_wider(new) } else { Ok(()) }
            })?;
        self.host().store().find(&trusted.digest())?.iter().for_each(|stored| self.warm_up(&trusted, stored));
        Ok(trusted)
    }

    /// A bundle works without its compile cache, and a host may store bundles that it cannot run.
    pub fn warm_up(&self, trusted: &TrustedManifest, source: &dyn BlobSource) {
        if let Err(error) = make_compile_cache(self.host().places(), trusted, source) {
            self.dialogue().note(&format!("it has no compile cache, and so starts more slowly: {}", error.summary()));
        }
    }

    fn ask_for_wider(&self, new: &Manifest) -> Result<()> {
        let (dialogue, problem) =
            (self.dialogue(), format!("this `{}` permits more than the one that is installed", new.name));
        if dialogue.always_agrees()
            || (dialogue.has_terminal() && dialogue.confirm(&format!("Though {problem}, install it?"))?)
        {
            return Ok(());
        }
        Err(Error::refused(problem).help("to accept that, answer yes on a terminal, or pass `--yes`"))
    }
}
