//! Which of a project's files npm would publish.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use sealcask_manifests::{Error, IoContext, Result, bounds};

use super::package_json::{PackageJson, confine};
use crate::host_settings::read_text;

/// Whatever the project says.
const NEVER: [&str; 8] = [
    "node_modules",
    ".git",
    ".npmrc",
    "/package-lock.json",
    "/yarn.lock",
    "/pnpm-lock.yaml",
    "/bun.lockb",
    "/bun.lock",
];

/// Unless the project names the very file.
const BY_DEFAULT: [&str; 14] = [
    ".npmignore",
    ".gitignore",
    ".svn",
    ".hg",
    "CVS",
    ".lock-wscript",
    ".wafpickle-*",
    "/build/config.gypi",
    "npm-debug.log",
    ".*.swp",
    ".DS_Store",
    "._*",
    "*.orig",
    "/archived-packages",
];

const ALWAYS_BY_STEM: [&str; 4] = ["readme", "copying", "license", "licence"];

/// The files and links to publish, relative to `folder`. `root` is the project that it is a workspace of, or itself.
pub(super) fn published(folder: &Path, root: &Path, metadata: &PackageJson) -> Result<BTreeSet<String>> {
    let listed = metadata.get("files").is_array().then(|| metadata.list("files"));
    let mut walk = Walk {
        folder,
        never: rules(folder, NEVER)?,
        listed: listed
            .as_ref()
            .map(|patterns| rules(folder, patterns.iter().map(|text| anchored(folder, text))))
            .transpose()?,
        ignored: vec![rules(folder, BY_DEFAULT)?],
        found: BTreeSet::new(),
    };
    // `files` replaces these too.
    for above in folder.ancestors().skip(1).take_while(|above| listed.is_none() && above.starts_with(root)) {
        walk.ignored.insert(1, ignore_file_in(above)?);
    }
    walk.visit("")?;
    let entry_files = ["main", "browser"].into_iter().filter_map(|key| metadata.text(key));
    let named = entry_files.chain(listed.into_iter().flatten()).chain(["package.json"]).map(confine);
    for file in named.chain(metadata.bins().into_values()) {
        let path = folder.join(&file);
        // No link may be on the way.
        let is_plain = path.is_file() && path.canonicalize().is_ok_and(|real| real == path);
        if is_plain && !walk.never.matched_path_or_any_parents(&path, false).is_ignore() {
            walk.found.insert(file);
        }
    }
    Ok(walk.found)
}

struct Walk<'a> {
    folder: &'a Path,
    never: Gitignore,
    /// The project's `files`, where a match means "publish".
    listed: Option<Gitignore>,
    /// The rules of each folder on the way down. The deepest that has an opinion wins.
    ignored: Vec<Gitignore>,
    found: BTreeSet<String>,
}

impl Walk<'_> {
    fn visit(&mut self, relative: &str) -> Result<()> {
        let here = self.folder.join(relative);
        // At the top, `files` replaces the ignore files.
        let overridden = relative.is_empty() && self.listed.is_some();
        self.ignored.push(if overridden { Gitignore::empty() } else { ignore_file_in(&here)? });
        for entry in fs::read_dir(&here).cannot("read", &here)? {
            let entry = entry.cannot("read", &here)?;
            let (path, kind) = (entry.path(), entry.file_type().cannot("read", entry.path())?);
            let name = entry.file_name();
            let is_always = relative.is_empty() && !kind.is_dir() && is_always_published(&name.to_string_lossy());
            if !is_always && !self.admits(&path, kind.is_dir()) {
                continue;
            }
            let child = Path::new(relative).join(name).into_os_string().into_string().map_err(|_| {
                Error::malformed("a file's name is not UTF-8")
                    .in_file(&path)
                    .help("rename it, or list it in .npmignore")
            })?;
            if kind.is_dir() {
                self.visit(&child)?;
            } else if kind.is_file() || kind.is_symlink() {
                self.found.insert(child);
                bounds::check_file_count(self.found.len())?;
            }
        }
        self.ignored.pop();
        Ok(())
    }

    fn admits(&self, path: &Path, is_folder: bool) -> bool {
        let opinion =
            self.ignored.iter().rev().map(|rules| rules.matched(path, is_folder)).find(|found| !found.is_none());
        let is_listed = |listed: &Gitignore| is_folder || listed.matched_path_or_any_parents(path, false).is_ignore();
        !self.never.matched(path, is_folder).is_ignore()
            && !matches!(opinion, Some(Match::Ignore(_)))
            && self.listed.as_ref().is_none_or(is_listed)
    }
}

fn is_always_published(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().to_ascii_lowercase();
    ALWAYS_BY_STEM.contains(&stem.as_str()) && !name.ends_with(['~', '$'])
}

/// A pattern of `files` that names something at the top means only that.
fn anchored(folder: &Path, pattern: &str) -> String {
    let (sign, rest) = pattern.strip_prefix('!').map_or(("", pattern), |rest| ("!", rest));
    match confine(rest) {
        plain if plain.is_empty() => format!("{sign}*"),
        plain if rest.starts_with(['.', '/']) || (sign.is_empty() && folder.join(&plain).exists()) => {
            format!("{sign}/{plain}")
        }
        plain => format!("{sign}{plain}"),
    }
}

fn ignore_file_in(folder: &Path) -> Result<Gitignore> {
    match [".npmignore", ".gitignore"].map(|name| folder.join(name)).into_iter().find(|file| file.is_file()) {
        Some(file) => rules(folder, read_text(&file)?.lines().map(str::trim)).map_err(|error| error.in_file(&file)),
        None => Ok(Gitignore::empty()),
    }
}

pub(super) fn rules(folder: &Path, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Gitignore> {
    let unusable =
        |cause| Error::malformed("a pattern of files cannot be read").with("cause", cause).help("correct it");
    let mut builder = GitignoreBuilder::new(folder);
    // As npm matches.
    builder.case_insensitive(true).map_err(unusable)?;
    for pattern in patterns {
        builder.add_line(None, pattern.as_ref()).map_err(unusable)?;
    }
    builder.build().map_err(unusable)
}
