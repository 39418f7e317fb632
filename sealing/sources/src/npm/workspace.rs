//! The workspaces of npm, yarn and pnpm: which one a folder is in, and who its members are.

use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use sealcask_manifests::{Error, Result};
use sealcask_places::read_bounded;
use serde::Deserialize;

use super::name::satisfies;
use super::package_json::{MAX_BYTES, PackageJson, confine};
use super::packlist::rules;
use super::refusal::leads_outside;
use crate::checkout;
use crate::host_settings::read_text;

#[derive(Clone)]
pub(super) struct Member {
    /// Relative to the workspace's root.
    pub(super) folder: String,
    pub(super) name: Option<String>,
    pub(super) version: Option<String>,
    /// Whether the root's `package.json` lists it, and not only pnpm's file.
    pub(super) is_npms: bool,
}

#[derive(Clone)]
pub(super) struct Workspace(pub(super) Vec<Member>);

/// The root of the workspace that `folder`, which has no link in it, is a member of.
pub(super) fn root_of(folder: &Path) -> Result<Option<PathBuf>> {
    for root in checkout::ancestors(folder).skip(1) {
        // As for npm, a `package.json` above that cannot be read is passed over.
        let lists = [listed_by_npm(&metadata_in(root)), listed_by_pnpm(root)?];
        for patterns in lists.iter().filter(|patterns| !patterns.is_empty()) {
            if is_member(&matcher(root, patterns)?, folder) {
                return Ok(Some(root.to_owned()));
            }
        }
    }
    Ok(None)
}

impl Workspace {
    /// This walks the whole of `root`, if it lists any members.
    pub(super) fn at(root: &Path, metadata: &PackageJson) -> Result<Self> {
        let (npms, pnpms) = (listed_by_npm(metadata), listed_by_pnpm(root)?);
        if let Some(pattern) = npms.iter().find(|pattern| leads_up(pattern)) {
            return Err(leads_outside("workspaces", pattern));
        }
        let has_members = !npms.is_empty() || !pnpms.is_empty();
        let (npms, pnpms) = (matcher(root, &npms)?, matcher(root, &pnpms)?);
        let walk = walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
        let walk = walk
            .filter_entry(|entry| has_members && entry.file_name() != "node_modules" && entry.file_name() != ".git");
        let mut members = Vec::new();
        for path in walk.flatten().map(walkdir::DirEntry::into_path) {
            let is_npms = is_member(&npms, &path);
            if is_npms || is_member(&pnpms, &path) {
                let metadata = metadata_in(&path);
                let [name, version] = ["name", "version"].map(|key| metadata.text(key).map(str::to_owned));
                members.push(Member { folder: relative(root, &path)?, name, version, is_npms });
            }
        }
        Ok(Self(members))
    }

    /// The member that a dependency on `name` means. Its name in a registry may be a stranger's.
    pub(super) fn meant_by(&self, name: &str, wanted: &str) -> Result<Option<&Member>> {
        let in_workspace = wanted.strip_prefix("workspace:");
        // An alias, a repository or an address says for itself where the package is.
        if in_workspace.is_none() && wanted.contains([':', '/']) {
            return Ok(None);
        }
        let range = in_workspace.unwrap_or(wanted);
        let (name, range) = range.rsplit_once('@').filter(|_| !range.starts_with('.')).unwrap_or((name, range));
        let is_too_far = |member: &Member| {
            !["", "*", "^", "~"].contains(&range)
                && member.version.as_ref().is_some_and(|version| satisfies(version, range) == Some(false))
        };
        match Vec::from_iter(self.named(name)).as_slice() {
            [] if in_workspace.is_none() => Ok(None),
            [member] if is_too_far(member) => {
                Err(Error::refused(format!("`{name}` is in the workspace, at a version that does not fit `{range}`"))
                    .with("version", member.version.as_deref().unwrap_or_default())
                    .help(format!("correct the range; to take it from the registry, write `npm:{name}@{range}`")))
            }
            [member] => Ok(Some(member)),
            found => Err(Error::other(format!("{} members of the workspace are named `{name}`", found.len()))
                .help("check `workspaces` in its package.json, or its pnpm-workspace.yaml")),
        }
    }

    pub(super) fn named(&self, name: &str) -> impl Iterator<Item = &Member> {
        self.0.iter().filter(move |member| member.name.as_deref() == Some(name))
    }
}

pub(super) fn relative(root: &Path, folder: &Path) -> Result<String> {
    let name = folder.strip_prefix(root).ok().and_then(Path::to_str).map(str::to_owned);
    name.ok_or_else(|| {
        Error::malformed("the name of a workspace's folder is not UTF-8").in_file(folder).help("rename it")
    })
}

/// Empty where there is none that can be read.
pub(super) fn metadata_in(folder: &Path) -> PackageJson {
    read_bounded(&folder.join("package.json"), MAX_BYTES)
        .and_then(|bytes| PackageJson::parse(&bytes))
        .unwrap_or_default()
}

fn listed_by_npm(metadata: &PackageJson) -> Vec<String> {
    let nested = metadata.get("workspaces")["packages"].as_array().into_iter().flatten();
    metadata.list("workspaces").into_iter().chain(nested.filter_map(|text| text.as_str())).map(str::to_owned).collect()
}

fn listed_by_pnpm(folder: &Path) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Settings {
        packages: Option<Vec<String>>,
    }
    let file = folder.join("pnpm-workspace.yaml");
    let settings: Option<Settings> = serde_yaml::from_str(&read_text(&file)?).map_err(|cause| {
        Error::malformed("the workspace's settings are malformed")
            .in_file(&file)
            .with("cause", cause)
            .help("correct them")
    })?;
    Ok(settings.and_then(|settings| settings.packages).unwrap_or_default())
}

fn leads_up(pattern: &str) -> bool {
    pattern.split('/').any(|component| component == "..")
}

fn matcher(root: &Path, patterns: &[String]) -> Result<Gitignore> {
    let anchored = patterns.iter().filter(|pattern| !leads_up(pattern)).filter_map(|pattern| {
        let (sign, rest) = pattern.strip_prefix('!').map_or(("", pattern.as_str()), |rest| ("!", rest));
        Some(confine(rest)).filter(|rest| !rest.is_empty()).map(|rest| format!("{sign}/{rest}"))
    });
    rules(root, anchored)
}

fn is_member(matcher: &Gitignore, folder: &Path) -> bool {
    matcher.matched(folder, true).is_ignore() && folder.join("package.json").is_file()
}
