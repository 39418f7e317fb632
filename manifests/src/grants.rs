//! What a host gives a server, as the user wrote it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::{Error, NetRule, Result, VariableName, serde_as_string};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub net: Vec<NetRule>,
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

/// `NAME=FILE`, or `NAME` for the value of the host's variable of that name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretGrant {
    pub name: VariableName,
    pub file: Option<PathBuf>,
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
        Ok(Self { name, file: value.map(PathBuf::from) })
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
        self.file.as_ref().map_or(Ok(()), |file| write!(out, "={}", file.display()))
    }
}

serde_as_string!(EnvGrant);
serde_as_string!(SecretGrant);
