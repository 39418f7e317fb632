//! What a server that we have never seen is likely to need, going by its tools and its own code. It is only read.

mod started;

use memchr::memmem;
use sealcask_access::NamedPath;
use sealcask_host::Opened;
use sealcask_manifests::{Entry, Layer, Manifest, Package, Result};
use sealcask_options::Access;
use sealcask_scan::Owners;
use serde_json::Value;

use self::started::Started;
pub(crate) use self::started::drives_git;
use crate::Additions;

/// A longer file is as a rule a bundle of the server with its libraries, which do all kinds of things.
const MAX_OWN_FILE_BYTES: usize = 400 << 10;

const ASKING_FOR_ROOTS: [&str; 2] = [".listRoots(", ".list_roots("];
const USING_THE_FOLDER: [&str; 3] = ["process.cwd(", "getcwd(", "Path.cwd("];
const OF_A_PROJECT: [&str; 7] = [
    "current directory",
    "working directory",
    "current project",
    "codebase",
    "project root",
    "workspace",
    "this project",
];
#[rustfmt::skip]
const WRITING: [&str; 21] = [
    "add", "append", "apply", "commit", "convert", "copy", "create", "delete", "edit", "export", "fix", "format",
    "generate", "init", "insert", "move", "remove", "rename", "save", "update", "write",
];

pub(crate) struct Needs {
    pub(crate) project: Option<Access>,
    pub(crate) roots: Option<Access>,
    /// Why its main job cannot be done in a jail.
    pub(crate) obstacle: Option<String>,
    /// What its code starts and its bundle lacks.
    pub(crate) lacking: Additions,
    /// Whether running commands is what it is for.
    pub(crate) runs_commands: bool,
}

impl Needs {
    /// A server that `is_remote` works for an API. Its paths are that API's, and a project is not to be sent there.
    pub(crate) fn of(bundle: &Opened, is_remote: bool) -> Result<Self> {
        let manifest = bundle.image.manifest();
        let files = Owners::of(bundle)?.own_code(bundle)?;
        let own = || files.iter().filter(|file| file.len() <= MAX_OWN_FILE_BYTES);
        let does = |words: &[&str]| own().any(|file| words.iter().any(|word| holds(file, word)));
        let tools: Vec<&Value> = manifest.definitions.tools.iter().map(|tool| &tool.definition).collect();
        let words = String::from_iter(tools.iter().map(|tool| format!("{} {} ", tool["name"], tool["description"])))
            .to_lowercase();
        let takes_paths = tools.iter().any(|tool| takes_a_path(tool));
        let speaks_of_a_project = OF_A_PROJECT.iter().any(|phrase| words.contains(phrase));
        let works_here = takes_paths || does(&USING_THE_FOLDER) || speaks_of_a_project;
        let writes = tools.iter().any(|tool| writes(tool) && (takes_a_path(tool) || !takes_paths));
        let is_remote =
            is_remote || !manifest.permissions.network.is_empty() || !manifest.permissions.secrets.is_empty();
        let access = Some(if writes { Access::Write } else { Access::Read }).filter(|_| !is_remote);
        let asks_for_roots =
            does(&["roots/list"]) || files.iter().any(|file| ASKING_FOR_ROOTS.iter().any(|word| holds(file, word)));

        let Started { lacking, runs_commands, obstacle } = Started::by(manifest, &files, &words);
        let compiled = |name| {
            format!("its dependency `{name}` has to be compiled; seal it with `sealcask add --build-scripts {name}`")
        };
        Ok(Self {
            project: access.filter(|_| works_here),
            roots: access.filter(|_| asks_for_roots),
            obstacle: obstacle.or(unbuilt_addon(bundle)?.map(compiled)),
            lacking,
            runs_commands,
        })
    }
}

fn holds(file: &[u8], word: &str) -> bool {
    memmem::find(file, word.as_bytes()).is_some()
}

fn takes_a_path(tool: &Value) -> bool {
    let mut properties = tool["inputSchema"]["properties"].as_object().into_iter().flatten();
    properties.any(|(name, schema)| {
        let about = schema["description"].as_str().unwrap_or_default().to_lowercase();
        let is_vague =
            ["source", "output", "destination", "workspace", "root"].iter().any(|it| name.eq_ignore_ascii_case(it));
        (NamedPath::is_label(name) || name.to_lowercase().ends_with("_root"))
            && !name.to_lowercase().ends_with("profile")
            && schema.get("enum").is_none()
            && (!is_vague || ["path", "file", "director"].iter().any(|it| about.contains(it)))
    })
}

fn writes(tool: &Value) -> bool {
    let name = tool["name"].as_str().unwrap_or_default().to_lowercase();
    let is_named_so = || name.split(['_', '-', '.']).any(|word| WRITING.iter().any(|verb| word.starts_with(verb)));
    tool["annotations"]["readOnlyHint"].as_bool().map_or_else(is_named_so, |is_read_only| !is_read_only)
}

fn server_of(manifest: &Manifest) -> Option<&Package> {
    manifest.packages.iter().find(|package| package.purl == manifest.server)
}

/// A package that the server depends on itself, and that fetches or compiles its native code when it is installed.
///
/// It does without one that it calls optional.
fn unbuilt_addon(Opened { image, source }: &Opened) -> Result<Option<&str>> {
    let manifest = image.manifest();
    let Some(server) = server_of(manifest) else { return Ok(None) };
    let is_unbuilt = |package: &&Package| {
        let has_native_parts =
            manifest.packages.iter().any(|part| part.native_code && package.dependencies.contains(&part.purl));
        let compiles = manifest.entry(&format!("{}/binding.gyp", package.path)).is_some();
        server.dependencies.contains(&package.purl) && compiles && !package.native_code && !has_native_parts
    };
    let unbuilt: Vec<&str> = manifest.packages.iter().filter(is_unbuilt).map(|it| it.purl.name.as_str()).collect();
    if unbuilt.is_empty() {
        return Ok(None);
    }
    let is_own = |entry: &Entry| entry.path.below(server.path.as_str()) == Some("package.json");
    let own: Value =
        serde_json::from_slice(&image.read_files(&**source, Layer::App, &is_own)?.concat()).unwrap_or_default();
    Ok(unbuilt.into_iter().find(|name| own["optionalDependencies"].get(name).is_none()))
}
