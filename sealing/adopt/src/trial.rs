//! Starting a server as its entry would, before the config comes to depend on it.

use std::collections::BTreeMap;
use std::path::Path;

use sealcask_clients::{Entry, Surroundings, is_secret_variable, mask, secrets_in_args};
use sealcask_host::{BundleRef, DefinitionReview, Host, Pin};
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Error, IoContext, Result};
use sealcask_options::{LaunchContext, LaunchOptions, SoughtPaths};
use sealcask_sealer::Dialogue;

use crate::config_file::ConfigFile;
use crate::sealed_entry::SealedEntry;

/// What stands for a value that only the client knows, such as one that it prompts for.
pub(crate) const STAND_IN: &str = "placeholder";
/// Hiding a shorter value would garble the message and protect nothing.
const MIN_SECRET_LENGTH: usize = 4;

pub(crate) struct Trial {
    review: DefinitionReview,
    /// Whether the client may start the server with other arguments than these.
    guessed_args: bool,
}

impl Trial {
    /// Starts the local `entry` with `args` for sealcask, with a home that is thrown away, and lists what it offers.
    pub(crate) fn run(
        host: &Host,
        file: &ConfigFile,
        entry: &Entry,
        args: &[String],
        sought_in_home: Option<SoughtPaths>,
    ) -> Result<Self> {
        let guessed_args = args.iter().any(|arg| file.surroundings(entry).expand(arg).is_none());
        let empty = tempfile::tempdir().cannot("make", "a temporary folder")?;
        let (surroundings, variables) = as_by_the_client(file, entry, empty.path())?;
        let args: Vec<String> = args.iter().map(|arg| surroundings.expand_or(arg, STAND_IN)).collect();
        let (bundle, options) = match SealedEntry::from_args(&args) {
            SealedEntry::Run { bundle, options } => (bundle, options),
            SealedEntry::Gateway { .. } => return Err(Error::other("a gateway cannot be tried")),
            SealedEntry::Other(why) => return Err(Error::other(why)),
        };
        let base_folder = surroundings.resolve_path(".");
        let context = LaunchContext {
            client_folder: base_folder.clone().or(surroundings.workspace),
            base_folder,
            stated_in: None,
            token_file: None,
            variables,
            sought_in_home,
        };
        Ok(Self { review: review(host, &bundle, LaunchOptions { context, ..*options })?, guessed_args })
    }

    /// Starts one server of the gateway that `entry` starts.
    pub(crate) fn of_member(
        host: &Host,
        file: &ConfigFile,
        entry: &Entry,
        pin: &Pin,
        mut options: LaunchOptions,
    ) -> Result<Self> {
        options.context.variables = as_by_the_client(file, entry, Path::new("/"))?.1;
        Ok(Self { review: review(host, &pin.bundle(), options)?, guessed_args: false })
    }

    pub(crate) fn is_steady(&self) -> bool {
        self.review.is_steady && !self.guessed_args
    }

    pub(crate) fn shows_unsigned(&self) -> bool {
        !self.review.is_empty()
    }

    /// For a trial that follows an approval. What is new again would be withheld at every launch.
    pub(crate) fn check_repeats(&self) -> Result<()> {
        let Some(changed) = self.review.unapproved().first() else { return Ok(()) };
        Err(Error::other(format!("it cannot be pinned: each start changes its {changed}")))
    }

    /// Has the user approve the definitions that differ from the signed ones, if any do.
    pub(crate) fn approve(&self, name: &str, dialogue: &dyn Dialogue) -> Result<()> {
        if self.review.is_empty() {
            return Ok(());
        }
        let caveat =
            "\nIts arguments depend on the client. If tools are missing there, run `sealcask approve --withheld`.";
        let caveat = if self.guessed_args { caveat } else { "" };
        dialogue.show(&format!("With the settings of `{}`, {}{caveat}", one_line(name), self.review))?;
        if !dialogue.confirm("Approve them?")? {
            return Err(Error::other("its definitions were not approved"));
        }
        self.review.approve()
    }
}

fn review(host: &Host, bundle: &BundleRef, options: LaunchOptions) -> Result<DefinitionReview> {
    let launch = LaunchOptions { ephemeral: true, ..options };
    host.review(bundle).and_then(|review| review.of_server(&launch)).map_err(|error| without_secrets(&error, &launch))
}

/// The entry's surroundings and variables. `empty` stands for the project where there is none.
fn as_by_the_client(
    file: &ConfigFile,
    entry: &Entry,
    empty: &Path,
) -> Result<(Surroundings, BTreeMap<String, String>)> {
    let mut surroundings = file.surroundings(entry);
    let Some(local) = entry.local() else { return Ok((surroundings, BTreeMap::new())) };
    let from_file = file.env_file(local, &surroundings)?.unwrap_or_default().variables;
    // A user's config serves whichever project is open, so the current folder stands for it.
    let current = std::env::current_dir().ok().filter(|current| !surroundings.home.starts_with(current));
    surroundings.workspace = surroundings.workspace.or(current).or_else(|| Some(empty.to_owned()));
    // An entry's `env` wins over its `envFile`.
    let variables = from_file.iter().chain(&local.env);
    let variables = variables.map(|(name, value)| (name.clone(), surroundings.expand_or(value, STAND_IN))).collect();
    Ok((surroundings, variables))
}

/// A server that fails often prints its settings, and parts of them such as the password of a URL.
fn without_secrets(error: &Error, launch: &LaunchOptions) -> Error {
    let variables = launch.context.variables.iter().filter(|(name, value)| is_secret_variable(name, value));
    let values: Vec<String> = variables.map(|(_, value)| value.clone()).collect();
    let parts = [secrets_in_args(&launch.args), secrets_in_args(&values)].concat().concat();
    let secrets: Vec<&str> = parts.into_iter().chain(values.iter().map(String::as_str)).collect();
    error
        .clone()
        .map_text(|text| mask(text, secrets.iter().copied().filter(|secret| secret.len() >= MIN_SECRET_LENGTH)))
}
