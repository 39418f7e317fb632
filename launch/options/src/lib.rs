//! What the host says about one launch.
//!
//! [`LaunchOptions`] is the flags of `run`, `call` and `approve`, the keys of a gateway's member, and the words that
//! `adopt` writes and `check` reads. A new option is one more field of it.

mod flag;
mod limits;
mod spelling;
mod throttles;

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use derive_more::Display;
use sealcask_logins::Login;
use sealcask_manifests::{ByteSize, EnvGrant, Grants, GuardSwitch, Limits, Name, NetRule, SecretGrant, SecretHost};
use serde::{Deserialize, Serialize};

pub use flag::Flag;
pub use limits::LimitOverrides;
use spelling::{assignments, one_table, unechoed};
pub use throttles::{Cores, Rate, Throttles};

/// The variables that move sealcask's folders, and that an entry may set for its server.
pub const XDG_FOLDERS: [&str; 3] = ["XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];

/// Many runtimes and libraries carry roots of their own, and read others only from a file that one of these names.
pub const CA_VARIABLES: [&str; 9] = [
    "AWS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

#[derive(Args, Clone, Default, Deserialize)]
#[command(next_help_heading = "Grants")]
#[serde(default, deny_unknown_fields)]
pub struct LaunchOptions {
    /// Let the server read this file or folder, at the same path
    #[arg(long, value_name = "PATH")]
    pub read: Vec<PathBuf>,
    /// Let the server read and write this file or folder, at the same path
    #[arg(long, value_name = "PATH")]
    pub write: Vec<PathBuf>,
    /// Let the server connect to HOST:PORT, *.DOMAIN:PORT, localhost:PORT or `public`
    #[arg(long, value_name = "HOST:PORT", value_parser = unechoed::<NetRule>())]
    pub net: Vec<NetRule>,
    /// Let connections to this port of your loopback reach the same port in the jail, for a sign-in's callback
    #[arg(long, value_name = "PORT")]
    pub listen: Vec<NonZeroU16>,
    /// Grant the folder in which the client starts the server, and make it the working folder
    #[arg(long, value_name = "ACCESS")]
    pub project: Option<Access>,
    /// Grant the roots that the client offers, and follow their changes
    #[arg(long, value_name = "ACCESS")]
    pub roots: Option<Access>,
    /// Ask through the client when a call needs a path or a destination, and apply what `sealcask allow` remembers
    #[arg(long)]
    pub ask: bool,
    /// Answer the handshake and the lists from what is signed and approved, and start the server when it is needed
    #[arg(long)]
    pub lazy: bool,
    /// Make the server trust the certificate authorities in this PEM file too
    #[arg(long = "ca-file", value_name = "FILE")]
    pub ca_files: Vec<PathBuf>,
    /// Set a variable, or pass on this one of the host's
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = unechoed::<EnvGrant>())]
    #[serde(deserialize_with = "assignments")]
    pub env: Vec<EnvGrant>,
    /// Put a secret at /run/secrets/NAME, and set NAME_FILE to that. SOURCE is a file, keyring:KEY or cmd:COMMAND [default: your variable NAME]
    #[arg(long, value_name = "NAME[=SOURCE]", value_parser = unechoed::<SecretGrant>())]
    #[serde(deserialize_with = "assignments")]
    pub secret: Vec<SecretGrant>,
    /// Put a secret in the variable NAME. SOURCE is as for --secret
    #[arg(long, value_name = "NAME[=SOURCE]", value_parser = unechoed::<SecretGrant>())]
    #[serde(alias = "secret-env", deserialize_with = "assignments")]
    pub secret_env: Vec<SecretGrant>,
    /// Give the server a stand-in for the secret NAME, and put the real value only into its requests to this destination
    #[arg(long, value_name = "NAME=HOST:PORT", value_parser = unechoed::<SecretHost>())]
    #[serde(alias = "secret-host", deserialize_with = "assignments")]
    pub secret_host: Vec<SecretHost>,
    /// Put one of your logins in the server's home, as a secret: aws:PROFILE, kube:CONTEXT or pgpass:HOST:PORT:DB:USER
    #[arg(long, value_name = "KIND:WHICH", value_parser = unechoed::<Login>())]
    pub login: Vec<Login>,
    /// Pass on this variable, and keep sealcask's own folders where they are without it
    #[arg(long, value_name = "NAME", value_parser = XDG_FOLDERS)]
    #[serde(skip)]
    pub env_only: Vec<String>,
    /// Redact the Nth of the server's arguments, counted from 1, in what the server says
    #[arg(long = "secret-arg", value_name = "N")]
    pub secret_args: Vec<NonZeroUsize>,
    /// Allow grants that touch credentials, sealcask's own files or a client's config
    #[arg(long)]
    pub allow_sensitive: bool,
    /// Start the server in this folder instead of its home. It is empty unless it is granted
    #[arg(long, value_name = "PATH")]
    pub cwd: Option<PathBuf>,
    /// Replace one of the bundle's limits: memory, processes, open_files, tmp, home or call_timeout; or set cpu or io
    #[arg(long = "limit", value_name = "KEY=VALUE", value_parser = unechoed::<LimitOverrides>())]
    #[serde(deserialize_with = "one_table")]
    pub limits: Vec<LimitOverrides>,
    /// Use a separate home, kept under this name
    #[arg(long, value_name = "NAME", value_parser = unechoed::<Name>())]
    pub instance: Option<Name>,
    /// Use an empty home that is gone when the server ends
    #[arg(long, conflicts_with_all = ["instance", "inherit_state"])]
    pub ephemeral: bool,
    /// Give this bundle's signers the home that a bundle from another signer made
    #[arg(long)]
    pub inherit_state: bool,

    /// Offer only the tools that match this name or glob
    #[arg(long = "allow-tool", value_name = "TOOL", value_delimiter = ',', help_heading = "Guard")]
    pub allow_tools: Option<Vec<String>>,
    /// Hide and refuse the tools that match this name or glob
    #[arg(long = "deny-tool", value_name = "TOOL", value_delimiter = ',', help_heading = "Guard")]
    pub deny_tools: Vec<String>,
    /// Refuse the server's requests to use the client's model
    #[arg(long, help_heading = "Guard")]
    pub no_sampling: bool,
    /// Cut a longer result to this size, with a note that says so
    #[arg(long, value_name = "SIZE", help_heading = "Guard")]
    pub max_result: Option<ByteSize>,
    /// Switch off a part of the guard: pins, schemas, sanitize, redact, outbound or markdown
    #[arg(long, value_name = "PART", value_delimiter = ',', help_heading = "Guard")]
    pub guard_off: Vec<GuardSwitch>,

    /// Arguments for the server
    #[arg(last = true, value_name = "ARGS", help_heading = "Arguments")]
    pub args: Vec<String>,

    /// In a gateway alone: the member's bundle, if not the one of its own name.
    #[arg(skip)]
    pub bundle: Option<String>,
    /// In a gateway alone: a new jail for each call.
    #[arg(skip)]
    pub fresh: bool,
    /// In a gateway alone: its resources are not served.
    #[arg(skip)]
    pub no_resources: bool,

    #[arg(skip)]
    #[serde(skip)]
    pub context: LaunchContext,
}

#[derive(Display, Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Deserialize, Serialize)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Read,
    Write,
}

/// Where the options were stated, if not on this process's command line.
#[derive(Clone, Default)]
pub struct LaunchContext {
    /// What relative paths start from.
    pub base_folder: Option<PathBuf>,
    /// The folder in which the client starts them.
    pub client_folder: Option<PathBuf>,
    /// The file that states them, by its absolute path. It stays read-only in a write grant.
    pub stated_in: Option<PathBuf>,
    /// The file with the tokens of all who call over HTTP. No grant may show it.
    pub token_file: Option<PathBuf>,
    /// Host variables to use ahead of this process's own.
    pub variables: BTreeMap<String, String>,
    /// For a trial, which may be slower: it is given each path that the server looks for below its home.
    pub sought_in_home: Option<SoughtPaths>,
}

pub type SoughtPaths = std::sync::mpsc::Sender<String>;

impl LaunchOptions {
    /// The part that a policy's ceiling bounds.
    pub fn grants(&self) -> Grants {
        let Self { read, write, net, mut env, mut secret, secret_env, .. } = self.clone();
        env.extend(self.env_only.iter().flat_map(|name| name.parse()));
        secret.extend(self.login.iter().flat_map(|login| login.kind().to_ascii_uppercase().parse()));
        Grants {
            read,
            write,
            net,
            listen: self.listen.iter().map(|port| port.get()).collect(),
            env,
            secret,
            secret_env,
        }
    }

    pub fn throttles(&self) -> Throttles {
        self.limits.iter().fold(Throttles::default(), |throttles, overrides| overrides.throttling(throttles))
    }

    /// `signed`, with those that the host sets in their place. Of two settings of one limit, the later wins.
    pub fn limits_over(&self, signed: Limits) -> Limits {
        self.limits.iter().fold(signed, |limits, overrides| overrides.applied_to(limits))
    }
}
