use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use sealcask_manifests::{EntryKind, Layer, Lock, LockedPackage, Manifest, Platform, Sha256};
use sealcask_testkit::{NpmPackage, NpmRegistry, Run, User, tool};
use sealcask_verifier::{Cask, Image};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_sealcask");

pub(crate) fn user() -> User {
    User::sealing(BINARY)
}

/// A user whose npm settings lead to a registry of `packages`, with a spec for `npm:server` that has `keys` too.
pub(crate) fn user_of(packages: impl IntoIterator<Item = NpmPackage>, keys: &str) -> (User, NpmRegistry) {
    let (user, registry) = (user(), NpmRegistry::serving(packages));
    user.write(".npmrc", registry.npmrc());
    write_spec(&user, keys);
    (user, registry)
}

pub(crate) fn write_spec(user: &User, keys: &str) {
    user.write("sealcask.toml", format!("name = 'server'\nsource = 'npm:server'\n{keys}"));
}

pub(crate) fn lock_in(folder: &Path) -> Lock {
    Lock::parse(&fs::read(folder.join("sealcask.lock")).unwrap()).unwrap()
}

/// The app's packages, by their path below `/cask/app`.
pub(crate) fn app_packages(lock: &Lock) -> BTreeMap<&str, &LockedPackage> {
    let app = lock.platforms[&Platform::HOST].packages.iter().filter(|package| package.layer == Layer::App);
    app.map(|package| (package.path.below("/cask/app").unwrap_or_default(), package)).collect()
}

/// What the fixture server said of its tool in the start-up check.
pub(crate) fn described(lock: &Lock) -> &str {
    lock.definitions.tools[0].definition["description"].as_str().unwrap()
}

pub(crate) fn image_of(cask: &Path) -> Image {
    let cask = Cask::open(cask).unwrap();
    Image::load(&cask, cask.digest()).unwrap()
}

/// Each file's hash and whether it is executable, and each link's target, by path below `/cask/app`.
pub(crate) type Listing = BTreeMap<String, String>;

pub(crate) fn app_files(manifest: &Manifest) -> Listing {
    let files = manifest.files.iter().filter_map(|entry| {
        let about = match &entry.kind {
            EntryKind::Folder { .. } => return None,
            EntryKind::File { executable, sha256, .. } => format!("{sha256} {executable}"),
            EntryKind::Link { target } => target.clone(),
        };
        Some((entry.path.below("/cask/app")?.to_owned(), about))
    });
    files.collect()
}

/// Runs the machine's own npm in `folder`, with no script.
pub(crate) fn npm(folder: &Path, args: &[&str]) -> String {
    let mut npm = Command::new(tool("node"));
    npm.arg(tool("npm")).args(args).args(["--ignore-scripts", "--no-audit", "--no-update-notifier"]);
    npm.current_dir(folder).env("npm_config_cache", sealcask_testkit::test_cache().join("npm")).run().succeeds().stdout
}

/// The tree that `npm ci` makes of the package.json in `folder`.
pub(crate) fn tree_of_npm_ci(folder: &Path, before: &str) -> Listing {
    npm(folder, &["install", "--package-lock-only", "--omit-lockfile-registry-resolved=false", "--before", before]);
    npm(folder, &["ci"]);
    let entries = walkdir::WalkDir::new(folder.join("node_modules")).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| !entry.file_type().is_dir() && entry.file_name() != ".package-lock.json");
    let describe = |path: &Path| match fs::read_link(path) {
        Ok(target) => target.display().to_string(),
        Err(_) => {
            let executable = path.metadata().unwrap().permissions().mode() & 0o100 != 0;
            format!("{} {executable}", Sha256::of(&fs::read(path).unwrap()))
        }
    };
    files
        .map(|entry| (entry.path().strip_prefix(folder).unwrap().display().to_string(), describe(entry.path())))
        .collect()
}

#[track_caller]
pub(crate) fn assert_same(ours: &Listing, npms: &Listing) {
    let differing: Vec<_> = ours.keys().chain(npms.keys()).filter(|path| ours.get(*path) != npms.get(*path)).collect();
    assert!(differing.is_empty() && !ours.is_empty(), "these differ from npm's: {differing:#?}");
}
