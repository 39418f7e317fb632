//! The limits on how fast a server may work. They are the host's alone, and no bundle has any.

use std::fmt;
use std::str::FromStr;

use sealcask_manifests::{ByteSize, Error, Result};
use serde::{Deserialize, Serialize};

const MIN_RATE: ByteSize = ByteSize(4 << 10);

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Throttles {
    pub cpu: Option<Cores>,
    pub io: Option<Rate>,
}

/// A share of processor time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub struct Cores(f64);

/// Bytes in each second.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Rate(ByteSize);

impl Cores {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl Rate {
    pub fn get(self) -> ByteSize {
        self.0
    }
}

impl TryFrom<f64> for Cores {
    type Error = Error;

    fn try_from(cores: f64) -> Result<Self> {
        let refusal = || Error::usage("`cpu` is a number of cores from 0.01 to 4096, as in `cpu=0.5` or `cpu=50%`");
        (0.01..=4096.0).contains(&cores).then_some(Self(cores)).ok_or_else(refusal)
    }
}

/// A file has a number, or the flag's text.
impl TryFrom<serde_json::Value> for Cores {
    type Error = Error;

    fn try_from(written: serde_json::Value) -> Result<Self> {
        written.as_str().map_or_else(|| written.as_f64().unwrap_or(0.0).try_into(), str::parse)
    }
}

impl FromStr for Cores {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (number, per_core) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
        Self::try_from(number.parse().unwrap_or(0.0) / per_core)
    }
}

impl TryFrom<String> for Rate {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let bytes: ByteSize = text.strip_suffix("/s").unwrap_or(&text).parse()?;
        let refusal = || Error::usage(format!("`io` is at least {MIN_RATE} a second, as in `io=10MiB`"));
        (bytes >= MIN_RATE).then_some(Self(bytes)).ok_or_else(refusal)
    }
}

/// As the words that follow the other limits.
impl fmt::Display for Throttles {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cpu.iter().try_for_each(|cores| write!(out, " cpu={}", cores.0))?;
        self.io.iter().try_for_each(|rate| write!(out, " io={}/s", rate.0))
    }
}
