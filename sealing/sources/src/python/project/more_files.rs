//! The hidden and git-ignored files among a project's modules. hatch packs the first kind, and those of the second that
//! it is told to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::gitignore::GitignoreBuilder;
use sealcask_manifests::{Error, Result, bounds};

use super::files::may_hold_source;
use super::pyproject::Pyproject;
use crate::Progress;
use crate::own_files::report_left_out;
use crate::private_files::has_private_name;

/// hatch never packs these.
#[rustfmt::skip]
const LITTER: [&str; 13] = [
    ".DS_Store", ".git", ".gitignore", ".hatch", ".hg", ".mypy_cache", ".nox", ".pixi", ".pytest_cache", ".ruff_cache",
    ".sealcask", ".tox", ".venv",
];
/// A hidden or ignored file with one of these in its name is not packed, whatever hatch would do.
const PRIVATE_WORDS: [&str; 7] = ["credential", ".dev.vars", "mcp.json", ".pgpass", "secret", ".token", "_history"];

#[derive(Default)]
pub(super) struct MoreFiles {
    pub(super) packed: BTreeMap<String, PathBuf>,
    pub(super) private: Vec<String>,
    pub(super) ignored: Vec<String>,
}

/// Those that are not `known`, and that `place` gives a place. No link is followed.
pub(super) fn of(
    pyproject: &Pyproject,
    known: &BTreeSet<String>,
    place: &dyn Fn(&str) -> Option<String>,
) -> Result<MoreFiles> {
    let folder = &pyproject.folder;
    let is_hatch = pyproject.text("build-system.build-backend").is_some_and(|backend| backend.starts_with("hatchling"));
    let mut artifacts = GitignoreBuilder::new(folder);
    let malformed = |cause| Error::malformed("a pattern of `artifacts` is malformed").with("cause", cause);
    for table in ["tool.hatch.build", "tool.hatch.build.targets.wheel"] {
        let forced =
            pyproject.pairs(&format!("{table}.force-include")).map(|(from, _)| format!("/{from}")).collect::<Vec<_>>();
        for pattern in
            pyproject.texts(&format!("{table}.artifacts")).into_iter().chain(forced.iter().map(String::as_str))
        {
            artifacts.add_line(None, pattern).map_err(malformed)?;
        }
    }
    let (artifacts, not_ignored) = (artifacts.build().map_err(malformed)?, walk(folder, true, place)?);
    let mut more = MoreFiles::default();
    for name in walk(folder, false, place)?.into_iter().filter(|name| !known.contains(name)) {
        let is_wanted =
            is_hatch && not_ignored.contains(&name) || artifacts.matched_path_or_any_parents(&name, false).is_ignore();
        if has_private_name(&name) || PRIVATE_WORDS.iter().any(|word| name.to_lowercase().contains(word)) {
            more.private.push(name);
        } else if is_wanted {
            more.packed.insert(name.clone(), folder.join(name));
        } else {
            more.ignored.push(name);
        }
    }
    Ok(more)
}

pub(super) fn report(private: impl Iterator<Item = String>, ignored: Vec<String>, progress: &dyn Progress) {
    report_left_out(private.collect(), "they may be secrets", progress);
    report_left_out(ignored, "they are hidden, or git ignores them", progress);
}

fn walk(folder: &Path, heeds_git: bool, place: &dyn Fn(&str) -> Option<String>) -> Result<BTreeSet<String>> {
    let mut walker = WalkBuilder::new(folder);
    walker.standard_filters(false).git_ignore(heeds_git).parents(heeds_git).require_git(false);
    walker.filter_entry(|entry| may_hold_source(entry.path()) && !LITTER.iter().any(|name| entry.file_name() == *name));
    let mut names = BTreeSet::new();
    for entry in walker.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())) {
        let name = entry.path().strip_prefix(folder).ok().and_then(Path::to_str);
        names.extend(name.filter(|name| place(name).is_some()).map(str::to_owned));
        bounds::check_file_count(names.len())?;
    }
    Ok(names)
}
