//! The machines that a bundle can be built for.

use std::str::FromStr;

use derive_more::Display;

use crate::{Error, Result, serde_as_string};

#[derive(Display, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[display("linux/{}", self.architecture())]
pub enum Platform {
    Amd64,
    Arm64,
}

impl Platform {
    #[cfg(target_arch = "x86_64")]
    pub const HOST: Self = Self::Amd64;
    #[cfg(target_arch = "aarch64")]
    pub const HOST: Self = Self::Arm64;

    /// The architecture as OCI spells it.
    pub fn architecture(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// The architecture as the kernel and compilers spell it.
    pub fn machine(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }
}

impl FromStr for Platform {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "linux/amd64" => Ok(Self::Amd64),
            "linux/arm64" => Ok(Self::Arm64),
            _ => Err(Error::malformed(format!("`{text}` is not a supported platform"))
                .help("use `linux/amd64` or `linux/arm64`")),
        }
    }
}

serde_as_string!(Platform);
