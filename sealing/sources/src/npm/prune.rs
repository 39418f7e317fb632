//! Leaving out what node never reads. Each running server holds its whole root in memory.

use sealcask_manifests::{Origin, Result};

use super::app::App;

const TYPES_AND_MAPS: [&str; 9] =
    [".d.ts", ".d.mts", ".d.cts", ".d.ts.map", ".d.mts.map", ".d.cts.map", ".js.map", ".mjs.map", ".cjs.map"];

/// With one of these in the app, declarations are data.
const COMPILERS: [&str; 4] = ["typescript", "@ts-morph/common", "@typescript/native-preview", "@typescript/vfs"];

impl App {
    /// Removes dependencies' type declarations and source maps. The server's own files and the project's all stay.
    pub(super) fn prune(&mut self, server: &str) -> Result<()> {
        if self.packages.values().flatten().any(|package| COMPILERS.contains(&package.purl.name.as_str())) {
            return Ok(());
        }
        let mut unread = Vec::new();
        for (location, copies) in &self.packages {
            if location != server && copies.iter().all(|package| package.origin != Origin::Project) {
                let files = self.files_of(&self.tree, location)?.into_iter().map(|(path, _)| path);
                unread.extend(
                    files.filter(|path| TYPES_AND_MAPS.iter().any(|ending| path.as_str().ends_with(ending))).cloned(),
                );
            }
        }
        for path in unread {
            self.tree.remove(path.as_str());
            for folder in std::iter::successors(path.parent(), |folder| folder.parent()) {
                if self.tree.below(folder.as_str()).next().is_some() {
                    break;
                }
                self.tree.remove(folder.as_str());
            }
        }
        Ok(())
    }
}
