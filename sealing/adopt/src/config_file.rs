//! A client's config on this machine: reading it, what surrounds its entries, and the one way that it is written.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use sealcask_clients::{Config, Dialect, Entry, EnvFile, Folders, Local, Location, Surroundings, Unparsable};
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Error, IoContext, Name, Result};
use sealcask_places::{Access, AtomicFile, client_configs, read_file, read_if_present};
use sealcask_sealer::SPECS_FOLDER;
use similar::TextDiff;

/// `~/.claude.json` holds history too, and can grow to tens of megabytes.
pub(crate) const MAX_CONFIG_BYTES: u64 = 256 << 20;
pub(crate) const MAX_SIDE_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(crate) struct ConfigFile {
    /// Absolute. The file itself may be a link.
    pub path: PathBuf,
    pub config: Config,
    pub is_shared: bool,
    location: Location,
    folders: Folders,
}

pub(crate) fn this_users_folders() -> Result<Folders> {
    let real = |folder: PathBuf| folder.canonicalize().unwrap_or(folder);
    let home = std::env::home_dir().filter(|home| home.is_absolute());
    let home = home.ok_or_else(|| Error::other("cannot tell where this user's home is").help("set HOME"))?;
    Ok(Folders {
        home: real(home),
        variables: own_variables(),
        current: std::env::current_dir().cannot("find", "the current folder")?,
    })
}

/// The configs that exist where clients look, for this user and in this folder. One with several paths comes once.
pub(crate) fn discover() -> Result<Vec<PathBuf>> {
    let (mut seen, mut found) = (BTreeSet::new(), existing(&this_users_folders()?));
    // Of these, only a few name servers.
    let is_plain = |path: &Path| {
        let is_side_file = path.ends_with("settings.json") && path.parent().is_some_and(|it| it.ends_with(".claude"));
        let may_be_plain =
            is_side_file || path.ends_with("plugin.json") || path.extension().is_some_and(|it| it == "md");
        may_be_plain && ConfigFile::open(path).is_ok_and(|file| file.config.entries().is_empty())
    };
    found.retain(|path| path.canonicalize().is_ok_and(|real| seen.insert(real)) && !is_plain(path));
    Ok(found)
}

fn existing(folders: &Folders) -> Vec<PathBuf> {
    folders.candidates().iter().flat_map(|pattern| client_configs::find(pattern)).collect()
}

impl ConfigFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Self::read(path).map_err(|unparsable| unparsable.error)
    }

    /// Like [`Self::open`], with the line of any mistake.
    pub(crate) fn read(path: &Path) -> Result<Self, Unparsable> {
        let whole_file = |error| Unparsable { line: 1, error };
        let config = Config::parse(path, &read_file(path, MAX_CONFIG_BYTES).map_err(whole_file)?)?;
        let folders = this_users_folders().map_err(whole_file)?;
        let (path, location) = locate(path, &folders).map_err(whole_file)?;
        Ok(Self { path, config, is_shared: location.project.is_some(), location, folders })
    }

    /// Whether it may start servers in a way that we do not know.
    pub(crate) fn is_not_understood(&self) -> bool {
        self.config.is_foreign() && (!self.location.is_known || self.config.names_a_launcher())
    }

    /// Whether it lies where a client keeps this user's own settings.
    pub(crate) fn is_users_own(&self) -> bool {
        self.location.is_known && self.checkout().is_none()
    }

    /// The path as short as it can be shown.
    pub(crate) fn label(&self) -> String {
        self.shorten(&self.path)
    }

    pub(crate) fn shorten(&self, path: &Path) -> String {
        let Folders { home, current, .. } = &self.folders;
        let short = match (path.strip_prefix(current), path.strip_prefix(home)) {
            (Ok(relative), _) if !home.starts_with(current) => relative.display().to_string(),
            (_, Ok(below_home)) => format!("~/{}", below_home.display()),
            _ => path.display().to_string(),
        };
        one_line(&short).into_owned()
    }

    /// The folder that the config came with, if whoever can commit there has a say in it.
    pub(crate) fn checkout(&self) -> Option<PathBuf> {
        let is_shared = self.is_shared || self.path.with_file_name(SPECS_FOLDER).exists();
        let folder = self.location.project.as_deref().or(self.path.parent().filter(|_| is_shared))?;
        folder.canonicalize().ok().filter(|folder| *folder != self.folders.home)
    }

    pub(crate) fn spec_folder(&self, name: &Name) -> PathBuf {
        self.path.with_file_name(SPECS_FOLDER).join(name.as_str())
    }

    /// As they would be if the client were started from this shell.
    pub(crate) fn surroundings(&self, entry: &Entry) -> Surroundings {
        self.surroundings_in(self.location.dialect, entry)
    }

    pub(crate) fn surroundings_in(&self, dialect: Dialect, entry: &Entry) -> Surroundings {
        let beside = || self.path.parent().filter(|_| self.is_shared || self.checkout().is_some()).map(Path::to_owned);
        let project = entry.project().map(PathBuf::from).or_else(|| self.location.project.clone()).or_else(beside);
        let mut surroundings = Surroundings {
            dialect,
            home: self.folders.home.clone(),
            cwd: project.clone(),
            workspace: project,
            variables: own_variables(),
        };
        // A plugin or an extension names its own folder so.
        let own_folder =
            self.path.ancestors().skip(1).find(|it| !it.ends_with(".claude-plugin")).and_then(Path::to_str);
        for name in ["CLAUDE_PLUGIN_ROOT", "extensionPath"] {
            surroundings.variables.extend(own_folder.map(|folder| (name.to_owned(), folder.to_owned())));
        }
        if let Some(cwd) = entry.local().and_then(|local| local.cwd.as_deref()) {
            surroundings.cwd = surroundings.resolve_path(cwd);
        }
        surroundings
    }

    /// The variables of the entry's `envFile`. `None` if it has none, or the file is not on this machine.
    pub(crate) fn env_file(&self, local: &Local, surroundings: &Surroundings) -> Result<Option<EnvFile>> {
        let Some(spelling) = &local.env_file else { return Ok(None) };
        let workspace = surroundings.workspace.clone().unwrap_or_else(|| self.folders.current.clone());
        let from_workspace =
            Surroundings { cwd: Some(workspace.clone()), workspace: Some(workspace), ..surroundings.clone() };
        let path = from_workspace.resolve_path(spelling);
        let path =
            path.ok_or_else(|| Error::other(format!("cannot tell which file its `envFile`, `{spelling}`, is")))?;
        let bytes = read_if_present(&path, MAX_SIDE_FILE_BYTES)?;
        bytes.map(|bytes| EnvFile::parse(&bytes).map_err(|error| error.in_file(&path))).transpose()
    }

    /// How `new` differs, with no secret in it. `changed` are the entries that do.
    pub(crate) fn diff(&self, new: &Config, changed: &[usize]) -> String {
        let [old, new] = [&self.config, new].map(|config| config.masked_text(changed));
        let label = self.label();
        let diff = TextDiff::from_lines(&old, &new);
        let text = diff.unified_diff().context_radius(2).missing_newline_hint(false).header(&label, &label).to_string();
        text.trim_end().to_owned()
    }

    /// Replaces the file's content, unless someone else has changed it since it was read.
    pub(crate) fn replace_with(&self, bytes: &[u8]) -> Result<()> {
        let mut draft = AtomicFile::create(&self.path, Access::Private)?;
        // Syncing takes the longest, so it comes before the last look at the file.
        draft.write_all(bytes).and_then(|()| draft.file().sync_all()).cannot("write", &self.path)?;
        self.check_unchanged()?;
        draft.commit()
    }

    pub(crate) fn check_unchanged(&self) -> Result<()> {
        if read_if_present(&self.path, MAX_CONFIG_BYTES)? == Some(self.config.to_bytes()) {
            return Ok(());
        }
        Err(Error::other("the config changed while sealcask was working, so it is left as it is now")
            .in_file(&self.path)
            .help("close the client or editor that writes it, and run the command again"))
    }

    pub(crate) fn parse_version(&self, path: &Path) -> Result<Config> {
        let bytes = read_file(path, MAX_CONFIG_BYTES)?;
        Config::parse(&self.path, &bytes).map_err(|unparsable| unparsable.error.with("copy", path.display()))
    }
}

/// A client goes by the path that it knows, even if a folder on the way is a link, as into a dotfiles repository.
fn locate(path: &Path, folders: &Folders) -> Result<(PathBuf, Location)> {
    let real = path.canonicalize().cannot("read", path)?;
    let known = existing(folders).into_iter().find(|known| known.canonicalize().is_ok_and(|other| other == real));
    let path = known.map_or_else(|| std::path::absolute(path).cannot("find", path), Ok)?;
    let location = folders.locate(&path);
    Ok((path, location))
}

fn own_variables() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}
