//! Entries that start sealcask, read by the same parser that will read them at launch.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use clap::Parser;
use clap::error::{ContextKind, ContextValue};
use sealcask_clients::{CommandLine, Config, Entry, RunWords};
use sealcask_manifests::{Name, Result, Sha256};
use sealcask_supervisor::GatewayFile;

use super::config_file::ConfigFile;
use crate::commands::guard::{self, GatewayArgs};
use crate::commands::launch::{self, RunArgs};
use crate::commands::trust::BundleRef;
use crate::commands::{Cli, Command};

pub(super) const PROGRAM: &str = "sealcask";
/// How a path can start without depending on the project, where anyone with commit access could put a `sealcask`.
const ANCHORS: [&str; 5] = ["/", "~/", "${HOME}/", "${env:HOME}/", "${userHome}/"];

pub(super) enum SealedEntry {
    Run(Box<RunArgs>),
    Gateway(GatewayArgs),
    /// It starts sealcask, but no server, for this reason.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Pin {
    pub name: Name,
    pub digest: Sha256,
}

impl SealedEntry {
    /// `None` if the program is not sealcask.
    pub(super) fn parse(line: &CommandLine) -> Option<Self> {
        is_sealcask(&line.command).then(|| Self::from_args(&line.args))
    }

    pub(super) fn from_args(args: &[String]) -> Self {
        match Cli::try_parse_from(std::iter::once(PROGRAM).chain(args.iter().map(String::as_str)))
            .map(|cli| cli.command)
        {
            Ok(Command::Launch(launch::Command::Run(run))) => Self::Run(run),
            Ok(Command::Guard(guard::Command::Gateway(gateway))) => Self::Gateway(gateway),
            Ok(_) => Self::Other("it starts sealcask with a command other than `run` or `gateway`".to_owned()),
            Err(error) => Self::Other(format!("sealcask would refuse its arguments: {}", without_values(&error))),
        }
    }
}

impl Pin {
    pub(super) fn of(bundle: &BundleRef) -> Option<Self> {
        match bundle {
            BundleRef::Installed { name, digest } => Some(Self { name: name.clone(), digest: (*digest)? }),
            _ => None,
        }
    }

    pub(super) fn of_entry(entry: &Entry) -> Option<Self> {
        match SealedEntry::parse(&entry.local()?.command_line)? {
            SealedEntry::Run(run) => Self::of(&run.bundle),
            _ => None,
        }
    }

    pub(super) fn bundle(&self) -> BundleRef {
        BundleRef::Installed { name: self.name.clone(), digest: Some(self.digest) }
    }

    pub(super) fn with_digest(&self, digest: Sha256) -> Self {
        Self { name: self.name.clone(), digest }
    }

    /// `line`, which pins this bundle, with `digest` instead.
    pub(super) fn moved_to(&self, digest: Sha256, line: &CommandLine) -> CommandLine {
        let mut words = RunWords::from_words(&line.args);
        words.pin(self.with_digest(digest).to_string());
        CommandLine { command: line.command.clone(), args: words.to_words() }
    }

    pub(super) fn short(&self) -> String {
        format!("{}@sha256:{}…", self.name, &self.digest.hex()[..12])
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}@{}", self.name, self.digest)
    }
}

/// Each pin, with the index of its entry.
pub(super) fn pins_of(config: &Config) -> impl Iterator<Item = (usize, Pin)> {
    config.entries().iter().enumerate().filter_map(|(index, entry)| Some((index, Pin::of_entry(entry)?)))
}

/// Every bundle that the config's entries may start: also through a gateway, or by words that only a client can expand.
pub(super) fn needed_digests(file: &ConfigFile) -> Result<BTreeSet<Sha256>> {
    let mut words = Vec::new();
    for (entry, local) in file.config.entries().iter().filter_map(|entry| Some((entry, entry.local()?))) {
        words.extend(local.command_line.args.iter().cloned());
        if let Some(SealedEntry::Gateway(gateway)) = SealedEntry::parse(&local.command_line)
            && let Some(path) = gateway.file.to_str().and_then(|path| file.surroundings(entry).resolve_path(path))
            && path.exists()
        {
            words.extend(GatewayFile::read(&path)?.members().map(|(_, bundle, _)| bundle.to_owned()));
        }
    }
    Ok(words.iter().filter_map(|word| Pin::of(&word.parse().ok()?)).map(|pin| pin.digest).collect())
}

fn is_sealcask(command: &str) -> bool {
    let below_anchor = ANCHORS.iter().find_map(|anchor| command.strip_prefix(anchor));
    // `/proc/self/cwd` is the project by another name, and some clients split a command at its spaces.
    let is_fixed = below_anchor.is_some_and(|rest| !rest.contains(['$', ';', '&', '|', '`']) && !rest.contains(".."))
        && !["/proc", "/dev"].iter().any(|system| Path::new(command).starts_with(system))
        && (!command.contains(char::is_whitespace) || (command.starts_with('/') && Path::new(command).is_file()));
    command == PROGRAM
        || (is_fixed && Path::new(command).ends_with(PROGRAM))
        || std::env::current_exe().is_ok_and(|this_program| this_program == Path::new(command))
}

/// clap quotes the word that it stumbled on, and that may be a secret.
fn without_values(error: &clap::Error) -> String {
    let problem = error.kind().as_str().unwrap_or("they start no server");
    match error.get(ContextKind::InvalidArg) {
        Some(ContextValue::String(flag)) if flag.starts_with("--") => {
            format!("{problem} (`{}`)", flag.split(['=', ' ']).next().unwrap_or_default())
        }
        _ => problem.to_owned(),
    }
}
