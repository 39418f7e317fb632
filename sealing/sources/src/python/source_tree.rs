//! A package's source, and running its build backend in a jail with no network.

use sealcask_jail::{Scratch, Step};
use sealcask_manifests::{Error, LockedPackage, Result, TreePath, toml_file};
use sealcask_tree::{Content, Node, Spool, Tree, read_folder};
use serde::Deserialize;

use super::environment::Environment;
use super::index::Indexes;
use super::metadata::Metadata;
use super::requirement::{self, Requirement};
use super::runtime::root_with;
use super::target::Target;
use super::wheel::Wheel;
use crate::any_archive::{self, Unpacked};
use crate::{Sources, parallel, toolchain};

const DRIVER: &str = include_str!("build_backend.py");
/// Where a source tree's files are, in its tree and in the jail.
pub(super) const SOURCE: &str = "/source";
const BUILD_ENVIRONMENT: &str = "/cask/build";
const OUTPUT: &str = "/output";

const COMPILED_ENDINGS: [&str; 7] = [".c", ".cc", ".cpp", ".cxx", ".h", ".pxd", ".pyx"];
const COMPILING_TOOLS: [&str; 3] = ["cffi", "cython", "mypy"];

/// The `[build-system]` table, with the defaults of PEP 517 and PEP 518.
#[derive(Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct BuildSystem {
    requires: Vec<String>,
    build_backend: String,
    backend_path: Vec<String>,
}

impl Default for BuildSystem {
    fn default() -> Self {
        let build_backend = "setuptools.build_meta:__legacy__".to_owned();
        Self { requires: vec!["setuptools>=40.8.0".to_owned()], build_backend, backend_path: Vec::new() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Pyproject {
    build_system: BuildSystem,
}

pub(super) struct SourceTree {
    /// Below [`SOURCE`].
    files: Tree,
    build_system: BuildSystem,
}

impl SourceTree {
    pub(super) fn new(files: Tree) -> Result<Self> {
        let pyproject = files.resolve(&format!("{SOURCE}/pyproject.toml")).and_then(|(_, node)| node.content());
        let pyproject = pyproject.map(|file| toml_file::parse::<Pyproject>(&file.bytes()?, "its pyproject.toml"));
        Ok(Self { build_system: pyproject.transpose()?.unwrap_or_default().build_system, files })
    }

    pub(super) fn unpack(archive: &Content, spool: &Spool) -> Result<Self> {
        let source: TreePath = SOURCE.parse()?;
        let Unpacked::Archive(members) = any_archive::unpack(archive, &source, spool)? else {
            return Err(Error::malformed("it is neither a wheel nor a source archive"));
        };
        let mut files = Tree::default();
        for (path, node) in members.iter() {
            if let Some((_top_folder, rest)) = path.below(SOURCE).and_then(|name| name.split_once('/')) {
                files.insert(source.join(rest)?, node.clone())?;
            }
        }
        Self::new(files)
    }

    pub(super) fn build_requirements(&self) -> Result<Vec<Requirement>> {
        self.build_system.requires.iter().map(|text| requirement::parse(text)).collect()
    }

    /// Most source archives are plain Python, and are spared the download of a compiler.
    pub(super) fn needs_compiler(&self) -> bool {
        let has_code = |path: &TreePath| COMPILED_ENDINGS.iter().any(|ending| path.as_str().ends_with(ending));
        let compiles = |tool: &String| COMPILING_TOOLS.iter().any(|name| tool.to_ascii_lowercase().starts_with(name));
        self.files.iter().any(|(path, _)| has_code(path)) || self.build_system.requires.iter().any(compiles)
    }
}

/// A jail's root that holds the toolchain and one package's build requirements.
pub(super) struct BuildRoot<'a> {
    sources: &'a Sources,
    root: Scratch,
    environment: Environment,
}

impl<'a> BuildRoot<'a> {
    /// `tools` is the base and the toolchain. `wheels` are the build requirements.
    pub(super) fn new(indexes: &Indexes<'a>, target: &Target, tools: &Tree, wheels: &[LockedPackage]) -> Result<Self> {
        let (sources, environment) = (indexes.sources, Environment::at(BUILD_ENVIRONMENT, target)?);
        let mut tree = tools.clone();
        for archive in parallel::each(wheels, |package| indexes.fetch(package))? {
            tree.merge(Wheel::unpack(&archive, &sources.spool)?.lay_out(&environment, &sources.spool)?)?;
        }
        tree.merge(environment.skeleton(toolchain::PREFIX, &sources.spool)?)?;
        Ok(Self { sources, root: root_with(&[&tree])?, environment })
    }

    /// What the backend asks for beyond the `[build-system]` table.
    pub(super) fn further_requirements(&self, source: &SourceTree) -> Result<Vec<Requirement>> {
        let listing = output_file(&self.call("requirements", source)?, "/requirements.txt")?.bytes()?;
        String::from_utf8_lossy(&listing).lines().map(requirement::parse).collect()
    }

    pub(super) fn metadata(&self, source: &SourceTree) -> Result<Metadata> {
        let output = self.call("metadata", source)?;
        match output_file(&output, ".dist-info/METADATA") {
            Ok(file) => Metadata::parse(&file.bytes()?),
            Err(_) => Ok(Wheel::unpack(&output_file(&output, ".whl")?, &self.sources.spool)?.metadata),
        }
    }

    pub(super) fn build(&self, source: &SourceTree) -> Result<Wheel> {
        Wheel::unpack(&output_file(&self.call("wheel", source)?, ".whl")?, &self.sources.spool)
    }

    fn call(&self, hook: &str, source: &SourceTree) -> Result<Tree> {
        let BuildSystem { build_backend, backend_path, .. } = &source.build_system;
        let mut files = source.files.clone();
        files.insert(OUTPUT.parse()?, Node::FOLDER)?;
        let work = root_with(&[&files])?;

        let (python, output_folder) = (self.environment.python(), format!("/work{OUTPUT}"));
        let command = [&python, "-c", DRIVER, hook, &output_folder, build_backend];
        let output = Step::new(&self.root, command.into_iter().chain(backend_path.iter().map(String::as_str)))
            .envs(toolchain::env())
            .env("PATH", format!("{}:{}/bin", self.environment.bin, toolchain::PREFIX))
            .env("PYTHONSAFEPATH", "1")
            .writable("/work", &work)
            .working_folder(format!("/work{SOURCE}"))
            .run()?;
        if !output.status.success() {
            return Err(Error::other("its build backend failed").with("output", toolchain::last_lines(&output)).help(
                "the build has no network, and no compiler but for C and C++; look for a release that has a wheel",
            ));
        }
        read_folder(&work.path().join(&OUTPUT[1..]), &OUTPUT.parse()?, &self.sources.spool)
    }
}

fn output_file(output: &Tree, ending: &str) -> Result<Content> {
    let found = output.iter().find_map(|(path, node)| node.content().filter(|_| path.as_str().ends_with(ending)));
    found.cloned().ok_or_else(|| Error::other(format!("its build backend wrote no file that ends in `{ending}`")))
}
