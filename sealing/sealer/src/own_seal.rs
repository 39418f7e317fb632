//! Signing with the user's own key, trusting that one digest, and installing.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use sealcask_bundle::{Cask, Names, Store};
use sealcask_keys::OwnKey;
use sealcask_manifests::{IoContext, Policy, PolicyEditor, Result};
use sealcask_places::{Access, AtomicFile, Places};
use sealcask_verifier::{Image, Policies, SignedCask, TrustedManifest};

use super::{Opened, load_policies, sign};
use crate::output;

/// Fails, before any work is done, if a policy would refuse whatever this user seals.
pub(crate) fn check_may_seal(places: &Places) -> Result<()> {
    load_policies(places)?.check_own_seals_allowed()
}

/// Like [`store_own`], and the bundle's name then stands for it.
pub(crate) fn install_own(places: &Places, cask: &Path) -> Result<Image> {
    let (stored, names) = (store_own(places, cask)?, Names::new(places));
    if names.check_no_downgrade(stored.image.manifest()).is_err() {
        let name = &stored.image.manifest().name;
        output::warning(format!("this replaces a newer `{name}`; `sealcask rollback {name}` returns to that"));
    }
    names.bind(&stored.image, None)?;
    Ok(stored.image)
}

/// Makes the bundle in `cask` runnable by its digest. The file stays as it is, and `gc` spares the bundle for as
/// long as the result is held.
pub(crate) fn store_own(places: &Places, cask: &Path) -> Result<Opened> {
    let cask = Cask::open(cask)?;
    let image = Image::load(&cask, cask.digest())?;
    let own = OwnKey::new(places);
    let key = own.ensure()?;
    let source = SignedCask { cask: &cask, signature: &sign::signature_by(&key, &image)? };

    let mut policies = load_policies(places)?;
    let needs_policy = policies.files().next().is_none();
    if needs_policy {
        policies.user = Policies::from(Policy::parse(PolicyEditor::EMPTY)?).user;
    }
    policies.own_seals.insert(image.digest(), key.public_key());
    let trusted = TrustedManifest::check(image.clone(), &source, &policies)?;

    let stored = Store::new(places).install(&trusted, &source)?;
    own.record_seal(image.digest(), key.public_key())?;
    if needs_policy {
        create_empty_policy(&places.user_policy())?;
    }
    Ok(Opened { image, source: Arc::new(stored) })
}

/// With no policy at all, nothing is trusted, not even one's own seals.
fn create_empty_policy(path: &Path) -> Result<()> {
    let mut file = AtomicFile::create(path, Access::Shared)?;
    file.write_all(PolicyEditor::EMPTY).cannot("write", path)?;
    file.commit_if_absent().map(drop)
}
