//! What a bundle asks of a host.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::{
    ByteSize, Error, NetRule, Result, SecretHosts, Span, TreePath, VariableName, is_default, layout, serde_as_string,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Permissions {
    pub network: BTreeSet<NetRule>,
    /// Host variables that are passed through.
    pub env: BTreeSet<VariableName>,
    /// Host variables that are passed through and redacted.
    pub secrets: BTreeSet<VariableName>,
    pub writable: BTreeSet<WritablePath>,
    /// The server gets stand-ins for these secrets, and only these destinations get their values.
    #[serde(skip_serializing_if = "is_default")]
    pub secret_hosts: SecretHosts,
}

impl Permissions {
    pub(crate) fn check_secret_hosts(&self) -> Result<()> {
        for (name, hosts) in &self.secret_hosts {
            if !self.secrets.contains(name) {
                return Err(Error::malformed(format!(
                    "`secret_hosts` binds `{name}`, which is not among the `secrets`"
                ))
                .help("add it there, or correct its name"));
            }
            if hosts.is_empty() || hosts.contains(&NetRule::Public) {
                return Err(Error::malformed(format!("`secret_hosts` does not bind `{name}` to particular hosts"))
                    .help(format!("write `{name} = [\"api.example.com:443\"]`, or leave it out")));
            }
        }
        Ok(())
    }
}

/// A new path in the app that is packed as a link into the server's home.
///
/// It is a folder if it is written with a final `/` or has no extension, and otherwise a file.
#[derive(Display, Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[display("{}{}", self.in_app(), if *is_folder { "/" } else { "" })]
pub struct WritablePath {
    link: TreePath,
    is_folder: bool,
}

impl WritablePath {
    /// Where the link is in the bundle.
    pub fn link(&self) -> &TreePath {
        &self.link
    }

    /// Where the link leads, relative to the server's home.
    pub fn in_home(&self) -> String {
        format!("{}/{}", crate::layout::WRITABLE_IN_HOME, self.in_app())
    }

    pub fn is_folder(&self) -> bool {
        self.is_folder
    }

    fn in_app(&self) -> &str {
        self.link.below(layout::APP).unwrap_or_default()
    }
}

impl FromStr for WritablePath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let relative = text.strip_prefix(layout::APP).and_then(|rest| rest.strip_prefix('/')).unwrap_or(text);
        let app: TreePath = layout::APP.parse()?;
        let link = app.join(relative).ok().filter(|link| *link != app).ok_or_else(|| {
            Error::malformed(format!("`{text}` is not a path inside the app"))
                .help(format!("write it relative to {}, as in `data/` or `dist/state.json`", layout::APP))
        })?;
        let is_folder = text.ends_with('/') || !link.file_name().trim_start_matches('.').contains('.');
        Ok(Self { link, is_folder })
    }
}

serde_as_string!(WritablePath);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Resident memory of all processes. The bundle's own files do not count.
    pub memory: ByteSize,
    pub processes: NonZeroU32,
    pub open_files: NonZeroU32,
    pub tmp: ByteSize,
    pub home: ByteSize,
    pub call_timeout: Span,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: ByteSize(2 << 30),
            processes: const { NonZeroU32::new(512).expect("not zero") },
            open_files: const { NonZeroU32::new(4096).expect("not zero") },
            tmp: ByteSize(256 << 20),
            home: ByteSize(1 << 30),
            call_timeout: Span::from_seconds(600),
        }
    }
}
