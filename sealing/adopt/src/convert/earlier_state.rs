//! What a server kept on this machine before it was sealed.

use std::io::Write;
use std::path::{Path, PathBuf};

use sealcask_manifests::catalog::{CatalogEntry, EarlierState};
use sealcask_manifests::{Error, IoContext, Result, Source};
use sealcask_places::{Access, AtomicFile, ensure_private_folder};

pub(super) struct StateFile {
    pub path: PathBuf,
    /// Relative to the sealed server's home.
    in_home: String,
}

/// Newest first. State that one of the entry's `variables` moves is reached through a grant instead.
pub(super) fn find(known: &CatalogEntry, variables: &[&str], home: &Path) -> Vec<StateFile> {
    let is_moved =
        |state: &EarlierState| state.variable.as_ref().is_some_and(|name| variables.contains(&name.as_str()));
    let packages = installed_copies(&known.spec.source, home);
    let mut found = Vec::new();
    for state in known.earlier_state.iter().filter(|state| !is_moved(state)) {
        let in_packages = packages.iter().filter_map(|package| Some(package.join(state.in_package.as_ref()?)));
        let paths = in_packages.chain(state.in_host_home.iter().map(|relative| home.join(relative)));
        found.extend(paths.filter(|path| path.exists()).map(|path| StateFile { path, in_home: state.in_home.clone() }));
    }
    found.sort_by_key(|file| std::cmp::Reverse(file.path.metadata().and_then(|metadata| metadata.modified()).ok()));
    found
}

/// npx keeps a folder for each way that a package was asked for.
fn installed_copies(source: &Source, home: &Path) -> Vec<PathBuf> {
    let Source::Npm(package) = source else { return Vec::new() };
    let configured = ["npm_config_cache", "NPM_CONFIG_CACHE"].into_iter().find_map(std::env::var_os);
    let cache = configured.map_or_else(|| home.join(".npm"), PathBuf::from);
    let folders = std::fs::read_dir(cache.join("_npx")).into_iter().flatten().flatten();
    folders.map(|folder| folder.path().join("node_modules").join(package)).collect()
}

impl StateFile {
    /// Copies it into `server_home`, and tells where. `None` if one is there already.
    pub(super) fn copy_to(&self, server_home: &Path) -> Result<Option<PathBuf>> {
        let target = server_home.join(&self.in_home);
        let not_copied = |why: &str| Error::other(why).help("move that away, and run the command again");
        if !self.path.is_file() {
            return Err(not_copied("it is not a plain file"));
        }
        // The server can write to its home, so a link there could lead anywhere.
        if target.ancestors().take_while(|path| *path != server_home).any(Path::is_symlink) {
            return Err(not_copied("its place in the server's home is a link"));
        }
        target.parent().map_or(Ok(()), ensure_private_folder)?;
        let mut copy = AtomicFile::create(&target, Access::Private)?;
        let mut original = std::fs::File::open(&self.path).cannot("read", &self.path)?;
        std::io::copy(&mut original, &mut copy).and_then(|_| copy.flush()).cannot("write", &target)?;
        Ok(copy.commit_if_absent()?.then_some(target))
    }
}
