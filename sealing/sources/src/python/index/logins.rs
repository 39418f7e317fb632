//! Where uv finds the login for an index whose address holds none.

use std::env;
use std::path::PathBuf;

use sealcask_manifests::Result;
use serde::Deserialize;
use url::Url;

use super::settings::{Index, read_toml, variable};
use crate::address::{Login, Netrc};

/// What `uv auth login` writes.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Store {
    credential: Vec<Stored>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    service: String,
    username: String,
    password: Option<String>,
}

pub(in crate::python) struct Logins {
    pub(in crate::python) netrc: Netrc,
    store: Store,
}

impl Logins {
    pub(super) fn of_this_user() -> Result<Self> {
        let data =
            || variable("XDG_DATA_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".local/share")));
        let folder = variable("UV_CREDENTIALS_DIR").map(PathBuf::from).or_else(|| Some(data()?.join("uv/credentials")));
        let store = folder.map(|folder| read_toml(&folder.join("credentials.toml"))).transpose()?.flatten();
        Ok(Self { netrc: Netrc::of_this_user()?, store: store.unwrap_or_default() })
    }

    pub(super) fn find(&self, index: &Index) -> Option<Login> {
        let in_address = index.login.clone();
        let complete = in_address.clone().filter(|login| !login.password.is_empty());
        let elsewhere = || self.netrc.login(&index.url).or_else(|| self.stored(&index.url));
        let is_same_user = |login: &Login| in_address.as_ref().is_none_or(|named| named.user == login.user);
        from_variables(index).or(complete).or_else(|| elsewhere().filter(is_same_user)).or(in_address)
    }

    fn stored(&self, url: &Url) -> Option<Login> {
        let covers = |service: Url| service.origin() == url.origin() && url.path().starts_with(service.path());
        let matching = self.store.credential.iter().filter(|stored| stored.service.parse().is_ok_and(covers));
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
