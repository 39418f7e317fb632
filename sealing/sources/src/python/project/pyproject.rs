//! What a project says about itself without its build backend being run.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use sealcask_manifests::{Error, Result, text};
use sealcask_places::{read_bounded, read_if_present};
use toml::{Table, Value};
use wildmatch::WildMatch;

use crate::host_settings::read_toml;
use crate::python::metadata::Metadata;
use crate::python::requirement::{self, Release};

const MAX_TEXT_BYTES: u64 = 4 << 20;
const COMPILING_BACKENDS: [&str; 3] = ["maturin", "mesonpy", "scikit_build"];
/// For a version that only version control knows.
const UNKNOWN_VERSION: &str = "0";

/// A project's `pyproject.toml`, which is empty if it has none.
#[derive(Clone)]
pub(in crate::python) struct Pyproject {
    pub(in crate::python) folder: PathBuf,
    table: Table,
}

impl Pyproject {
    pub(in crate::python) fn read(folder: &Path) -> Result<Self> {
        Ok(Self { folder: folder.to_owned(), table: read_toml(&folder.join("pyproject.toml"))?.unwrap_or_default() })
    }

    pub(super) fn of_script(folder: &Path, table: Table) -> Self {
        Self { folder: folder.to_owned(), table }
    }

    /// The value at a dotted key.
    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        let (first, rest) = key.split_once('.').unwrap_or((key, ""));
        rest.split_terminator('.').try_fold(self.table.get(first)?, |value, part| value.get(part))
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub(in crate::python) fn texts(&self, key: &str) -> Vec<&str> {
        self.get(key).map(texts).unwrap_or_default()
    }

    pub(super) fn pairs(&self, key: &str) -> impl Iterator<Item = (&str, &Value)> {
        self.get(key).and_then(Value::as_table).into_iter().flatten().map(|(name, value)| (name.as_str(), value))
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.text("project.name").or_else(|| self.text("tool.poetry.name"))
    }

    /// Whether `folder` is this workspace's root or one of its members.
    pub(super) fn has_member(&self, folder: &Path) -> bool {
        let Ok(relative) = folder.strip_prefix(&self.folder) else { return false };
        let is_listed = |key| {
            let mut patterns =
                self.texts(key).into_iter().map(|pattern| pattern.trim_start_matches("./").trim_end_matches('/'));
            patterns.any(|pattern| WildMatch::new(pattern).matches(&relative.to_string_lossy()))
        };
        folder == self.folder || (is_listed("tool.uv.workspace.members") && !is_listed("tool.uv.workspace.exclude"))
    }

    /// Whether uv would also find that member from the root, where a `*` stands for one folder.
    pub(super) fn finds_member(&self, folder: &Path) -> bool {
        let relative = folder.strip_prefix(&self.folder).unwrap_or(folder);
        let globs = self.texts("tool.uv.workspace.members").into_iter().filter_map(|pattern| {
            GlobBuilder::new(pattern.trim_start_matches("./").trim_end_matches('/'))
                .literal_separator(true)
                .build()
                .ok()
        });
        folder == self.folder
            || (self.has_member(folder) && globs.into_iter().any(|glob| glob.compile_matcher().is_match(relative)))
    }

    /// Why only the project's build backend can tell what it needs or holds, if that is so.
    pub(super) fn need_for_backend(&self) -> Result<Option<&'static str>> {
        let setup = read_if_present(&self.folder.join("setup.py"), MAX_TEXT_BYTES)?;
        let backend = self.text("build-system.build-backend").unwrap_or_default();
        let compiles = COMPILING_BACKENDS.iter().any(|name| backend.starts_with(name))
            || self.get("tool.setuptools.ext-modules").is_some()
            || setup.as_deref().is_some_and(has_extensions);
        let is_described_elsewhere =
            self.get("project").is_none() && (setup.is_some() || !backend.is_empty() || self.name().is_some());
        let is_computed = self.texts("project.dynamic").contains(&"dependencies")
            && self.get("tool.setuptools.dynamic.dependencies.file").is_none();
        let reasons = [
            (compiles, "it has code to compile"),
            (is_described_elsewhere, "it has no [project] table in pyproject.toml"),
            (is_computed, "its dependencies are dynamic"),
        ];
        Ok(reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason)))
    }

    /// `fallback_name` is for a project that is only scripts and a `requirements.txt`.
    pub(super) fn metadata(&self, fallback_name: &str) -> Result<Metadata> {
        let mut requires = self.dependencies()?;
        let mut extras = Vec::new();
        for (extra, list) in self.pairs("project.optional-dependencies") {
            for text in texts(list) {
                let (wanted, marker) = text
                    .split_once(';')
                    .map_or((text, String::new()), |(wanted, marker)| (wanted, format!("({}) and ", marker.trim())));
                requires.push(format!("{wanted} ; {marker}extra == \"{extra}\""));
            }
            extras.push(extra.to_owned());
        }
        let license = self.text("project.license").or_else(|| self.text("project.license.text"));
        Ok(Metadata {
            release: Release {
                name: requirement::package_name(self.name().unwrap_or(fallback_name))?,
                version: requirement::version(&self.version()?)?,
            },
            requires_python: self.text("project.requires-python").map(str::to_owned),
            requires,
            extras,
            license: license.filter(|license| !license.contains('\n')).map(str::to_owned),
        })
    }

    fn dependencies(&self) -> Result<Vec<String>> {
        let mut files = self.texts("tool.setuptools.dynamic.dependencies.file");
        if self.get("project").is_none() && self.folder.join("requirements.txt").exists() {
            files.push("requirements.txt");
        }
        let mut requires: Vec<String> = self.texts("project.dependencies").into_iter().map(str::to_owned).collect();
        for file in files {
            let path = self.own_file(file)?;
            let listed = text::decode(&read_bounded(&path, MAX_TEXT_BYTES)?).and_then(|file| requirements(&file.text));
            requires.extend(listed.map_err(|error| error.in_file(&path))?);
        }
        Ok(requires)
    }

    /// A stranger's project must not have a file of the user's read, and quoted in an error or sent to an index.
    fn own_file(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        let mut own_folders = crate::checkout::ancestors(&self.folder).filter_map(|folder| folder.canonicalize().ok());
        match path.canonicalize() {
            Ok(real) if !own_folders.any(|folder| real.starts_with(folder)) => {
                Err(Error::refused(format!("pyproject.toml names `{name}`, which is outside the project")))
            }
            _ => Ok(path),
        }
    }

    fn version(&self) -> Result<String> {
        if let Some(version) = self.text("project.version") {
            return Ok(version.to_owned());
        }
        let package = self.name().unwrap_or_default().replace(['-', '.'], "_");
        let attribute = self.text("tool.setuptools.dynamic.version.attr").and_then(|name| name.rsplit_once('.'));
        let module = attribute.map_or(package, |(module, _)| module.replace('.', "/"));
        let declared =
            ["tool.hatch.version.path", "tool.pdm.version.path"].map(|key| self.text(key).map(str::to_owned));
        let usual = ["src/", ""].map(|root| [format!("{root}{module}/__init__.py"), format!("{root}{module}.py")]);
        for file in declared.into_iter().flatten().chain(usual.into_iter().flatten()) {
            let source = read_if_present(&self.own_file(&file)?, MAX_TEXT_BYTES)?.unwrap_or_default();
            if let Some(version) = assigned_version(&String::from_utf8_lossy(&source)) {
                return Ok(version.to_owned());
            }
        }
        Ok(UNKNOWN_VERSION.to_owned())
    }

    /// The text of its `entry_points.txt`.
    pub(super) fn entry_points(&self) -> String {
        let commands = [("console_scripts", "project.scripts"), ("gui_scripts", "project.gui-scripts")];
        let groups = commands.into_iter().filter_map(|(group, key)| Some((group, self.get(key)?)));
        let mut text = String::new();
        for (group, entries) in groups.chain(self.pairs("project.entry-points")) {
            writeln!(text, "[{group}]").ok();
            for (name, reference) in entries.as_table().into_iter().flatten() {
                writeln!(text, "{name} = {}", reference.as_str().unwrap_or_default()).ok();
            }
        }
        text
    }
}

/// A string, or the strings of an array.
pub(super) fn texts(value: &Value) -> Vec<&str> {
    one_or_many(value).iter().filter_map(Value::as_str).collect()
}

pub(super) fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn has_extensions(setup_script: &[u8]) -> bool {
    ["ext_modules", "cffi_modules", "rust_extensions"]
        .iter()
        .any(|keyword| memchr::memmem::find(setup_script, keyword.as_bytes()).is_some())
}

fn assigned_version(source: &str) -> Option<&str> {
    source.lines().filter(|line| line.starts_with("__version__") || line.starts_with("VERSION")).find_map(|line| {
        line.split_once('=')?.1.split(['"', '\'']).nth(1).filter(|version| requirement::version(version).is_ok())
    })
}

/// The requirements in a `requirements.txt`. Its hashes are not read: the lock has its own.
fn requirements(text: &str) -> Result<Vec<String>> {
    let joined = text.replace("\\\r\n", " ").replace("\\\n", " ");
    let lines = joined.lines().filter_map(|line| line.split(" --hash").next()?.split(" #").next()).map(str::trim);
    let listed = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        if line.starts_with('-') {
            let option = line.split([' ', '=']).next().unwrap_or_default().chars().take(24).collect::<String>();
            return Err(Error::malformed(format!("the option `{option}` is not supported in a list of requirements"))
                .help("list the requirements themselves, and put index settings in uv.toml"));
        }
        Ok(line.to_owned())
    });
    listed.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pyproject(text: &str) -> Pyproject {
        Pyproject { folder: "/nonexistent".into(), table: text.parse().unwrap() }
    }

    #[test]
    fn an_optional_dependency_keeps_its_own_marker() {
        let project =
            pyproject("[project]\nname = 'A_b'\noptional-dependencies.x = [\"c; os_name == 'a' or os_name == 'b'\"]");
        let metadata = project.metadata("unused").unwrap();
        assert_eq!(metadata.release.purl().label(), "pypi:a-b@0");
        assert_eq!(metadata.requires, ["c ; (os_name == 'a' or os_name == 'b') and extra == \"x\""]);
    }

    #[test]
    fn the_backend_is_needed_only_for_what_cannot_be_read() {
        let reason = |text| pyproject(text).need_for_backend().unwrap();
        assert_eq!(reason("project.dynamic = ['version']\nbuild-system.build-backend = 'hatchling.build'"), None);
        assert_eq!(reason("project.dynamic = ['dependencies']"), Some("its dependencies are dynamic"));
        assert_eq!(reason("project = {}\nbuild-system.build-backend = 'maturin'"), Some("it has code to compile"));
    }

    #[test]
    fn a_compiled_list_of_requirements_is_read() {
        let listed = requirements("# made by a tool\r\na==1 \\\r\n    --hash=sha256:00\r\n\r\nb # why\r\n");
        assert_eq!(listed.unwrap(), ["a==1", "b"]);
        assert!(requirements("--index-url=https://secret@a.test").unwrap_err().message().contains("`--index-url` is"));
    }
}
