//! Which of a project's files its wheel would hold, and where, going by the settings of the usual build backends.

use std::collections::BTreeSet;

use super::pyproject::{Pyproject, texts};
use crate::python::metadata;

/// What lies beside the modules of a project that has no `src` folder.
#[rustfmt::skip]
const NOT_MODULES: &[&str] = &[
    "benchmarks", "build", "conftest", "dist", "doc", "docs", "example", "examples", "noxfile", "scripts", "setup",
    "test", "tests",
];

/// A file or folder of the project, and its place in site-packages. The empty path is the root of either.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Placement {
    from: String,
    to: String,
}

impl Placement {
    pub(super) fn new(from: &str, to: &str) -> Self {
        let plain =
            |path: &str| path.split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/");
        Self { from: plain(from), to: plain(to) }
    }

    fn inside(root: &str, name: &str) -> Self {
        Self::new(&format!("{root}/{name}"), name)
    }

    /// Where the project's `file` goes, if this placement covers it.
    pub(super) fn apply(&self, file: &str) -> Option<String> {
        let rest = file
            .strip_prefix(&self.from)
            .filter(|rest| self.from.is_empty() || rest.is_empty() || rest.starts_with('/'))?;
        Some(Self::new("", &format!("{}/{rest}", self.to)).to)
    }
}

/// `files` are all of the project's, relative to its folder.
pub(super) fn placements(pyproject: &Pyproject, files: &BTreeSet<String>) -> Vec<Placement> {
    let root = module_root(pyproject, files);
    let mut placements = declared(pyproject, root);
    if placements.is_empty() {
        placements = if root.is_empty() { discovered(pyproject, files) } else { vec![Placement::new(root, "")] };
    }
    let forced = pyproject.pairs("tool.hatch.build.targets.wheel.force-include");
    placements.extend(forced.filter_map(|(from, to)| Some(Placement::new(from, to.as_str()?))));
    placements
}

/// The folder that holds the top-level modules.
fn module_root<'a>(pyproject: &'a Pyproject, files: &BTreeSet<String>) -> &'a str {
    let keys = [
        "tool.setuptools.packages.find.where",
        "tool.uv.build-backend.module-root",
        "tool.pdm.build.package-dir",
        "tool.hatch.build.targets.wheel.sources",
    ];
    let setuptools = pyproject.get("tool.setuptools.package-dir").and_then(|folders| folders.get("")?.as_str());
    let declared = setuptools.or_else(|| keys.iter().find_map(|key| pyproject.texts(key).first().copied()));
    let has_src = files.iter().any(|file| file.starts_with("src/") && file.ends_with(".py"));
    // An entry point such as `src.server:main` makes `src` itself the package.
    let is_src_a_root = has_src && !named_modules(pyproject).contains("src");
    declared.map_or(if is_src_a_root { "src" } else { "" }, |root| root.trim_matches(['.', '/']))
}

fn declared(pyproject: &Pyproject, root: &str) -> Vec<Placement> {
    let hatch = |key: &str| {
        ["tool.hatch.build.targets.wheel", "tool.hatch.build"]
            .map(|table| pyproject.texts(&format!("{table}.{key}")))
            .concat()
    };
    let mut placements = Vec::new();
    for folder in hatch("packages") {
        placements.push(Placement::new(folder, folder.trim_end_matches('/').rsplit('/').next().unwrap_or_default()));
    }
    for path in hatch("only-include") {
        placements.push(Placement::new(path, path.strip_prefix(&format!("{root}/")).unwrap_or(path)));
    }
    for package in pyproject.get("tool.poetry.packages").and_then(|list| list.as_array()).into_iter().flatten() {
        let text = |key| package.get(key).and_then(|value| value.as_str()).unwrap_or_default();
        placements.push(Placement::inside(text("from"), text("include").split('*').next().unwrap_or_default()));
    }
    for (package, folder) in pyproject.pairs("tool.setuptools.package-dir").filter(|(package, _)| !package.is_empty()) {
        placements.extend(texts(folder).first().map(|folder| Placement::new(folder, &package.replace('.', "/"))));
    }
    for package in pyproject.texts("tool.setuptools.packages") {
        placements.push(Placement::inside(root, &package.replace('.', "/")));
    }
    for module in pyproject.texts("tool.setuptools.py-modules") {
        placements.push(Placement::inside(root, &format!("{}.py", module.replace('.', "/"))));
    }
    placements
}

fn discovered(pyproject: &Pyproject, files: &BTreeSet<String>) -> Vec<Placement> {
    let named = named_modules(pyproject);
    let tops: BTreeSet<&str> =
        files.iter().filter(|file| file.ends_with(".py")).filter_map(|file| file.split('/').next()).collect();
    let is_module = |top: &&str| {
        let module = top.trim_end_matches(".py");
        named.contains(module) || !(NOT_MODULES.contains(&module) || module.starts_with("test_"))
    };
    tops.into_iter().filter(is_module).map(|top| Placement::inside("", top)).collect()
}

/// The top-level modules that its commands start.
fn named_modules(pyproject: &Pyproject) -> BTreeSet<String> {
    let references = metadata::commands(&pyproject.entry_points()).into_values();
    references.filter_map(|reference| reference.split(['.', ':']).next().map(str::to_owned)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(settings: &str, files: &[&str]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("pyproject.toml"), settings).unwrap();
        let files = files.iter().map(|file| (*file).to_owned()).collect();
        let placements = placements(&Pyproject::read(folder.path()).unwrap(), &files);
        files.iter().filter_map(|file| placements.iter().find_map(|placement| placement.apply(file))).collect()
    }

    #[test]
    fn modules_are_found_with_no_settings() {
        assert_eq!(packed("", &["src/a/b.py", "src/a/c.json", "x.py"]), ["a/b.py", "a/c.json"]);
        assert_eq!(packed("", &["a/b.py", "c.py", "notes/d.md", "setup.py", "tests/e.py"]), ["a/b.py", "c.py"]);
        assert_eq!(packed("project.scripts.a = 'src.a:main'", &["src/a.py"]), ["src/a.py"]);
    }

    #[test]
    fn each_backend_names_them_in_its_own_way() {
        for settings in [
            "tool.hatch.build.targets.wheel.packages = ['./lib/a/']",
            "tool.poetry.packages = [{ include = 'a', from = 'lib' }]",
            "tool.setuptools = { packages = ['a'], package-dir = { '' = 'lib' } }",
            "tool.setuptools.package-dir.a = 'lib/a'",
        ] {
            assert_eq!(packed(settings, &["lib/a/b.py", "lib/ab/c.py", "src/d.py"]), ["a/b.py"], "{settings}");
        }
    }
}
