//! Whether a bundle is what its lock says, and what building that lock gives.

use sealcask_manifests::{Error, Lock, Manifest, Result};

use crate::change::Action;
use crate::diff::files::differing;
use crate::{Snapshot, diff};

/// How many lines of a difference go into an error.
const SHOWN: usize = 30;

/// Checks the manifest's own content against the lock. The lock's digest in it is only the builder's claim.
pub fn check_built_from(manifest: &Manifest, lock: &Lock) -> Result<()> {
    let refusal = Error::refused(format!("bundle `{}` was not built from this lock", manifest.name));
    let advice = "build the bundle again, or check out the commit that it was built from";
    let difference = diff(&Snapshot::from(lock), &Snapshot::from(manifest));
    if !difference.is_empty() {
        return Err(refusal
            .with("from the lock to the bundle", first_lines(difference.to_text().lines()))
            .help(advice));
    }
    let digest = lock.digest()?;
    let claims_more = manifest.provenance().iter().any(|(purl, claimed)| lock.provenance.get(purl) != Some(claimed));
    if claims_more || manifest.all_definitions() != lock.definitions || manifest.resolved_as_of != lock.resolved_as_of {
        return Err(refusal.with("cause", "they were resolved or checked at different times").help(advice));
    }
    if manifest.lock_digest != digest {
        return Err(refusal.with("this lock", digest).with("the bundle's lock", manifest.lock_digest).help(advice));
    }
    Ok(())
}

/// Checks that `rebuilt` has the files of `bundle`, and says the same about them.
pub fn check_same_files(bundle: &Manifest, rebuilt: &Manifest) -> Result<()> {
    let refusal = Error::refused(format!("building the lock again does not give bundle `{}`", bundle.name));
    let advice = "check that the project is at the commit that was released, and that sealcask is the same version";
    let lines: Vec<String> = differing(&bundle.files, &rebuilt.files)
        .into_iter()
        .map(|(entry, action)| match action {
            Action::Added => format!("only in the rebuild: {}", entry.path),
            Action::Removed => format!("only in the bundle:  {}", entry.path),
            Action::Changed => format!("differs:             {}", entry.path),
        })
        .collect();
    if !lines.is_empty() {
        return Err(refusal.with("files", first_lines(lines.iter().map(String::as_str))).help(advice));
    }
    if bundle != rebuilt {
        return Err(refusal.with("cause", "the files are the same, but the manifests are not").help(advice));
    }
    Ok(())
}

fn first_lines<'a>(mut lines: impl Iterator<Item = &'a str>) -> String {
    let shown = lines.by_ref().take(SHOWN).collect::<Vec<_>>().join("\n");
    match lines.count() {
        0 => shown,
        rest => format!("{shown}\nand {rest} more"),
    }
}
