//! Where things are inside a bundle.

use serde::{Deserialize, Serialize};

use crate::TreePath;

pub const APP: &str = "/cask/app";
/// Where a Python project lies that is packed as a folder, and not as a package.
pub const PROJECT: &str = "/cask/app/project";
pub const RUNTIME: &str = "/cask/runtime";
/// What runs a WASI module. Its first argument is `run`.
pub const WASI_ENGINE: &str = "/cask/runtime/bin/wasmer";
/// The server's `HOME` and working folder.
pub const HOME: &str = "/cask/home";
/// What a package ships in its `writable` folders, by the same paths as below [`WRITABLE_IN_HOME`].
pub const SEEDS: &str = "/cask/app/.sealcask-seeds";
pub const WRITABLE_IN_HOME: &str = "writable";
/// Where a launch puts node's compile cache. No bundle holds it.
pub const COMPILED: &str = "/cask/compiled";
/// Groups of folders of which launches can use one copy: those that many bundles have alike, and the app.
pub const SHAREABLE: [&[&str]; 2] = [&[RUNTIME, "/usr/lib64", "/usr/share/zoneinfo"], &[APP]];
pub const MANIFEST: &str = "/cask/manifest.json";

/// The user id, and the group id, that the server runs as.
pub const USER_ID: u32 = 65532;

/// The image layer that an entry or a package belongs to. The manifest has a fourth layer to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layer {
    Base,
    Runtime,
    App,
}

impl Layer {
    pub const ALL: [Self; 3] = [Self::Base, Self::Runtime, Self::App];

    pub fn of(path: &TreePath) -> Self {
        if path.is_within(APP) {
            Self::App
        } else if path.is_within(RUNTIME) {
            Self::Runtime
        } else {
            Self::Base
        }
    }
}
