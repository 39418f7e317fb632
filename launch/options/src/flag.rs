//! The options by the names of their flags, for editing words that may hold a client's placeholders.

use std::sync::LazyLock;

use clap::{Arg, ArgAction, Args, Command};
use derive_more::Display;
use sealcask_manifests::{Error, Result};

use crate::LaunchOptions;

static GRAMMAR: LazyLock<Command> = LazyLock::new(|| LaunchOptions::augment_args(Command::new("run")));

/// One flag of [`LaunchOptions`]. The constants are those that other code has a reason to name.
#[derive(Display, Clone, Copy, Debug, PartialEq, Eq)]
#[display("--{_0}")]
pub struct Flag(&'static str);

impl Flag {
    pub const READ: Self = Self("read");
    pub const WRITE: Self = Self("write");
    pub const NET: Self = Self("net");
    pub const PROJECT: Self = Self("project");
    pub const ROOTS: Self = Self("roots");
    pub const ASK: Self = Self("ask");
    pub const LAZY: Self = Self("lazy");
    pub const ENV: Self = Self("env");
    pub const ENV_ONLY: Self = Self("env-only");
    pub const LOGIN: Self = Self("login");
    pub const SECRET: Self = Self("secret");
    pub const SECRET_ENV: Self = Self("secret-env");
    pub const SECRET_ARG: Self = Self("secret-arg");
    pub const SECRET_HOST: Self = Self("secret-host");
    pub const CWD: Self = Self("cwd");
    pub const INSTANCE: Self = Self("instance");
    pub const ALLOW_SENSITIVE: Self = Self("allow-sensitive");

    /// Without their dashes.
    pub fn names() -> impl Iterator<Item = &'static str> {
        GRAMMAR.get_arguments().filter_map(Arg::get_long)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::names().find(|known| *known == name).map(Self)
    }

    pub fn name(self) -> &'static str {
        self.0
    }

    pub fn takes_value(self) -> bool {
        self.action().is_some_and(ArgAction::takes_values)
    }

    pub fn is_repeatable(self) -> bool {
        matches!(self.action(), Some(ArgAction::Append))
    }

    /// Fails if a launch would refuse `value`, which is empty for a flag that takes none.
    pub fn check(self, value: &str) -> Result<()> {
        match (self.takes_value(), value.is_empty()) {
            (false, true) => Ok(()),
            (false, false) => Err(Error::usage(format!("`{}` takes no value", self.0))),
            (true, true) => Err(Error::usage(format!("`{self}` needs a value"))),
            (true, false) => match GRAMMAR.clone().try_get_matches_from(["run", &format!("{self}={value}")]) {
                Ok(_) => Ok(()),
                Err(cause) => Err(Error::usage("a launch would refuse this grant").with("cause", cause)),
            },
        }
    }

    fn action(self) -> Option<&'static ArgAction> {
        GRAMMAR.get_arguments().find(|arg| arg.get_long() == Some(self.0)).map(Arg::get_action)
    }
}
