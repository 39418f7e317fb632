//! What a client's config needs in order to start a sealed server.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sealcask_clients::{CommandLine, RunWords};
use sealcask_host::{Host, Pin};
use sealcask_manifests::{IoContext, Result};
use sealcask_options::{Flag, LaunchOptions};
use sealcask_places::path_as_text;
use sealcask_verifier::Image;
use serde::Serialize;

use crate::Answers;
use crate::needs::Needs;

/// A client does not start us with the variables of the shell that `add` ran in.
const PLACE_VARIABLES: [&str; 4] = ["SEALCASK_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];

#[derive(Serialize)]
pub struct ClientEntry {
    /// Absolute, since some clients have next to no `PATH`.
    command: String,
    /// By name, so that an update reaches the entry wherever it was pasted.
    args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<&'static str, String>,
    #[serde(skip)]
    secrets: Vec<String>,
    #[serde(skip)]
    obstacle: Option<String>,
    #[serde(skip)]
    pub answers: Answers,
}

impl ClientEntry {
    pub fn new(host: &Host, command: String, image: &Image, answers: Answers) -> Result<Self> {
        let Needs { project, roots, obstacle, lacking, .. } = Needs::of(&host.open(&Pin::of(image).bundle())?, false)?;
        let obstacle = obstacle.or((!lacking.is_empty()).then(|| {
            let (what, name) = (lacking.words().join(", "), &image.manifest().name);
            format!("its code starts {what}, which `sealcask update {name} {}` adds", lacking.flags().join(" "))
        }));
        let mut words = RunWords::from_words(&["run".to_owned(), image.manifest().name.to_string()]);
        words.grant(Flag::ASK, "");
        let options = LaunchOptions { ephemeral: true, ..LaunchOptions::default() };
        // What it lists may depend on variables that the user has yet to give it.
        if image.manifest().permissions.env.is_empty()
            && image.manifest().about().needs.is_empty()
            && host.launcher(&Pin::of(image).bundle(), &options).is_ok_and(|it| it.is_steady(None))
        {
            words.grant(Flag::LAZY, "");
        }
        for (flag, access) in [(Flag::PROJECT, project), (Flag::ROOTS, roots)] {
            access.into_iter().for_each(|access| words.grant(flag, &access.to_string()));
        }
        answers.apply(&mut words);
        let place =
            |name: &'static str| Some((name, std::path::absolute(std::env::var_os(name)?).ok()?.display().to_string()));
        let mut env: BTreeMap<_, _> = PLACE_VARIABLES.into_iter().filter_map(place).collect();
        if env.contains_key(PLACE_VARIABLES[0]) {
            env.retain(|name, _| *name == PLACE_VARIABLES[0]);
        }
        Ok(Self {
            command,
            args: words.to_words(),
            obstacle,
            env,
            secrets: image
                .manifest()
                .permissions
                .secrets
                .iter()
                .map(ToString::to_string)
                .filter(|it| !answers.gives(it))
                .collect(),
            answers,
        })
    }

    pub(crate) fn command_line(&self) -> CommandLine {
        CommandLine { command: self.command.clone(), args: self.args.clone() }
    }

    pub(crate) fn env(&self) -> Vec<(String, String)> {
        self.env.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect()
    }

    pub fn advice(&self) -> Vec<String> {
        let mut advice = Vec::from_iter(self.obstacle.iter().map(|why| format!("Some of its tools may fail: {why}.")));
        advice.push(
            "It asks for any other path or destination when it first needs one. `sealcask allow` grants them too."
                .to_owned(),
        );
        for need in &self.answers.unmet {
            advice.push(format!("It still needs {need} Add it again, and answer or pass `--set {}=…`.", need.name));
        }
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
