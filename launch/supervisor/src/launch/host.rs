//! Everything that a launch needs to know of this machine, looked up once.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::FileType;
use std::path::{Path, PathBuf};

use sealcask_manifests::{Ceiling, Error, Grants, IoContext, Result, SecretSource, layout};
use sealcask_options::LaunchOptions;
use sealcask_places::{HostPath, Places, expand_tilde};
use sealcask_protection::git_folders_of_linked;
use sealcask_verifier::TrustedManifest;

use super::SensitivePaths;
use super::git::UsersGit;
use super::inputs::Inputs;
use super::region::Region;
use crate::State;
use crate::state::KeptHome;

#[derive(Default)]
pub(super) struct Host {
    pub(super) granted: Vec<Granted>,
    pub(super) git: UsersGit,
    /// For a bundle that has git, by their paths inside.
    pub(super) git_files: BTreeMap<PathBuf, Vec<u8>>,
    pub(super) region: Region,
    pub(super) sensitive: SensitivePaths,
    pub(super) variables: BTreeMap<OsString, OsString>,
    pub(super) inputs: Inputs,
    pub(super) machine_id: Vec<u8>,
    pub(super) working_folder: Option<PathBuf>,
    /// With its real path. There is none for an ephemeral launch.
    pub(super) home: Option<(KeptHome, PathBuf)>,
}

#[derive(Clone, Debug)]
pub(super) struct Granted {
    pub(super) path: HostPath,
    pub(super) writable: bool,
    /// `None` if nothing can be found there.
    pub(super) kind: Option<FileType>,
    /// What followed the `~`, if the user wrote one that no shell expanded.
    pub(super) below_tilde: Option<PathBuf>,
    /// Why it cannot be opened. A refusal by policy comes first.
    pub(super) unusable: Option<Error>,
}

impl Granted {
    pub(super) fn flag(&self) -> String {
        format!("`{} {}`", if self.writable { "--write" } else { "--read" }, self.path.spelling.display())
    }
}

impl Host {
    pub(super) fn look_up(
        places: &Places,
        trusted: &TrustedManifest,
        launch: &LaunchOptions,
        known: Option<&Inputs>,
    ) -> Result<Self> {
        let overrides = launch.context.variables.iter().map(|(name, value)| (name.into(), value.into()));
        let mut host = Self { variables: std::env::vars_os().chain(overrides).collect(), ..Self::default() };
        let paths = launch.read.iter().map(|path| (path, false)).chain(launch.write.iter().map(|path| (path, true)));
        host.granted = paths.map(|(path, writable)| granted(launch, path, writable)).collect::<Result<_>>()?;
        if !host.granted.is_empty() {
            host.sensitive = SensitivePaths::of_this_user(places);
            host.git = UsersGit::read(&host.variables);
            if trusted.manifest().entry(&format!("{}/bin/git", layout::RUNTIME)).is_some() {
                host.follow_worktrees(launch, trusted.ceiling())?;
                host.git_files = host.git.files(&|path| is_writable(&host.granted, path))?;
            }
        }
        host.region = Region::of_host(&host.variables, trusted.manifest());
        host.inputs = known.cloned().map_or_else(|| Inputs::read(trusted, launch, &host), Ok)?;
        host.inputs.check_out_of_sight(&host.granted)?;
        host.machine_id = std::fs::read("/etc/machine-id").unwrap_or_default();
        if let Some(folder) = &launch.cwd {
            host.working_folder = Some(HostPath::resolve(&absolute(launch, folder)?).spelling);
        }
        if !launch.ephemeral {
            let state = State::new(places, &trusted.manifest().name, launch.instance.as_ref());
            let home = state.find_home(trusted, launch.inherit_state)?;
            let real = HostPath::resolve(&home.folder()).real;
            host.home = Some((home, real));
        }
        Ok(host)
    }

    /// What the next launch will look up by a flag, in a folder that only a later right has made writable.
    ///
    /// That launch does not know of the right, and would follow a link that was planted there.
    pub(super) fn exposed_by_rights(&self, stated: &LaunchOptions) -> Result<Vec<PathBuf>> {
        let sources = self.inputs.secrets.keys();
        let secrets =
            sources.filter_map(|source| if let SecretSource::File(file) = source { Some(file) } else { None });
        let resolve = |path| absolute(stated, path).map(|path| HostPath::resolve(&path));
        let written = stated.write.iter().map(|path| resolve(path)).collect::<Result<Vec<_>>>()?;
        let read = stated.read.iter().chain(secrets).map(|path| resolve(path)).collect::<Result<Vec<_>>>()?;
        let is_exposed = |path: &&PathBuf| {
            let is_opened = |folder: &Path| !written.iter().any(|grant| folder.starts_with(&grant.real));
            path.parent().is_some_and(|folder| is_writable(&self.granted, folder) && is_opened(folder))
        };
        let steps = written.iter().chain(&read).flat_map(|path| path.links.iter().chain([&path.real]));
        Ok(steps.filter(is_exposed).cloned().collect())
    }

    /// A linked worktree's `.git` is a file, and stands for the folder of its repository.
    fn follow_worktrees(&mut self, launch: &LaunchOptions, ceiling: &Ceiling) -> Result<()> {
        for grant in self.granted.clone() {
            let is_pointer = grant.path.real.ends_with(".git") && grant.kind.is_some_and(|kind| kind.is_file());
            let worktree = grant.path.real.parent().filter(|_| is_pointer).unwrap_or(&grant.path.real);
            let Some([folder, own]) = git_folders_of_linked(worktree) else { continue };
            let writable = is_pointer && grant.writable;
            let (mut asked, main) = (Grants::default(), granted(launch, &folder, writable)?);
            if writable { &mut asked.write } else { &mut asked.read }.push(folder.clone());
            let is_shown = !writable && self.granted.iter().any(|other| folder.starts_with(&other.path.real));
            if !is_shown
                && ceiling.check_grants(&asked).and_then(|()| self.sensitive.check(&main.path, writable)).is_ok()
            {
                self.granted.push(main);
                // It is protected by its own path, which only a grant of that path lifts.
                self.granted.extend(writable.then(|| granted(launch, &own, true)).transpose()?);
            }
        }
        Ok(())
    }
}

fn granted(launch: &LaunchOptions, written: &Path, writable: bool) -> Result<Granted> {
    let absolute = absolute(launch, written)?;
    let found = absolute.metadata();
    let kind = found.as_ref().ok().map(|found| found.file_type());
    let mut unusable = found.cannot("grant", &absolute).err();
    if writable && !absolute.exists() {
        unusable = unusable.map(|error| error.help("for a file that the server is to create, grant its folder"));
    }
    let below_tilde = written.strip_prefix("~").ok().map(Path::to_owned);
    Ok(Granted { path: HostPath::resolve(&absolute), writable, kind, below_tilde, unusable })
}

pub(super) fn is_writable(granted: &[Granted], real: &Path) -> bool {
    granted.iter().any(|grant| grant.writable && real.starts_with(&grant.path.real))
}

/// Clients start us without a shell, so `~` is ours to expand.
pub(super) fn absolute(launch: &LaunchOptions, written: &Path) -> Result<PathBuf> {
    if written.as_os_str().is_empty() {
        return Err(Error::usage("a granted path is empty").help("check the variable that should hold it"));
    }
    let path = match written.starts_with("~") {
        true => expand_tilde(written)
            .ok_or_else(|| Error::other("cannot tell what `~` stands for").help("set HOME, or write the whole path"))?,
        false => launch.context.base_folder.as_deref().unwrap_or(Path::new("")).join(written),
    };
    std::path::absolute(path).cannot("find", written)
}
