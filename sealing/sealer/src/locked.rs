//! A spec with its lock.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sealcask_manifests::{Error, IoContext, Lock, Result, Source, Spec, text};
use sealcask_places::{Access, read_if_present, write_atomically};
use toml_edit::DocumentMut;

use crate::project::{MAX_SPEC_BYTES, Project};

/// The folder, beside a shared config, that holds a spec and a lock for each of its bundles.
pub const SPECS_FOLDER: &str = ".sealcask";

#[derive(Clone)]
pub struct Locked {
    pub spec: Spec,
    pub lock: Lock,
    /// See [`Project::base_folder`].
    pub folder: PathBuf,
}

impl Locked {
    /// The project as its own folder has it. Refuses a lock that is not the spec's.
    pub fn of(project: Project) -> Result<Self> {
        Ok(Self { lock: project.fresh_lock()?, folder: project.folder, spec: project.spec })
    }

    /// Like [`Self::of`], for a spec that is kept away from where it is used.
    pub fn read(folder: &Path) -> Result<Self> {
        let project = Project::open(folder)?;
        Ok(Self { folder: project.base_folder(), ..Self::of(project)? })
    }

    /// A spec that is there already keeps its comments. The lock comes last, since it tells whose the folder is.
    pub fn save_in(&self, folder: &Path) -> Result<()> {
        check_no_link_in_checkout(folder)?;
        std::fs::create_dir_all(folder).cannot("make the folder", folder)?;
        let (spec_file, source) = (folder.join(Spec::FILE_NAME), &self.spec.source);
        let edited = read_if_present(&spec_file, MAX_SPEC_BYTES)?.and_then(|old| self.edited_from(&old));
        let spec = edited.map_or_else(|| self.spec.to_text().map(String::into_bytes), Ok)?;
        // An address in it may hold a password.
        let access = if *source == source.without_credentials() { Access::Shared } else { Access::Private };
        write_atomically(&spec_file, &spec, access)?;
        write_atomically(&folder.join(Lock::FILE_NAME), self.lock.to_text()?.as_bytes(), Access::Shared)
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
        if self.spec.shell {
            document["shell"] = toml_edit::value(true);
        }
        self.spec.browser.iter().for_each(|browser| document["browser"] = toml_edit::value(browser.to_string()));
        if Spec::parse(old.text.as_bytes()).ok()?.programs != self.spec.programs {
            document["programs"] = toml_edit::value(toml_edit::Array::from_iter(&self.spec.programs));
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

impl Project {
    /// What the spec's relative paths start from or, as a registry's package has none, whose npm and uv settings apply.
    ///
    /// Without a project's settings, its private package would be looked for in the public registry.
    pub fn base_folder(&self) -> PathBuf {
        let is_named = |folder: &&Path, start: &str| {
            folder.file_name().is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
        };
        let beside_config = self.folder.parent().filter(|specs| is_named(specs, SPECS_FOLDER)).and_then(Path::parent);
        match (&self.spec.source, beside_config) {
            (Source::Path(_) | Source::Binary(_) | Source::Mcpb(_), _) => self.folder.clone(),
            (_, Some(folder)) => folder.parent().filter(|_| is_named(&folder, ".")).unwrap_or(folder).to_owned(),
            (_, None) => std::env::current_dir().unwrap_or_else(|_| self.folder.clone()),
        }
    }
}
