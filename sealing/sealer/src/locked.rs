//! A spec with its lock, and building bundles from them.

use std::cell::OnceCell;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sealcask_manifests::{Error, Lock, Platform, Result, Source, Spec, text};
use sealcask_places::{Access, Places, ensure_private_folder, read_if_present, write_atomically};
use sealcask_sources::Network;
use sealcask_verifier::TrustedManifest;
use toml_edit::DocumentMut;

use super::config_file::{MAX_SIDE_FILE_BYTES, SPECS_FOLDER};
use super::sealed_entry::Pin;
use crate::commands::seal::{Project, Sealer};
use crate::commands::trust::{check_may_seal, load_policies};

#[derive(Clone)]
pub(super) struct Locked {
    pub spec: Spec,
    pub lock: Lock,
    /// See [`base_folder`].
    pub folder: PathBuf,
}

impl Locked {
    /// Refuses a lock that is not the spec's.
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let project = Project::open(folder)?;
        Ok(Self { lock: project.fresh_lock()?, folder: base_folder(&project), spec: project.spec })
    }

    /// A spec that is there already keeps its comments.
    pub(super) fn save_in(&self, folder: &Path) -> Result<()> {
        check_no_link_in_checkout(folder)?;
        let spec_file = folder.join(Spec::FILE_NAME);
        let Some(spec) = read_if_present(&spec_file, MAX_SIDE_FILE_BYTES)?.and_then(|old| self.edited_from(&old))
        else {
            return Project::save(folder, &self.spec, &self.lock);
        };
        write_atomically(&folder.join(Lock::FILE_NAME), self.lock.to_text()?.as_bytes(), Access::Shared)?;
        write_atomically(&spec_file, &spec, Access::Shared)
    }

    /// `old` as this spec, if they differ in nothing but what an update changes.
    fn edited_from(&self, old: &[u8]) -> Option<Vec<u8>> {
        if Spec::parse(old).ok()? == self.spec {
            return Some(old.to_vec());
        }
        let old = text::decode(old).ok()?;
        let mut document: DocumentMut = old.text.parse().ok()?;
        let source = document.get_mut("source")?.as_value_mut()?;
        let decor = source.decor().clone();
        *source = self.spec.source.to_string().into();
        *source.decor_mut() = decor;
        match self.spec.before {
            Some(before) => document["before"] = toml_edit::value(before.to_string()),
            None => drop(document.remove("before")),
        }
        Some(old.encode(&document.to_string())).filter(|new| Spec::parse(new).is_ok_and(|new| new == self.spec))
    }
}

/// Whoever can commit could otherwise have any file of the user's overwritten.
fn check_no_link_in_checkout(folder: &Path) -> Result<()> {
    let Some(specs) = folder.parent().filter(|specs| specs.ends_with(SPECS_FOLDER)) else { return Ok(()) };
    let paths = [specs.to_owned(), folder.to_owned(), folder.join(Spec::FILE_NAME), folder.join(Lock::FILE_NAME)];
    match paths.iter().find(|path| path.is_symlink()) {
        Some(link) => {
            Err(Error::refused("a shared spec is not written through a link").in_file(link).help("remove it"))
        }
        None => Ok(()),
    }
}

/// What a spec's relative paths start from or, as a registry's package has none, whose npm and uv settings apply.
///
/// Without a project's settings, its private package would be looked for in the public registry.
pub(super) fn base_folder(project: &Project) -> PathBuf {
    let is_named = |folder: &&Path, start: &str| {
        folder.file_name().is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
    };
    let beside_config = project.folder.parent().filter(|specs| is_named(specs, SPECS_FOLDER)).and_then(Path::parent);
    match (&project.spec.source, beside_config) {
        (Source::Path(_) | Source::Binary(_), _) => project.folder.clone(),
        (_, Some(folder)) => folder.parent().filter(|_| is_named(&folder, ".")).unwrap_or(folder).to_owned(),
        (_, None) => std::env::current_dir().unwrap_or_else(|_| project.folder.clone()),
    }
}

/// Where bundles wait, unsigned and untrusted, for the user's word. Only the holder of the record's lock may have one.
pub(super) struct Workshop<'a> {
    places: &'a Places,
    sealer: OnceCell<Sealer>,
}

impl<'a> Workshop<'a> {
    pub(super) fn new(places: &'a Places) -> Self {
        Self { places, sealer: OnceCell::new() }
    }

    /// On first use it finds out, before anything is downloaded, whether this host may seal and can jail.
    pub(super) fn sealer(&self) -> Result<&Sealer> {
        if let Some(sealer) = self.sealer.get() {
            return Ok(sealer);
        }
        check_may_seal(self.places)?;
        sealcask_jail::probe()?;
        let sealer = Sealer::new(self.places, Network::Online)?;
        Ok(self.sealer.get_or_init(|| sealer))
    }

    /// Gives the bundle's file, which lasts as long as the workshop.
    pub(super) fn build(&self, locked: &Locked) -> Result<(Pin, PathBuf)> {
        ensure_private_folder(&self.folder())?;
        let cask = self.folder().join(format!("{}.cask", locked.lock.digest()?.hex()));
        let digest = self.sealer()?.build(&locked.spec, &locked.folder, &locked.lock, Platform::HOST, &cask)?;
        Ok((Pin { name: locked.spec.name.clone(), digest }, cask))
    }

    /// It is always the same, so that what a killed run leaves is removed by the next. No name starts with a dot.
    fn folder(&self) -> PathBuf {
        self.places.state.join(".workshop")
    }
}

impl Drop for Workshop<'_> {
    fn drop(&mut self) {
        if self.sealer.get().is_some() {
            let _ = std::fs::remove_dir_all(self.folder());
        }
    }
}

/// The pinned bundle, if it is installed and would be allowed to run.
pub(super) fn open_trusted(places: &Places, pin: &Pin) -> Result<TrustedManifest> {
    pin.bundle().open()?.trust(&load_policies(places)?)
}
