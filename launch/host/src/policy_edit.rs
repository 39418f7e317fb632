//! Changing a policy's file.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use sealcask_manifests::{IoContext, PolicyEditor, Result, Sha256};
use sealcask_places::{Access, AtomicFile, FileLock, ensure_private_folder, read_if_present};

use crate::host::Host;
use crate::other_writers;
use crate::policies::{MAX_POLICY_BYTES, Place};

impl Host {
    /// See [`edit_policy`].
    pub fn edit_user_policy<T>(
        &self,
        warn: impl Fn(String),
        change: impl FnOnce(&mut PolicyEditor) -> Result<T>,
    ) -> Result<T> {
        let path = self.places().user_policy();
        ensure_private_folder(&self.places().config)?;
        let (outcome, is_first_rule) = edit_policy(&path, |editor| {
            let had_none = editor.policy()?.trust.is_empty();
            Ok((change(editor)?, had_none && !editor.policy()?.trust.is_empty()))
        })?;
        if is_first_rule && self.policies().is_ok_and(|policies| !policies.system.is_empty()) {
            warn(format!(
                "bundles must now pass {} as well as the system's policy, so add the signers that you rely on to it",
                path.display()
            ));
        }
        Ok(outcome)
    }

    /// A file that is none of this host's policies is only a draft of one.
    fn record_edit(&self, real: &Path, text: &[u8], changes: &[String]) {
        let ours =
            Place::FIXED.into_iter().chain(Place::drop_ins().unwrap_or_default()).map(|it| it.path(self.places()));
        let known_as = ours.into_iter().find(|path| fs::canonicalize(path).ok() == fs::canonicalize(real).ok());
        if let Some(file) = known_as {
            self.audit().policy_was_edited(file.display().to_string(), Sha256::of(text), changes.to_vec());
        }
    }

    /// With no policy at all, nothing is trusted, not even one's own seals.
    pub fn ensure_user_policy(&self) -> Result<()> {
        draft(&self.places().user_policy(), PolicyEditor::EMPTY)?.commit_if_absent().map(drop)
    }
}

/// Applies `change`, and saves the policy if that altered it. A policy that is not there starts empty.
pub fn edit_policy<T>(path: &Path, change: impl FnOnce(&mut PolicyEditor) -> Result<T>) -> Result<T> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).cannot("find", path)?;
    let folder = path.parent().unwrap_or(&path);
    DirBuilder::new().recursive(true).mode(0o755).create(folder).cannot("write", &path)?;
    // Editors take turns by the folder that it really is in, since the file itself is replaced.
    let _turn = FileLock::on(File::open(folder).cannot("lock", folder)?, folder)?;
    let existing = read_if_present(&path, MAX_POLICY_BYTES)?;
    if existing.is_some() {
        other_writers::check_mode_alone(&path)?;
    }
    let mut editor =
        PolicyEditor::new(existing.as_deref().unwrap_or(PolicyEditor::EMPTY)).map_err(|it| it.in_file(&path))?;
    let before = editor.to_bytes()?;
    let outcome = change(&mut editor)?;
    let after = editor.to_bytes()?;
    if after != before {
        draft(&path, &after)?.commit()?;
        // A user with no home has no log.
        Host::of_this_user().iter().for_each(|host| host.record_edit(&path, &after, editor.changes()));
    }
    Ok(outcome)
}

/// Only its owner can write it, whatever the umask.
fn draft(path: &Path, bytes: &[u8]) -> Result<AtomicFile> {
    let mut draft = AtomicFile::create(path, Access::Shared)?;
    let closed = draft.file().metadata().map(|found| Permissions::from_mode(found.mode() & 0o755));
    closed
        .and_then(|mode| draft.file().set_permissions(mode))
        .and_then(|()| draft.write_all(bytes))
        .cannot("write", path)?;
    Ok(draft)
}
