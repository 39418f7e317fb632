//! The logins that Docker and Podman have saved, in their files or through their helpers.

use std::env;
use std::path::{Path, PathBuf};

use docker_credential::{CredentialRetrievalError as LookupError, DockerCredential};
use sealcask_manifests::{Error, Result, text};
use sealcask_places::read_if_present;
use serde_json::Value;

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
    let key = key_for(reference, &config);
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

/// Podman saves logins for parts of a registry, and the longest that fits counts.
fn key_for(reference: &Reference, config: &Value) -> String {
    let whole = format!("{}/{}", reference.host, reference.repository);
    let mut prefixes = std::iter::successors(Some(whole.as_str()), |key| Some(key.rsplit_once('/')?.0));
    let host = if reference.is_docker_hub() { DOCKER_HUB_KEY } else { &reference.host };
    prefixes.find(|key| config["auths"].get(key).is_some()).unwrap_or(host).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_most_specific_login_is_chosen() {
        let config = json!({"auths": {"r.test": {}, "r.test/team": {}, "r.test/te": {}}});
        let key = |text: &str| key_for(&text.parse().unwrap(), &config);
        assert_eq!(key("oci://r.test/team/a"), "r.test/team");
        assert_eq!(key("oci://r.test/teams/a"), "r.test");
        assert_eq!(key("oci://docker.io/team/a"), DOCKER_HUB_KEY);
    }
}
