//! The flags by which a host says what a server gets.

use std::ffi::OsStr;
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, Args};
use sealcask_manifests::{EnvGrant, Error, Grants, Name, NetRule, SecretGrant};
use sealcask_supervisor::{HomeChoice, Launch, LimitOverrides};

#[derive(Args, Clone)]
#[command(next_help_heading = "Grants")]
pub(crate) struct GrantArgs {
    /// Let the server read this file or folder, at the same path
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Let the server read and write this file or folder, at the same path
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Let the server connect to HOST:PORT, *.DOMAIN:PORT, localhost:PORT or `public`
    #[arg(long, value_name = "HOST:PORT", value_parser = Unechoed::<NetRule>::default())]
    net: Vec<NetRule>,
    /// Make the server trust the certificate authorities in this PEM file too
    #[arg(long, value_name = "FILE")]
    ca_file: Vec<PathBuf>,
    /// Set a variable, or pass on this one of the host's
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = Unechoed::<EnvGrant>::default())]
    env: Vec<EnvGrant>,
    /// Put the file (or else the host's variable NAME) at /run/secrets/NAME, and set NAME_FILE to that
    #[arg(long, value_name = "NAME[=FILE]", value_parser = Unechoed::<SecretGrant>::default())]
    secret: Vec<SecretGrant>,
    /// Put the file's text (or else the host's variable NAME) in the variable NAME, as a secret
    #[arg(long, value_name = "NAME[=FILE]", value_parser = Unechoed::<SecretGrant>::default())]
    secret_env: Vec<SecretGrant>,
    /// Redact the Nth of the server's arguments, counted from 1, in what the server says
    #[arg(long, value_name = "N")]
    secret_arg: Vec<NonZeroUsize>,
    /// Allow grants that touch credentials, sealcask's own files or a client's config
    #[arg(long)]
    pub(crate) allow_sensitive: bool,
    /// Start the server in this folder instead of its home. It is empty unless it is granted
    #[arg(long, value_name = "PATH")]
    cwd: Option<PathBuf>,
    /// Replace one of the bundle's limits: memory, processes, open_files, tmp, home or call_timeout
    #[arg(long, value_name = "KEY=VALUE", value_parser = Unechoed::<LimitOverrides>::default())]
    limit: Vec<LimitOverrides>,
    /// Use a separate home, kept under this name
    #[arg(long, value_name = "NAME", value_parser = Unechoed::<Name>::default())]
    instance: Option<Name>,
    /// Use an empty home that is gone when the server ends
    #[arg(long, conflicts_with_all = ["instance", "inherit_state"])]
    ephemeral: bool,
    /// Give this bundle's signers the home that a bundle from another signer made
    #[arg(long)]
    inherit_state: bool,
    /// Arguments for the server
    #[arg(last = true, value_name = "ARGS", help_heading = "Arguments")]
    args: Vec<String>,
}

impl GrantArgs {
    pub(crate) fn grants(&self) -> Grants {
        let Self { read, write, net, env, secret, secret_env, .. } = self.clone();
        Grants { read, write, net, env, secret, secret_env }
    }

    pub(crate) fn launch(&self) -> Launch {
        let kept = HomeChoice::Kept { instance: self.instance.clone(), inherit: self.inherit_state };
        Launch {
            grants: self.grants(),
            args: self.args.clone(),
            secret_args: self.secret_arg.clone(),
            ca_files: self.ca_file.clone(),
            limits: self.limit.iter().copied().fold(LimitOverrides::default(), LimitOverrides::then),
            home: if self.ephemeral { HomeChoice::Ephemeral } else { kept },
            working_folder: self.cwd.clone(),
            allow_sensitive: self.allow_sensitive,
            ..Launch::default()
        }
    }
}

/// Parses a `T`. Unlike clap's own parser it does not repeat a bad value, which may hold a secret.
#[derive(Clone)]
struct Unechoed<T>(PhantomData<T>);

impl<T> Default for Unechoed<T> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: FromStr<Err = Error> + Clone + Send + Sync + 'static> TypedValueParser for Unechoed<T> {
    type Value = T;

    fn parse_ref(&self, _: &clap::Command, flag: Option<&Arg>, value: &OsStr) -> Result<T, clap::Error> {
        value.to_str().ok_or_else(|| Error::usage("it is not UTF-8")).and_then(str::parse).map_err(|error| {
            let error =
                error.context(format!("`--{}` has a bad value", flag.and_then(Arg::get_long).unwrap_or_default()));
            clap::Error::raw(ErrorKind::ValueValidation, format!("{error}\n"))
        })
    }
}
