//! The lockfiles of pnpm, yarn and bun: which release each dependency stands for.

mod bun;
mod hoist;
mod pnpm;
mod yarn;

use std::collections::BTreeMap;
use std::path::Path;

use sealcask_manifests::{Error, Purl, Result};
use serde_json::{Map, Value};

use super::package_json::PackageJson;
use crate::host_settings::read_text;

type Parser = fn(&str, &PackageJson) -> Result<Pins>;

const TOOLS: [(&str, &str, Parser); 4] = [
    ("pnpm", "pnpm-lock.yaml", pnpm::parse),
    ("yarn", "yarn.lock", yarn::parse),
    ("bun", "bun.lock", bun::parse),
    ("bun", "bun.lockb", |_, _| Err(Error::malformed("it is binary").help("run `bun install --save-text-lockfile`"))),
];
/// Stands for any folder, or any range.
const ANY: &str = "\0";

pub(super) struct ForeignLock {
    pub(super) file: &'static str,
    tool: &'static str,
    pins: Pins,
}

#[derive(Default)]
struct Pins {
    /// By the lockfile's own key.
    releases: BTreeMap<String, Release>,
    /// The key that a folder of the project means by a name and a range.
    direct: BTreeMap<[String; 3], String>,
    /// Whether it says which platforms a package is for.
    knows_platforms: bool,
}

#[derive(Default)]
struct Release {
    name: String,
    version: String,
    integrity: Option<String>,
    /// By name: its key, and whether it is optional.
    needs: BTreeMap<String, (String, bool)>,
    /// `os`, `cpu` and `libc`.
    platforms: Map<String, Value>,
    /// Why its registry's tarball is not what the tool installs.
    obstacle: Option<&'static str>,
}

const PATCHED: &str = "is patched";
const FROM_ELSEWHERE: &str = "comes from a repository or an address";

impl ForeignLock {
    /// `root` is the `package.json` in `folder`. npm's own lockfile comes first, unless that names another tool.
    pub(super) fn read(folder: &Path, root: &PackageJson, has_npms: bool) -> Result<Option<Self>> {
        let named = root.text("packageManager").and_then(|text| text.split('@').next());
        let present = || TOOLS.iter().filter(|(_, file, _)| folder.join(file).is_file());
        let chosen = present().find(|(tool, ..)| Some(*tool) == named).or_else(|| present().find(|_| !has_npms));
        let Some((tool, file, parse)) = chosen else { return Ok(None) };
        if *tool == "yarn" && folder.join(yarn::SETTINGS).is_file() {
            yarn::check_registries(
                &read_text(&folder.join(yarn::SETTINGS))?,
                &super::npmrc::Npmrc::of_this_user(folder)?,
            )?;
        }
        let text = if file.ends_with('b') { String::new() } else { read_text(&folder.join(file))? };
        let explain = |error: Error| {
            error
                .context(format!("{file} cannot be read"))
                .in_file(&folder.join(file))
                .help(format!("mend it with `{tool} install`"))
        };
        Ok(Some(Self { file, tool, pins: parse(&text, root).map_err(explain)? }))
    }

    fn key_for(&self, folder: &str, name: &str, wanted: &str) -> Option<&String> {
        let ways = [[folder, name, wanted], [ANY, name, wanted], [folder, name, ANY], [ANY, name, ANY]];
        ways.iter()
            .find_map(|way| self.pins.direct.get(&way.map(str::to_owned)))
            .filter(|key| self.pins.releases.contains_key(*key))
    }

    /// The name and version that the project's `folder` gets for a dependency.
    pub(super) fn release_for(&self, folder: &str, name: &str, wanted: &str) -> Option<(&str, &str)> {
        self.key_for(folder, name, wanted)
            .map(|key| &self.pins.releases[key])
            .filter(|it| it.obstacle.is_none())
            .map(|it| (&*it.name, &*it.version))
    }

    /// Whether it has that package, but only at other versions.
    pub(super) fn contradicts(&self, purl: &Purl) -> bool {
        let mut versions = self.pins.releases.values().filter(|it| it.name == purl.name).peekable();
        versions.peek().is_some() && versions.all(|it| it.version != purl.version)
    }

    pub(super) fn knows_platforms(&self) -> bool {
        self.pins.knows_platforms
    }
}

/// Splits `@scope/name@rest`.
fn split_name(text: &str) -> (&str, &str) {
    let at = text.char_indices().find(|(index, character)| *index > 0 && *character == '@');
    at.map_or((text, ""), |(index, _)| (&text[..index], &text[index + 1..]))
}

fn pairs(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// Each name that `entry` needs, with what is wanted of it and whether it is optional.
fn needs_of(entry: &Value) -> impl Iterator<Item = (&String, String, bool)> {
    let of = move |(key, is_optional): (&str, bool)| {
        pairs(&entry[key]).map(move |(name, it)| (name, text_of(it), is_optional))
    };
    [("dependencies", false), ("optionalDependencies", true)].into_iter().flat_map(of)
}

/// YAML takes a range such as `4` for a number.
fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn platforms_of(entry: &Value) -> Map<String, Value> {
    pairs(entry)
        .filter(|(key, _)| ["os", "cpu", "libc"].contains(&key.as_str()))
        .map(|(key, it)| (key.clone(), it.clone()))
        .collect()
}

/// The last document: pnpm may put one about itself first.
fn parse_yaml(text: &str) -> Result<Value> {
    let last = text.rsplit("\n---").next().unwrap_or_default();
    serde_yaml::from_str(last).map_err(|cause| Error::malformed("it is not valid YAML").with("cause", cause))
}
