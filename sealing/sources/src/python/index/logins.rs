//! Where uv finds the login for an index whose address holds none.

use sealcask_manifests::Result;
use serde::Deserialize;
use url::Url;

use super::settings::Index;
use crate::address::Login;
use crate::host_settings::{expand_home, read_toml, variable};
use crate::netrc::Netrc;

/// What `uv auth login` writes.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct LoginStore {
    credential: Vec<Stored>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    service: String,
    username: String,
    password: Option<String>,
}

impl LoginStore {
    pub(super) fn of_this_user() -> Result<Self> {
        let data = variable("XDG_DATA_HOME").unwrap_or_else(|| "~/.local/share".to_owned());
        let folder = variable("UV_CREDENTIALS_DIR").unwrap_or_else(|| format!("{data}/uv/credentials"));
        Ok(read_toml(&expand_home(&folder).join("credentials.toml"))?.unwrap_or_default())
    }

    pub(super) fn find(&self, index: &Index, netrc: &Netrc) -> Option<Login> {
        let in_address = index.login.clone();
        let complete = in_address.clone().filter(|login| !login.password.is_empty());
        let elsewhere = || netrc.login(&index.url).or_else(|| self.stored(&index.url));
        let is_same_user = |login: &Login| in_address.as_ref().is_none_or(|named| named.user == login.user);
        from_variables(index).or(complete).or_else(|| elsewhere().filter(is_same_user)).or(in_address)
    }

    fn stored(&self, url: &Url) -> Option<Login> {
        let covers = |service: Url| service.origin() == url.origin() && url.path().starts_with(service.path());
        let matching = self.credential.iter().filter(|stored| stored.service.parse().is_ok_and(covers));
        let stored = matching.max_by_key(|stored| stored.service.len())?;
        Some(Login { user: stored.username.clone(), password: stored.password.clone()? })
    }
}

fn from_variables(index: &Index) -> Option<Login> {
    let name =
        index.name.as_ref()?.to_ascii_uppercase().replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    match (variable(&format!("UV_INDEX_{name}_USERNAME")), variable(&format!("UV_INDEX_{name}_PASSWORD"))) {
        (None, None) => None,
        (user, password) => Some(Login { user: user.unwrap_or_default(), password: password.unwrap_or_default() }),
    }
}
