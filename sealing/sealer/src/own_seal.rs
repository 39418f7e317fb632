//! Building for this machine, signing with the user's own key, and trusting that one digest.

use std::sync::Arc;

use sealcask_host::Opened;
use sealcask_jail::Scratch;
use sealcask_keys::ensure_own_key;
use sealcask_manifests::{Platform, Policy, PolicyEditor, Result, Source};
use sealcask_verifier::{Cask, Image, Policies, SignedCask, TrustedManifest};

use crate::home_owners::keep_homes_with_their_owners;
use crate::local_source;
use crate::locked::Locked;
use crate::sealer::Sealer;
use crate::signing::signature_by;

/// A bundle that waits, unsigned and untrusted, for the user's word. Its file has no name, so a kill leaves nothing.
#[derive(Clone)]
pub struct Built {
    pub image: Image,
    cask: Arc<Cask>,
    from: Source,
}

impl Built {
    pub fn opened(&self) -> Opened {
        Opened { image: self.image.clone(), source: self.cask.clone() }
    }
}

impl Sealer {
    /// Finds out, before anything is downloaded, whether this host may seal and can jail.
    pub fn check_possible(&self) -> Result<()> {
        self.host().policies()?.check_own_seals_allowed()?;
        sealcask_jail::probe()
    }

    pub fn build_for_this_host(&self, locked: &Locked) -> Result<Built> {
        self.screen_lock(&locked.spec, &locked.lock)?;
        let scratch = Scratch::new()?;
        let path = scratch.path().join("built.cask");
        let state = local_source::state_of(self.host(), locked);
        let digest = self.build(locked, Platform::HOST, &path)?;
        self.source_states.borrow_mut().extend(state.map(|state| (digest, state)));
        let cask = Arc::new(Cask::open(&path)?);
        Ok(Built { image: Image::load(&*cask, digest)?, cask, from: locked.spec.source.clone() })
    }

    /// Makes the bundle runnable by its digest. Its name does not move.
    pub fn store_own(&self, Built { image, cask, from }: &Built) -> Result<Opened> {
        let (host, key) = (self.host(), ensure_own_key(self.host().places())?);
        let source = SignedCask { cask, signature: &signature_by(&key, image)? };

        let mut policies = host.policies()?;
        let needs_policy = policies.is_absent();
        if needs_policy {
            policies.user = Policies::from(Policy::parse(PolicyEditor::EMPTY)?).user;
        }
        policies.own_seals.insert(image.digest(), key.public_key());
        let trusted = TrustedManifest::check(image.clone(), &source, &policies)?;

        keep_homes_with_their_owners(self, &trusted, from)?;
        let stored = host.store().install_built(&trusted, &source)?;
        host.own_seals().edit(|seals| seals.extend([(image.digest(), key.public_key())]))?;
        if needs_policy {
            host.ensure_user_policy()?;
        }
        // The user is at work on it, and a launch that lasts makes the compile cache too.
        if !(matches!(from, Source::Path(_)) && host.names().get(&image.manifest().name)?.is_some()) {
            self.warm_up(&trusted, &stored);
        }
        Ok(Opened { image: image.clone(), source: Arc::new(stored) })
    }
}
