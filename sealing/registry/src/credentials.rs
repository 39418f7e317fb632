//! The logins that Docker and Podman have saved, in their files or through their helpers.

use std::env;
use std::path::{Path, PathBuf};

use docker_credential::{CredentialRetrievalError as LookupError, DockerCredential};
use sealcask_manifests::{Error, Result, text};
use sealcask_places::read_if_present;
use serde_json::{Value, json};

use crate::Reference;

const MAX_FILE_BYTES: u64 = 4 << 20;

/// The name under which Docker keeps its own registry's login.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

/// The first login for `reference` in any of the files. A file or helper that fails is reported and passed over.
pub(crate) fn find(reference: &Reference, warn: &dyn Fn(&str)) -> Option<DockerCredential> {
    files().iter().find_map(|file| {
        let skip = |error: Error| warn(&error.in_file(file).summary());
        find_in(file, reference).map_err(skip).ok().flatten()
    })
}

fn files() -> Vec<PathBuf> {
    let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let in_home = |folder: &str| Some(variable("HOME")?.join(folder));
    let docker = variable("DOCKER_CONFIG").or_else(|| in_home(".docker"));
    let podman = [variable("XDG_RUNTIME_DIR"), variable("XDG_CONFIG_HOME").or_else(|| in_home(".config"))];
    variable("REGISTRY_AUTH_FILE")
        .into_iter()
        .chain(docker.map(|folder| folder.join("config.json")))
        .chain(podman.into_iter().flatten().map(|folder| folder.join("containers/auth.json")))
        .collect()
}

fn find_in(file: &Path, reference: &Reference) -> Result<Option<DockerCredential>> {
    let Some(bytes) = read_if_present(file, MAX_FILE_BYTES)? else { return Ok(None) };
    // Neither the parser's message nor a helper's output is shown: either may quote a password.
    let unusable = |cause: &str| Error::other("a saved registry login was passed over").with("cause", cause);
    let config: Value =
        serde_json::from_str(&text::decode(&bytes)?.text).map_err(|_| unusable("the file is not JSON"))?;
    let (key, config) = narrowed(reference, &config);
    match docker_credential::get_credential_from_reader(config.to_string().as_bytes(), &key) {
        Ok(credential) => Ok(Some(credential)),
        Err(LookupError::NoCredentialConfigured) => Ok(None),
        // The helpers' protocol has these words in place of a code.
        Err(LookupError::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => Ok(None),
        Err(LookupError::HelperFailure { helper, .. }) => Err(unusable(&format!("`{helper} get` failed"))),
        Err(LookupError::HelperCommunicationError) => Err(unusable("its credential helper cannot be run")),
        Err(other) => Err(unusable(&other.to_string())),
    }
}

/// The name to ask by, and the one part of `config` that counts. As for Docker, that is the registry's own helper, or
/// else the store for all, and only with neither a login in the file.
fn narrowed(reference: &Reference, config: &Value) -> (String, Value) {
    let host = if reference.is_docker_hub() { DOCKER_HUB_KEY } else { &reference.host };
    let own = [host, &reference.host].into_iter().find_map(|key| Some((key, config["credHelpers"].get(key)?)));
    let (key, helper) = own.unwrap_or((host, &config["credsStore"]));
    if helper.as_str().is_some_and(|name| !name.is_empty()) {
        return (key.to_owned(), json!({"credsStore": helper}));
    }
    // Docker reads an empty field as none.
    let mut logins = config["auths"].as_object().cloned().unwrap_or_default();
    logins.values_mut().filter_map(Value::as_object_mut).for_each(|login| login.retain(|_, value| *value != ""));
    // Podman saves logins for parts of a registry, and the longest that fits counts.
    let whole = format!("{}/{}", reference.host, reference.repository);
    let mut prefixes = std::iter::successors(Some(whole.as_str()), |key| Some(key.rsplit_once('/')?.0));
    (prefixes.find(|key| logins.contains_key(*key)).unwrap_or(host).to_owned(), json!({"auths": logins}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_login_is_chosen() {
        let config = json!({"auths": {"r.test": {}, "r.test/team": {}, "r.test/te": {}}});
        let key = |text: &str| narrowed(&text.parse().unwrap(), &config).0;
        assert_eq!(key("oci://r.test/team/a"), "r.test/team");
        assert_eq!(key("oci://r.test/teams/a"), "r.test");
        assert_eq!(key("oci://docker.io/team/a"), DOCKER_HUB_KEY);
    }
}
