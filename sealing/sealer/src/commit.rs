//! The one point at which a name moves to a bundle that was sealed, pulled or returned to.

use sealcask_host::Pin;
use sealcask_manifests::Result;
use sealcask_places::ensure_private_folder;
use sealcask_verifier::Image;

use crate::kept_specs::KeptSpecs;
use crate::local_source;
use crate::locked::Locked;
use crate::sealer::Sealer;

impl Sealer {
    /// Makes the name of `image`, which is in the store, stand for it, if `may_move` still agrees in the names' turn.
    ///
    /// Writing the name is the commit. What comes before is unused until then, and what follows is only a copy.
    pub fn commit(
        &self,
        image: &Image,
        built_from: Option<&Locked>,
        origin: Option<String>,
        may_move: impl FnOnce() -> Result<bool>,
    ) -> Result<()> {
        let (names, kept) = (self.host().names(), KeptSpecs::of(self.host(), &image.manifest().name));
        let turn = names.turn()?;
        if !may_move()? {
            return Ok(());
        }
        if let Some(locked) = built_from {
            ensure_private_folder(&kept.editable)?;
            locked.save_in(&kept.of_bundle(image.digest()))?;
            self.record_source(image, &Pin::of(image))?;
            if let Some(copy) = kept.set_edits_aside(&locked.spec)? {
                self.dialogue().note(&format!("the spec that you had edited is kept as {}", copy.display()));
            }
        }
        turn.bind(image, origin)?;
        built_from.map_or(Ok(()), |locked| locked.save_in(&kept.editable))
    }

    /// Notes that `pin` is what the files give from which `built` was just made.
    pub fn record_source(&self, built: &Image, pin: &Pin) -> Result<()> {
        self.source_states
            .borrow()
            .get(&built.digest())
            .map_or(Ok(()), |state| local_source::record(self.host(), pin, state))
    }
}
