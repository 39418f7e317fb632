//! Cutting one login out of a file that holds all of the user's. The caller reads the files.

mod aws;
mod kube;
mod pgpass;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use derive_more::Display;
use sealcask_manifests::{Error, Result, text};
use serde::Deserialize;

#[derive(Display, Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Login {
    #[display("aws:{_0}")]
    Aws(String),
    #[display("kube:{_0}")]
    Kube(String),
    /// `HOST:PORT:DATABASE:USER`
    #[display("pgpass:{_0}")]
    Pgpass(String),
}

/// It has no `Debug`, since it holds secrets.
#[derive(Clone)]
pub struct LoginFile {
    /// Where programs look for it, below the home.
    pub in_home: &'static str,
    pub content: String,
    pub secrets: Vec<String>,
}

/// The user's variables and files. A file that is not there is `None`.
struct User<'a> {
    variable: &'a dyn Fn(&str) -> Option<OsString>,
    read: &'a dyn Fn(&Path) -> Result<Option<Vec<u8>>>,
}

impl Login {
    /// The variables that name the files. In the jail they would lead nowhere.
    pub const FILE_VARIABLES: [(&str, &str); 4] = [
        ("aws", "AWS_CONFIG_FILE"),
        ("aws", "AWS_SHARED_CREDENTIALS_FILE"),
        ("kube", "KUBECONFIG"),
        ("pgpass", "PGPASSFILE"),
    ];

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Aws(_) => "aws",
            Self::Kube(_) => "kube",
            Self::Pgpass(_) => "pgpass",
        }
    }

    /// There is no file if the user has no such login.
    pub fn cut_out(
        &self,
        variable: &dyn Fn(&str) -> Option<OsString>,
        read: &dyn Fn(&Path) -> Result<Option<Vec<u8>>>,
    ) -> Result<Vec<LoginFile>> {
        let user = User { variable, read };
        match self {
            Self::Aws(profile) => aws::cut_out(&user, profile),
            Self::Kube(context) => kube::cut_out(&user, context).map(Vec::from_iter),
            Self::Pgpass(wanted) => pgpass::cut_out(&user, wanted).map(Vec::from_iter),
        }
    }

    /// The context that `kubectl` would use now.
    pub fn current_kube_context(
        variable: &dyn Fn(&str) -> Option<OsString>,
        read: &dyn Fn(&Path) -> Result<Option<Vec<u8>>>,
    ) -> Option<Self> {
        kube::current_context(&User { variable, read }).map(Self::Kube)
    }
}

impl FromStr for Login {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        match written.split_once(':').filter(|(_, which)| !which.is_empty()) {
            Some(("aws", profile)) => Ok(Self::Aws(profile.to_owned())),
            Some(("kube", context)) => Ok(Self::Kube(context.to_owned())),
            Some(("pgpass", wanted)) if wanted.matches(':').count() >= 3 => Ok(Self::Pgpass(wanted.to_owned())),
            _ => {
                Err(Error::usage("it names no login")
                    .help("write aws:PROFILE, kube:CONTEXT or pgpass:HOST:PORT:DB:USER"))
            }
        }
    }
}

impl TryFrom<String> for Login {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        written.parse().map_err(|error: Error| error.summary())
    }
}

impl User<'_> {
    /// What `variable` names, or else `in_home`.
    fn path(&self, variable: &str, in_home: &str) -> PathBuf {
        let home = || {
            PathBuf::from((self.variable)("HOME").or_else(|| std::env::home_dir().map(Into::into)).unwrap_or_default())
        };
        let named = (self.variable)(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let named = named.unwrap_or_else(|| Path::new("~").join(in_home));
        named.strip_prefix("~").map_or_else(|_| named.clone(), |below| home().join(below))
    }

    fn text(&self, path: &Path) -> Result<String> {
        let bytes = (self.read)(path)?.unwrap_or_default();
        Ok(text::decode(&bytes).map_err(|error| error.in_file(path))?.text)
    }
}
