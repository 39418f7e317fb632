//! The user's own npm project. Nothing outside its folder, or its workspace's, is ever packed.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sealcask_manifests::{Error, IoContext, LockedPackage, LockedPlatform, Origin, Result, Source, Spec};
use sealcask_places::{read_bounded, read_if_present};
use sealcask_tree::{Content, Node, Tree};
use serde_json::Value;

use super::foreign::ForeignLock;
use super::graph::path_of;
use super::package_json::{DEPENDENCY_KEYS, MAX_BYTES, Need, PackageJson};
use super::packlist;
use super::refusal::leads_outside;
use super::tarball::Unpacked;
use super::workspace::{self, Workspace};
use crate::ecosystem::stale;
use crate::memo::Memo;
use crate::{Sources, local_file, own_files, private_files};

const LOCKFILES: [&str; 2] = ["npm-shrinkwrap.json", "package-lock.json"];
/// npm keeps this beside what it has installed.
const INSTALLED: &str = "node_modules/.package-lock.json";
const TARBALL_ENDINGS: [&str; 3] = [".tgz", ".tar.gz", ".tar"];

pub(super) struct Project {
    /// What becomes the app: the server's own folder, or its workspace's. It has no link in it.
    pub(super) folder: PathBuf,
    /// The server's folder, relative to that.
    pub(super) server: String,
    /// The server's.
    pub(super) metadata: PackageJson,
    contents: Contents,
    workspace: Memo<(), Workspace>,
}

/// Which of its files a package of the project has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Contents {
    Published,
    All,
    Nothing,
}

pub(super) enum Lockfile {
    Npms(Value),
    Foreign(ForeignLock),
}

/// What npm must see of a project to resolve it, by path relative to the project.
#[derive(Default)]
pub(super) struct Members {
    /// The server, and the workspaces and `file:` folders that go with it. Each names its siblings by path.
    pub(super) folders: BTreeMap<String, PackageJson>,
    pub(super) tarballs: Vec<String>,
}

impl Project {
    /// The project that the spec names, if its source is a path. As for npm, a member is a part of its workspace.
    pub(super) fn named_by(spec: &Spec, spec_folder: &Path) -> Result<Option<Self>> {
        Self::alone(spec, spec_folder)?.map(Self::in_its_workspace).transpose()
    }

    /// Like [`Self::named_by`], but the lock says whether the server or its workspace is the app.
    pub(super) fn as_in(locked: &LockedPlatform, spec: &Spec, spec_folder: &Path) -> Result<Option<Self>> {
        if locked.packages.iter().any(|package| package.origin == Origin::Project && package.file.is_none()) {
            return Self::alone(spec, spec_folder);
        }
        match Self::named_by(spec, spec_folder)? {
            Some(project) if !locked.packages.iter().any(|package| project.is_server(package)) => {
                Err(stale("the project is not in the workspace, or at the place in it, that was locked"))
            }
            project => Ok(project),
        }
    }

    pub(super) fn open(folder: &Path, contents: Contents) -> Result<Self> {
        let folder = folder.canonicalize().cannot("open", folder)?;
        if contents != Contents::All && !folder.join("package.json").exists() {
            return Err(Error::other(format!("{} has neither a package.json nor a pyproject.toml", folder.display()))
                .help("name the project's own folder after `path:`"));
        }
        let (server, metadata, workspace) = Default::default();
        let project = Self { folder, server, metadata, contents, workspace };
        Ok(Self { metadata: project.metadata_in("")?, ..project })
    }

    fn alone(spec: &Spec, spec_folder: &Path) -> Result<Option<Self>> {
        let Source::Path(relative) = &spec.source else { return Ok(None) };
        Self::open(&spec_folder.join(relative), if spec.all_files { Contents::All } else { Contents::Published })
            .map(Some)
    }

    /// The same project, with its files in `folder`.
    pub(super) fn at(&self, folder: &Path, contents: Contents) -> Self {
        let (server, metadata) = (self.server.clone(), self.metadata.clone());
        Self { folder: folder.to_owned(), server, metadata, contents, workspace: Memo::default() }
    }

    pub(super) fn contents(&self) -> Contents {
        self.contents
    }

    fn in_its_workspace(self) -> Result<Self> {
        let Some(root) = workspace::root_of(&self.folder)? else { return Ok(self) };
        Ok(Self { server: workspace::relative(&root, &self.folder)?, folder: root, ..self })
    }

    pub(super) fn is_server(&self, package: &LockedPackage) -> bool {
        package.origin == Origin::Project && package.file.as_deref().unwrap_or_default() == self.server
    }

    fn metadata_in(&self, folder: &str) -> Result<PackageJson> {
        if folder.is_empty() && !self.folder.join("package.json").exists() {
            return Ok(PackageJson::default());
        }
        let file = self.inside(&Path::new(folder).join("package.json").to_string_lossy())?;
        PackageJson::parse(&read_bounded(&file, MAX_BYTES)?).map_err(|error| {
            error.context("a package.json is malformed").in_file(&file).help("correct it and run the command again")
        })
    }

    /// Of a package of the project, which must still be the one that was locked.
    pub(super) fn metadata_of(&self, package: &LockedPackage) -> Result<PackageJson> {
        let folder = package.file.as_deref().unwrap_or_default();
        if normalise("", folder).as_deref() != Some(folder) {
            return Err(leads_outside(&package.purl.name, folder));
        }
        let metadata = self.metadata_in(folder)?;
        let purl = metadata.purl(&package.purl.name);
        if purl != package.purl {
            return Err(stale(format!("the project has {}, and the lock {}", purl.label(), package.purl.label())));
        }
        Ok(metadata)
    }

    /// Whichever tool wrote it. With `all_files` and none, what is installed stands for one.
    pub(super) fn lockfile(&self) -> Result<Option<Lockfile>> {
        let has_npms = LOCKFILES.iter().any(|name| self.folder.join(name).exists());
        match ForeignLock::read(&self.folder, &workspace::metadata_in(&self.folder), has_npms)? {
            Some(foreign) => Ok(Some(Lockfile::Foreign(foreign))),
            None => Ok(self.npms_lockfile()?.map(Lockfile::Npms)),
        }
    }

    pub(super) fn npms_lockfile(&self) -> Result<Option<Value>> {
        let names = LOCKFILES.iter().chain(Some(&INSTALLED).filter(|_| self.contents == Contents::All));
        for file in names.map(|name| self.folder.join(name)) {
            if let Some(bytes) = read_if_present(&file, MAX_BYTES)? {
                let explain = |error: Error| {
                    error
                        .context("the project's lockfile is malformed")
                        .in_file(&file)
                        .help("mend it with `npm install`")
                };
                return PackageJson::parse(&bytes).map(|lockfile| Some(Value::Object(lockfile.0))).map_err(explain);
            }
        }
        Ok(None)
    }

    /// `further` are members of the workspace that a package from a registry has turned out to need.
    pub(super) fn members(&self, further: &BTreeSet<String>, is_for_build: bool) -> Result<Members> {
        let (mut members, workspace) = (Members::default(), self.workspace()?);
        let own = workspace.0.iter().filter(|member| member.is_npms && self.server.is_empty());
        let mut pending: Vec<String> =
            own.map(|member| &member.folder).chain(further).chain([&self.server]).cloned().collect();
        // A workspace's root holds the tools that its members share.
        pending.extend(is_for_build.then(String::new));
        while let Some(folder) = pending.pop() {
            if members.folders.contains_key(&folder) {
                continue;
            }
            let metadata = self.metadata_in(&folder)?;
            let metadata = if is_for_build { metadata.for_development() } else { metadata };
            let mut linked = metadata.clone();
            for (name, (wanted, need)) in metadata.dependencies() {
                if let Some(target) = local_path(wanted) {
                    let target = normalise(&folder, target).ok_or_else(|| leads_outside(name, wanted))?;
                    if self.inside(&target).map_err(|error| error.with("dependency", name))?.is_file() {
                        members.tarballs.extend(self.tarballs_beside(&target)?);
                    } else if !target.is_empty() {
                        pending.push(target);
                    }
                } else if let Some(sibling) = workspace.meant_by(name, wanted)? {
                    let way_up = "../".repeat(folder.split_terminator('/').count());
                    for key in DEPENDENCY_KEYS {
                        let entry = linked.0.get_mut(key).and_then(|table| table.get_mut(name));
                        entry.into_iter().for_each(|entry| *entry = format!("file:{way_up}{}", sibling.folder).into());
                    }
                    pending.extend((need != Need::IfPresent).then(|| sibling.folder.clone()));
                }
            }
            members.folders.insert(folder, linked);
        }
        members.tarballs.sort();
        members.tarballs.dedup();
        Ok(members)
    }

    pub(super) fn workspace(&self) -> Result<Workspace> {
        self.workspace.get((), || Workspace::at(&self.folder, &workspace::metadata_in(&self.folder)))
    }

    /// A tarball may itself depend on its neighbours.
    fn tarballs_beside(&self, tarball: &str) -> Result<Vec<String>> {
        let parent = Path::new(tarball).parent().unwrap_or(Path::new(""));
        let folder = self.folder.join(parent);
        let files = folder
            .read_dir()
            .cannot("read", &folder)?
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let files = files.filter_map(|entry| parent.join(entry.file_name()).into_os_string().into_string().ok());
        let is_tarball = |file: &String| TARBALL_ENDINGS.iter().any(|ending| file.ends_with(ending));
        Ok(files.filter(is_tarball).chain([tarball.to_owned()]).collect())
    }

    pub(super) fn read(&self, sources: &Sources, relative: &str) -> Result<Content> {
        local_file::read(&self.inside(relative)?, &sources.spool)
    }

    /// The files that the package would publish, less what must never be packed.
    pub(super) fn pack(&self, sources: &Sources, package: &LockedPackage) -> Result<Unpacked> {
        let (metadata, folder) = (self.metadata_of(package)?, package.file.as_deref().unwrap_or_default());
        let on_disk = self.inside(folder)?;
        let mut tree = Tree::default();
        match self.contents {
            Contents::Published => {}
            Contents::All => {
                return Ok(Unpacked { tree: own_files::pack(sources, &on_disk, &path_of(folder)?)?, metadata });
            }
            Contents::Nothing => return Ok(Unpacked { tree, metadata }),
        }
        let own_folders = private_files::OwnFolders::in_project(&sources.places, &on_disk);
        let is_workspace = self.workspace()?.0.iter().any(|member| member.is_npms && member.folder == folder);
        for file in packlist::published(&on_disk, if is_workspace { &self.folder } else { &on_disk }, &metadata)? {
            let path = on_disk.join(&file);
            if own_folders.hold(&path) || private_files::has_private_name(&file) {
                continue;
            }
            if path.is_symlink() {
                self.check_link(sources, &path)?;
                continue;
            }
            let content = local_file::read(&path, &sources.spool)?;
            if !private_files::is_private(&file, &content)? {
                let executable = path.metadata().cannot("read", &path)?.mode() & 0o100 != 0;
                tree.insert(path_of(folder)?.join(&file)?, Node::File { executable, content })?;
            }
        }
        Ok(Unpacked { tree, metadata })
    }

    fn check_link(&self, sources: &Sources, link: &Path) -> Result<()> {
        let shown = link.strip_prefix(&self.folder).unwrap_or(link).to_string_lossy();
        if let Some(target) = link.canonicalize().ok().filter(|target| !target.starts_with(&self.folder)) {
            return Err(
                leads_outside(&shown, &target.to_string_lossy()).help("or leave it out with `files` or .npmignore")
            );
        }
        sources.progress.warning(&format!("`{shown}` is left out: npm publishes no symbolic link"));
        Ok(())
    }

    fn inside(&self, relative: &str) -> Result<PathBuf> {
        let path = self.folder.join(normalise("", relative).ok_or_else(|| leads_outside(relative, relative))?);
        let real = path.canonicalize().cannot("read", &path)?;
        if !real.starts_with(&self.folder) {
            return Err(leads_outside(relative, &real.to_string_lossy()));
        }
        Ok(real)
    }
}

/// The path in a dependency on a local file or folder.
pub(super) fn local_path(wanted: &str) -> Option<&str> {
    let is_bare_path = wanted.starts_with(['.', '/']) || wanted.starts_with("~/");
    let is_bare_tarball = !wanted.contains(':') && TARBALL_ENDINGS.iter().any(|ending| wanted.ends_with(ending));
    wanted.strip_prefix("file:").or((is_bare_path || is_bare_tarball).then_some(wanted))
}

/// `path` as seen from `folder`, both relative to the project. `None` if it leads out.
fn normalise(folder: &str, path: &str) -> Option<String> {
    if path.starts_with('/') || path.starts_with("~/") {
        return None;
    }
    let mut components = Vec::new();
    for component in folder.split('/').chain(path.split('/')) {
        match component {
            "" | "." => {}
            ".." => drop(components.pop()?),
            name => components.push(name),
        }
    }
    Some(components.join("/"))
}
