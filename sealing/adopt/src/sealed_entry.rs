//! Entries that start sealcask, read with the options that will be read at launch.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use sealcask_clients::{CommandLine, Config, Entry, RunWords};
use sealcask_host::{BundleRef, GatewayFile, LaunchOptions, Pin};
use sealcask_manifests::{Result, Sha256};

use crate::config_file::ConfigFile;

pub(crate) const PROGRAM: &str = "sealcask";
/// How a path can start without depending on the project, where anyone with commit access could put a `sealcask`.
const ANCHORS: [&str; 5] = ["/", "~/", "${HOME}/", "${env:HOME}/", "${userHome}/"];

#[derive(Parser)]
pub(crate) enum SealedEntry {
    Run {
        bundle: BundleRef,
        #[command(flatten)]
        options: Box<LaunchOptions>,
    },
    Gateway {
        file: PathBuf,
    },
    /// It starts sealcask, but no server, for this reason.
    #[command(skip)]
    Other(String),
}

impl SealedEntry {
    /// `None` if the program is not sealcask.
    pub(crate) fn parse(line: &CommandLine) -> Option<Self> {
        is_sealcask(&line.command).then(|| Self::from_args(&line.args))
    }

    pub(crate) fn from_args(args: &[String]) -> Self {
        Self::try_parse_from(std::iter::once(PROGRAM).chain(args.iter().map(String::as_str))).unwrap_or_else(|error| {
            Self::Other(match error.kind() {
                ErrorKind::InvalidSubcommand => {
                    "it starts sealcask with a command other than `run` or `gateway`".into()
                }
                _ => format!("sealcask would refuse its arguments: {}", without_values(&error)),
            })
        })
    }
}

/// `line`, which starts `run`, with `pin` as its bundle.
pub(crate) fn pinning(pin: &Pin, line: &CommandLine) -> CommandLine {
    let mut words = RunWords::from_words(&line.args);
    words.pin(pin.to_string());
    CommandLine { command: line.command.clone(), args: words.to_words() }
}

/// Each pin, with the index of its entry.
pub(crate) fn pins_of(config: &Config) -> impl Iterator<Item = (usize, Pin)> {
    let pin_of = |entry: &Entry| match SealedEntry::parse(&entry.local()?.command_line)? {
        SealedEntry::Run { bundle, .. } => bundle.pin(),
        _ => None,
    };
    config.entries().iter().enumerate().filter_map(move |(index, entry)| Some((index, pin_of(entry)?)))
}

/// Each gateway file that is there, with the index of the entry that names it.
pub(crate) fn gateways_of(file: &ConfigFile) -> impl Iterator<Item = (usize, PathBuf)> {
    let named_by = |entry: &Entry| match SealedEntry::parse(&entry.local()?.command_line)? {
        SealedEntry::Gateway { file: gateway } => file.surroundings(entry).resolve_path(gateway.to_str()?),
        _ => None,
    };
    let entries = file.config.entries().iter().enumerate();
    entries.filter_map(move |(index, entry)| Some((index, named_by(entry).filter(|path| path.exists())?)))
}

/// Every bundle that the config's entries may start: also through a gateway, or by words that only a client can expand.
pub(crate) fn needed_digests(file: &ConfigFile) -> Result<BTreeSet<Sha256>> {
    let locals = file.config.entries().iter().filter_map(Entry::local);
    let mut words: Vec<String> = locals.flat_map(|local| local.command_line.args.iter().cloned()).collect();
    for (_, path) in gateways_of(file) {
        words.extend(GatewayFile::read(&path)?.members().map(|(_, bundle, _)| bundle.to_owned()));
    }
    Ok(words.iter().filter_map(|word| word.parse::<BundleRef>().ok()?.pin()).map(|pin| pin.digest).collect())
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
