//! What a host gives a server, as the user wrote it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use derive_more::Display;

use crate::{Error, NetRule, Result, VariableName, serde_as_string};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub net: Vec<NetRule>,
    pub listen: Vec<u16>,
    pub env: Vec<EnvGrant>,
    /// Each becomes `/run/secrets/NAME`, with `NAME_FILE` pointing at it.
    pub secret: Vec<SecretGrant>,
    /// Each becomes the variable `NAME`.
    pub secret_env: Vec<SecretGrant>,
}

/// `NAME=VALUE`, or `NAME` for the host's own value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EnvGrant {
    pub name: VariableName,
    pub value: Option<String>,
}

/// `NAME=SOURCE`, or `NAME` for the value of the host's variable of that name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretGrant {
    pub name: VariableName,
    pub source: Option<SecretSource>,
}

#[derive(Display, Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SecretSource {
    #[display("{}", _0.display())]
    File(PathBuf),
    #[display("keyring:{_0}")]
    Keyring(String),
    /// What it prints. No shell reads it.
    #[display("cmd:{_0}")]
    Command(String),
}

impl SecretSource {
    /// Where a secret's variable or argument says that its value is, if it is not the value itself.
    pub fn referred_to_by(value: &str) -> Option<Self> {
        value.strip_prefix("keyring:").map(|key| Self::Keyring(key.to_owned()))
    }
}

impl Grants {
    pub fn secret_commands(&self) -> impl Iterator<Item = &str> {
        self.secret.iter().chain(&self.secret_env).filter_map(|grant| match &grant.source {
            Some(SecretSource::Command(line)) => Some(line.as_str()),
            _ => None,
        })
    }
}

impl FromStr for EnvGrant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        Ok(Self { name: name.parse()?, value: value.map(str::to_owned) })
    }
}

impl FromStr for SecretGrant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let EnvGrant { name, value } = text.parse()?;
        let source = value.map(|value| match value.strip_prefix("cmd:") {
            Some(line) => SecretSource::Command(line.to_owned()),
            None if value == "keyring:" => SecretSource::Keyring(name.to_string()),
            None => SecretSource::referred_to_by(&value).unwrap_or_else(|| SecretSource::File(value.into())),
        });
        Ok(Self { name, source })
    }
}

impl fmt::Display for EnvGrant {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.name)?;
        self.value.as_ref().map_or(Ok(()), |value| write!(out, "={value}"))
    }
}

impl fmt::Display for SecretGrant {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.name)?;
        self.source.as_ref().map_or(Ok(()), |source| write!(out, "={source}"))
    }
}

serde_as_string!(EnvGrant);
serde_as_string!(SecretGrant);
