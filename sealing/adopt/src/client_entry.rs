//! What a client's config needs in order to start a sealed server.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sealcask_manifests::{IoContext, Result};
use sealcask_places::path_as_text;
use sealcask_verifier::Image;
use serde::Serialize;

/// A client does not start us with the variables of the shell that `add` ran in.
const PLACE_VARIABLES: [&str; 4] = ["SEALCASK_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];

#[derive(Serialize)]
pub struct ClientEntry {
    /// Absolute, since some clients have next to no `PATH`.
    command: String,
    /// By name, so that an update reaches the entry wherever it was pasted.
    args: [String; 2],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<&'static str, String>,
    #[serde(skip)]
    secrets: Vec<String>,
}

impl ClientEntry {
    pub fn new(command: String, image: &Image) -> Self {
        let place =
            |name: &'static str| Some((name, std::path::absolute(std::env::var_os(name)?).ok()?.display().to_string()));
        let mut env: BTreeMap<_, _> = PLACE_VARIABLES.into_iter().filter_map(place).collect();
        if env.contains_key(PLACE_VARIABLES[0]) {
            env.retain(|name, _| *name == PLACE_VARIABLES[0]);
        }
        Self {
            command,
            args: ["run".to_owned(), image.manifest().name.to_string()],
            env,
            secrets: image.manifest().permissions.secrets.iter().map(ToString::to_string).collect(),
        }
    }

    pub fn advice(&self) -> Vec<String> {
        let mut advice = vec![
            "It sees none of your files. To grant a folder, add \"--read\" or \"--write\" and its path to the args; \
             the server's own arguments follow \"--\"."
                .to_owned(),
        ];
        advice.push(
            "It runs whatever you install or update under that name. `sealcask adopt` pins it to a digest.".to_owned(),
        );
        if !self.secrets.is_empty() {
            advice.push(format!("Give it {} in the entry's \"env\".", self.secrets.join(", ")));
        }
        if on_path(Path::new(&self.command)).is_none() {
            advice.push(format!(
                "This sealcask is not on your PATH. To put it there, run `cargo install --locked --path cli` in its \
                 checkout, or link {} from a folder that is.",
                self.command
            ));
        }
        advice
    }
}

/// This program's absolute path, for a client's config. Ask before any long work: an upgrade may move the file aside.
pub fn own_command() -> Result<String> {
    let binary = std::env::current_exe().cannot("find", "the sealcask binary")?;
    // The kernel says so of a file that an upgrade has replaced.
    let replaced = binary.to_str().and_then(|path| path.strip_suffix(" (deleted)")).filter(|_| !binary.exists());
    let binary = replaced.map_or(binary.clone(), PathBuf::from);
    for place in PLACE_VARIABLES.into_iter().filter_map(|name| std::path::absolute(std::env::var_os(name)?).ok()) {
        // The config has to name these as well.
        path_as_text(&place)?;
    }
    path_as_text(&on_path(&binary).unwrap_or(binary))
}

/// The binary as `PATH` finds it: a link there outlives an upgrade that moves the file.
fn on_path(binary: &Path) -> Option<PathBuf> {
    let real = binary.canonicalize().ok()?;
    let path = std::env::var_os("PATH")?;
    let mut candidates = std::env::split_paths(&path).map(|folder| folder.join("sealcask"));
    candidates.find(|candidate| candidate.is_absolute() && candidate.canonicalize().is_ok_and(|found| found == real))
}
