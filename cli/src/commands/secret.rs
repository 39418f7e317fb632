//! `sealcask secret`

use std::io::{self, IsTerminal, Read};

use clap::Subcommand;
use sealcask_keyring::MAX_VALUE_BYTES;
use sealcask_manifests::{Error, IoContext, Result, text};
use serde_json::json;
use zeroize::Zeroizing;

use crate::output;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Store a value, which is asked for at a terminal and otherwise read from stdin
    Set {
        key: String,
        /// Taken only so that no error repeats it.
        #[arg(hide = true)]
        value: Vec<String>,
    },
    /// Show the keys, and no value
    List,
    /// Delete a value
    Remove { key: String },
}

impl Command {
    pub(super) fn run(self) -> Result<()> {
        match self {
            Self::Set { value, .. } if !value.is_empty() => {
                Err(Error::usage("a value on the command line would stay in the shell's history")
                    .help("give only the key, and type or pipe the value"))
            }
            Self::Set { key, .. } => {
                sealcask_keyring::set(&sealcask_keyring::checked(&key)?, read_value(&key)?.as_bytes())?;
                output::note(format_args!("Stored. Give it to a server with `--secret-env NAME=keyring:{key}`."));
                output::data(&json!({"key": key}))
            }
            Self::List => {
                let keys = sealcask_keyring::list()?;
                output::data(&json!({"keys": keys}))?;
                keys.iter().try_for_each(|key| output::report(text::one_line(key)))
            }
            Self::Remove { key } => {
                sealcask_keyring::remove(&key)?;
                output::data(&json!({"key": key})).and(output::report(format_args!("removed {key}")))
            }
        }
    }
}

fn read_value(key: &str) -> Result<Zeroizing<String>> {
    if io::stdin().is_terminal() {
        return rpassword::prompt_password(format!("Value of {key}: "))
            .map(Zeroizing::new)
            .cannot("read", "the terminal");
    }
    let mut bytes = Zeroizing::new(Vec::new());
    // Enough to be past the limit in any encoding.
    io::stdin().take(4 * MAX_VALUE_BYTES).read_to_end(&mut bytes).cannot("read", "standard input")?;
    Ok(text::decode(&bytes)?.text.trim_end_matches(['\r', '\n']).to_owned().into())
}
