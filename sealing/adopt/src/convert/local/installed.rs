//! What is installed for a Python interpreter, read from its files: starting it would run its packages' code.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sealcask_places::{list_folder, read_bounded};
use serde_json::Value;

const MAX_FILE_BYTES: u64 = 16 << 20;
/// They came with the environment, and no bundle may hold most of them.
const TOOLS: [&str; 9] = ["conda", "distribute", "pdm", "pip", "pipenv", "pipx", "poetry", "uv", "wheel"];

#[derive(Default)]
pub(super) struct Installed {
    /// The folder of the virtual environment, if it is one.
    pub environment: Option<PathBuf>,
    /// As in `3.12`.
    pub version: Option<String>,
    pub distributions: Vec<Distribution>,
}

pub(super) struct Distribution {
    pub name: String,
    version: String,
    pub modules: BTreeSet<String>,
    pub commands: BTreeSet<String>,
    pub origin: Origin,
}

#[derive(PartialEq, Eq)]
pub(super) enum Origin {
    Index,
    Folder(PathBuf),
    Elsewhere,
}

impl Installed {
    /// Empty where `program` is a wrapper that does not tell which Python it starts.
    pub(super) fn for_program(program: &Path, home: &Path) -> Self {
        let environment = program.ancestors().nth(2).filter(|folder| folder.join("pyvenv.cfg").is_file());
        let real = program.with_file_name("python3").canonicalize().ok().filter(|_| environment.is_some());
        let real = real.or_else(|| program.canonicalize().ok()).unwrap_or_default();
        let named =
            real.file_name().and_then(|name| name.to_str()?.strip_prefix("python3.")).map(|minor| format!("3.{minor}"));
        let in_lib = |folder: &Path| {
            list_folder(&folder.join("lib"))
                .ok()?
                .iter()
                .find_map(|it| Some(it.file_name()?.to_str()?.strip_prefix("python")?.to_owned()))
        };
        let Some(version) = environment.and_then(in_lib).or(named) else { return Self::default() };
        let site = |prefix: &Path, kind: &str| prefix.join(format!("lib/python{version}/{kind}-packages"));
        let (prefix, mut sites) = (real.ancestors().nth(2).unwrap_or(&real), Vec::new());
        sites.extend(environment.map(|folder| site(folder, "site")));
        let sees_system = |folder: &Path| {
            read(&folder.join("pyvenv.cfg")).lines().any(|it| it.starts_with("include-system") && it.ends_with("true"))
        };
        if environment.is_none_or(sees_system) {
            sites.extend([
                site(&home.join(".local"), "site"),
                site(&prefix.join("local"), "dist"),
                site(prefix, "site"),
            ]);
            sites.push(prefix.join("lib/python3/dist-packages"));
        }
        let mut distributions: Vec<Distribution> = Vec::new();
        for mut folders in sites.iter().flat_map(|site| list_folder(site)) {
            folders.sort();
            for found in folders.iter().filter_map(|folder| Distribution::read(folder)) {
                if !TOOLS.contains(&found.name.as_str())
                    && distributions.iter().all(|earlier| earlier.name != found.name)
                {
                    distributions.push(found);
                }
            }
        }
        Self {
            environment: environment.filter(|folder| !sees_system(folder)).map(Path::to_owned),
            version: Some(version),
            distributions,
        }
    }
}

impl Distribution {
    fn read(folder: &Path) -> Option<Self> {
        let (name, version) = folder.file_name()?.to_str()?.strip_suffix(".dist-info")?.split_once('-')?;
        let record = read(&folder.join("RECORD"));
        let files = || record.lines().filter_map(|line| line.split(',').next());
        let modules = files()
            .filter(|file| file.ends_with(".py") || file.ends_with(".so"))
            .filter_map(|file| file.split(['/', '.']).next());
        let direct: Value = serde_json::from_str(&read(&folder.join("direct_url.json"))).unwrap_or_default();
        let path = direct["url"]
            .as_str()
            .and_then(|url| url.strip_prefix("file://"))
            .filter(|_| direct["dir_info"].is_object());
        let path = path.map(|path| PathBuf::from(&*percent_encoding::percent_decode_str(path).decode_utf8_lossy()));
        Some(Self {
            name: name.to_lowercase().replace(['_', '.'], "-"),
            version: version.to_owned(),
            modules: modules.map(str::to_owned).collect(),
            commands: files().filter_map(|file| Some(file.split_once("../bin/")?.1.to_owned())).collect(),
            origin: match path.and_then(|path| path.canonicalize().ok()) {
                Some(folder) => Origin::Folder(folder),
                // conda's packages name the folder that they were built in, and are the index's releases.
                None if direct.is_null() || read(&folder.join("INSTALLER")).trim() == "conda" => Origin::Index,
                None => Origin::Elsewhere,
            },
        })
    }

    pub(super) fn pin(&self) -> String {
        format!("{}=={}", self.name, self.version)
    }
}

fn read(file: &Path) -> String {
    String::from_utf8_lossy(&read_bounded(file, MAX_FILE_BYTES).unwrap_or_default()).into_owned()
}
