//! Changing a policy's file.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use sealcask_manifests::{IoContext, PolicyEditor, Result};
use sealcask_places::{Access, AtomicFile, Places, ensure_private_folder, read_if_present, write_atomically};

use crate::host::Host;
use crate::policies::MAX_POLICY_BYTES;

impl Host {
    /// See [`edit_policy`].
    pub fn edit_user_policy<T>(
        &self,
        warn: impl Fn(String),
        change: impl FnOnce(&mut PolicyEditor) -> Result<T>,
    ) -> Result<T> {
        let path = self.places().user_policy();
        let existed = ensure_private_folder(&self.places().config).map(|()| path.exists())?;
        let outcome = edit_policy(&path, change)?;
        if !existed && path.exists() && Path::new(Places::SYSTEM_POLICY).exists() {
            warn(format!(
                "bundles must now pass {} as well as the system's policy, so add the signers that you rely on to it",
                path.display()
            ));
        }
        Ok(outcome)
    }

    /// With no policy at all, nothing is trusted, not even one's own seals.
    pub fn ensure_user_policy(&self) -> Result<()> {
        let path = self.places().user_policy();
        let mut file = AtomicFile::create(&path, Access::Shared)?;
        file.write_all(PolicyEditor::EMPTY).cannot("write", &path)?;
        file.commit_if_absent().map(drop)
    }
}

/// Applies `change`, and saves the policy if that altered it. A policy that is not there starts empty.
pub fn edit_policy<T>(path: &Path, change: impl FnOnce(&mut PolicyEditor) -> Result<T>) -> Result<T> {
    let path = std::path::absolute(path).cannot("find", path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder).cannot("write", &path)?;
    // Editors take turns by the folder, since the file itself is replaced.
    let _turn = File::open(folder).and_then(|open| open.lock().map(|()| open)).cannot("lock", folder)?;
    let existing = read_if_present(&path, MAX_POLICY_BYTES)?;
    let mut editor =
        PolicyEditor::new(existing.as_deref().unwrap_or(PolicyEditor::EMPTY)).map_err(|it| it.in_file(&path))?;
    let before = editor.to_bytes()?;
    let outcome = change(&mut editor)?;
    let after = editor.to_bytes()?;
    if after != before {
        write_atomically(&path, &after, Access::Shared)?;
    }
    Ok(outcome)
}
