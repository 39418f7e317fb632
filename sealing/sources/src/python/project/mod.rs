//! The user's own Python project. Wherever its settings can be read, its build backend is not run.

mod files;
pub(super) mod locals;
mod modules;
mod more_files;
mod pyproject;
mod script;
mod uv_lock;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pep440_rs::{Version, VersionSpecifiers};
use pep508_rs::{MarkerTree, PackageName};
use sealcask_jail::Scratch;
use sealcask_manifests::{Error, IoContext, Result, Spec, TreePath};
use sealcask_tree::Node;

use self::files::Files;
use self::pyproject::Pyproject;
pub(super) use self::script::script_metadata;
pub(super) use self::uv_lock::UvLock;
use super::distribution::{self, Distribution};
use super::entry::SCRIPTS_FOLDER;
use super::metadata::{self, Metadata};
use super::source_tree::{SOURCE, SourceTree};
use super::wheel::{STAGE, Wheel};
use crate::{Sources, checkout, own_files};

const MARKERS: [&str; 3] = ["pyproject.toml", "setup.py", "requirements.txt"];

pub(super) fn has_settings(folder: &Path) -> bool {
    MARKERS.iter().any(|name| folder.join(name).is_file())
}

pub(super) struct Project<'a> {
    spec: &'a Spec,
    own: Pyproject,
    /// The root of the uv workspace that the project is in, or else the project's own again.
    workspace: Pyproject,
    /// The script whose own metadata stands for both.
    script: Option<PathBuf>,
}

impl<'a> Project<'a> {
    pub(super) fn open(spec: &'a Spec, folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().cannot("read", folder)?;
        let script =
            spec.bin.iter().filter(|bin| spec.all_files && bin.ends_with(".py")).map(|bin| folder.join(bin)).next();
        if let Some(table) = script.as_deref().map(script_metadata).transpose()?.flatten() {
            let own = Pyproject::of_script(&folder, table);
            return Ok(Self { spec, workspace: own.clone(), own, script });
        }
        let declares_workspace = |folder: &&Path| {
            Pyproject::read(folder).is_ok_and(|pyproject| pyproject.get("tool.uv.workspace").is_some())
        };
        let is_member = |root: &&Path| Pyproject::read(root).is_ok_and(|workspace| workspace.has_member(&folder));
        let root = checkout::ancestors(&folder).find(declares_workspace).filter(is_member).unwrap_or(&folder);
        Ok(Self { spec, own: Pyproject::read(&folder)?, workspace: Pyproject::read(root)?, script: None })
    }

    pub(super) fn root(&self) -> &Path {
        &self.workspace.folder
    }

    fn pyproject_in(&self, folder: &Path) -> Result<Pyproject> {
        if folder == self.own.folder { Ok(self.own.clone()) } else { Pyproject::read(folder) }
    }

    /// The name by which `build_scripts` knows it. A `setup.py` tells its own only when it is run.
    pub(super) fn name(&self) -> &str {
        self.own.name().unwrap_or(self.spec.name.as_str())
    }

    /// Where uv would look for the project's settings.
    pub(super) fn settings_folders(&self) -> Vec<&Path> {
        self.workspace.folder.ancestors().collect()
    }

    /// The packages that `[tool.uv.sources]` ties to an index, and that index's name.
    pub(super) fn index_pins(&self) -> BTreeMap<PackageName, String> {
        let entries = self.workspace.pairs("tool.uv.sources").chain(self.own.pairs("tool.uv.sources"));
        let is_for_linux = |source: &&toml::Value| {
            let marker = source.get("marker").and_then(|marker| marker.as_str()?.parse::<MarkerTree>().ok());
            let linux = "sys_platform == 'linux' and platform_system == 'Linux'".parse().ok();
            marker.zip(linux).is_none_or(|(marker, linux)| !marker.is_disjoint(&linux))
        };
        let pins = entries.filter_map(|(name, entry)| {
            let source = pyproject::one_or_many(entry).iter().find(is_for_linux)?;
            Some((name.parse().ok()?, source.get("index")?.as_str()?.to_owned()))
        });
        pins.collect()
    }

    /// The members of its workspace, whatever ignore files say of them.
    fn members(&self) -> Result<BTreeMap<PackageName, Pyproject>> {
        let root = &self.workspace;
        let walk = walkdir::WalkDir::new(&root.folder).sort_by_file_name().into_iter().filter_entry(|entry| {
            root.get("tool.uv.workspace").is_some()
                && entry.file_name() != ".git"
                && files::may_hold_source(entry.path())
        });
        let mut members = BTreeMap::new();
        for entry in walk.flatten().filter(|entry| entry.path().is_dir() && root.finds_member(entry.path())) {
            let member = Pyproject::read(entry.path())?;
            if let Some(name) = member.name().and_then(|name| name.parse().ok()) {
                members.entry(name).or_insert(member);
            }
        }
        Ok(members)
    }

    pub(super) fn uv_lock(&self) -> Result<Option<UvLock>> {
        UvLock::read(&self.workspace.folder, self.script.as_deref())
    }

    /// The strings under a key of `[tool.uv]`.
    pub(super) fn uv_setting(&self, key: &str) -> Vec<&str> {
        self.workspace.texts(&format!("tool.uv.{key}"))
    }

    pub(super) fn requires_python(&self) -> Result<VersionSpecifiers> {
        self.own.text("project.requires-python").unwrap_or_default().parse().map_err(|cause| {
            Error::malformed("`requires-python` is malformed")
                .in_file(&self.own.folder.join(MARKERS[0]))
                .with("cause", cause)
        })
    }

    /// The minor version in `.python-version`, which the project is developed with.
    pub(super) fn developed_with(&self) -> Option<Version> {
        let text = [&self.own, &self.workspace]
            .iter()
            .find_map(|pyproject| std::fs::read_to_string(pyproject.folder.join(".python-version")).ok())?;
        Some(Version::new(text.trim().parse::<Version>().ok()?.release().get(..2)?))
    }

    /// A path that a lock or a `[tool.uv.sources]` gives, which must stay in the project or its workspace.
    pub(super) fn locate(&self, path: &Path) -> Result<PathBuf> {
        let path = self.own.folder.join(path);
        let real = path.canonicalize().cannot("read", &path)?;
        if !real.starts_with(&self.workspace.folder) {
            return Err(Error::refused(format!("the dependency at {} is outside the project", real.display()))
                .help("move it into the project, or make both members of one uv workspace"));
        }
        Ok(real)
    }

    /// What the project at the relative `folder` declares, unless it is left to its build backend to say.
    pub(super) fn declared_in(&self, folder: &str) -> Result<Option<Metadata>> {
        let pyproject = self.pyproject_in(&self.locate(Path::new(folder))?)?;
        let name = self.name_of(&pyproject);
        if distribution::may_build(self.spec, &name) || pyproject.need_for_backend()?.is_some() {
            return Ok(None);
        }
        pyproject.metadata(&name).map(Some)
    }

    fn name_of(&self, pyproject: &Pyproject) -> String {
        let folder_name = pyproject.folder.file_name().unwrap_or_default().to_string_lossy();
        if pyproject.folder == self.own.folder { self.name() } else { pyproject.name().unwrap_or(&folder_name) }
            .to_owned()
    }

    /// The project, or the one in `folder` that it depends on, as its wheel would have it.
    pub(super) fn distribution(&self, folder: &Path, sources: &Sources, is_furnished: bool) -> Result<Distribution> {
        let (pyproject, spool) = (self.pyproject_in(folder)?, &sources.spool);
        let mut files = Files::list(folder, &self.workspace.folder, &sources.places)?;
        let (is_own, name) = (folder == self.own.folder, &self.name_of(&pyproject));
        // A folder that is packed as it stands needs no backend, and a repository is built by whoever installs it.
        let is_as_it_stands = is_own && self.spec.all_files;
        let need = pyproject.need_for_backend()?.filter(|_| !is_as_it_stands);
        if let Some(need) = need.filter(|_| !Scratch::holds(folder)) {
            distribution::check_may_build(self.spec, name, need)?;
        }
        if need.is_some() || distribution::may_build(self.spec, name) {
            let source = files.read(&SOURCE.parse()?, |file| Some(file.to_owned()), spool)?;
            return SourceTree::new(source).map(Distribution::Source);
        }
        let in_pyproject = |error: Error| error.in_file(&folder.join(MARKERS[0]));
        let metadata = pyproject.metadata(name).map_err(in_pyproject)?;

        let (stage, stem): (TreePath, _) = (STAGE.parse()?, metadata.release.file_stem());
        let mut texts = vec![
            (format!("{stem}.dist-info/METADATA"), metadata.to_text()),
            (format!("{stem}.dist-info/entry_points.txt"), pyproject.entry_points()),
        ];
        let mut members = if is_as_it_stands {
            texts.push((format!("{stem}.pth"), self.import_path()));
            own_files::pack(sources, folder, &stage.join(&format!("{stem}.data/data/{SCRIPTS_FOLDER}"))?)?
        } else if is_own && self.is_scripts(&files) {
            texts.push((format!("{stem}.pth"), self.import_path()));
            files.read(&stage, |file| Some(format!("{stem}.data/data/{SCRIPTS_FOLDER}/{file}")), spool)?
        } else {
            let placements = modules::placements(&pyproject, &files.names());
            let place = |file: &str| placements.iter().find_map(|placement| placement.apply(file));
            let more = is_furnished
                .then(|| more_files::of(&pyproject, &files.names(), &place))
                .transpose()?
                .unwrap_or_default();
            files.extend(more.packed);
            let members = files.read(&stage, place, spool)?;
            let is_packed =
                |file: &String| place(file).is_none_or(|place| members.get(&format!("{stage}/{place}")).is_some());
            let private = files.names().into_iter().filter(|file| !is_packed(file));
            more_files::report(private.chain(more.private), more.ignored, &*sources.progress);
            members
        };
        for (name, text) in texts {
            members.insert(stage.join(&name)?, Node::file(spool, text)?)?;
        }
        Wheel::from_members(members).map(Distribution::Wheel)
    }

    /// Whether the project is run as `python server.py` and not as an installed package.
    fn is_scripts(&self, files: &Files<'_>) -> bool {
        let has_main_module = || files.names().iter().any(|file| file.ends_with("/__main__.py"));
        match &self.spec.bin {
            Some(bin) => bin.ends_with(".py"),
            None => metadata::commands(&self.own.entry_points()).is_empty() && !has_main_module(),
        }
    }

    /// `python -I` leaves a script's folder off the import path, so a `.pth` file puts it back.
    fn import_path(&self) -> String {
        let script_folder = self.spec.bin.as_deref().and_then(|bin| bin.rsplit_once('/')).map(|(folder, _)| folder);
        let folders = script_folder.into_iter().chain(["", "src"]);
        folders.map(|folder| format!("{}/{SCRIPTS_FOLDER}/{folder}\n", sealcask_manifests::layout::APP)).collect()
    }
}
